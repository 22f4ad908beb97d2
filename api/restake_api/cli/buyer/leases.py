"""A buyer's leases."""

import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from restake.primitives.errors import InvalidError, UnavailableError
from restake_api.cli.buyer import access
from restake_api.cli.support.notices import explain_voided, say, warn
from restake_api.cli.support.options import (
    ROWS,
    Budget,
    Hours,
    Json,
    Key,
    Limit,
    Relay,
    command,
    group,
    seconds,
)
from restake_api.cli.support.profile import connect
from restake_api.cli.support.ssh_settings import how_to_use, login_for, rental_for
from restake_api.runtime.text import printable

_WATCHER_MIB = 640  # Room for its CUDA context.

Python = Annotated[str, typer.Option(help="Python 3.8 or later, on the leased machine.")]

app = typer.Typer()
lease_app = group(app, "lease", "Use, check, extend and end leases.")
lease_app.add_typer(access.app)


@command(lease_app, "list")
def list_leases(
    live: Annotated[bool, typer.Option("--live", help="Leave out finished leases.")] = False,
    limit: Limit = ROWS,
) -> object:
    """List the leases that you bought or provide."""
    client = connect()
    leases = list(islice(client.leases.list(live=live), limit))
    warn(client, leases)
    return leases


@lease_app.command()
def show(lease: int, ssh_key: Key = None, as_json: Json = False) -> None:
    """Show a lease, and how to reach it."""
    from msgspec.structs import replace

    from restake import wire
    from restake_api.cli.support import output

    client = connect()
    found = client.leases.get(lease)
    usage = how_to_use(login_for(client.url, found, ssh_key)) if found.access else {}
    if as_json:
        return output.show(wire.to_builtins(found) | usage, as_json=True)
    output.show(replace(found, access=None), as_json=False)
    if usage:
        print()
        output.show(usage, as_json=False)
    explain_voided(found)
    return warn(client, [found])


@command(lease_app)
def wait(lease: int) -> object:
    """Wait until a suspended lease has resumed, or a new one is open. It fails if the lease ends."""
    client = connect()
    try:
        if (found := client.leases.get(lease)).outage:
            warn(client, [found])
    except UnavailableError as error:
        typer.echo(printable(f"{error} Still trying."), err=True)
    return client.leases.wait_until_resumed(lease)


@lease_app.command()
def check(
    lease: int,
    rounds: Annotated[int, typer.Option(min=1, max=200, help="How many proofs to run.")] = 1,
    python: Annotated[
        str, typer.Option(help="The Python that has torch, on the leased machine.")
    ] = "python3",
    classes: Annotated[list[Path] | None, typer.Option(help="The market's own class file.")] = None,
    save: Annotated[Path | None, typer.Option(help="A folder to save the transcripts in.")] = None,
    ssh_key: Key = None,
    relay: Relay = False,
    as_json: Json = False,
) -> None:
    """Prove the leased GPUs again, on your own clock and CPU. Stop your jobs first: it needs all of them."""
    from gpu_challenge.cli.commands import verify
    from gpu_challenge.remote.rounds import TRIES_IN_A_LEASE
    from gpu_challenge.watch import Expected

    client = connect()
    found = client.leases.get(lease)
    login = login_for(client.url, found, ssh_key, relay=relay)
    warn(client, [found])
    has_card = found.gpu_class != "cpu"
    try:
        verify(
            class_name=found.gpu_class,
            destination=login.host,
            ssh_option=login.options,
            python=python,
            gpus=found.gpus,
            rounds=rounds,
            save=save,
            class_files=classes,
            as_json=as_json,
            tops=found.proved.tops if has_card and found.proved else 0,
            bandwidth=found.proved.gb_per_s if has_card and found.proved else 0,
            held_mib=found.held_mib + Expected.agent_mib + _WATCHER_MIB if has_card else 0,
            tries=TRIES_IN_A_LEASE,
        )
    except typer.Exit as verdict:
        if verdict.exit_code == 1:
            typer.echo(
                "A check needs your own jobs stopped, and torch in the Python that --python names. "
                f'If it still fails: restake lease complain {lease} "The GPUs failed my check."',
                err=True,
            )
        raise


@command(lease_app)
def watch(
    lease: int,
    end_on_alarm: Annotated[
        bool | None,
        typer.Option(help="Let an alarm end the lease and erase its data. By default, as it was."),
    ] = None,
    python: Python = "python3",
    ssh_key: Key = None,
    relay: Relay = False,
) -> object:
    """Leave a watcher in a lease, in place of any other. It looks for strangers on the GPUs as you work."""
    from restake.client.support.watcher import replace_watcher

    client = connect()
    get = partial(client.leases.get, lease)
    new_key = partial(client.leases.create_watcher_key, lease, end_on_alarm=end_on_alarm)
    login = login_for(client.url, get(), ssh_key, relay=relay)
    if warning := replace_watcher(get, login, client.market().terms, new_key, python):
        say(warning)
    return get().watcher


@command(lease_app)
def extend(lease: int, hours: Hours = 0, budget: Budget = None) -> object:
    """Add time, or funds for time that has none."""
    return connect().leases.extend(lease, seconds(hours), budget=budget)


@command(lease_app)
def close(
    lease: Annotated[int | None, typer.Argument()] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Close every lease that you have bought.")] = False,
) -> object:
    """End a lease now. Its data is erased, and unused funds come back."""
    if every == (lease is not None):
        raise InvalidError("bad_choice", "Name one lease, or give --all.")
    leases = connect().leases
    found = [leases.get(lease)] if lease is not None else list(leases.list(role="buyer", live=True))
    running = ", ".join(str(each.id) for each in found if each.state == "active")
    if running and sys.stdin.isatty() and not yes:
        typer.confirm(f"Everything on lease {running} will be erased. Close?", abort=True, err=True)
    closed = [leases.close(each.id) for each in found if not (every and each.ended_at)]
    return closed if every else closed[0]


@command(lease_app)
def close_when_idle(
    lease: int,
    minutes: Annotated[float, typer.Argument(min=0, help="How long it may be idle. 0 is for ever.")],
    python: Python = "python3",
    ssh_key: Key = None,
    relay: Relay = False,
) -> object:
    """Have a lease close, which erases its data, after so long with nothing going on in it."""
    return rental_for(connect(), lease, ssh_key, relay=relay).close_when_idle(minutes or None, python=python)


@command(lease_app)
def complain(lease: int, message: str) -> object:
    """End a lease because its GPUs seem wrong. A full proof then decides."""
    return connect().leases.complain(lease, message)


@lease_app.command()
def receipt(
    lease: int,
    export: Annotated[Path | None, typer.Option(help="Write a signed file that anyone can check.")] = None,
    as_json: Json = False,
) -> None:
    """Show which seconds are billed, and why the others are not."""
    from restake_api.cli.support import output
    from restake_api.cli.support.receipt import for_people, show_exported

    if export is not None:
        show_exported(export, connect().leases.export_receipt(lease, export), as_json=as_json)
        return
    found = connect().leases.receipt(lease)
    output.show(found if as_json else for_people(found), as_json=as_json)
    explain_voided(found.lease)


@command(lease_app)
def proofs(lease: int, limit: Limit = ROWS) -> object:
    """List a lease's proofs."""
    return islice(connect().leases.proofs(lease), limit)
