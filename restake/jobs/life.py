"""A job from its submission, through each attempt's place in the queue, to its end and its erasure."""

import secrets
from typing import NamedTuple

from msgspec.structs import replace

from restake import accounts, events, fleet, leases, ledger, market, wire
from restake.db import Tx, columns
from restake.jobs import files, log
from restake.jobs.files import Kind
from restake.jobs.job import Job, Reason, leases_of
from restake.jobs.secrets import names_in, new_key
from restake.primitives.amounts import MAX_AMOUNT, Amount, amount_owed
from restake.primitives.errors import ConflictError, InvalidError
from restake.primitives.ids import Address, JobId, OrderId
from restake.primitives.ssh_keys import clean_public_key
from restake.primitives.states import JobState

MAX_LIVE_JOBS = 100
_FUNDED_S = 60
_LEAST_S = 10  # A later attempt that could last no longer is not worth starting.
# Silent time is paid for, so it must not use up the whole budget.
_SILENCES, _SILENCED = 3, leases.EndReason.ACCESS_LOST
_UNHEARD = (
    f"It fell silent on {_SILENCES} leases in a row. "
    "It may be running out of memory, or its leases may be unable to reach the market."
)


class Remainder(NamedTuple):
    """What a job's attempts have left of its hours and its budget."""

    seconds: int
    budget: Amount


def submit(tx: Tx, buyer: Address, request: wire.SubmitJob) -> Job:
    """Take a job, which then waits for its files. It holds no funds until an attempt has a lease."""
    accounts.require_not_suspended(tx, buyer)
    accounts.require_open_market(tx)
    need = replace(request.need, gpu_classes=fleet.classes_needed(tx, request.need.gpu_classes))
    budget = min(amount_owed(market.require_price(need.max_price), need.gpus, need.duration_s), MAX_AMOUNT)
    budget = budget if request.budget is None else min(budget, request.budget)
    if budget < max(1, amount_owed(need.max_price, need.gpus, 1)):
        raise InvalidError(
            "budget_too_small", "This budget does not pay for one second at the highest price."
        )
    if request.registry_login and not request.image:
        raise InvalidError("bad_choice", "A registry's login goes with an image.")
    _require_funds(tx, buyer, min(budget, amount_owed(need.max_price, need.gpus, _FUNDED_S)))
    files.require_room(tx, buyer, request.input_bytes)
    if tx.count(Job, columns(Job).buyer == buyer, columns(Job).ended_at.is_(None)) >= MAX_LIVE_JOBS:
        raise ConflictError("too_many_jobs", f"An account has at most {MAX_LIVE_JOBS} unfinished jobs.")
    expires_at = tx.now + request.wait_s + need.duration_s
    return tx.insert(
        Job,
        buyer=buyer,
        request=replace(request, need=need, ssh_key=clean_public_key(request.ssh_key)),
        budget=Amount(budget),
        secrets_key=new_key() if names_in(request) else None,
        avoided=[],
        detail="It waits for its files.",
        created_at=tx.now,
        expires_at=expires_at,
        due_at=min(expires_at, tx.now + files.UPLOAD_S),
    )


def _require_funds(tx: Tx, buyer: Address, least: int) -> None:
    """Escrow counts, since the earlier jobs of a sweep may hold it all for now."""
    account, show = ledger.view_account(tx, buyer), tx.terms.asset.format
    if (funds := account.available + account.escrow) < least:
        raise ConflictError(
            "insufficient_funds",
            f"This job's first minute may cost {show(least)}, and you have {show(funds)}.",
        )


def require_uploading(tx: Tx, buyer: Address, job_id: JobId, kind: Kind) -> Job:
    """Lock and return a job that is ready for this file from its buyer."""
    job = tx.get(Job, job_id, lock=True, buyer=buyer)
    if job.state != JobState.UPLOADING:
        raise ConflictError("wrong_state", f"Job {job.id} is {job.state}, so it takes no more files.")
    if kind == Kind.INPUT and job.secrets_key and Kind.SECRETS not in files.kept_files(tx, job):
        raise ConflictError("no_secrets", f"Send job {job.id}'s secrets before its files.")
    return job


def input_arrived(tx: Tx, job: Job) -> Job:
    """Let a job join the queue."""
    return tx.move(job, JobState.QUEUED, due_at=tx.now)


def remainder(tx: Tx, job: Job) -> Remainder:
    """Return what is left. A lease that is yet to settle counts for all that it can still cost."""
    past = leases_of(tx, job)
    used_s = sum(
        each.verified_seconds + each.held_seconds + _tail_s(each)
        for each in past
        if each.ended_at is not None
    )
    spent = sum(each.escrowed - each.refunded for each in past)
    return Remainder(job.request.need.duration_s - used_s, Amount(job.budget - spent))


def _tail_s(lease: leases.Lease) -> int:
    is_payable = not leases.Lease.transitions.is_final(lease.state) and lease.suspended_at is None
    return max(0, (lease.ended_at or 0) - lease.covered_until) if is_payable else 0


def begin_attempt(tx: Tx, job: Job, order_id: OrderId) -> Job:
    """Record the order with which a job's next attempt waits. The last attempt's key stops working."""
    key = "rsk_attempt_" + secrets.token_urlsafe(32)  # The logs hide whatever starts as a key does.
    return tx.update(job, attempts=job.attempts + 1, order_id=order_id, attempt_key=key)


def describe(tx: Tx, job: Job, detail: str) -> Job:
    """Say what a queued job is waiting for, in its log too if that is news."""
    return job if detail == job.detail else tx.update(log.note(tx, job, detail), detail=detail)


def look_again(tx: Tx, job: Job, wait_s: int) -> Job:
    """Have the worker come back to a job."""
    return tx.update(job, due_at=tx.now + max(1, wait_s))


def move_on(tx: Tx, job: Job, lease: leases.Lease) -> Job:
    """Put a job back in the queue after an interrupted attempt, or end it if it has nothing left."""
    if lease.end_reason == leases.EndReason.TERMINATED:  # Or an abusive job would just start again.
        return end(tx, job, Reason.CANNOT_RUN, lease.end_detail or "")
    left = remainder(tx, job)
    if left.seconds <= (_LEAST_S if lease.started_at else 0):
        return end(tx, job, Reason.OUT_OF_TIME)
    if left.budget <= amount_owed(lease.price, lease.gpus, _LEAST_S if lease.started_at else 0):
        return end(tx, job, Reason.OUT_OF_BUDGET)
    if job.attempts >= job.request.attempts:
        return end(tx, job, Reason.TOO_MANY_ATTEMPTS, f"{Reason.TOO_MANY_ATTEMPTS.detail} {job.detail}")
    if [each.end_reason for each in leases_of(tx, job)[-_SILENCES:]] == [_SILENCED] * _SILENCES:
        return end(tx, job, Reason.CANNOT_RUN, _UNHEARD)
    is_distrusted = leases.had_alarm(tx, lease) or lease.end_reason == leases.EndReason.COMPLAINT
    start = "its last checkpoint" if Kind.CHECKPOINT in files.kept_files(tx, job) else "the beginning"
    news = f"Job {job.id} will go on from {start}. {job.detail}"
    events.emit(tx, job.buyer, "job.interrupted", job.id, news)
    return tx.move(
        log.note(tx, job, f"The job is back in the queue, and will go on from {start}."),
        JobState.QUEUED,
        avoided=job.avoided + [lease.machine_id] * is_distrusted,
        order_id=None,
        attempt_key=None,
        heard_at=None,
        stop_by=None,
        reason=None,
        detail="It is back in the queue.",
        due_at=tx.now,
    )


def cancel(tx: Tx, job: Job, saving_s: int) -> Job:
    """Mark a job as cancelled, unless it is ending anyway. Its command has `saving_s` at most to stop."""
    if job.ended_at is not None or (job.reason and job.reason.exit_code is not None):
        return job
    stop_by = min(tx.now + saving_s, job.stop_by or 2**62)
    return tx.update(job, reason=Reason.CANCELLED, detail=Reason.CANCELLED.detail, stop_by=stop_by)


def end(tx: Tx, job: Job, reason: Reason, detail: str = "") -> Job:
    """End a job that has no open order or lease. Its secrets, its input and its unused signatures go."""
    exit_code = job.exit_code if reason == Reason.EXITED else reason.exit_code
    state = JobState.FAILED if exit_code else JobState.SUCCEEDED
    state, detail = JobState.CANCELLED if reason == Reason.CANCELLED else state, detail or reason.detail
    files.erase_files(tx, job, (Kind.SECRETS, Kind.INPUT))
    events.emit(tx, job.buyer, "job.ended", job.id, f"Job {job.id} has ended as {state}. {detail}")
    return tx.move(
        job,
        state,
        request=replace(job.request, authorisations=[]),
        secrets_key=None,
        attempt_key=None,
        reason=reason,
        detail=detail,
        exit_code=exit_code,
        ended_at=tx.now,
        due_at=tx.now + tx.terms.job_keep_s,
    )


def erase(tx: Tx, job: Job) -> Job:
    """Erase an ended job's files, its log and its variables. The record of what it cost stays."""
    if job.ended_at is None:
        raise ConflictError("wrong_state", f"Job {job.id} is {job.state}. Cancel it first.")
    files.erase_files(tx, job)
    log.forget(tx, job, job.log_bytes)
    if job.request.env:  # Each attempt's order and lease has a copy.
        market.erase_variables(tx, job.buyer, job.id)
        leases.erase_variables(tx, job.id)
    return tx.update(job, request=replace(job.request, env={}), due_at=None)
