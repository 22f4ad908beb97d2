"""The command line: `python -m gpu_challenge`, which is also `restake gpu`.

A proof's exit status is 0 for a pass, 1 for a refusal, and 2 for a mistake in the command.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gpu_challenge.classes import (
    GpuClass,
    check_class_name,
    find_class,
    less_memory,
    load_classes,
    match_classes,
)
from gpu_challenge.cli import bench as benchmarks
from gpu_challenge.cli import calibration, report
from gpu_challenge.cli.doctor import diagnose
from gpu_challenge.cli.memory_map import memory_map
from gpu_challenge.cli.power import power
from gpu_challenge.cli.report import Json, Outcome, plain_errors
from gpu_challenge.cli.watch import watch
from gpu_challenge.figures import WARM_SLACK, Proved, promised
from gpu_challenge.protocol.shapes import STEPS
from gpu_challenge.prover.answering import Prover
from gpu_challenge.prover.devices import CPU, Device, list_devices, why_no_gpu
from gpu_challenge.remote import pipe, ssh
from gpu_challenge.remote.rounds import Ask, ask_locally, retry_while_slow, round_trip, run_rounds
from gpu_challenge.verifier.challenge import terms_for, with_laps
from gpu_challenge.verifier.transcript import MAX_TRANSCRIPT_BYTES, Transcript
from gpu_challenge.verifier.verdict import format_bytes, judge

__all__ = ["app"]

app = typer.Typer(help="Prove and verify GPUs.", no_args_is_help=True, add_completion=False)

ClassFiles = Annotated[list[Path] | None, typer.Option("--classes", help="A file from `calibrate`.")]
Rounds = Annotated[int, typer.Option(min=1, max=200, help="How many proofs to run back to back.")]
Save = Annotated[Path | None, typer.Option(help="A folder to save the transcripts in.")]
DeviceChoice = Annotated[str, typer.Option("--device", help="The number of one of this host's GPUs, or cpu.")]


@app.command()
def verify(
    class_name: Annotated[str, typer.Option("--class", help="The class that every GPU should be.")],
    destination: Annotated[
        str | None, typer.Option("--ssh", help="user@host, or ssh://user@host:port. It needs only torch.")
    ] = None,
    ssh_option: Annotated[
        list[str] | None, typer.Option(help="For ssh -o, such as IdentityFile=key.")
    ] = None,
    python: Annotated[str, typer.Option(help="The Python that has torch, on the SSH host.")] = "python3",
    command: Annotated[
        str | None, typer.Option(help="Instead of SSH: a command that runs `python -m gpu_challenge prove`.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=1, help="Refuse a machine with fewer GPUs.")] = None,
    rounds: Rounds = 1,
    save: Save = None,
    class_files: ClassFiles = None,
    as_json: Json = False,
    held_mib: Annotated[
        int, typer.Option(min=0, help="Memory that others are known to hold on each GPU.")
    ] = 0,
    tops: Annotated[float, typer.Option(min=0, help="The proved TOPS that each GPU was sold with.")] = 0,
    bandwidth: Annotated[float, typer.Option(min=0, help="Likewise, its proved GB/s.")] = 0,
    tries: Annotated[int, typer.Option(min=1, max=10, help="Tries in all, while a GPU is only slow.")] = 1,
) -> None:
    """Check all of another machine's GPUs at once, on this machine's clock and CPU."""
    with plain_errors():
        gpu_class = find_class(class_name, load_classes(*class_files or ()))
        if held_mib:
            gpu_class = less_memory(gpu_class, held_mib)
        if (tops or bandwidth) and gpu_class.name == "cpu":
            raise ValueError("The cpu class is held to no figures, so leave out --tops and --bandwidth.")
        whole, gpu_class = gpu_class, promised(gpu_class, Proved(0, tops, bandwidth), WARM_SLACK)
        if gpu_class != whole:
            typer.echo("The class's bounds are tightened to the figures that were sold.", err=True)
        words = shlex.split(command or "")
        if bool(destination) == bool(words):
            raise ValueError("Give either --ssh user@host or --command.")
        _make_folder(save)
    try:
        link = ssh.connect(destination, ssh_option or (), python) if destination else pipe.ProverLink(words)
        with closing(link):
            devices = link.devices()
            asks = [partial(link.ask, index) for index in range(len(devices))]
            once = partial(
                _prove, devices, [(gpu_class, ask) for ask in asks], rounds, save, round_trip(asks)
            )
            outcomes = retry_while_slow(once, lambda each: each.verdict, tries, partial(typer.echo, err=True))
            broken = link.fault is not None and not all(outcome.verdict.passed for outcome in outcomes)
    except pipe.LinkError as error:
        _conclude([], as_json, str(error))
    if gpus and len(devices) < gpus:
        _conclude(outcomes, as_json, f"The machine shows {len(devices)} of the {gpus} GPUs expected.")
    _conclude(outcomes, as_json, f"The link broke: {link.fault}" if broken else None)


@app.command()
def selftest(
    class_name: Annotated[str | None, typer.Option("--class", help="By default, each device's own.")] = None,
    rounds: Rounds = 1,
    save: Save = None,
    class_files: ClassFiles = None,
    as_json: Json = False,
) -> None:
    """Prove this machine's devices, and check the proofs on its CPU."""
    with plain_errors():
        classes = load_classes(*class_files or ())
        named = None if class_name is None else find_class(class_name, classes)
        devices = list_devices(classes)
        claims = [(named or _own_class(d, classes), ask_locally(Prover(d.torch_device))) for d in devices]
        _make_folder(save)
    outcomes = _prove(devices, claims, rounds, save)
    lacks_a_gpu = devices == [CPU] and class_name != "cpu" and not outcomes[0].verdict.passed
    _conclude(outcomes, as_json, _no_gpu() if lacks_a_gpu else None)


@app.command()
def prove() -> None:
    """Answer a verifier on standard input and output. `verify --command` starts this."""
    pipe.serve()


@app.command()
def recheck(files: list[Path], class_files: ClassFiles = None, as_json: Json = False) -> None:
    """Check saved transcripts, or folders of them, again. Their times are the word of whoever saved them."""
    with plain_errors():
        classes = load_classes(*class_files or ())
    results = []
    for path in (each for given in files for each in sorted(given.glob("*.proof")) or [given]):
        with plain_errors(f"{path}: "), path.open("rb") as file:
            transcript = Transcript.from_bytes(file.read(MAX_TRANSCRIPT_BYTES))
        terms, verdict = transcript.terms, judge(transcript)
        known = classes.get(terms.class_name)
        near = replace(terms_for(known, terms.kind), round_trip_s=terms.round_trip_s) if known else None
        current = near is not None and terms in (near, with_laps(near))
        about = {"class": terms.class_name, "estimated": terms.estimated, "current_terms": current}
        results.append({"file": str(path), **about, **asdict(verdict)})
        if not as_json:
            report.show_verdict(str(path), verdict)
            if not current:
                warning = f"Its sizes and bounds are not those of any {terms.class_name} known here."
                report.say(f"{warning} Sold figures, or memory that others hold, change them.", "yellow")
    passed = all(result["passed"] for result in results)
    if as_json:
        typer.echo(json.dumps({"passed": passed, "transcripts": results}))
    raise typer.Exit(0 if passed else 1)


@app.command()
def doctor(class_files: ClassFiles = None, as_json: Json = False) -> None:
    """Explain what would make this machine fail an honest proof."""
    with plain_errors():
        diagnoses = diagnose(load_classes(*class_files or ()))
    if as_json:
        typer.echo(json.dumps({"findings": [asdict(diagnosis) for diagnosis in diagnoses]}))
    else:
        for diagnosis in diagnoses:
            color = {"ok": "green", "warning": "yellow", "problem": "red"}[diagnosis.level]
            report.say(f"{diagnosis.level:8}{diagnosis.subject}: {diagnosis.message}", color)
    raise typer.Exit(int(any(diagnosis.level == "problem" for diagnosis in diagnoses)))


@app.command()
def calibrate(
    out: Annotated[Path, typer.Option(help="The class file to write, or add to.")] = Path("gpu-classes.json"),
    name: Annotated[str | None, typer.Option(help="The class's name. By default, the device's.")] = None,
    device_choice: DeviceChoice = "0",
    rounds: Rounds = 5,
    as_json: Json = False,
) -> None:
    """Measure a card that you trust, and write its class to a file that a market can load."""
    with plain_errors():
        device = CPU if name == "cpu" else _device(device_choice)
        if device == CPU and name not in (None, "cpu") and device_choice != "cpu":
            check_class_name(name)
            raise calibration.MeasurementError(_no_gpu())
        gpu_class = calibration.class_to_measure(device, load_classes(), name)
        calibration.entries_in(out)  # A wrong file is better found before the measuring.
        _make_folder(out.parent)
        with report.progress_bar(rounds * len(STEPS)) as on_step:
            entry = calibration.calibrate(device, gpu_class, rounds, on_step)
        calibration.add_to_file(out, entry)
    _show_classes([find_class(gpu_class.name, load_classes(out))], as_json)
    if not as_json:
        report.say(f"Saved in {out}.")


@app.command()
def bench(device_choice: DeviceChoice = "0", rounds: Rounds = 5, as_json: Json = False) -> None:
    """Measure the proof's rates, each beside a baseline from the same run."""
    with plain_errors(), report.progress_bar(rounds * len(STEPS)) as on_step:
        device = _device(device_choice)
        gpu_class = calibration.class_to_measure(device, load_classes())
        figures = benchmarks.bench(device, gpu_class, rounds, on_step)
    if as_json:
        listed = [asdict(figure) | {"ratio": figure.ratio} for figure in figures]
        typer.echo(json.dumps({"device": device.name, "figures": listed}))
        return
    rows = [
        (f.name, f"{f.value:.4g} {f.unit}")
        + ((f"{f.baseline:.4g} {f.unit}, {f.baseline_name}", f"{f.ratio:.3f}") if f.ratio else ())
        for f in figures
    ]
    report.show_table((device.name, "measured", "baseline", "ratio"), rows)


@app.command("classes")
def list_classes(
    spelling: Annotated[str | None, typer.Argument(help="Show only what this name can mean.")] = None,
    class_files: ClassFiles = None,
    as_json: Json = False,
) -> None:
    """List the hardware classes and their bounds."""
    with plain_errors():
        classes = load_classes(*class_files or ())
    with plain_errors(suffix=" Any other CUDA card of 8 GB or more sells by its size, such as CUDA-16GB."):
        shown = list(classes.values()) if spelling is None else match_classes(spelling, classes)
    _show_classes(shown, as_json)


app.command()(watch)
app.command()(power)
app.command()(memory_map)


def _show_classes(classes: Sequence[GpuClass], as_json: bool) -> None:
    if as_json:
        fields = ("name", "memory_gb", "estimated", "fill_bound_s", "sweep_bound_s")
        listed = [
            {f: getattr(c, f) for f in fields} | {"proved_bytes": c.shape.stored_bytes} for c in classes
        ]
        typer.echo(json.dumps({"classes": listed}))
        return
    rows = [
        (c.label, format_bytes(c.shape.stored_bytes), f"{c.fill_bound_s:.2f} s", f"{c.sweep_bound_s:.2f} s")
        for c in classes
    ]
    report.show_table(("class", "memory filled", "fill bound", "sweep bound"), rows)


def _prove(
    devices: Sequence[Device],
    claims: Sequence[tuple[GpuClass, Ask]],
    rounds: int,
    save: Path | None,
    round_trip_s: float = 0.0,
) -> list[Outcome]:
    started = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
    outcomes = []
    with report.progress_bar(rounds * (len(STEPS) + len(devices))) as on_step:
        for index, transcripts in enumerate(run_rounds(claims, rounds, on_step, round_trip_s)):
            verdicts = []
            for number, transcript in enumerate(transcripts, 1):
                on_step("check")
                verdicts.append(judge(transcript))
                if save:
                    path = save / f"{started}-device{index}-round{number}.proof"
                    with plain_errors():
                        path.write_bytes(transcript.to_bytes())
            outcomes.append(Outcome(devices[index], claims[index][0], verdicts))
    return outcomes


def _conclude(outcomes: Sequence[Outcome], as_json: bool, host_fault: str | None = None) -> NoReturn:
    reasons = [outcome.verdict.reason for outcome in outcomes if not outcome.verdict.passed]
    reason = reasons[0] if reasons else "no_answer" if host_fault else None
    message = host_fault or f"{len(outcomes) - len(reasons)} of {len(outcomes)} devices passed."
    if as_json:
        devices = [outcome.as_json() for outcome in outcomes]
        result = {"passed": not reason, "reason": reason, "message": message, "devices": devices}
        typer.echo(json.dumps(result))
    else:
        for index, outcome in enumerate(outcomes):
            report.show_outcome(index, outcome)
        report.say(f"{'REFUSED' if reason else 'PASSED'}: {message}", "bold")
    raise typer.Exit(1 if reason else 0)


def _device(choice: str) -> Device:
    if choice == "cpu":
        return CPU
    if not choice.isdecimal():
        raise ValueError(f"--device takes a GPU's number or cpu, not {choice!r}.")
    devices, index = list_devices(), int(choice)
    if index >= len(devices):
        raise ValueError(f"There is no device {index}; this machine's last is {len(devices) - 1}.")
    return devices[index]


def _no_gpu() -> str:
    return f"This machine has no usable GPU. {why_no_gpu()}"


def _own_class(device: Device, classes: Mapping[str, GpuClass]) -> GpuClass:
    if device.gpu_class is None:
        raise ValueError(f"No class fits {device.name}. A proof needs a whole card, of 8 GB or more.")
    return classes[device.gpu_class]


def _make_folder(folder: Path | None) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
