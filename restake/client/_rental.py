"""A lease in use."""

import logging
import math
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from restake import wire
from restake.client._handover import Handover, Wishes
from restake.client._leases import Leases
from restake.client._transport import Money, Transport
from restake.client.support.durations import seconds_in
from restake.client.support.kept_keys import forget_key, kept_key
from restake.client.support.leases import end_of
from restake.client.support.ssh import Login, write_login
from restake.client.support.watching import SSH_FAILED, Watch, why_ssh_failed
from restake.primitives.clock import format_time
from restake.primitives.errors import ConflictError, InvalidError

_log = logging.getLogger("restake")


class Rental:
    """An open lease. As a context manager it closes on any exit, SIGTERM and SIGHUP included.

    While in use it logs a warning when it is suspended, resumes or nears its end, and when its watcher raises
    an alarm or falls silent. A failure of ssh carries a note that says why. `lease` is the market's
    latest word on it.
    """

    def __init__(
        self,
        api: Transport,
        leases: Leases,
        lease: wire.Lease,
        key: Path | None,
        folder: TemporaryDirectory[str],
    ) -> None:
        self.id = lease.id
        self.lease = lease
        self._api = api
        self._leases = leases
        self._key = key
        self._folder = folder
        self._closed = False
        self._on_exit = ExitStack()
        self._watch = Watch(partial(leases.get, lease.id), _log.warning, self._warn_of_the_end)
        self._warned_of: int | None = None
        self._written: Login | None = None
        self._needs_relay = False

    @property
    def ssh(self) -> str:
        """A command line that logs in, for as long as this object is open."""
        return shlex.join(self._login.command())

    def run(
        self,
        command: str | Sequence[str],
        *,
        check: bool = True,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> subprocess.CompletedProcess[Any]:
        """Run a line in the lease's shell, or a list of words as they are, as `subprocess.run` would.

        `env` adds to the command's variables there. ssh's arguments hold them, so local users can read them.
        """
        line = _exports(env or {}) + (command if isinstance(command, str) else shlex.join(command))
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return self._run([*self._login.command("--"), line], check=check, **options)

    def upload(self, local: str | os.PathLike[str], remote: str = ".") -> None:
        """Copy a file or a folder to the lease. Missing folders are made, as is a `remote` that ends in /."""
        if not Path(local).exists():
            raise InvalidError("bad_file", f"There is no {os.fspath(local)} to upload.")
        if folder := remote.removeprefix("~/").rpartition("/")[0]:
            self.run(["mkdir", "-p", "--", folder])
        self._copy(str(Path(local).absolute()), f"{self._login.host}:{remote}")

    def download(self, remote: str, local: str | os.PathLike[str] = ".") -> None:
        """Copy a file or a folder from the lease. Missing folders are made, as is a `local` ending in /."""
        folder = Path(local) if os.fspath(local).endswith("/") else Path(local).parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidError("bad_file", f"Cannot make the folder {folder}: {error.strerror}.") from None
        self._copy(f"{self._login.host}:{remote}", str(Path(local).absolute()))

    def refresh(self) -> wire.Lease:
        """Ask the market how the lease stands now. It is suspended while it has an `outage`."""
        return self._keep(self._leases.get(self.id))

    def wait_until_resumed(self, *, timeout_s: float | None = None) -> wire.Lease:
        """Return once the lease has no outage.

        Raises `ConflictError` if it ends first, and `TimeoutError` after `timeout_s`.
        """
        return self._keep(self._leases.wait_until_resumed(self.id, timeout_s=timeout_s))

    def extend(self, hours: float, *, budget: Money | None = None) -> wire.Lease:
        """Add time and fund the whole lease, or add at most `budget` to its escrow."""
        duration_s = seconds_in(hours, "extend by", least_s=0)
        return self._keep(self._leases.extend(self.id, duration_s, budget=budget))

    def watch(self, *, end_on_alarm: bool | None = None, python: str = "python3") -> wire.Lease:
        """Start a watcher in place of any other, as after a reboot.

        By default `end_on_alarm` stays as it was. Raises `ConflictError` if the watcher does not start.
        """
        from restake.client.support.watcher import replace_watcher

        self.refresh()
        new_key = partial(self._leases.create_watcher_key, self.id, end_on_alarm=end_on_alarm)
        if warning := replace_watcher(self.refresh, self._login, self._api.terms, new_key, python):
            _log.warning(warning)
        return self.lease

    def close_when_idle(self, minutes: float | None, *, python: str = "python3") -> wire.Lease:
        """Have the lease close, which erases its data, after so long with nothing going on. None is never.

        Raises `ConflictError` if the timer does not start.
        """
        from restake.client.support.watcher import start_idle_timer

        idle_s = idle_seconds(minutes)
        key = self._leases.create_idle_key(self.id, idle_s)
        if idle_s:
            try:
                start_idle_timer(self._login, self._api.terms, key, idle_s, python)
            except ConflictError:
                self._leases.create_idle_key(self.id, 0)  # Or the lease would show a timer that it lacks.
                raise
        return self.refresh()

    def close(self) -> wire.Lease:
        """End the lease. Its data is erased, and unused funds come back."""
        if not self._closed:
            self.lease = self._leases.close(self.id)
            self._closed = True
            self._watch.stop()
            self._folder.cleanup()
            forget_key(kept_key(self.lease))
        return self.lease

    def __enter__(self) -> Self:
        self._on_exit.enter_context(exiting_on_signals())
        self._on_exit.callback(self.close)
        self._watch.start(self.lease)
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_exit.close()

    def _hand_over(self, wishes: Wishes) -> None:
        try:
            self._keep(Handover(self._api, self._leases, self.lease, wishes).run(lambda: self._login))
            if wishes.idle_minutes:
                self.close_when_idle(wishes.idle_minutes)
        except BaseException:
            self.close()  # Nobody else has it yet.
            raise

    def _keep(self, lease: wire.Lease) -> wire.Lease:
        if lease.access and lease.access != self.lease.access:  # A restart may change the way in.
            self._written = None
        self.lease = lease
        return lease

    @property
    def _login(self) -> Login:
        if self._written is None:
            folder, api = Path(self._folder.name), self._api
            self._written = write_login(
                folder, api.url, api.token, self.lease, self._key, relay=self._needs_relay
            )
        return self._written

    def _copy(self, source: str, target: str) -> None:
        command = ["scp", "-F", str(self._login.config), "-r", "--", source, target]
        self._run(command, check=True, stdin=subprocess.DEVNULL)

    def _run(self, command: list[str], *, check: bool, **options: Any) -> subprocess.CompletedProcess[Any]:
        self._watch.start(self.lease)
        was_direct, done = not self._login.relayed, subprocess.run(command, check=False, **options)
        why = why_ssh_failed(self.refresh) if done.returncode == SSH_FAILED else None
        if done.returncode == SSH_FAILED and was_direct and not why and self._written:
            # The market checks only the relay, so this time is paid for.
            self._written, self._needs_relay = None, True
            why = f"SSH to lease {self.id}'s own address failed, so the next command goes through the relay."
        if check and done.returncode:
            error = subprocess.CalledProcessError(done.returncode, command, done.stdout, done.stderr)
            if why:
                error.add_note(why)
            raise error
        if why:
            _log.warning(why)
        return done

    def _warn_of_the_end(self, lease: wire.Lease) -> None:
        ends_at = end_of(lease)
        if ends_at != self._warned_of and ends_at - time.time() <= self._api.terms.warning_s:
            _log.warning("Lease %d ends at %s, and its data is then erased.", self.id, format_time(ends_at))
            self._warned_of = ends_at


def idle_seconds(minutes: float | None) -> int:
    """Return how long a lease may be idle, or 0 for ever."""
    if minutes is not None and not 0 < 60 * minutes <= wire.MAX_SECONDS:
        raise InvalidError("bad_duration", f"{minutes} minutes is not a length of time to be idle for.")
    return math.ceil(60 * (minutes or 0))


def _exports(variables: Mapping[str, str]) -> str:
    if os.environ and os.environ.keys() <= variables.keys():  # The provider must not get all of ours.
        variables = {name: value for name, value in variables.items() if value != os.environ.get(name)}
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InvalidError("bad_variable", f"{name!r} cannot be the name of a variable.")
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Turn the signals that would end Python at once into `SystemExit`, unless the program handles them."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) is signal.SIG_DFL:
                    handlers.callback(signal.signal, number, signal.signal(number, leave))
        yield
