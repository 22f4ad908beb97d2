"""Money that crosses the market's edge, as the operator records it. A reference counts once.

The journal stores a reference as `use:N:KEY`, which is unique. `KEY` is the reference in one spelling, and
`N` counts its earlier uses, so two requests that race for it collide. Release 0.1 stored
`REASON:ACCOUNT:KEY`, and so may have several entries with one key. They stay, and each keeps the key in use.
"""

import unicodedata
from functools import partial

import sqlalchemy as sa

from restake import accounts, events, wire
from restake.db import Tx, columns
from restake.ledger.funds import (
    claimable,
    require_no_chain,
    require_positive,
    view_account,
    view_books,
    withdrawing,
)
from restake.ledger.journal import OUTSIDE, REVENUE, JournalEntry, Purse, Transfer, available, balance, post
from restake.ledger.reasons import Reason
from restake.primitives.amounts import Amount
from restake.primitives.errors import ConflictError, InvalidError, NotFoundError
from restake.primitives.ids import Address

_KINDS = (Reason.DEPOSIT, Reason.PAYOUT, Reason.TOP_UP, Reason.REVENUE)


def deposit(tx: Tx, account: Address, amount: int, reference: str | None) -> wire.Account:
    """Credit an account with money from outside. Only a faucet's has no reference."""
    require_no_chain(tx, "only a deposit there counts: `restake deposit`")
    accounts.open_account(tx, account)
    post(tx, _referenced(tx, OUTSIDE, available(account), amount, Reason.DEPOSIT, reference))
    events.emit(tx, account, "account.credited", None, f"{tx.terms.asset.format(amount)} was deposited.")
    return view_account(tx, account)


def record_payout(tx: Tx, account: Address, amount: int, reference: str) -> wire.Account:
    """Record money that the operator has sent out, up to what the account has asked to withdraw."""
    require_no_chain(tx, "accounts withdraw by themselves")
    transfer = _referenced(tx, withdrawing(account), OUTSIDE, amount, Reason.PAYOUT, reference)
    waiting, show = balance(tx, withdrawing(account), lock=True), tx.terms.asset.format
    if amount > waiting:
        raise ConflictError(
            "payout_too_large",
            f"{account} waits for {show(waiting)}, not {show(amount)}. It asks with `restake withdraw`.",
        )
    post(tx, transfer)
    events.emit(tx, account, "account.paid_out", None, f"{show(amount)} was paid out.")
    return view_account(tx, account)


def top_up_revenue(tx: Tx, amount: int, reference: str) -> wire.Books:
    """Add the operator's own money to the market's revenue, out of which refunds are paid."""
    require_no_chain(tx, "pay a buyer there: `restake deposit --for ACCOUNT`")
    post(tx, _referenced(tx, OUTSIDE, REVENUE, amount, Reason.TOP_UP, reference))
    return view_books(tx)


def withdraw_revenue(tx: Tx, amount: int, reference: str) -> wire.Books:
    """Take out the market's revenue. With a chain it becomes the operator's reward, to claim as usual."""
    target = OUTSIDE
    if tx.terms.chain and tx.terms.operator:
        target = claimable(Address(tx.terms.operator))
    else:
        require_no_chain(tx, "revenue needs an operator to claim it")
    post(tx, _referenced(tx, REVENUE, target, amount, Reason.REVENUE, reference))
    return view_books(tx)


def _referenced(
    tx: Tx, source: Purse, target: Purse, amount: int, reason: Reason, reference: str | None
) -> Transfer:
    transfer = Transfer(source, target, require_positive(amount), reason, note=reference)
    if reference is None:
        return transfer
    if not (key := _key_of(reference)):
        raise InvalidError(
            "bad_reference", "The reference is blank. Give the bank's, or a transaction's hash."
        )
    uses = _uses_of(tx, {key, reference.strip().casefold()})  # The second is how release 0.1 spelt it.
    for use in uses:
        # A reversal frees the reference, but a list that is recorded again must not redo the mistake.
        is_same = (use.source, use.target, use.amount) == (source.owner, target.owner, amount)
        if (stands := _reversed(tx, use) < use.amount) or is_same:
            raise ConflictError(
                "reference_used",
                f"{reference!r} is recorded already, as transfer {use.id}: {use.reason} of "
                f"{tx.terms.asset.format(use.amount)} for {_inside(use).owner}"
                f"{'' if stands else ', which was reversed'}. A reference counts once.",
            )
    return transfer._replace(reference=f"use:{len(uses)}:{key}")


def _key_of(reference: str) -> str:
    """A hash is copied in either case, and a bank's page or PDF adds its own spaces, dashes and marks."""
    letters = unicodedata.normalize("NFKC", reference).casefold()
    in_place_of = {"Pd": "-", "Cf": ""}  # Dashes, and characters that are not drawn.
    return " ".join("".join(in_place_of.get(unicodedata.category(c), c) for c in letters).split())


def _uses_of(tx: Tx, keys: set[str]) -> list[JournalEntry]:
    """This reads the index of references, which holds only what the operator has recorded."""
    stored = columns(JournalEntry).reference
    is_alike = sa.or_(*(stored.endswith(f":{key}", autoescape=True) for key in keys))
    alike = tx.select(JournalEntry, stored.is_not(None), is_alike, order_by=[stored])
    return [entry for entry in alike if str(entry.reference).split(":", 2)[2] in keys]


def reverse(tx: Tx, transfer_id: int, amount: int | None, note: str) -> wire.OutsideTransfer:
    """Undo a transfer that was recorded wrongly, or part of it, with entries that run the other way."""
    require_no_chain(tx, "no transfer can be reversed here")
    entry = tx.find(JournalEntry, id=transfer_id)
    if entry is None or entry.reason not in _KINDS:
        raise NotFoundError(
            "not_found", f"There is no transfer {transfer_id}. See `restake admin transfers`."
        )
    purse, show = _inside(entry), tx.terms.asset.format
    balance(tx, purse, lock=True)  # Two reversals of one transfer take turns.
    left = entry.amount - _reversed(tx, entry)
    amount = left if amount is None else require_positive(amount)
    if not 0 < amount <= left:
        raise ConflictError("reversal_too_large", f"{show(left)} of transfer {entry.id} is left to reverse.")
    undo = partial(Transfer, reason=Reason.REVERSAL, subject_id=entry.id, note=note)
    if entry.target == OUTSIDE.owner:
        post(tx, undo(OUTSIDE, purse, amount))
    else:
        post(tx, *(undo(source, OUTSIDE, part) for source, part in _take_back(tx, purse, amount)))
    if purse != REVENUE:
        message = f"The operator reversed {show(amount)} of the {entry.reason} {entry.note!r}: {note}"
        events.emit(tx, purse.owner, "account.reversed", None, message)
    return _view(tx, entry)


def _take_back(tx: Tx, purse: Purse, amount: int) -> list[tuple[Purse, int]]:
    """Asking to withdraw a wrong credit does not put it out of reach. Escrow and stake are owed to others."""
    free, waiting = balance(tx, purse), balance(tx, withdrawing(purse.owner), lock=True)
    if amount > free + waiting:
        raise ConflictError(
            "insufficient_funds",
            f"Only {tx.terms.asset.format(free + waiting)} is there to take back. The rest is spent, staked "
            "or in escrow. Reverse that much now, with --amount, and more when it comes free.",
        )
    return [(purse, min(amount, free)), (withdrawing(purse.owner), max(0, amount - free))]


def _inside(entry: JournalEntry) -> Purse:
    """Name the purse at the market's end of a transfer."""
    if entry.source == OUTSIDE.owner:
        return Purse(entry.target, entry.target_purse)
    return Purse(entry.source, entry.source_purse)


def _reversed(tx: Tx, entry: JournalEntry) -> Amount:
    undoing = tx.all(JournalEntry, "reason = 'reversal'", subject_id=entry.id)
    return Amount(sum(reversal.amount for reversal in undoing))


def list_transfers(
    tx: Tx, kind: wire.TransferKind | None, account: Address | None, cursor: str | None, limit: int
) -> wire.Page[wire.OutsideTransfer]:
    """Return a page of the deposits, payouts, top-ups and withdrawals of revenue, newest first."""
    entry = columns(JournalEntry)
    # With a chain, revenue leaves as the operator's reward, and so never touches the outside.
    edges = [OUTSIDE.owner, REVENUE.owner] if tx.terms.chain else [OUTSIDE.owner]
    ends = [account] if account else edges
    conditions = (
        entry.source.in_(ends) | entry.target.in_(ends),
        entry.reason.in_([Reason(kind)] if kind else _KINDS),
    )
    return tx.page(JournalEntry, *conditions, view=partial(_view, tx), cursor=cursor, limit=limit)


def _view(tx: Tx, entry: JournalEntry) -> wire.OutsideTransfer:
    return wire.view_of(
        wire.OutsideTransfer,
        entry,
        kind=entry.reason,
        account=_inside(entry).owner,
        asset=tx.terms.asset,
        reference=entry.note,
        reversed=_reversed(tx, entry),
    )
