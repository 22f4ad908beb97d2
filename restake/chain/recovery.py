"""When the contract has taken money that the ledger had other plans for.

That follows a restore from backup, an outage longer than the exit delay, or a stolen key. The contract is
right, so the ledger gives way.
"""

import structlog

from restake import events, fleet, leases, ledger
from restake.chain.accounts import chain_account_of, live_leases_of
from restake.db import Tx
from restake.leases import EndReason
from restake.ledger import Reason, TransferKind
from restake.locking import change_lease
from restake.primitives.amounts import MAX_AMOUNT
from restake.primitives.ids import Address, LeaseId
from restake.primitives.states import LeaseState

_log = structlog.get_logger()


def settle_now(tx: Tx, lease_id: LeaseId) -> leases.Lease:
    """End and settle a lease with no closing proof. Access closes, and its devices must be proved again."""

    def settle(_: fleet.Machine, lease: leases.Lease) -> leases.Lease:
        lease = leases.end(tx, lease, EndReason.CHAIN_AHEAD)
        return leases.settle(tx, lease) if lease.state == LeaseState.CLOSING else lease

    return change_lease(tx, lease_id, settle)


def make_available(tx: Tx, account: Address, amount: int) -> None:
    """Undo the account's commitments, the least harmful first, until it has this much available."""
    purse = ledger.available(account)

    def short() -> int:
        return max(0, amount - ledger.balance(tx, purse, lock=True))

    if not short():
        return
    waiting = ledger.withdrawing(account)
    recalled = min(short(), ledger.balance(tx, waiting))
    ledger.post(tx, ledger.Transfer(waiting, purse, recalled, Reason.RECALLED))
    for lease in live_leases_of(tx, account):
        if short() and (lease.buyer == account or amount == MAX_AMOUNT):
            settle_now(tx, lease.id)
    return_stake(tx, account, short())
    for pending in tx.all(ledger.PendingTransfer, lock=True, debtor=account):
        if short():
            write_off(tx, pending)


def make_all_available(tx: Tx, account: Address) -> None:
    """Undo all of an account's commitments, its leases as a provider included."""
    make_available(tx, account, MAX_AMOUNT)


def return_stake(tx: Tx, account: Address, most: int) -> None:
    """Move up to `most` of an account's stake back to its available funds."""
    purse = ledger.available(account)
    if most > 0 and ledger.take_stake(tx, account, most, purse, Reason.STAKE_RETURNED, None):
        tx.update(chain_account_of(tx, account), due_at=tx.now)  # Its offers may now lack stake.


def write_off(tx: Tx, pending: ledger.PendingTransfer) -> None:
    """Cancel a pending transfer that the contract can no longer collect, and tell both parties."""
    if pending.kind == TransferKind.SLASH:
        leases.correct_slash(tx, pending.lease_id, 0, -pending.net)
    ledger.write_off(tx, pending, ledger.available(pending.debtor))
    amount = tx.terms.asset.format(pending.amount)
    message = f"The contract can no longer collect a {pending.kind} of {amount}."
    _log.warning(
        "a transfer was written off", lease=pending.lease_id, kind=pending.kind, amount=str(pending.amount)
    )
    for party in dict.fromkeys((pending.debtor, pending.creditor)):
        events.emit(tx, party, "lease.written_off", pending.lease_id, message)
