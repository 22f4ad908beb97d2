"""Bringing the buyer's watcher, or its idle timer, into a lease."""

import subprocess
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from gpu_challenge.protocol.messages import printable
from gpu_challenge.watch import Expected, bundle
from restake import wire
from restake.client.support import idle_timer, in_lease
from restake.client.support.leases import trouble_with
from restake.client.support.ssh import Login
from restake.primitives.errors import ConflictError

_START_S = 120
_TRIAL = f"""from gpu_challenge.watch import NoGpuError, watch
try:
    next(watch())
except NoGpuError as error:
    raise SystemExit(error)
print({in_lease.RUNNING!a})
"""


def replace_watcher(
    get: Callable[[], wire.Lease],
    login: Login,
    terms: wire.Terms,
    new_key: Callable[[], wire.WatcherKey],
    python: str,
) -> str | None:
    """Start a watcher in place of any other, and return a warning if it cannot reach the market.

    A new key stops the present watcher, so a trial run comes first.
    """
    lease = get()
    if lease.watcher and lease.watcher.status in ("ok", "unknown", "alarm"):
        said = _run(login, python, bundle(_TRIAL))
        if in_lease.RUNNING not in said:
            raise ConflictError(
                "no_watcher",
                f"Lease {lease.id} keeps its watcher, as a new one cannot start: {_cause(said)}.",
            )
    key = new_key()
    try:
        return start_watcher(lease, login, terms, key, python)
    finally:
        if (lease := get()).ended_at:  # Its first alarm can end the lease, and the connection with it.
            raise ConflictError("lease_ended", trouble_with(lease) or "")


def start_watcher(
    lease: wire.Lease, login: Login, terms: wire.Terms, key: wire.WatcherKey, python: str = "python3"
) -> str | None:
    """Leave a watcher running in a lease. Return a warning if it cannot reach the market.

    Raises `ConflictError` if it does not start. The key goes by ssh's input, so no file or argument has it.
    """
    url = f"{terms.url}/v1/leases/{lease.id}/watcher-reports"
    call = f"main({url!a}, {key.token!a}, {asdict(expected_in(lease, terms))!a})"
    program = bundle(f"{Path(in_lease.__file__).read_text(encoding='utf-8')}\n{call}\n")
    said = _run(login, python, program)
    _, runs, failure = said.rpartition(in_lease.RUNNING)
    if not runs:
        raise ConflictError("no_watcher", f"Lease {lease.id} is not watched: {_cause(said)}.")
    if failure := printable(failure.partition("\n")[0]):
        return (
            f"Lease {lease.id}'s watcher cannot reach the market at {terms.url}: {failure}. It keeps trying. "
            "Until then, an alarm reaches only the terminals there, and ends nothing."
        )
    return None


def start_idle_timer(
    login: Login, terms: wire.Terms, key: wire.IdleKey, idle_s: int, python: str = "python3"
) -> None:
    """Leave an idle timer running in a lease. Raises `ConflictError` if it does not start."""
    call = f"main({f'{terms.url}/v1/leases/{key.lease_id}/close-idle'!a}, {key.token!a}, {idle_s})"
    program = f"{Path(idle_timer.__file__).read_text(encoding='utf-8')}\n{call}\n"
    if idle_timer.RUNNING not in (said := _run(login, python, program)):
        raise ConflictError(
            "no_idle_timer", f"Lease {key.lease_id} will not close when idle: {_cause(said)}."
        )


def expected_in(lease: wire.Lease, terms: wire.Terms) -> Expected:
    """Return what a lease's watcher should find."""
    return in_lease.expected(lease.uuids, lease.gpu_class, lease.held_mib, terms.pulse_s)


def _cause(said: str) -> str:
    last_line = said.strip().rpartition("\n")[2].removeprefix(in_lease.NOT_RUNNING)
    return printable(last_line).rstrip(".") or "it gave no reason"


def _run(login: Login, python: str, program: str) -> str:
    """Return what the program printed in the lease, or why it could not run."""
    try:
        done = subprocess.run(
            [*login.command("-T", "--"), f"{python} -"],
            input=program.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_START_S,
            check=False,
        )
    except OSError as error:
        return f"cannot run ssh: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"it said nothing for {_START_S} s"
    return done.stdout.decode(errors="replace")
