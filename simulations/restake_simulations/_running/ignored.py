"""Finds the settings that a study ignores, by watching which of them it reads on a small trial.

Nothing is declared, so this holds for any study, and for the engine's rules that it calls.
"""

import types
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from restake import wire
from restake.primitives.errors import InvalidError
from restake_simulations._inputs.case import Case
from restake_simulations._inputs.scenario import Scenario
from restake_simulations._inputs.settings import Point, bad_settings
from restake_simulations._inputs.understood import unread_file_settings
from restake_simulations._reports.words import listed
from restake_simulations._running.study import Study

S = TypeVar("S")

_TRIAL_JOBS, _TRIAL_GPUS = 100, 32
_MARKET = ("supply", "homes", "demand")
_FILES = ("trace", "machines", "prices")
_READ_FROM = {"jobs": "trace.file", "machines": "machines.file"}
_MARGIN_HINT = (
    " The margin applies only to miners that prove on the cards that they sell: see homes.shares_post."
)
_WITHOUT_A_FILE = ("prices.own", "prices.stand_ins")


class _AllRead(BaseException):
    """Ends a trial as soon as it has nothing more to show."""


def check_settings(study: Study, points: Sequence[Point], cases: Sequence[Case]) -> list[str]:
    """Refuse a setting that is asked for and has no effect. `cases` has one case for each point.

    A scenario may serve several studies and traces, so what it says of the market and of other studies only
    gets a warning, which is returned.
    """
    changed = {name for point in points for name in point.changed}
    strict = {
        name for name in changed if name in points[0].asked or name.partition(".")[0] in ("terms", *_FILES)
    }
    # Every study takes a real market's files, and `supply.gpus` samples its machines.
    always_taken = {*_READ_FROM.values(), *["supply.gpus"] * bool(cases[0].inputs.machines)}
    strict -= always_taken - points[0].swept.keys()
    ignored = {name for name in changed if all(_is_unused(study, point.scenario, name) for point in points)}
    waiting = {name for name in changed - ignored if name.partition(".")[0] in ("terms", *_MARKET)}
    waiting |= (changed - ignored) & {*_READ_FROM.values()}
    # A setting may be read at only one end of a sweep, or only in a market of full size.
    ends = [cases[0], *cases[1:][-1:]]
    for case in ends:
        try:
            waiting = _unread(study, _small(case), waiting)
        except Exception:  # A study need not work on a market so small.
            waiting = _unread(study, case, waiting)
    waiting = {name for name in waiting if not any(_is_needed(name, point.scenario) for point in points)}
    for case in ends if waiting & strict else ():
        waiting = _unread(study, case, waiting)

    unread = set.intersection(*(unread_file_settings(case, study.sections) for case in cases))
    ignored |= waiting | unread
    # In release 0.1 every miner kept a calendar, so programs of that time set this margin alone.
    strict = (strict - unread - {"homes.margin_s"}) | (unread & points[0].asked)
    hint = _MARGIN_HINT if ignored & {"terms.duty_margin_s", "homes.margin_s"} else ""
    if refused := sorted(ignored & strict):
        raise bad_settings(
            f"The {study.name} study does not read {listed(refused)} here, so nothing would change.{hint}"
        )
    return [f"The {study.name} study does not read {listed(sorted(ignored))} here.{hint}"] if ignored else []


def _is_unused(study: Study, scenario: Scenario, name: str) -> bool:
    """Whether it is another study's setting, one that this study reads in vain, or an absent file's."""
    section = name.partition(".")[0]
    if section in _FILES:
        return not getattr(scenario, section).file and name not in _WITHOUT_A_FILE
    return section not in ("seeds", "terms", *_MARKET, *study.sections) or name in study.ignores


def _small(case: Case) -> Case:
    scenario, inputs = case.scenario, case.inputs
    demand = replace(scenario.demand, jobs=min(scenario.demand.jobs, _TRIAL_JOBS))
    supply = replace(scenario.supply, gpus=scenario.supply.gpus and min(scenario.supply.gpus, _TRIAL_GPUS))
    if trace := inputs.jobs:
        columns: dict[str, Any] = {name: getattr(trace, name)[:_TRIAL_JOBS] for name in trace._fields[:6]}
        inputs = inputs._replace(jobs=trace._replace(**columns))
    return Case(replace(scenario, demand=demand, supply=supply), inputs, case.seed)


def _unread(study: Study, case: Case, names: Collection[str]) -> set[str]:
    """Those of these settings that measuring the case never reads."""
    unread = set(names)

    def seen(name: str) -> None:
        unread.discard(name)
        # The miners' margin is the market's own term, by another name.
        unread.discard("terms.duty_margin_s" if name == "homes.margin_s" else "")
        if not unread:
            raise _AllRead

    def watch(section: str, settings: Any) -> Any:
        fields = [
            field
            for field in settings.__struct_fields__
            if f"{section}.{field}" in {*names, "homes.margin_s"}
        ]
        return _watched(settings, asdict(settings), fields, lambda field: seen(f"{section}.{field}"))

    class Watched(Scenario, frozen=True):
        def market_terms(self) -> wire.Terms:
            terms: wire.Terms = watch("terms", Scenario.market_terms(self))
            return terms

    sections = asdict(case.scenario)
    sections |= {section: watch(section, sections[section]) for section in _MARKET}
    files = case.inputs._asdict()
    inputs = _watched(case.inputs, files, list(_READ_FROM), lambda field: seen(_READ_FROM[field]))
    if unread:
        with suppress(_AllRead):
            study.measure(Case(Watched(**sections), inputs, case.seed))
    return unread


def _watched(original: S, values: Mapping[str, Any], fields: Sequence[str], seen: Callable[[str], None]) -> S:
    """A copy that reports the first reading of each of these fields, and costs nothing after that."""
    unchecked = {"__post_init__": lambda _: None}  # A check of the values is no use of them.
    kind: Any = types.new_class("Watched", (type(original),), exec_body=lambda body: body.update(unchecked))

    def reporter(field: str) -> property:
        def read(self: S) -> Any:
            delattr(kind, field)
            seen(field)
            return getattr(self, field)

        return property(read)

    copy: S = kind(**values)
    for field in fields:
        setattr(kind, field, reporter(field))
    return copy


def _is_needed(name: str, scenario: Scenario) -> bool:
    """Whether the other terms are valid only with this one, as a long turnaround is with a long gap."""
    terms = {term: value for term, value in scenario.terms.items() if f"terms.{term}" != name}
    try:
        replace(scenario, terms=terms).market_terms()
    except InvalidError:
        return True
    return False
