"""What commands share: --json, and the options that several of them take."""

import inspect
import math
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from restake.primitives.errors import InvalidError

if TYPE_CHECKING:
    from restake import wire

F = TypeVar("F", bound=Callable[..., object])

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, help="The most rows to show.")]
Money = Annotated[str, typer.Argument(help="A decimal of the market's asset, such as 2.5.")]
Price = Annotated[str, typer.Argument(help="For one GPU-hour, such as 2.5.")]
Hours = Annotated[float, typer.Option(help="How many hours, such as 1.5.")]
Count = Annotated[int, typer.Option(min=1, help="How many GPUs, on one machine.")]
Notice = Annotated[
    float | None, typer.Option(help="Sell as interruptible, with this many minutes of notice.")
]
GpuClass = Annotated[str | None, typer.Option("--gpu", help="Which class, if the machine has several.")]
MinTops = Annotated[float, typer.Option(min=0, max=10**7, help="The least proved int8 TOPS.")]
MinBandwidth = Annotated[float, typer.Option(min=0, max=10**7, help="The least proved GB/s.")]
MinMemory = Annotated[float, typer.Option(min=0, max=10**7, help="The least proved GiB.")]
Confirmed = Annotated[bool, typer.Option("--confirmed", help="Only cards whose figures confirm their name.")]
Attested = Annotated[bool, typer.Option("--attested", help="Only cards that sign their proofs in hardware.")]
GpuClasses = Annotated[
    list[str], typer.Option("--gpu", help="Such as H100. Repeat it, or use commas, to allow several.")
]
MaxPrice = Annotated[str, typer.Option(help="The most to pay for one GPU for one hour.")]
Interruptible = Annotated[
    bool, typer.Option("--interruptible", help="Allow GPUs that may be taken back, with notice.")
]
Region = Annotated[str | None, typer.Option(help="Only machines that claim this region.")]
SshKey = Annotated[
    Path | None, typer.Option(help="Either file of a key pair. By default, your own in ~/.ssh.")
]
Key = Annotated[
    Path | None, typer.Option(help="The key that the lease was taken with, if not your usual one.")
]
Relay = Annotated[bool, typer.Option("--relay", help="Go through the market even if there is a direct way.")]
Image = Annotated[str | None, typer.Option(help="The container image to run.")]
Env = Annotated[list[str] | None, typer.Option(metavar="K=V", help="A variable to set there. Repeat it.")]
Budget = Annotated[str | None, typer.Option(help="Put no more than this into escrow.")]
Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", help="A kind of event, a topic such as lease, or all. Repeat it, or use commas."),
]
Config = Annotated[
    Path | None, typer.Option(help="The settings file. By default, restake.toml if it is here.")
]

ROWS = 50


def group(parent: typer.Typer, name: str, summary: str) -> typer.Typer:
    """Add a group of subcommands, and return it."""
    child = typer.Typer(help=summary, no_args_is_help=True)
    parent.add_typer(child, name=name)
    return child


def command(app: typer.Typer, name: str | None = None) -> Callable[[F], F]:
    """Register a function as a command that prints what it returns, as text or with --json."""

    def register(function: F) -> F:
        @wraps(function)
        def run(*, as_json: bool, **arguments: Any) -> None:
            from restake_api.cli.support.output import show

            show(function(**arguments), as_json=as_json)

        signature = inspect.signature(function)
        flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
        run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), flag])  # type: ignore[attr-defined]
        run.__annotations__ = function.__annotations__ | {"as_json": Json}
        app.command(name)(run)
        return function

    return register


def seconds(count: float, unit_s: int = 3600) -> int:
    """Return hours, or another unit, as whole seconds, and refuse what is no length of time."""
    if not (math.isfinite(count) and 0 <= count * unit_s < 2**40):
        raise InvalidError("bad_duration", f"{count} is not a length of time.")
    return round(count * unit_s)


def split_commas(given: list[str]) -> list[str]:
    return [item.strip() for items in given for item in items.split(",")]


def variables(given: list[str] | None) -> dict[str, str]:
    """Return what --env gave."""
    if bare := [text for text in given or () if "=" not in text]:
        raise InvalidError("bad_variable", f"--env takes NAME=VALUE, and {bare[0]!a} has no value.")
    return dict(text.split("=", 1) for text in given or ())


def notice_s(minutes: float | None) -> int | None:
    return None if minutes is None else seconds(minutes, 60)


def unix_time(text: str) -> int:
    """Return an ISO date or time as Unix seconds. With no zone, it is local time."""
    try:
        return int(datetime.fromisoformat(text).timestamp())
    except (ValueError, OverflowError):
        raise InvalidError("bad_time", f"{text!r} is not a time. Write it like 2027-01-31T22:00Z.") from None


def minimums(
    memory_gib: float, tops: float, gb_per_s: float, confirmed: bool, attested: bool
) -> "wire.Minimums | None":
    """Return the least figures that the flags ask for, or None, which an older market takes too."""
    from restake import wire

    asked = wire.Minimums(memory_gib, tops, gb_per_s, confirmed, attested)
    return None if asked == wire.Minimums() else asked
