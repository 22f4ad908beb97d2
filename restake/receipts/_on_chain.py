"""What a contract adds to a receipt: the buyer's authorisation, and with a node the payments."""

from collections import Counter, defaultdict

from restake import evm
from restake.evm import logs
from restake.primitives.errors import InvalidError
from restake.primitives.states import LeaseState
from restake.receipts._notes import Notes
from restake.wire.receipts import PaymentRecord, ReceiptHeader


def _domain(header: ReceiptHeader) -> evm.Domain:
    assert header.terms.chain is not None
    return evm.Domain(header.terms.chain.chain_id, header.terms.chain.contract)


def check_authorisation(header: ReceiptHeader, notes: Notes) -> None:
    """Check that the buyer signed for this rate and this much."""
    lease, signed, show = header.lease, header.authorisation, header.terms.asset.format
    if signed is None:
        notes.require("terms", False, "The market has a contract, and the buyer's authorisation is missing.")
        return
    signer = _domain(header).signer(evm.copy_of(evm.Authorisation, signed))
    notes.require("terms", signer == signed.buyer == lease.buyer, "The buyer did not sign the authorisation.")
    is_within = lease.price * lease.gpus <= signed.max_rate and lease.paid <= signed.cap
    is_within &= signed.payee in (evm.NOBODY, lease.provider)
    notes.require("terms", is_within, "The bill is not within what the buyer authorised.")
    notes.confirm(
        "terms", f"The buyer signed for up to {show(signed.max_rate)} an hour, {show(signed.cap)} in all."
    )


def check_on_chain(
    header: ReceiptHeader, payments: list[PaymentRecord], notes: Notes, url: str | None
) -> bool:
    """Compare the payments with the contract, and return whether it names the receipt's signer."""
    if unnamed := sum(payment.transaction is None for payment in payments):
        notes.miss("transactions", f"{unnamed} of the payments name no transaction.")
    if url is None or header.authorisation is None:
        notes.trust("payments", "That the contract made the payments. A node can check.")
        return False
    contract = evm.Settlement(evm.Node(url), _domain(header))
    try:
        contract.checked_parameters()
    except InvalidError as refusal:
        notes.require("payments", False, refusal.message)
        return False
    key = evm.lease_key(header.authorisation.buyer, header.authorisation.salt)
    show = header.terms.asset.format
    listed, paid = sum(payment.amount for payment in payments), contract.paid(key)
    is_final = header.lease.state in (LeaseState.SETTLED, LeaseState.VOIDED)
    fault = f"The contract has paid {show(paid)} for this lease, and the receipt says {show(listed)}."
    notes.require("payments", listed <= paid and (paid <= header.lease.paid or not is_final), fault)
    found = _check_transactions(header, payments, contract, key, notes)
    message = f"The contract has paid {show(paid)} for this lease. {found} of its transactions are as listed."
    notes.confirm("payments", message)
    if is_verifier := contract.read("verifier") == header.signer:
        notes.confirm("signature", f"The signer is the verifier of the contract at {contract.address}.")
    return bool(is_verifier)


def _check_transactions(
    header: ReceiptHeader, payments: list[PaymentRecord], contract: evm.Settlement, key: str, notes: Notes
) -> int:
    """Return how many transactions the node knows. A gateway soon forgets them, so that is no fault."""
    stated: defaultdict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
    for payment in payments:
        if payment.transaction:
            stated[payment.transaction][payment.amount, payment.fee] += 1
    unknown, parties = 0, (key, header.lease.buyer, header.lease.provider)
    for transaction, amounts in stated.items():
        try:
            mined = contract.node.receipt(transaction)
        except evm.RefusedError as refusal:
            notes.require("payments", False, refusal.message)
            continue
        if mined is None:
            unknown += 1
            continue
        paid = [event for event in contract.events_in(mined) if isinstance(event, logs.Paid)]
        made = Counter((e.amount, e.fee) for e in paid if (e.lease, e.buyer, e.provider) == parties)
        notes.require("payments", made == amounts, f"Transaction {transaction} did not pay what is listed.")
    if unknown:
        notes.trust("transactions", f"{unknown} of the transactions, which this node does not know.")
    return len(stated) - unknown
