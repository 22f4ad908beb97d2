"""All that a release promises to programs. Each file in released/ holds one release's, and is never edited.

At a release, add its file: python -m tests.promises.surface 0.2

A line names something, and then its parts. One that a caller must give ends in `!`, and one that may be
given by position starts with its place.
"""

import hashlib
import importlib
import inspect
import sys
from pathlib import Path

import httpx
import msgspec
import typer

from gpu_challenge.cli.commands import app as gpu_app
from restake import wire
from restake.agent import config
from restake.client import Client
from restake.evm import abi
from restake_api.cli import app
from restake_api.runtime import limits, settings
from restake_simulations import STUDIES

FOLDER = Path(__file__).with_name("released")
MODULES = (
    *(
        "restake.client",
        "restake.games",
        "restake.receipts",
        "restake.ownership.filecoin",
        "restake_simulations",
        "restake_api.local_lotus",
        "gpu_challenge.attestation",
    ),
    *(f"gpu_challenge{sub}" for sub in ("", ".corruption", ".memory_map", ".power", ".testing", ".watch")),
    *(f"restake_simulations.{study}" for study in STUDIES),
)
# The library makes these, so how they are made is not promised.
ONLY_RETURNED = {
    *("Rental", "Analysis", "Check", "FeeSplit", "Game", "LeastCore", "Payoff", "Control", "Result"),
    *("CorruptionAlarm", "Replica", "MemoryMap", "Recording", "Calibration", "Track"),
    *("Device", "GpuClass", "Request", "Transcript", "Verdict"),
    *("SampledLeastCore", "Attestation"),
}
# docs/proof.md keeps these for the protocol's inside.
INSIDE = {
    *("answer_to", "answers", "body", "expected_bytes", "nonce", "picked_leaves", "secret", "seed", "terms"),
    "spellings",
}


def part(name, *, required=False, place=None):
    return f"{'' if place is None else f'{place}:'}{name}{'!' * required}"


def parameters(function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return [
        part(
            each.name,
            required=each.default is each.empty,
            place=None if each.kind is each.KEYWORD_ONLY else place,
        )
        for place, each in enumerate(given)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith(("restake", "gpu_challenge"))


def members(name, kind):
    own = {member for base in filter(is_ours, kind.__mro__) for member in (*vars(base), *_fields(base))}
    own -= INSIDE if kind.__name__ in ("Transcript", "GpuClass") else set()
    public = sorted(member for member in own if not member.startswith("_"))
    yield name, public
    for member in public if kind.__name__ in ONLY_RETURNED else ["__init__", *public]:
        method = getattr(kind, member, None)
        if (inspect.isfunction(method) or inspect.ismethod(method)) and is_ours(method):
            yield f"{name}.{member}", parameters(method)


def _fields(kind):
    return inspect.get_annotations(kind)


def python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, name = getattr(module, name), f"python {module.__name__}.{name}"
            if inspect.isclass(thing):
                yield from members(name, thing)
            else:
                yield name, parameters(thing) if inspect.isroutine(thing) else []
    with Client("https://market.example") as client:
        for name, group in vars(client).items():
            if not name.startswith("_"):
                calls = members(f"python client.{name}", type(group))
                yield from (line for line in calls if not line[0].endswith("__init__"))


def commands(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments]
    places = [part("", required=each.required, place=place) for place, each in enumerate(arguments)]
    flags = [
        part(flag, required=each.required) for each in options for flag in each.opts + each.secondary_opts
    ]
    yield name, places + flags
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", below)


def routes(url):
    for path, operations in httpx.get(f"{url}/schema/openapi.json", timeout=60).json()["paths"].items():
        for method, operation in operations.items():
            given = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            yield (
                f"{method.upper()} {path}",
                [part(each["name"], required=each["required"]) for each in given],
            )


def fields(title, module):
    for name, kind in vars(module).items():
        if (
            inspect.isclass(kind)
            and issubclass(kind, msgspec.Struct)
            and kind.__module__.startswith(module.__name__)
        ):
            is_sent = title != "message" or issubclass(kind, wire.Input)
            known = msgspec.structs.fields(kind)
            yield f"{title} {name}", [part(each.name, required=is_sent and each.required) for each in known]


def today(url):
    """`url` is that of a running market."""
    code = hashlib.sha256(abi.to_bytes(abi.artifact()["bytecode_runtime"])).hexdigest()
    lines = [
        *python(),
        *commands("restake", typer.main.get_command(app)),
        *commands("restake gpu", typer.main.get_command(gpu_app)),
        *routes(url),
        *fields("message", wire),
        *fields("settings", settings),
        *fields("settings", limits),
        *fields("agent.toml", config),
        ("contract", [code]),  # A market and the SDK accept no other code, and a deployed one cannot change.
    ]
    return {name: set(parts) for name, parts in lines}


def released(file):
    lines = (line.partition("\t") for line in file.read_text().splitlines())
    return {name: set(parts.split()) for name, _, parts in lines}


def breaches(promised, now):
    for name, parts in promised.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        kept = {each.rstrip("!") for each in now[name]}
        yield from (f"{name} lacks {each}" for each in sorted(parts) if each.rstrip("!") not in kept)
        yield from (f"{name} now needs {each}" for each in sorted(now[name] - parts) if each.endswith("!"))


if __name__ == "__main__":
    import tempfile

    from tests.live import LiveMarket

    with tempfile.TemporaryDirectory() as folder, LiveMarket(f"{folder}/market.db") as market:
        rows = (f"{name}\t{' '.join(sorted(parts))}".strip() for name, parts in today(market.url).items())
        with (FOLDER / f"{sys.argv[1]}.txt").open("x") as file:
            file.write("\n".join(sorted(rows)) + "\n")
