"""What each account has, and how it asks to pay in or to be paid out."""

from restake import accounts, events, wire
from restake.db import Tx
from restake.ledger.journal import (
    FEES,
    FORFEITS,
    REVENUE,
    Balance,
    Purse,
    Transfer,
    available,
    balance,
    post,
)
from restake.ledger.pending_transfers import PendingTransfer
from restake.ledger.reasons import Reason
from restake.primitives.amounts import Amount
from restake.primitives.errors import ConflictError, InvalidError
from restake.primitives.ids import Address

_PURSES = ("available", "escrow", "stake", "exiting", "withdrawing")


def withdrawing(account: Address) -> Purse:
    """Name the purse of money that is set aside to be paid out."""
    return Purse(account, "withdrawing")


def claimable(account: Address) -> Purse:
    """Name the purse of unclaimed rewards. The contract holds it with the fees, not the account's funds."""
    return Purse(account, "reward")


def from_pool(tx: Tx, account: Address) -> Purse:
    """Name the purse that a reward or a refund goes to."""
    return claimable(account) if tx.terms.chain else available(account)


def require_no_chain(tx: Tx, instead: str) -> None:
    """Refuse in a market that settles on a chain, and say what to do `instead`."""
    if tx.terms.chain:
        raise ConflictError("on_chain", f"This market's money is in its contract, so {instead}.")


def require_positive(amount: int) -> int:
    """Return the amount, or refuse it unless it is more than zero."""
    if amount <= 0:
        raise InvalidError("bad_amount", "The amount must be more than zero.")
    return amount


def request_withdrawal(tx: Tx, account: Address, amount: int) -> wire.Account:
    """Set money aside, so that it cannot be spent while the operator sends it."""
    require_no_chain(tx, "a withdrawal takes a permit: POST /account/permits")
    accounts.require_not_suspended(tx, account)
    post(tx, Transfer(available(account), withdrawing(account), require_positive(amount), Reason.WITHDRAWAL))
    if tx.terms.operator and balance(tx, withdrawing(account)) == amount:  # Once, until it is paid.
        message = f"{account} waits for a payout of {tx.terms.asset.format(amount)}."
        events.emit(tx, Address(tx.terms.operator), "payout.waiting", None, message)
    return view_account(tx, account)


def set_payment_instructions(tx: Tx, text: str | None) -> None:
    """Store how buyers pay the operator, or with no text forget it."""
    require_no_chain(tx, "buyers pay in there, with `restake deposit`")
    accounts.set_fact(tx, "payment_instructions", text)


def payment_instructions(tx: Tx, account: Address) -> wire.PaymentInstructions:
    """Tell an account how to pay in, if the operator has said."""
    return wire.PaymentInstructions(account, accounts.read_fact(tx, "payment_instructions"))


def view_account(tx: Tx, account: Address) -> wire.Account:
    """Describe what an account has in each purse."""
    held = {row.purse: row.amount for row in tx.all(Balance, owner=account)}
    amounts = {purse: held.get(purse, Amount(0)) for purse in _PURSES}
    if tx.terms.chain:
        amounts["settling"] = held.get("settling", Amount(0))
        amounts["rewards"] = held.get("reward", Amount(0))
        amounts["earning"] = Amount(sum(pending.net for pending in tx.all(PendingTransfer, creditor=account)))
    suspension = accounts.suspension(tx, account)
    return wire.Account(address=account, asset=tx.terms.asset, suspended_reason=suspension, **amounts)


def view_books(tx: Tx) -> wire.Books:
    """Describe the market's own money, and the withdrawals that wait to be paid."""
    return wire.Books(
        asset=tx.terms.asset,
        revenue=balance(tx, REVENUE),
        fee_pool=balance(tx, FEES),
        forfeits=balance(tx, FORFEITS),
        withdrawals={row.owner: row.amount for row in tx.all(Balance, purse="withdrawing") if row.amount},
        paused_reason=accounts.paused_reason(tx),
    )
