"""`restake run`, and the commands for its jobs."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer

from restake.primitives.errors import ConflictError
from restake_api.cli.buyer import access
from restake_api.cli.support import options
from restake_api.cli.support.money import money
from restake_api.cli.support.notices import say
from restake_api.cli.support.options import ROWS, Json, Limit, command, group
from restake_api.cli.support.profile import connect
from restake_api.cli.support.ssh_settings import choose_key
from restake_api.runtime.text import printable

if TYPE_CHECKING:
    from restake import wire
    from restake.client import Client

_INTERRUPTED = 130
# A provider writes the log, so it may colour text and redraw a line, and steer the terminal no further.
_STEERING = re.compile(r"(\x1b\[[0-9;]*[mK])|\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")

app = typer.Typer()
job_app = group(app, "job", "Follow, fetch and cancel the jobs that `restake run` began.")


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run in this folder.")],
    gpu: options.GpuClasses,
    hours: Annotated[float, typer.Option(help="The most hours for all its attempts, such as 1.5.")],
    max_price: options.MaxPrice,
    count: options.Count = 1,
    budget: Annotated[str | None, typer.Option(help="The most to pay for all its attempts.")] = None,
    interruptible: options.Interruptible = False,
    image: options.Image = None,
    out: Annotated[Path | None, typer.Option(help="The folder to bring back, even after a failure.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="The folder from which it can resume.")] = None,
    include: Annotated[
        list[Path] | None, typer.Option(help="A file or folder to send although git ignores it. Repeat it.")
    ] = None,
    env: options.Env = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable of yours to pass on, and hide in logs."),
    ] = None,
    registry_login: Annotated[
        str | None, typer.Option(metavar="NAME", help="A variable of yours with the image's USER:PASSWORD.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call it in lists.")] = None,
    region: options.Region = None,
    min_tops: options.MinTops = 0,
    min_bandwidth: options.MinBandwidth = 0,
    min_memory: options.MinMemory = 0,
    confirmed: options.Confirmed = False,
    attested: options.Attested = False,
    ssh_key: options.SshKey = None,
    watch: Annotated[bool | None, typer.Option(help="Watch the GPUs. On, but for the cpu class.")] = None,
    wait: Annotated[int, typer.Option(min=1, help="Seconds that it may spend in the queue.")] = 86400,
    attempts: Annotated[
        int | None, typer.Option(help="The most leases to use: 50, or 10 on a chain.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once the job is sent.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before sending it.")] = False,
    as_json: Json = False,
) -> None:
    """Send this folder, run a command in it on proved GPUs, and bring the results back."""
    from restake_api.cli.support.output import show

    client, variables = connect(), options.variables(env)
    if out is None:
        say("With no --out, only its log comes back.")
    _agree(client, count, options.seconds(hours), max_price, budget, must_ask=sys.stdin.isatty() and not yes)
    with _progress_bar("Sending") as progress:
        job = client.jobs.submit(
            words,
            gpu=options.split_commas(gpu),
            hours=hours,
            max_price=max_price,
            count=count,
            budget=budget,
            interruptible=interruptible,
            image=image,
            include=include or (),
            out=out,
            checkpoint=checkpoint,
            env=variables,
            secrets=secret or (),
            registry_login=registry_login,
            name=name,
            region=region,
            minimums=options.minimums(min_memory, min_tops, min_bandwidth, confirmed, attested),
            ssh_key=choose_key(ssh_key),
            watch=watch,
            wait_s=wait,
            attempts=attempts,
            progress=progress,
        )
    say(f"Job {job.id} is with the market, and goes on if you leave. Its log: restake job logs -f {job.id}")
    if detach:
        return show(job, as_json=True) if as_json else print(job.id)
    with _leaving_it_running(job.id):
        _print_log(client, job.id, sys.stderr if as_json else sys.stdout, follow=True)
        job = client.jobs.wait(job.id)
        if any(file.kind == "output" for file in job.files):
            _fetch(client, job.id, Path(), "output")
    return _conclude(job, as_json=as_json)


def _agree(
    client: "Client", count: int, duration_s: int, price: str, budget: str | None, *, must_ask: bool
) -> None:
    from restake.primitives.amounts import amount_owed
    from restake_api.cli.support.output import duration

    most = amount_owed(client.asset.parse(price), count, duration_s)
    most = min(most, most if budget is None else client.asset.parse(budget))
    say(f"It runs for at most {duration(duration_s)}, and costs at most {money(most, client.asset)}.")
    if must_ask and not typer.confirm(f"Send {Path.cwd()}?", default=True, err=True):
        raise ConflictError("declined", "Nothing was sent.")


@command(job_app, "list")
def list_jobs(
    live: Annotated[bool, typer.Option("--live", help="Leave out those that have ended.")] = False,
    limit: Limit = ROWS,
) -> object:
    """List your jobs."""
    return islice(connect().jobs.list(live=live), limit)


@command(job_app)
def show(job: int) -> object:
    """Show a job, its leases and what it has cost."""
    return connect().jobs.get(job)


@job_app.command()
def logs(
    job: int,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each entry as a line of JSON.")] = False,
) -> None:
    """Print what a job has printed."""
    from restake import wire

    client = connect()
    if not as_json:
        return _print_log(client, job, sys.stdout, follow=follow)
    for entry in client.jobs.logs(job, follow=follow):
        print(wire.encode(entry).decode(), flush=True)
    return None


@job_app.command()
def wait(job: int, as_json: Json = False) -> None:
    """Wait for a job to end, and exit with its status."""
    with _leaving_it_running(job):
        ended = connect().jobs.wait(job)
    _conclude(ended, as_json=as_json)


@job_app.command()
def get(
    job: int,
    to: Annotated[Path, typer.Option(help="Where to put the folder.")] = Path(),
    checkpoint: Annotated[bool, typer.Option("--checkpoint", help="Fetch its last checkpoint.")] = False,
    as_json: Json = False,
) -> None:
    """Fetch a job's --out into this folder."""
    from restake_api.cli.support import output

    folder = _fetch(connect(), job, to, "checkpoint" if checkpoint else "output")
    if as_json:
        output.show({"folder": str(folder)}, as_json=True)


@job_app.command(context_settings={"ignore_unknown_options": True})
def ssh(
    job: int,
    words: Annotated[list[str] | None, typer.Argument(metavar="[SSH OPTIONS] [COMMAND]")] = None,
    ssh_key: options.Key = None,
    relay: options.Relay = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print ssh's arguments, and run nothing.")] = False,
) -> None:
    """Log in to the lease that a job is running on. Its folder there is ~/job."""
    found = connect().jobs.get(job)
    if found.state != "running":
        raise ConflictError("wrong_state", f"Job {job} is not running, so there is no way in. {found.detail}")
    access.ssh(found.leases[-1], words, ssh_key, relay, as_json)


@command(job_app)
def cancel(job: int) -> object:
    """End a job. Its command gets SIGTERM, and its folders are saved."""
    client = connect()
    return client.jobs.wait(client.jobs.cancel(job).id)


@command(job_app)
def erase(job: int) -> object:
    """Erase an ended job's files and log, and so free their room."""
    return connect().jobs.erase(job)


def _print_log(client: "Client", job_id: int, stream: TextIO, *, follow: bool) -> None:
    is_mid_line = False
    for entry in client.jobs.logs(job_id, follow=follow):
        if entry.is_note:
            typer.echo("\n" * is_mid_line + f"restake: {printable(entry.text)}", err=True)
        else:
            text, encoding = _STEERING.sub(r"\1", entry.text), stream.encoding or "utf-8"
            print(text.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)
        is_mid_line = not (entry.is_note or entry.text.endswith("\n"))
    typer.echo("\n" * is_mid_line, nl=False, err=True)


def _fetch(client: "Client", job_id: int, to: Path, kind: Literal["output", "checkpoint"]) -> Path:
    with _progress_bar("Fetching") as progress:
        folder = client.jobs.download(job_id, to, kind=kind, progress=progress)
    say(f"Fetched its {kind} into {folder}.")
    return folder


def _conclude(job: "wire.Job", *, as_json: bool) -> None:
    from restake_api.cli.support.output import duration, show

    paid = f"{money(job.paid, job.asset)} is paid, for {duration(job.verified_seconds)} of verified time."
    say(f"Job {job.id}: {job.state}. {job.detail} {paid}")
    if as_json:
        show(job, as_json=True)
    raise typer.Exit(job.exit_code or 0)


@contextmanager
def _leaving_it_running(job_id: int) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Job {job_id} goes on. To end it: restake job cancel {job_id}")
        raise typer.Exit(_INTERRUPTED) from None


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """It appears with the first bytes, after any prompt for a password."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    bar = Progress(title, BarColumn(), DownloadColumn(), TransferSpeedColumn(), console=Console(stderr=True))
    task = bar.add_task(title)

    def update(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
