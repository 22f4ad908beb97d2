"""Jobs: commands that the market runs to their end."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Literal

from msgspec.structs import replace

from restake import wire
from restake.client import _job_files
from restake.client._job_files import Progress
from restake.client._signing import authorise
from restake.client._transport import Group, Money
from restake.client.support.durations import seconds_in
from restake.client.support.ssh import make_key, public_key_file, read_public_key
from restake.client.support.variables import checked_env, read_secrets
from restake.primitives.clock import SECONDS_PER_DAY
from restake.primitives.errors import (
    ConflictError,
    InvalidError,
    NotFoundError,
    RestakeError,
    UnavailableError,
)

_Path = str | os.PathLike[str]
_ATTEMPTS_ON_CHAIN = 10  # Each is a signature that the operator could misuse.
_POLL_S, _LONGEST_POLL_S = 0.2, 2

_log = logging.getLogger("restake")


class Jobs(Group):
    """One's own jobs. They run whether or not this program does."""

    def submit(
        self,
        command: str | Sequence[str],
        *,
        gpu: str | Sequence[str],
        hours: float,
        max_price: Money,
        count: int = 1,
        budget: Money | None = None,
        interruptible: bool = False,
        image: str | None = None,
        folder: _Path | None = ".",
        include: Sequence[_Path] = (),
        out: _Path | None = None,
        checkpoint: _Path | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Sequence[str] = (),
        registry_login: str | None = None,
        name: str | None = None,
        region: str | None = None,
        minimums: wire.Minimums | None = None,
        ssh_key: _Path | None = None,
        watch: bool | None = None,
        wait_s: int = SECONDS_PER_DAY,
        attempts: int | None = None,
        progress: Progress = lambda *_: None,
    ) -> wire.Job:
        """Send a folder, and have the market run a command in it: a line for `sh`, or a list of words.

        `out` and `checkpoint` are folders within it, and `include` names what to send of it although git
        ignores it or it lies in `out`. `hours` and `budget` bound all attempts together.
        `secrets` are the names of variables of this process, as is `registry_login`, which holds
        USER:PASSWORD. The job gives up after `wait_s` in the queue, or after `attempts` leases.
        """
        api, words = self._api, ["sh", "-c", command] if isinstance(command, str) else list(command)
        duration_s = seconds_in(hours, "run for")
        if not words or any(re.search(r"[\0\ud800-\udfff]", word) for word in words):
            raise InvalidError("bad_command", "Give a command, in UTF-8 text.")
        names = [secrets] if isinstance(secrets, str) else list(dict.fromkeys(secrets))
        values = read_secrets([*names, *filter(None, [registry_login])])
        root, classes = Path(folder or ".").resolve(), [gpu] if isinstance(gpu, str) else list(gpu)
        request = wire.SubmitJob(
            words,
            wire.Need(classes, duration_s, api.amount(max_price), count, interruptible, region),
            _public_key(ssh_key),
            name=name,
            minimums=minimums,
            budget=api.optional_amount(budget),
            image=image,
            out=_within(root, out),
            checkpoint=_within(root, checkpoint),
            env=checked_env(env),
            secrets=names,
            registry_login=registry_login,
            watch=watch,
            wait_s=wait_s,
            attempts=_attempts(attempts, on_chain=api.terms.chain is not None),
        )
        with TemporaryFile() as archive:
            wanted = [include] if isinstance(include, str | os.PathLike) else include
            included = [Path(os.path.normpath(root / path)) for path in wanted]
            size = _job_files.pack(
                None if folder is None else root, request, included, archive, api.terms.account_storage_mb
            )
            job = api.call("POST", "/jobs", wire.Job, self._signed(replace(request, input_bytes=size)))
            try:
                if values:
                    api.send("PUT", f"/jobs/{job.id}/secrets", wire.JobSecrets(values))
                _job_files.upload(api, f"/jobs/{job.id}/files/input", archive, progress)
            except BaseException as error:
                if not (isinstance(error, ConflictError) and error.code == "wrong_state"):  # It had arrived.
                    with suppress(RestakeError):
                        self.cancel(job.id)
                    raise
        return self.get(job.id)

    def _signed(self, request: wire.SubmitJob) -> wire.SubmitJob:
        need, waiting_s = request.need, request.wait_s + request.need.duration_s
        signed = [
            authorise(self._api, None, need.max_price, need.gpus, need.duration_s, request.budget, waiting_s)
            for _ in range(request.attempts if self._api.terms.chain else 0)
        ]
        return replace(request, authorisations=signed)

    def get(self, job_id: int) -> wire.Job:
        """Return a job as it stands now."""
        return self._api.call("GET", f"/jobs/{job_id}", wire.Job)

    def wait(self, job_id: int, *, timeout_s: float | None = None) -> wire.Job:
        """Return a job once it has ended, with its `exit_code`. It waits out the market's own outage.

        Raises `TimeoutError` after `timeout_s`.
        """
        started = time.monotonic()
        while True:
            with suppress(UnavailableError):
                if (job := self.get(job_id)).ended_at is not None:
                    return job
            if timeout_s is not None and time.monotonic() - started > timeout_s:
                raise TimeoutError(f"Job {job_id} has not ended after {timeout_s} s.")
            _rest(started)

    def logs(self, job_id: int, *, follow: bool = False) -> Iterator[wire.LogEntry]:
        """Yield a job's log so far, or with `follow` until the job has ended."""
        after, has_ended, news_at = 0, not follow, time.monotonic()
        while True:
            try:
                entries = self._api.call("GET", f"/jobs/{job_id}/log", list[wire.LogEntry], after=after)
                if not entries and not has_ended and (has_ended := self.get(job_id).ended_at is not None):
                    continue  # Its last words may have come between the two calls.
            except UnavailableError:
                if not follow:
                    raise
                _rest(news_at)
                continue
            yield from entries
            if entries:
                after, news_at = entries[-1].cursor, time.monotonic()
            elif has_ended:
                return
            else:
                _rest(news_at)

    def download(
        self,
        job_id: int,
        to: _Path = ".",
        *,
        kind: Literal["output", "checkpoint"] = "output",
        progress: Progress = lambda *_: None,
    ) -> Path:
        """Put a job's `out` folder, or its last checkpoint, in the folder `to`, and return its path.

        Files of the same names are replaced, and nothing is written outside it.
        """
        job = self.get(job_id)
        if (name := job.out if kind == "output" else job.checkpoint) is None:
            raise NotFoundError("no_file", f"Job {job_id} was given no folder for its {kind}.")
        _job_files.download(self._api, f"/jobs/{job_id}/files/{kind}", Path(to, name), progress)
        if kind == "output" and job.ended_at is None:
            _log.warning("Job %d has not ended, so this output is an earlier attempt's.", job_id)
        return Path(to, name)

    def cancel(self, job_id: int) -> wire.Job:
        """Have a job end. A running command gets SIGTERM, and its folders are saved, so `wait` for that."""
        return self._api.call("POST", f"/jobs/{job_id}/cancel", wire.Job)

    def erase(self, job_id: int) -> wire.Job:
        """Erase an ended job's files and log now, which frees their part of the account's quota."""
        return self._api.call("DELETE", f"/jobs/{job_id}/files", wire.Job)

    def list(self, *, live: bool = False) -> Iterator[wire.Job]:
        """Yield one's jobs, newest first, or with `live` only those that have not ended."""
        return self._api.pages("/jobs", wire.Job, live=live)


def _rest(since: float) -> None:
    time.sleep(min(_LONGEST_POLL_S, max(_POLL_S, (time.monotonic() - since) / 30)))


def _attempts(asked: int | None, *, on_chain: bool) -> int:
    if asked is not None and not 1 <= asked <= wire.MAX_ATTEMPTS:
        raise InvalidError("bad_attempts", f"A job has from 1 to {wire.MAX_ATTEMPTS} attempts.")
    return asked or (_ATTEMPTS_ON_CHAIN if on_chain else wire.MAX_ATTEMPTS)


def _public_key(file: _Path | None) -> str:
    """With no file, the key is one that nobody keeps."""
    with TemporaryDirectory(prefix="restake-") as folder:
        return read_public_key(public_key_file(Path(file)) if file else make_key(Path(folder, "key")))


def _within(root: Path, given: _Path | None) -> str | None:
    """A provider writes what comes back, so it must have a folder to itself."""
    if given is None:
        return None
    path = Path(os.path.normpath(root / given))
    if root not in path.parents or path.relative_to(root).parts[0] == ".git" or path.is_file():
        raise InvalidError(
            "bad_folder", f"{os.fspath(given)!r} must name a folder inside {root}, such as out."
        )
    return path.relative_to(root).as_posix()
