"""What a provider pays when a buyer loses the rest of a guarantee, and what its cards then owe.

Nobody judges intent. A break that is declared, or a machine that stays offline, is charged at once. Any other
outage may be the buyer's doing, so it is charged only for cards that do not come back on sale.
"""

from collections import Counter

import sqlalchemy as sa
from sqlmodel import Field

from restake import accounts, events, fleet, ledger
from restake.db import Numbered, Tx, columns, due_index
from restake.exposure import GOING_PRICE_S, OWN_WEIGHT_S, Damages, damages_for, fraud_damages, median_price
from restake.leases import record
from restake.leases.endings import EndReason, SlashReason
from restake.leases.lease import HAS_STARTED, Lease, announce, backing_of, planned_end, warn_of_slash
from restake.leases.watchers import had_alarm
from restake.primitives.amounts import Amount, amount_owed
from restake.primitives.clock import format_time
from restake.primitives.ids import LeaseId
from restake.wire.agent import PROTOCOL

_FAULTS = (EndReason.ACCESS_LOST, EndReason.DEVICE_LOST, EndReason.WRONG_ANSWER, EndReason.HOME_ENDED)


class Obligation(Numbered, table=True):
    """The watch on the cards of a lease that an outage ended. Some have been off sale for `away_s`."""

    __table_args__ = (due_index("obligation"),)

    id: LeaseId = Field(primary_key=True)
    away_s: int = 0
    looked_at: int
    due_at: int


def going_price(tx: Tx, lease: Lease) -> int:
    """Return the median price of the guaranteed time of this class that others began in the last day."""
    sold, at, parties = columns(Lease), lease.ended_at or tx.now, (lease.buyer, lease.provider)
    by_price = (
        sa.select(sold.price, sa.func.sum(sold.gpus * sold.verified_seconds))
        .where(sa.text(HAS_STARTED), sold.gpu_class == lease.gpu_class, sold.notice_s.is_(None))
        .where(sold.started_at.between(at - GOING_PRICE_S, at), sold.buyer != sold.provider)
        .where(sold.buyer.not_in(parties), sold.provider.not_in(parties))
        .group_by(sold.price)
    )
    gpu_seconds = Counter({int(price): int(seconds) for price, seconds in tx.connection.execute(by_price)})
    gpu_seconds[lease.price] += lease.gpus * OWN_WEIGHT_S
    return median_price(gpu_seconds)


def damages_due(tx: Tx, lease: Lease, gpus: int) -> Damages:
    """Return the damages for so many of a lease's cards, from its outage or its end until it was to end."""
    most = gpus * backing_of(tx, lease)
    return damages_for(tx.terms, lease.price, going_price(tx, lease), gpus, _lost_s(tx, lease), most)


def _lost_s(tx: Tx, lease: Lease) -> int:
    return max(0, planned_end(lease)[0] - (lease.suspended_at or lease.ended_at or tx.now))


def was_left_in_silence(tx: Tx, lease: Lease) -> bool:
    """Say whether a guarantee ends with its machine offline for longer than a host has to open a lease."""
    return (
        lease.suspended_at is not None
        and _is_answerable(tx, lease)
        and not fleet.is_online(tx.get(fleet.Machine, lease.machine_id))
        and fleet.uptime_between(tx, lease.suspended_at, lease.ended_at or tx.now)
        >= min(tx.terms.provisioning_s, tx.terms.silence_s)
    )


def _is_answerable(tx: Tx, lease: Lease) -> bool:
    """An agent that this market has outgrown cannot connect, and is not to blame for that."""
    is_current = tx.get(fleet.Machine, lease.machine_id).protocol >= PROTOCOL
    return lease.notice_s is None and is_current and not _was_restored(tx, lease)


def _was_restored(tx: Tx, lease: Lease) -> bool:
    """It may have ended well after the backup, and its provider gone home."""
    return lease.created_at <= accounts.restored_at(tx)


def assess(tx: Tx, lease: Lease, wrong_gpus: int) -> Lease:
    """Charge for a settled lease's break, or its cards' wrong answers, and bind its cards to what is left."""
    assert lease.ended_at is not None
    reason, amount, for_buyer, gpus = lease.slash_reason, 0, 0, lease.gpus
    if reason:
        due = damages_due(tx, lease, lease.gpus)
        # A buyer may be able to bring a host down, so it gets only what replacing the lease costs it more.
        amount, for_buyer = due.total, due.total if reason == SlashReason.GUARANTEE_BROKEN else due.rise
    if wrong_gpus and not _was_restored(tx, lease):
        for_fraud = min(
            fraud_damages(tx.terms, lease.price, wrong_gpus, lease.verified_seconds, lease.duration_s),
            wrong_gpus * backing_of(tx, lease),
        )
        if for_fraud >= amount:
            reason, amount, gpus = SlashReason.CLOSING_PROOF_FAILED, for_fraud, wrong_gpus
            for_buyer = max(for_buyer, amount_owed(lease.price, wrong_gpus, lease.verified_seconds))
    was_cut_short = lease.slash_reason or lease.suspended_at is not None or lease.end_reason in _FAULTS
    # However it then ended: a provider can forge an alarm to make its buyer leave.
    was_cut_short = was_cut_short or had_alarm(tx, lease)
    # Or its idle timer's word. But that is mostly true, so the cards owe the price, and may go home.
    owes_price = was_cut_short or lease.end_reason == EndReason.IDLE
    if owes_price and _is_answerable(tx, lease) and max(lease.ended_at, tx.now) < planned_end(lease)[0]:
        _bind_cards(tx, lease, watched=bool(was_cut_short) and reason is None)
    return _slash(tx, lease, reason, gpus, amount, for_buyer) if reason else lease


def _bind_cards(tx: Tx, lease: Lease, *, watched: bool) -> None:
    until = planned_end(lease)[0]
    fleet.owe(tx, lease.device_ids, lease.price, until)
    message = (
        f"Lease {lease.id} was guaranteed until {format_time(until)}. "
        f"Until then its GPUs sell for at most {tx.terms.asset.format(lease.price)} an hour"
    )
    if watched:
        tx.insert(Obligation, id=lease.id, looked_at=tx.now, due_at=_next_look(tx))
        message += f", and any that are off sale for {tx.terms.silence_s} s in all pay damages"
    events.emit(tx, lease.provider, "lease.owed", lease.id, f"{message}.")


def review_obligation(tx: Tx, lease: Lease, obligation: Obligation, gpus_away: int) -> Lease:
    """Count the time for which owed cards are away, and charge for them when it is up."""
    if not gpus_away and tx.now >= planned_end(lease)[0]:
        tx.delete(obligation)
        return lease
    away_s = obligation.away_s
    if gpus_away and fleet.is_free_for(tx, lease.machine_id, 0):
        # No more than one period, or a worker that was down would count all of that time.
        away_s += fleet.uptime_between(tx, max(obligation.looked_at, tx.now - tx.terms.grace_s), tx.now)
    if away_s < tx.terms.silence_s or not gpus_away:
        if away_s and not obligation.away_s:
            cost = tx.terms.asset.format(damages_due(tx, lease, gpus_away).total)
            left = f"Put them back within {tx.terms.silence_s - away_s} s, or pay {cost}."
            message = (
                f"{gpus_away} GPUs that lease {lease.id} guaranteed are not on sale at its price. {left}"
            )
            warn_of_slash(tx, lease, gpus_away, message)
        tx.update(obligation, away_s=away_s, looked_at=tx.now, due_at=_next_look(tx))
        return lease
    tx.delete(obligation)
    if lease.slash_reason or not _is_answerable(tx, lease):
        return lease
    # The buyer may have hung the card itself, so it gets none of this.
    return _slash(tx, lease, SlashReason.NOT_RETURNED, gpus_away, damages_due(tx, lease, gpus_away).total, 0)


def _next_look(tx: Tx) -> int:
    return tx.now + min(tx.terms.grace_s, max(1, tx.terms.silence_s // 4))


def review_obligations_now(tx: Tx) -> None:
    """Make every obligation due, after the market's clock has stepped back."""
    for obligation in tx.all(Obligation, lock=True):
        tx.update(obligation, looked_at=tx.now, due_at=tx.now)


def _slash(tx: Tx, lease: Lease, reason: SlashReason, gpus: int, most: int, most_for_buyer: int) -> Lease:
    slashed, compensation = ledger.slash(tx, lease.id, lease.provider, lease.buyer, most, most_for_buyer)
    record.broken(tx, lease)
    show = tx.terms.asset.format
    taken = f"{show(slashed)} of stake was slashed ({reason})"
    short = f" Only {show(slashed)} was staked." if slashed < most else ""
    working = _working(tx, lease, reason, gpus, most)
    announce(tx, lease, "slashed", f"{taken}; the buyer got {show(compensation)}. {working}{short}")
    return tx.update(
        lease,
        slash_reason=reason,
        slashed=slashed,
        slashed_at=tx.now,
        compensation=Amount(lease.compensation + compensation),
    )


def _working(tx: Tx, lease: Lease, reason: SlashReason, gpus: int, due: int) -> str:
    """Show the sum behind a slash, with every figure that a party needs to do it again."""
    if reason == SlashReason.CLOSING_PROOF_FAILED:
        seconds = min(lease.verified_seconds + tx.terms.damages_s, lease.duration_s)
        parts = [("the time paid and the disruption", int(lease.price), seconds)]
    else:
        lost_s, going = _lost_s(tx, lease), going_price(tx, lease)
        parts = [("the disruption", lease.price, min(lost_s, tx.terms.damages_s))]
        if going > lease.price:
            parts.append(
                (f"the rise to a going price of {tx.terms.asset.format(going)}", going - lease.price, lost_s)
            )
    show, amounts = tx.terms.asset.format, [amount_owed(price, gpus, seconds) for _, price, seconds in parts]
    working = " ".join(
        f"For {what}: {gpus} GPU x {show(price)} an hour x {seconds} s = {show(amount)}."
        for (what, price, seconds), amount in zip(parts, amounts, strict=True)
    )
    return working + (f" The lease's backing limits that to {show(due)}." if due < sum(amounts) else "")


def correct_slash(tx: Tx, lease_id: LeaseId, slashed: int, more_compensation: int) -> None:
    """Record what the contract really slashed. A restored lease may not know why."""
    lease = tx.get(Lease, lease_id)
    tx.update(
        lease,
        slashed=Amount(slashed),
        slashed_at=tx.now,
        slash_reason=lease.slash_reason or SlashReason.CHAIN_AHEAD,
        compensation=Amount(lease.compensation + more_compensation),
    )
