"""Due work. All of it is found in the database, so any number of workers may run, and any may be killed."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
import structlog

from restake import accounts, chain, evidence, fleet, homes, jobs, leases, ledger, market, rewards, trading
from restake.db import Database, Numbered, Tx, columns, log_failure
from restake.ownership import bindings, statements
from restake.ownership.nodes import Control, Nodes
from restake.primitives.errors import InvalidError, RestakeError, UnavailableError
from restake.primitives.ids import EpochId, MachineId, ServerId
from restake.primitives.states import BidState, BindingState, Party

BATCH = 200
IDLE_S = 0.2
_OVERDUE_S = 2  # A running worker gets there first.
_FAULT_RETRY_S = 60
_HOME_RETRY_S = 2
_PRUNING_S = 60

_log = structlog.get_logger()


def _advance_lease(tx: Tx, lease: leases.Lease) -> None:
    if tx.try_lock(fleet.Machine, lease.machine_id):
        trading.change_lease(tx, lease.id, partial(leases.advance, tx))


def _check_device(tx: Tx, seen: fleet.Device) -> None:
    if tx.try_lock(fleet.Machine, seen.machine_id) and (device := _still_due(tx, seen)):
        fleet.check_idle_device(tx, tx.get(fleet.Machine, device.machine_id), device)


def _finish_duty(tx: Tx, seen: fleet.Duty) -> None:
    if tx.try_lock(fleet.Machine, seen.machine_id) and (duty := _still_due(tx, seen)):
        fleet.finish_duty(tx, duty)
        market.calendar_changed(tx, duty.machine_id)


def _when_locked(step: Callable[[Tx, Any], object]) -> Callable[[Tx, Any], None]:
    def run(tx: Tx, seen: Any) -> None:
        if tx.try_lock(type(seen), seen.id) and (row := _still_due(tx, seen)):
            step(tx, row)

    return run


def _still_due(tx: Tx, seen: Any) -> Any:
    row = tx.find(type(seen), id=seen.id)
    return row if row and row.due_at is not None and row.due_at <= tx.now else None


_forget = _when_locked(Tx.delete)

_STEPS: dict[type[Numbered], Callable[[Tx, Any], None]] = {
    fleet.Server: _when_locked(lambda tx, server: trading.drop_server(tx, server.id)),
    chain.ChainAccount: _when_locked(trading.review_chain_account),
    leases.Lease: _advance_lease,
    leases.Obligation: lambda tx, obligation: trading.review_obligation(tx, obligation.id),
    leases.Watcher: _when_locked(leases.notice_silence),
    fleet.Device: _check_device,
    market.Bid: _when_locked(
        lambda tx, bid: market.close_bid(tx, bid, BidState.EXPIRED, "expired", Party.TIME)
    ),
    fleet.Duty: _finish_duty,
    market.Offer: lambda tx, _: trading.serve_queue(tx),
    market.Order: _when_locked(trading.advance_order),
    jobs.Job: _when_locked(trading.advance_job),
    ledger.StakeExit: ledger.finish_exit,
    accounts.KeyedRequest: _forget,
    accounts.SignIn: _forget,
    accounts.Token: _forget,
    statements.Statement: _forget,
    fleet.Evidence: _forget,
}


def tick(database: Database) -> int:
    """Handle one batch of each kind of row that needs the database alone. Return how many were due."""
    due = database.read(
        lambda tx: [(row, step) for model, step in _STEPS.items() for row in tx.due(model, BATCH)]
    )
    for row, step in due:
        _attempt(database, row, partial(database.write, partial(_apply, step, row)))
    return len(due)


def tick_own_leases(database: Database, server_id: ServerId) -> None:
    """Advance the overdue leases of one server's machines, so that their checks go on with no worker."""
    lease, machine = columns(leases.Lease), columns(fleet.Machine)
    own = lease.machine_id.in_(sa.select(machine.id).where(machine.server_id == server_id))
    for row in database.read(
        lambda tx: tx.select(
            leases.Lease, lease.due_at <= tx.now - _OVERDUE_S, own, order_by=[lease.due_at], limit=BATCH
        )
    ):
        _attempt(database, row, partial(database.write, partial(_apply, _advance_lease, row)))


def _apply(step: Callable[[Tx, Any], None], row: Any, tx: Tx) -> None:
    step(tx, row)


def slow_tick(database: Database, nodes: Callable[[], Nodes], executor: Executor | None = None) -> int:
    """Handle what waits for a node or a long computation. It runs apart, so that no lease waits for it."""
    epochs, rechecks, cards = database.read(
        lambda tx: (
            tx.due(rewards.Epoch, 1),
            tx.due(bindings.Binding, BATCH),
            tx.due(fleet.SharedCard, BATCH),
        )
    )
    for epoch in epochs:
        _attempt(database, epoch, partial(_close_epoch, database, epoch.id, executor))
    for binding in rechecks:
        _ask(database, binding, bindings.RECHECK_RETRY_S, partial(_recheck, database, nodes(), binding))
    for card in cards:
        _ask(database, card, _FAULT_RETRY_S, partial(_read_deadlines, database, nodes(), card.id))
    return len(epochs) + len(rechecks) + len(cards)


def files_tick(database: Database, delete: Callable[[str], None]) -> int:
    """Erase jobs' files that are due, and only then their rows."""
    due = database.read(lambda tx: tx.due(jobs.JobFile, BATCH))

    def erase(file: jobs.JobFile) -> None:
        with suppress(FileNotFoundError):  # It never arrived.
            delete(jobs.path_of(file))
        database.write(partial(_apply, _forget, file))

    for file in due:
        _attempt(database, file, partial(erase, file))
    return len(due)


def home_tick(database: Database, home_markets: Mapping[str, homes.HomeMarket]) -> int:
    """Advance upstream orders. Money runs while they wait, so they have a loop of their own."""
    due = database.read(lambda tx: tx.due(homes.UpstreamOrder, BATCH))

    def run(upstream: homes.UpstreamOrder) -> None:
        if upstream.home not in home_markets:
            raise UnavailableError("unknown_home", f"{upstream.home} is no longer in the settings.")
        trading.run_upstream_order(database, home_markets[upstream.home], upstream.id)

    unreachable = set()
    for upstream in due:
        if upstream.home in unreachable:
            database.write(partial(_postpone, upstream, _HOME_RETRY_S))
        elif not _ask(database, upstream, _HOME_RETRY_S, partial(run, upstream)):
            unreachable.add(upstream.home)
    return len(due)


def _close_epoch(database: Database, epoch_id: EpochId, executor: Executor | None) -> None:
    if inputs := database.write(lambda tx: rewards.seal(tx, epoch_id)):
        work = partial(rewards.split, inputs, database.terms.asset)
        split = executor.submit(work).result() if executor else work()
        database.write(lambda tx: rewards.pay_epoch(tx, epoch_id, split))


def _recheck(database: Database, nodes: Nodes, binding: bindings.Binding) -> None:
    """Only a clear no from the chain ends a binding."""
    try:
        control = nodes.control(binding, binding.signers, database.clock())
    except InvalidError as refusal:
        control = Control(None, refusal.message.rstrip("."))

    def conclude(tx: Tx, current: bindings.Binding) -> None:
        if control.role is None:
            trading.end_binding(tx, current, BindingState.LAPSED, control.explanation)
        else:
            trading.confirm_binding(tx, current, control)

    database.write(partial(_apply, _when_locked(conclude), binding))


def _read_deadlines(database: Database, nodes: Nodes, machine_id: MachineId) -> None:
    miner, now = database.read(lambda tx: tx.get(fleet.Machine, machine_id).resource), database.clock()
    schedule = fleet.schedule(database.terms, miner, nodes.proving_windows(miner, now), now)
    database.write(lambda tx: trading.keep_deadlines_free(tx, machine_id, schedule))


def _ask(database: Database, row: Any, retry_s: int, work: Callable[[], object]) -> bool:
    """Do work that asks a home, and say whether it answered. Without an answer, nothing changes."""
    try:
        _attempt(database, row, work)
    except UnavailableError as failure:
        _log.warning("no answer from a home", table=type(row).__name__, id=row.id, cause=failure.message)
        database.write(partial(_postpone, row, retry_s))
        return False
    return True


def _attempt(database: Database, row: Any, work: Callable[[], object]) -> None:
    """A row that cannot be handled is put back, so that it holds up no other."""
    try:
        work()
    except UnavailableError:
        raise
    except Exception:
        _log.exception("due work failed", table=type(row).__name__, id=row.id)
        database.write(partial(_postpone, row, _FAULT_RETRY_S))


def _postpone(seen: Any, delay_s: int, tx: Tx) -> None:
    _when_locked(lambda tx, row: tx.update(row, due_at=tx.now + delay_s))(tx, seen)


def keep_ticking(one_tick: Callable[[], int], stop: threading.Event) -> None:
    """Repeat a tick until told to stop, and rest whenever it finds less than a full batch."""
    while not stop.is_set():
        try:
            stop.wait(0 if one_tick() >= BATCH else IDLE_S)
        except Exception as error:
            log_failure("the worker", error)
            stop.wait(5 * IDLE_S)


def keep_pruning(database: Database, files: evidence.Files, stop: threading.Event) -> None:
    """Prune, and expire transcripts, until told to stop. Nobody waits for it, so it rests between batches."""
    done = 0
    while not stop.wait(IDLE_S if done else _PRUNING_S):
        try:
            done = evidence.prune(database, files) + evidence.expire_transcripts(database, files)
        except Exception as error:
            done = 0
            _log.error("pruning waits", cause=repr(error.__cause__ or error))


def keep_settling(submitter: chain.Submitter, poll_s: float, stop: threading.Event) -> None:
    """Run the submitter until told to stop. A fault is logged once, as an outage may last for hours."""
    fault = None
    while not stop.is_set():
        try:
            submitter.tick()
            if fault:
                _log.info("settlement has resumed")
            fault = None
        except Exception as error:
            if fault != str(error):
                _log.error("settlement waits", cause=str(error), exc_info=not isinstance(error, RestakeError))
            fault = str(error)
        stop.wait(poll_s)
