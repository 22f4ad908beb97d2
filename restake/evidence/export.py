"""Writing a lease's signed receipt: one snapshot of the database, and then the files that it names."""

import secrets
import shutil
from collections import Counter
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, NamedTuple

from msgspec.structs import astuple, replace

from restake import accounts, chain, fleet, leases, wire
from restake.db import Database, Tx, columns
from restake.evidence.checks import archived_lines, entries
from restake.evidence.store import Files
from restake.evidence.transcripts import is_in_receipt, transcript_of
from restake.ownership.bindings import Binding
from restake.ownership.resources import AKASH, FILECOIN, INDEPENDENT, MARKET, home_of
from restake.primitives.ids import Address, LeaseId
from restake.primitives.states import Purpose
from restake.receipts.file import NO_CHECKS, VERSION, extend_commitment, line_of, write_signed
from restake.wire import receipts
from restake.wire.receipts import Note

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

_KEY_FACT = "receipt_key"
_NO_BINDING = {
    INDEPENDENT: "These GPUs have no home, so nobody signed for one.",
    MARKET: "These GPUs are listed at another market, which checked their ownership.",
}
_SOLD_BY_0_1 = "Release 0.1 sold this lease, and kept no statement, signature or height."
_BOUND_BY_0_1 = "Release 0.1 made this binding, and kept its signers but no statement, signature or height."
_NO_HEIGHT = "The market records no chain height for an Akash provider, whose address is its key."
_NEVER_KEPT = "Release 0.1 judged the proof, and kept no transcript."
_EXPIRED = "The market no longer has it. Its hash is among the checks."


def receipt_key(tx: Tx) -> "LocalAccount":
    """Return the key with which a market that has no contract signs receipts. It is made at first use."""
    from eth_account import Account

    key: LocalAccount = Account.from_key(accounts.settle_fact(tx, _KEY_FACT, secrets.token_hex(32)))
    return key


class _Snapshot(NamedTuple):
    """What one transaction read. Its long lists are in files."""

    header: receipts.ReceiptHeader
    ownership: receipts.OwnershipRecord | None
    spans: list[receipts.GapRecord]
    with_transcripts: list[tuple[fleet.Proof, fleet.Check, str]]


def export_receipt(
    database: Database, files: Files, key: "LocalAccount", account: Address, lease_id: LeaseId, out: IO[bytes]
) -> None:
    """Write the signed receipt of a lease that the account may see. Both parties get the same."""
    with TemporaryFile() as checks, TemporaryFile() as bill, TemporaryFile() as body:
        seen = database.read(partial(_read, key.address, account, lease_id, checks, bill))
        body.write(line_of(seen.ownership) if seen.ownership else b"")
        lacks = _copy_pruned_checks(files, seen, body)
        _append(checks, body)
        lacks += _copy_transcripts(database, files, seen, body)
        _append(bill, body)
        body.seek(0)
        write_signed(replace(seen.header, lacks=seen.header.lacks + lacks), body, key, out)


def _append(part: IO[bytes], body: IO[bytes]) -> None:
    part.seek(0)
    shutil.copyfileobj(part, body)


def _read(
    signer: str, account: Address, lease_id: LeaseId, checks: IO[bytes], bill: IO[bytes], tx: Tx
) -> _Snapshot:
    lease = leases.visible_lease(tx, account, lease_id)
    pruned = tx.scan(leases.PrunedSpan, columns(leases.PrunedSpan).lease_id == lease.id)
    spans = [wire.view_of(receipts.GapRecord, span) for span in pruned]
    pruned_through, commitment = astuple(spans[-1]) if spans else (0, NO_CHECKS)
    view = replace(leases.view_lease(tx, lease.provider, lease), access=None, watcher=None)
    uuids, with_transcripts = dict(zip(lease.device_ids, view.uuids, strict=True)), []
    for proof, own, line in entries(tx, lease, 0):
        if line and proof.id > pruned_through:
            checks.write(line)
            commitment = extend_commitment(commitment, line)
        with_transcripts += [(proof, c, uuids[c.device_id]) for c in own if line and is_in_receipt(proof, c)]
    bill.writelines(line_of(receipts.StretchRecord(*astuple(each))) for each in leases.stretches(tx, lease))
    bill.writelines(line_of(receipts.PaymentRecord(*astuple(p))) for p in leases.payments_of(tx, lease.id))
    ownership, lacks = _ownership(tx, lease)
    header = wire.view_of(
        receipts.ReceiptHeader,
        lease,
        version=VERSION,
        signer=signer,
        issued_at=tx.now,
        terms=tx.terms,
        lease=view,
        authorisation=chain.authorisation_of(tx, lease.id) if tx.terms.chain else None,
        clock_stepped_back=bool(tx.find(leases.Outage, lease_id=lease.id, cause=leases.Cause.CLOCK)),
        commitment=commitment,
        lacks=[Note("ownership", lacks)] if lacks else [],
    )
    return _Snapshot(header, ownership, spans, with_transcripts)


def _ownership(tx: Tx, lease: leases.Lease) -> tuple[receipts.OwnershipRecord | None, str | None]:
    """Return the binding under which the lease was sold, and what that lacks."""
    if lease.binding_id is None:
        resource = lease.resource or tx.get(fleet.Machine, lease.machine_id).resource
        if (home := home_of(resource)) not in (FILECOIN, AKASH):
            return None, _NO_BINDING[home]
        bound = tx.all(Binding, account=lease.provider, resource=resource)
        old = [binding for binding in bound if binding.statement is None]
        return _record(old[-1]) if old else None, _SOLD_BY_0_1
    binding = tx.get(Binding, lease.binding_id)
    lacks = _BOUND_BY_0_1 if not binding.signatures else _NO_HEIGHT if binding.height is None else None
    return _record(binding), lacks


def _record(binding: Binding) -> receipts.OwnershipRecord:
    return wire.view_of(receipts.OwnershipRecord, binding, signatures=binding.signatures or [])


def _copy_pruned_checks(files: Files, seen: _Snapshot, body: IO[bytes]) -> list[Note]:
    lost, commitment = 0, NO_CHECKS
    for span in seen.spans:
        if span.commitment != commitment:  # Or all of its proofs were called off, and it has no file.
            lines = archived_lines(files, seen.header.lease.id, span.commitment)
            body.write(lines or line_of(span))
            lost, commitment = lost + (not lines), span.commitment
    message = f"The file store has lost about {lost} days of checks. Their commitment remains."
    return [Note("checks", message)] if lost else []


def _copy_transcripts(database: Database, files: Files, seen: _Snapshot, body: IO[bytes]) -> list[Note]:
    missing: Counter[tuple[str, str]] = Counter()
    for proof, check, uuid in seen.with_transcripts:
        if transcript := transcript_of(database, files, check):
            body.write(line_of(receipts.TranscriptRecord(proof.id, uuid, transcript)))
        else:
            missing[proof.purpose, _EXPIRED if check.transcript_sha256 else _NEVER_KEPT] += 1
    lacks = [
        Note(purpose, f"{n} of the {purpose} transcripts: {why}") for (purpose, why), n in missing.items()
    ]
    given, lease = {proof.purpose for proof, _, _ in seen.with_transcripts}, seen.header.lease
    if Purpose.OPENING not in given:
        lacks.append(Note("opening", f"The lease is {lease.state}, and gave no opening proof."))
    if Purpose.CLOSING not in given and lease.started_at:
        lacks.append(Note("closing", f"The lease is {lease.state}, and has given no closing proof."))
    return lacks
