"""Noticing that the provider's home, such as a miner, has started to use a card."""

import asyncio
import csv
import os
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress

import structlog

from restake.agent import programs

WATCH_S = 5.0
RELEASE_S = 20.0
_RELEASE_POLL_S = 0.25
# A display, or what the driver keeps for itself. The smallest cards' proofs leave about twice this spare.
_TOLERATED_MIB = 640
_TIMEOUT_S = 20

_log = structlog.get_logger()


class HomeWatch:
    """Watches the unleased GPUs. `changed` hears of every change to `busy`."""

    def __init__(
        self, uuids: Collection[str], leased: Callable[[], set[str]], changed: Callable[[], None]
    ) -> None:
        self.busy: set[str] = set()
        self._gpus = _gpus_among(uuids)
        self._leased = leased
        self._changed = changed
        self._turn = asyncio.Lock()
        self._looks_begun = 0
        self._is_blind = False

    def watches(self, uuid: str) -> bool:
        return uuid in self._gpus - self._leased()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WATCH_S)
            await self.look()

    async def look(self) -> None:
        """Returns after a look that began after this call. Callers who wait together share one."""
        seen = self._looks_begun
        async with self._turn:
            if self._looks_begun == seen:
                self._looks_begun += 1
                await self._look()

    async def _look(self) -> None:
        watched = self._gpus - self._leased()
        try:
            busy = await _in_use(watched) - self._leased() if watched else set()
        except programs.ProgramError as error:  # Unknown is not idle, so what was known stands.
            if not self._is_blind:
                _log.warning("cannot see whether the home is using the GPUs", cause=str(error))
            self._is_blind = True
            return
        self._is_blind = False
        if busy != self.busy:
            _log.info("home use", devices=sorted(busy))
            self.busy = busy
            self._changed()


async def until_released(uuids: Collection[str]) -> None:
    """The driver frees a killed job's memory a moment late, and a proof before then would fail for room."""
    gpus = _gpus_among(uuids)
    with suppress(TimeoutError, programs.ProgramError):
        async with asyncio.timeout(RELEASE_S):
            while gpus and await _in_use(gpus):
                await asyncio.sleep(_RELEASE_POLL_S)


def _gpus_among(uuids: Collection[str]) -> set[str]:
    return {uuid for uuid in uuids if uuid.startswith("GPU-")}


async def _in_use(uuids: set[str]) -> set[str]:
    (shared, own_mib), used_mib = await asyncio.gather(_processes(), _memory_used())
    filled = {uuid for uuid in uuids - shared if used_mib[uuid] - own_mib[uuid] > _TOLERATED_MIB}
    if filled:
        # The agent's own proof may have taken or freed memory meanwhile, so it is read on both sides.
        used_mib = await _memory_used()
        own_mib |= (await _processes())[1]
    return uuids & shared | {uuid for uuid in filled if used_mib[uuid] - own_mib[uuid] > _TOLERATED_MIB}


async def _processes() -> tuple[set[str], Counter[str]]:
    """The cards that others compute on, and the memory that this process holds on each."""
    shared, own_mib = set(), Counter[str]()
    for uuid, pid, memory in await query("compute-apps", "gpu_uuid", "pid", "used_memory"):
        if pid != str(os.getpid()):
            shared.add(uuid)
        else:  # Where the driver cannot say how much is ours, all of it may be.
            own_mib[uuid] += int(memory) if memory.isdecimal() else 1 << 40
    return shared, own_mib


async def _memory_used() -> Counter[str]:
    rows = await query("gpu", "uuid", "memory.used")
    return Counter({uuid: int(used) for uuid, used in rows if used.isdecimal()})


async def query(subject: str, *fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-{subject}={','.join(fields)}", "--format=csv,noheader,nounits"]
    printed = await programs.run(command, timeout_s=_TIMEOUT_S)
    return [row for row in csv.reader(printed.splitlines(), skipinitialspace=True) if len(row) == len(fields)]
