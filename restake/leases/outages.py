"""Suspension: an outage stops a lease's meter at its last passed check, and the next one starts it again."""

from enum import StrEnum, auto

from sqlmodel import Field

from restake import fleet
from restake.db import Numbered, Tx
from restake.leases.lease import Lease, announce, planned_end, warn_of_slash
from restake.leases.metering import patience_s
from restake.primitives.clock import format_time
from restake.primitives.ids import LeaseId
from restake.primitives.states import LeaseState


class Cause(StrEnum):
    """What stopped the meter."""

    OFFLINE = auto()
    NO_ACCESS = auto()
    GPU_CHECK = auto()
    MARKET = auto()
    CLOCK = auto()


FROM_INSIDE = (Cause.NO_ACCESS, Cause.GPU_CHECK)  # A buyer can cause these.


class Outage(Numbered, table=True):
    """A stretch of a lease that is not paid. One with no end lasts to the end of the lease."""

    lease_id: LeaseId = Field(foreign_key="lease.id", index=True)
    cause: Cause
    detail: str
    starts_at: int
    ends_at: int | None = None


def open_outage(tx: Tx, lease: Lease) -> Outage:
    """Return the outage that a suspended lease is in."""
    [outage] = tx.all(Outage, "ends_at IS NULL", lease_id=lease.id)
    return outage


def explain(tx: Tx, outage: Outage, until: int) -> tuple[Cause, str]:
    """Return an outage's cause and detail. An agent that was gone while the market was is not the cause."""
    end = outage.ends_at or until
    down_s = end - outage.starts_at - fleet.uptime_between(tx, outage.starts_at, end)
    if outage.cause == Cause.OFFLINE and down_s > fleet.PRESUMED_DEAD_S:
        detail = f"Agents could not reach the market for {down_s} s of it."
        is_mostly_ours = 2 * down_s >= end - outage.starts_at
        return (Cause.MARKET, detail) if is_mostly_ours else (outage.cause, f"{outage.detail} {detail}")
    return outage.cause, outage.detail


def suspend(tx: Tx, lease: Lease, cause: Cause, detail: str, *, troubled_s: int = 0) -> Lease:
    """Stop an active lease's meter, or void the tail of one that awaits its last handshake.

    A check that has begun may have missed the outage, so only a new one can resume the lease.
    """
    if lease.awaits_handshake:
        fleet.request_sync(tx, lease.machine_id)
        return tx.update(_stop_meter(tx, lease, cause, detail), awaits_handshake=False, due_at=tx.now)
    if lease.state != LeaseState.ACTIVE:
        return lease
    fleet.cancel_proofs(tx, lease.machine_id, lease.id)
    may_cost_stake = cause == Cause.OFFLINE and lease.notice_s is None
    if may_cost_stake and not fleet.is_online(tx.get(fleet.Machine, lease.machine_id)):  # Or it is back.
        allowed_s = min(tx.terms.provisioning_s, tx.terms.silence_s)
        why = f"Lease {lease.id} pays damages if it ends with its machine offline for over {allowed_s} s."
        warn_of_slash(tx, lease, lease.gpus, why)
    retry_at = tx.now + (tx.terms.retry_s if troubled_s else 0)
    lease = tx.update(
        lease, check_id=None, next_check_at=retry_at, due_at=tx.now, troubled_s=lease.troubled_s + troubled_s
    )
    if lease.suspended_at is None:
        lease = _stop_meter(tx, lease, cause, detail)
        fleet.request_sync(tx, lease.machine_id)
    elif cause == Cause.OFFLINE and (outage := open_outage(tx, lease)).cause in FROM_INSIDE:
        tx.update(outage, cause=cause, detail=detail)  # A check often fails before a dead link is noticed.
    else:
        return lease
    announce(
        tx,
        lease,
        "suspended",
        f"The lease is suspended, and nothing is paid from {format_time(lease.covered_until)}. {detail} "
        f"Its data stays, and it waits until about {format_time(waits_until(tx, lease))}, "
        "and longer by any time for which the market is down.",
    )
    return lease


def _stop_meter(tx: Tx, lease: Lease, cause: Cause, detail: str) -> Lease:
    tx.insert(Outage, lease_id=lease.id, cause=cause, detail=detail, starts_at=lease.covered_until)
    return tx.update(lease, suspended_at=tx.now)


def resume(tx: Tx, lease: Lease) -> Lease:
    """Start a suspended lease's meter again, now that a check has passed."""
    outage, at = open_outage(tx, lease), max(tx.now, lease.covered_until)
    tx.update(outage, ends_at=at)
    fleet.request_sync(tx, lease.machine_id)
    announce(tx, lease, "resumed", f"The lease has resumed. {at - outage.starts_at} seconds are not paid.")
    suspended_s = lease.suspended_s + fleet.uptime_between(tx, lease.suspended_at or at, at)
    return tx.update(lease, suspended_at=None, suspended_s=suspended_s, covered_until=at, served_since=at)


def seconds_to_wait(tx: Tx, lease: Lease) -> int:
    """Return how much longer a suspended lease waits for its machine. The market's own outage is not counted.

    Earlier outages count too, beyond a tenth of its paid time, or a brief return would start the wait again.
    A home market goes on billing meanwhile, so a lease through one may be unpaid only briefly in all.
    """
    assert lease.suspended_at is not None
    earlier_s = max(0, lease.suspended_s - lease.verified_seconds // 10)
    left_s = tx.terms.silence_s - earlier_s - fleet.uptime_between(tx, lease.suspended_at, tx.now)
    if lease.via_home:
        unpaid_s = tx.now - (lease.started_at or 0) - lease.verified_seconds
        return min(left_s, tx.terms.longest_gap_s - unpaid_s)
    return left_s


def patience_left_s(tx: Tx, lease: Lease) -> int:
    """Return how much longer a lease's checks may fail while its agent is connected."""
    return patience_s(tx.terms, lease.verified_seconds) - lease.troubled_s


def waits_until(tx: Tx, lease: Lease) -> int:
    """Return about when a suspended lease will end, if nothing changes."""
    left_s = seconds_to_wait(tx, lease)
    if fleet.is_online(tx.get(fleet.Machine, lease.machine_id)):
        left_s = min(left_s, patience_left_s(tx, lease))
    return min(tx.now + max(0, left_s), planned_end(lease)[0])


def follow_clock_back(tx: Tx, lease: Lease) -> Lease:
    """Let a lease go on from now, after the market's clock has stepped back. Its waits begin again."""
    if lease.state == LeaseState.ACTIVE:
        if lease.suspended_at is not None:
            outage = open_outage(tx, lease)
            tx.update(outage, ends_at=max(outage.starts_at, lease.suspended_at))
        reclaim_at = lease.reclaim_at
        if reclaim_at is not None and lease.notice_s is not None:
            reclaim_at = min(reclaim_at, tx.now + lease.notice_s)
        lease = tx.update(
            lease, suspended_at=None, covered_until=tx.now, paid_at=tx.now, reclaim_at=reclaim_at
        )
    lease = suspend(tx, lease, Cause.CLOCK, "The market's clock stepped back.")
    return tx.update(
        lease,
        waiting_since=lease.waiting_since and min(lease.waiting_since, tx.now),
        next_check_at=lease.next_check_at and min(lease.next_check_at, tx.now),
        timed_from=min(lease.timed_from, tx.now),
        due_at=tx.now,
    )
