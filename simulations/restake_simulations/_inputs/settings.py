"""From a scenario file and changes to it, to one checked scenario for each point of its sweep."""

import copy
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec

from restake import wire
from restake.primitives.config_files import convert, read_toml
from restake.primitives.errors import InvalidError
from restake_simulations._inputs.bounds import out_of_bounds
from restake_simulations._inputs.scenario import UNIT, Homes, Scenario, Section

Source: TypeAlias = str | PathLike[str] | Mapping[str, Any] | None

BUILT_IN_GAMES = ("trade", "scarcity", "surplus")
_FILES = ("trace.file", "machines.file", "prices.file", "thesis.games")
_MAX_POINTS = 10_000
_SECTIONS: dict[str, type[Section]] = {
    field.name: field.type
    for field in msgspec.structs.fields(Scenario)
    if isinstance(field.type, type) and issubclass(field.type, Section)
}
_TABLES: dict[str, type[msgspec.Struct]] = {"terms": wire.Terms, **_SECTIONS}


class Point(NamedTuple):
    """One scenario of a sweep. `values` set it apart from the others, and `swept` has them as labels.

    `changed` names the settings that differ from their defaults or are swept, and `asked` those that were
    given for this run alone, over the scenario. `at_defaults` counts its swept values that are the defaults.
    """

    values: dict[str, Any]
    swept: dict[str, Any]
    scenario: Scenario
    changed: frozenset[str]
    asked: frozenset[str]
    at_defaults: int


def load_points(source: Source, changes: Mapping[str, Any]) -> list[Point]:
    """Return a scenario for each point of the sweep. Names are dotted; one under `sweep.` takes a list."""
    if source is None or isinstance(source, Mapping):
        values = dict(_flattened(source or {}))
    else:
        values = {k: _beside(k, v, Path(source).parent) for k, v in _flattened(read_toml(Path(source)))}
    changed = dict(_flattened(changes))
    values = {name: value for name, value in values.items() if name.removeprefix("sweep.") not in changed}
    values |= changed
    sweep = {name.removeprefix("sweep."): values.pop(name) for name in list(values) if name[:6] == "sweep."}
    for name, options in sweep.items():
        if not isinstance(options, list) or not options:
            raise bad_settings(f"The sweep of {name} needs a list of values, such as [1, 2].")
    if math.prod(map(len, sweep.values())) > _MAX_POINTS:
        raise bad_settings(f"A sweep has at most {_MAX_POINTS:,} points.")
    points, defaults = [], settings_of(Scenario())
    asked = frozenset([*changed, *sweep, *map(_setting, [*changed, *sweep])])
    for options in itertools.product(*sweep.values()):
        scenario = _checked(values | dict(zip(sweep, options, strict=True)))
        settings = settings_of(scenario)
        chosen = {name: _value_at(settings, name) for name in sweep}
        labels = {name: _label(value) for name, value in chosen.items()}
        differing = {name for name in map(_setting, values) if _differs(name, settings, defaults)}
        usual = sum(not _differs(_setting(name), settings, defaults) for name in sweep)
        changes_made = frozenset({*differing, *map(_setting, sweep)})
        points.append(Point(chosen, labels, scenario, changes_made, asked, usual))
    return points


def settings_of(scenario: Scenario) -> dict[str, Any]:
    """Return every value in force, as a scenario file would give it."""
    terms = {
        name: value / UNIT if name.endswith("_per_gpu") else value
        for name, value in msgspec.structs.asdict(scenario.market_terms()).items()
        if name not in ("url", "asset", "network", "dev", "operator")
    }
    settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(scenario))
    return settings | {"terms": msgspec.json.decode(msgspec.json.encode(terms))}


def commented_defaults(sections: Collection[str]) -> str:
    """Return a scenario file that gives these sections' defaults, and explains each."""
    opening, *tables = files(__package__).joinpath("defaults.toml").read_text("utf-8").split("\n\n")
    return "\n\n".join([opening, *(t.strip() for t in tables if t[1:].partition("]")[0] in sections)])


def _setting(name: str) -> str:
    """The section and field in a dotted name."""
    return ".".join(name.removeprefix("sweep.").split(".")[:2])


def _differs(name: str, settings: dict[str, Any], defaults: dict[str, Any]) -> bool:
    """A term that has no part in a simulation, such as the market's URL, has no default either."""
    section, _, field = name.partition(".")
    if not field:
        return bool(settings[section] != defaults[section])
    return field not in settings[section] or bool(settings[section][field] != defaults[section][field])


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _plain(value)


def _plain(value: Any) -> Any:
    """Python callers pass paths, ranges and NumPy's numbers."""
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, PathLike):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _beside(name: str, value: Any, folder: Path) -> Any:
    """Paths in a file are relative to the file."""
    if name.startswith("sweep.") and isinstance(value, list):
        return [_beside(name.removeprefix("sweep."), option, folder) for option in value]
    if name not in _FILES:
        return value
    is_list_in_text = name == "thesis.games" and isinstance(value, str)
    return _under(folder, value.split(",") if is_list_in_text else value)


def _under(folder: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_under(folder, item) for item in value]
    return str(folder / value) if isinstance(value, str) and value not in BUILT_IN_GAMES else value


def _checked(values: Mapping[str, Any]) -> Scenario:
    document: dict[str, Any] = {}
    for name, value in values.items():
        *path, last = name.split(".", 2)
        table = document
        for step in path:
            table = table.setdefault(step, {})
            if not isinstance(table, dict):
                raise bad_settings(f"{name} cannot be set, as {step} is not a table.")
        table[last] = copy.deepcopy(value)
    sections = {name: kind for name, kind in _SECTIONS.items() if isinstance(document.get(name), dict)}
    document |= {name: _listed(document[name], kind) for name, kind in sections.items()}
    if faults := list(_faults(document)):
        raise bad_settings(" ".join(faults))
    document |= {name: convert(document[name], kind, f"[{name}]") for name, kind in sections.items()}
    return _with_one_margin(convert(document, Scenario, "the scenario"))


def _faults(document: Mapping[str, Any]) -> Iterator[str]:
    """Every value that is out of bounds and every name that lacks its section, so that one run shows all."""
    yield from out_of_bounds(document, Scenario)
    for name, given in document.items():
        meant = [f"{table}.{name}" for table, kind in _TABLES.items() if name in kind.__struct_fields__]
        if name in _TABLES and isinstance(given, dict):
            if wrong := " ".join(out_of_bounds(given, _TABLES[name])):
                yield f"In [{name}]: {wrong}"
        elif meant and name not in Scenario.__struct_fields__:
            yield f"There is no setting {name!r} outside a section. Did you mean {' or '.join(meant)}?"


def _with_one_margin(scenario: Scenario) -> Scenario:
    """`homes.margin_s` and the market's term `duty_margin_s` are one setting, and either may give it."""
    default, term = Homes().margin_s, scenario.market_terms().duty_margin_s
    if term == default:
        return scenario
    if scenario.homes.margin_s not in (default, term):
        raise bad_settings("terms.duty_margin_s and homes.margin_s are the same margin. Give only one.")
    homes = convert(msgspec.structs.asdict(scenario.homes) | {"margin_s": term}, Homes, "terms.duty_margin_s")
    return msgspec.structs.replace(scenario, homes=homes)


def _listed(given: dict[str, Any], kind: type[Section]) -> dict[str, Any]:
    """Where a list is wanted, one value will do, and so will names with commas between them."""
    listed = dict(given)
    for field in msgspec.structs.fields(kind):
        value = given.get(field.name)
        if "tuple[" in str(field.type) and not isinstance(value, list | None):
            listed[field.name] = value.split(",") if isinstance(value, str) else [value]
        if "tuple[typing.Annotated[int" in str(field.type) and listed.get(field.name):
            listed[field.name] = [number for item in listed[field.name] for number in _spanned(item)]
    return listed


def _spanned(item: Any) -> list[Any]:
    """A range such as 0-47 stands for all its whole numbers."""
    if not (ends := isinstance(item, str) and re.fullmatch(r"\s*(\d{1,4}) *[-\u2013] *(\d{1,4})\s*", item)):
        return [item]
    if not (numbers := list(range(int(ends[1]), int(ends[2]) + 1))):
        raise bad_settings(f"The range {item.strip()} is empty. Put its lower end first.")
    return numbers


def _value_at(settings: Any, name: str) -> Any:
    for step in name.split(".", 2):
        if step not in settings:
            raise bad_settings(f"{name} has no part in a simulation, so it cannot be swept.")
        settings = settings[step]
    return settings


def _label(value: Any) -> Any:
    """A table's cell holds one number or one text."""
    if isinstance(value, list) and len(value) == 1:
        return value[0]
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value


def bad_settings(message: str) -> InvalidError:
    """Return the refusal of a scenario's settings."""
    return InvalidError("bad_settings", message)
