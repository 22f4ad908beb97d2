"""All of one server's agents. It finds their work in the database, whichever process asked for it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx
import structlog

from restake import accounts, fleet, leases, trading, worker
from restake.db import Tx, log_failure
from restake.fleet import relays
from restake.primitives.errors import InvalidError, RestakeError, UnavailableError
from restake.primitives.ids import Address, MachineId, ProofId, ServerId
from restake.primitives.states import Purpose
from restake.wire.agent import Dial, Hello, Refused, Welcome
from restake_api.gateway.agent_socket import AgentSocket
from restake_api.gateway.lag import LagMeter
from restake_api.gateway.relay import Switchboard
from restake_api.gateway.session import Session, refusal_for
from restake_api.runtime.market import Runtime

HELLO_S = 10.0
UNGREETED_PER_ACCOUNT = 256
_POLL_S = 0.05
_CUT_OFF_S = 1
_OUTSIDE_S = 10
_OWN_LEASES_S = 1
_NOT_YET_S = 0.25
# Idle proofs can wait, so only a few run at once. One that stalls gives up its place.
_IDLE_PROOFS_PER_JUDGE = 4
_IDLE_PLACE_S = 10

_log = structlog.get_logger()


class Gateway:
    """Admits this server's agents, and hands each its proofs, assignments and relays."""

    def __init__(self, runtime: Runtime) -> None:
        self.closing = False
        self.switchboard = Switchboard(runtime, lambda: self._server_id)
        self._runtime = runtime
        self._lag = LagMeter()
        self._server_id = ServerId(0)
        self._answers_outside = True
        self._sessions: dict[int, Session] = {}
        self._ungreeted: Counter[str] = Counter()
        self._jobs: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._idle_started_at: dict[int, float] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep this server's heartbeat and look for its agents' work, for the length of the block."""
        await self._beat()
        loops = (
            self._lag.run(),
            _every(fleet.HEARTBEAT_S, self._beat),
            _every(fleet.HEARTBEAT_S, self._look_from_outside),
            _every(_POLL_S, self._poll),
            _every(_OWN_LEASES_S, self._keep_checking),
            _every(_CUT_OFF_S, self.switchboard.cut_off_ended),
        )
        tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            yield
        finally:
            await self.close()
            for task in tasks:
                task.cancel()
            if self._jobs:
                await asyncio.wait(self._jobs.values(), timeout=5)
            with suppress(UnavailableError):
                await self._runtime.write(lambda tx: trading.drop_server(tx, self._server_id))

    async def close(self) -> None:
        """Drop all agents. Call it before their sockets are closed, so that none is blamed for that."""
        self.closing = True
        await self._cut_all("This server is stopping.")

    async def serve(self, socket: AgentSocket, token: str | None) -> None:
        """Admit an agent, and serve it until its socket closes."""
        session = None
        try:
            session = await self._admit(socket, token)
            await session.listen()
        except RestakeError as error:
            await socket.close(refusal_for(error))
        finally:
            await socket.close()
            if session is not None:
                await self._dismiss(session)

    async def _admit(self, socket: AgentSocket, token: str | None) -> Session:
        provider = await self._runtime.read(lambda tx: accounts.authenticate(tx, token, "agent"))
        hello = await self._await_hello(socket, provider)
        if self.closing:
            raise UnavailableError("server_unavailable", "This server is stopping.")
        connection = await self._runtime.write(
            lambda tx: trading.connect(tx, provider, hello, self._server_id)
        )
        socket.attesting = {device.uuid for device in hello.devices if device.attests}
        session = Session(self._runtime, socket, self._lag, self.switchboard, connection, token)
        await socket.send(Welcome(connection.machine_id, sends_holds=True, hears_outages=True))
        rivals = [rival for rival in (self._sessions.get(connection.machine_id), session) if rival]
        rivals.sort(key=lambda rival: rival.connection)
        self._sessions[connection.machine_id] = rivals.pop()
        for older in rivals:
            await older.socket.close(
                Refused("superseded", "Another agent has connected under this machine's name.")
            )
        return session

    async def _await_hello(self, socket: AgentSocket, provider: Address) -> Hello:
        """After its hello, a connection takes the place of its machine's last, so only these are counted."""
        if self._ungreeted[provider] >= UNGREETED_PER_ACCOUNT:
            raise UnavailableError(
                "too_many_connections",
                f"At most {UNGREETED_PER_ACCOUNT} of an account's connections may be yet to say hello.",
            )
        self._ungreeted[provider] += 1
        try:
            hello = await asyncio.wait_for(socket.receive(), HELLO_S)
        except TimeoutError:
            raise UnavailableError("no_hello", "The agent's first message did not arrive in time.") from None
        finally:
            self._ungreeted -= Counter([provider])
        if not isinstance(hello, Hello):
            raise InvalidError("bad_message", "An agent's first message must be its hello.")
        return hello

    async def _dismiss(self, session: Session) -> None:
        if self._sessions.get(session.connection.machine_id) is session:
            del self._sessions[session.connection.machine_id]
        cause = leases.Cause.MARKET if session.cut_by_market else leases.Cause.OFFLINE
        while not self.closing:
            with suppress(UnavailableError):
                await self._runtime.write(lambda tx: trading.disconnect(tx, session.connection, cause))
                return
            await asyncio.sleep(1)

    async def _beat(self) -> None:
        previous = self._server_id
        self._server_id = await self._runtime.write(
            lambda tx: trading.heartbeat(tx, previous, answers_outside=self._answers_outside)
        )
        if self._server_id != previous:
            await self._cut_all("This server lost touch with its database.")

    async def _look_from_outside(self) -> None:
        """Call the market at its public address, as agents must, while a deadline depends on the answer."""
        cause = None
        if url := self._runtime.public_url:
            is_needed = await self._runtime.read(trading.awaits_a_provider)
            cause = await _why_unreachable(url) if is_needed else None
        if cause and self._answers_outside:
            _log.warning("public_url does not answer, so no provider is blamed for now", url=url, cause=cause)
        self._answers_outside = cause is None

    async def _cut_all(self, why: str) -> None:
        await asyncio.gather(*(session.cut(why) for session in self._sessions.values()))

    async def _keep_checking(self) -> None:
        if self._sessions:
            await asyncio.to_thread(worker.tick_own_leases, self._runtime.database, self._server_id)

    async def _poll(self) -> None:
        if not self._sessions:
            return
        to_sync, proofs, undialled, ended = await self._runtime.read(self._find_work)
        for relay in undialled:
            if session := self._ready(relay.machine_id, ("dial", relay.id)):
                self._start_job(("dial", relay.id), self._dial(session, relay))
        for lease in ended:
            if session := self._ready(lease.machine_id, ("shake", lease.id)):
                self._start_job(("shake", lease.id), session.last_handshake(lease.id))
        for machine in to_sync:
            if session := self._ready(machine.id, ("assign", machine.id)):
                self._start_job(("assign", machine.id), session.send_assignments())
        for proof in proofs:
            session = self._ready(proof.machine_id, ("prove", proof.id))
            if session and (proof.purpose != Purpose.IDLE or self._take_idle_place(proof.id)):
                self._start_job(("prove", proof.id), self._prove(session, proof.id))

    def _find_work(
        self, tx: Tx
    ) -> tuple[list[fleet.Machine], list[fleet.Proof], list[relays.Relay], list[leases.Lease]]:
        return (
            tx.all(fleet.Machine, "summoned", server_id=self._server_id),
            fleet.requested_proofs(tx, self._server_id),
            tx.all(relays.Relay, relays.UNDIALLED),
            tx.all(leases.Lease, "awaits_handshake"),
        )

    async def _dial(self, session: Session, relay: relays.Relay) -> None:
        if await self._runtime.write(lambda tx: relays.mark_dialled(tx, relay.id)):
            await session.socket.send(Dial(relay.lease_id, relay.id, relay.ticket))

    def _ready(self, machine_id: MachineId, job: tuple[str, int]) -> Session | None:
        session = self._sessions.get(machine_id)
        return session if session and session.socket.is_open and job not in self._jobs else None

    def _take_idle_place(self, proof_id: ProofId) -> bool:
        now = time.monotonic()
        taken = sum(now - started_at < _IDLE_PLACE_S for started_at in self._idle_started_at.values())
        if taken < _IDLE_PROOFS_PER_JUDGE * self._runtime.judges.size:
            self._idle_started_at[proof_id] = now
        return proof_id in self._idle_started_at

    async def _prove(self, session: Session, proof_id: ProofId) -> None:
        try:
            ran = await session.prove(proof_id)
        finally:
            self._idle_started_at.pop(proof_id, None)
        if not ran:
            await asyncio.sleep(_NOT_YET_S)

    def _start_job(self, job: tuple[str, int], work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del self._jobs[job]
            if not task.cancelled() and task.exception():
                _log.error("an agent's work failed", job=job, exc_info=task.exception())

        self._jobs[job] = asyncio.create_task(work)
        self._jobs[job].add_done_callback(done)


async def _why_unreachable(url: str) -> str | None:
    try:
        async with httpx.AsyncClient(timeout=_OUTSIDE_S, verify=_certificates()) as client:
            (await client.get(f"{url}/health")).raise_for_status()
    except httpx.HTTPError as error:
        return str(error) or type(error).__name__
    return None


# Loading them stalls the event loop, so it is done once.
_certificates = cache(httpx.create_ssl_context)


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await work()
        except Exception as error:
            log_failure("the gateway", error)
            await asyncio.sleep(1)
