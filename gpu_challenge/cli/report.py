"""Output for people and for programs. Whatever a prover said is shown as plain text, never as markup."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from gpu_challenge.classes import GpuClass, load_classes
from gpu_challenge.cli.calibration import MeasurementError
from gpu_challenge.figures import could_be
from gpu_challenge.prover.devices import Device
from gpu_challenge.remote.rounds import steadiness
from gpu_challenge.verifier.challenge import NEAR_S
from gpu_challenge.verifier.verdict import Verdict, judge_rounds

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_MOST_NAMED = 6


@dataclass(frozen=True)
class Outcome:
    """One device's verdicts, a round each."""

    device: Device
    gpu_class: GpuClass
    rounds: Sequence[Verdict]

    @property
    def verdict(self) -> Verdict:
        return judge_rounds(self.rounds)

    @property
    def could_be(self) -> list[str] | None:
        """The cheaper built-in cards that could have given the figures. An empty list confirms the name."""
        classes, proved = load_classes() | {self.gpu_class.name: self.gpu_class}, self.verdict.proved
        return could_be(self.gpu_class.name, proved, classes) if proved else None

    def as_json(self) -> dict[str, Any]:
        steady = steadiness(self.rounds)
        return {
            "device": self.device.name,
            "uuid": self.device.uuid,
            "class": self.gpu_class.name,
            "estimated": self.gpu_class.estimated,
            **asdict(self.verdict),
            "could_be": self.could_be,
            "memory_share": self.verdict.proved_bytes / self.device.memory_bytes,
            "rounds": [{"reason": v.reason, "fill_s": v.fill_s, "sweep_s": v.sweep_s} for v in self.rounds],
            "steadiness": steady and asdict(steady) | {"throttling": steady.throttling},
        }


def say(text: str, style: str = "") -> None:
    """Print a line, with no markup read in it."""
    Console(soft_wrap=True).print(Text(text, style))


def show_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows of plain text under their headings."""
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    # A pipe has no width, and a wrapped row cannot be searched.
    (console if console.is_terminal else Console(width=200)).print(table)


def show_verdict(subject: str, verdict: Verdict) -> None:
    """Print a verdict in one line, green or red."""
    refusal = f"Refused ({verdict.reason.replace('_', ' ')}). " if verdict.reason else ""
    say(f"{subject}: {refusal}{verdict.message}", "green" if verdict.passed else "red")


def show_outcome(index: int, outcome: Outcome) -> None:
    """Print a device's verdict and, after several rounds, their times and how steady they were."""
    show_verdict(f"Device {index} ({outcome.device.name})", outcome.verdict)
    if proved := outcome.verdict.proved:
        say(f"It proved {proved}.")
        if (round_trip_s := outcome.verdict.round_trip_s) > NEAR_S:
            say(f"Its times include a round trip of {round_trip_s:.2f} s. From nearer it would prove more.")
    if cheaper := outcome.could_be:
        more = f", and {len(cheaper) - _MOST_NAMED} more" if cheaper[_MOST_NAMED:] else ""
        say(f"A cheaper card could give these figures: {', '.join(cheaper[:_MOST_NAMED])}{more}.", "yellow")
    if steady := steadiness(outcome.rounds):
        rows = [
            (str(number), _seconds(verdict.fill_s), _seconds(verdict.sweep_s), verdict.reason or "passed")
            for number, verdict in enumerate(outcome.rounds, 1)
        ]
        show_table(("round", "fill", "sweep", "verdict"), rows)
        say(f"The slowest round took {steady.spread:.1%} longer than the fastest.")
        reading = "it may be throttling" if steady.throttling else "no sign of throttling"
        say(f"From the first rounds to the last, the time moved {steady.slowdown:+.1%}: {reading}.")


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.3f} s"


@contextmanager
def progress_bar(steps: int) -> Iterator[Callable[[str], None]]:
    """Show a progress bar, on a terminal only, and give a function to call as each step begins."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=steps, completed=-1)
        yield lambda step: progress.update(task, description=f"{step:8}", advance=1)


@contextmanager
def plain_errors(prefix: str = "", suffix: str = "") -> Iterator[None]:
    """Print an expected error in one line, and exit: with 1 if a measurement failed, and otherwise 2."""
    try:
        yield
    except (ValueError, OSError, ImportError, MeasurementError) as error:
        typer.echo(f"Error: {prefix}{error}{suffix}", err=True)
        raise typer.Exit(1 if isinstance(error, MeasurementError) else 2) from error
