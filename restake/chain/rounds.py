"""What the contract has yet to be told. It is the ledger less the chain, so nothing is queued or lost."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import structlog

from restake import contract, ledger
from restake.chain.consent import Tab
from restake.chain.following import Head
from restake.chain.link import Link
from restake.chain.members import Member, signed_stake, slashable
from restake.chain.papers import voucher
from restake.chain.roots import draft_root
from restake.contract import calls, logs
from restake.db import Database, Tx

T = TypeVar("T")

# The chain's clock runs behind ours, so a fresh voucher may be early.
_UNREMARKABLE = ("paid", "nothing_due", "over_time")

_log = structlog.get_logger()


def one_round(database: Database, link: Link, head: Callable[[], Head], size: int) -> Iterator[bytes]:
    """Call data, each to be mined before the next is asked for. A stake is sent before its slash."""
    link.require_verifier()
    for pledges in _batches(database.read(partial(_pledges, head())), size):
        yield calls.pledge(pledges)
    for lease_ids in _batches(database.read(partial(_unpaid, head())), size):
        if vouchers := _payable(database, link, lease_ids):
            yield calls.settle(vouchers)
    for slashes in _batches(database.read(partial(_slashes, head())), size):
        yield calls.slash(slashes)
    for releases in _batches(database.read(partial(_releases, head())), size):
        yield calls.release(releases)
    if (draft := database.write(draft_root)) and draft.root not in _keys(head(), logs.Published):
        yield calls.publish(draft.root, min(draft.total, link.contract.read("collected")))


def _batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _keys(head: Head, kind: type[logs.Published | logs.Slashed]) -> set[str]:
    return {event[0] for event in head.events if isinstance(event, kind)}


def _totals(head: Head, kind: type[logs.Pledged | logs.Released | logs.Paid]) -> dict[str, int]:
    return {event[0]: event.total for event in head.events if isinstance(event, kind)}


def _pledges(head: Head, tx: Tx) -> list[contract.Pledge]:
    sent = _totals(head, logs.Pledged)
    return [
        contract.Pledge(member.account, member.pledge.total, member.pledge.signature)
        for member in tx.scan(Member)
        if member.pledge and member.pledge.total > sent.get(member.account, member.pledged)
    ]


def _debts(tx: Tx, kind: str) -> list[tuple[ledger.Debt, Tab]]:
    return [(debt, tx.all(Tab, lease_id=debt.lease_id)[0]) for debt in tx.all(ledger.Debt, kind=kind)]


def _unpaid(head: Head, tx: Tx) -> list[int]:
    sent = _totals(head, logs.Paid)
    return [
        debt.lease_id for debt, tab in _debts(tx, "payment") if tab.paid + debt.amount > sent.get(tab.key, 0)
    ]


def _payable(database: Database, link: Link, lease_ids: Sequence[int]) -> list[contract.Voucher]:
    signed = database.read(lambda tx: [voucher(tx, link, lease_id) for lease_id in lease_ids])
    vouchers = [contract.copy_of(contract.Voucher, item) for item in signed]
    outcomes = link.contract.outcomes(vouchers)
    for lease_id, outcome in zip(lease_ids, outcomes, strict=True):
        if outcome not in _UNREMARKABLE:
            _log.warning("the contract refuses a voucher", lease=lease_id, outcome=outcome)
    return [item for item, outcome in zip(vouchers, outcomes, strict=True) if outcome == "paid"]


def _slashes(head: Head, tx: Tx) -> list[calls.Slash]:
    """One whose pledge is still to be sent waits, since a lease can be slashed only once."""
    sent, unpledged = _keys(head, logs.Slashed), {pledge.account for pledge in _pledges(head, tx)}
    return [
        calls.Slash(tab.key, debt.debtor, debt.creditor, debt.amount, debt.net)
        for debt, tab in _debts(tx, "slash")
        if tab.key not in sent and debt.debtor not in unpledged
    ]


def _releases(head: Head, tx: Tx) -> list[tuple[str, int]]:
    sent = _totals(head, logs.Released)
    stakers = [member for member in tx.scan(Member) if signed_stake(member) > member.released]
    totals = [(member, signed_stake(member) - slashable(tx, member.account)) for member in stakers]
    return [
        (member.account, total)
        for member, total in totals
        if total > sent.get(member.account, member.released)
    ]
