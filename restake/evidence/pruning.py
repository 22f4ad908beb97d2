"""Pruning takes a lease's routine rows out of the database, a day at a time, and changes no receipt.

A day's checks are written to the file store first. Only then does one transaction pack their intervals,
record their commitment and delete them. Failures, full proofs and the journal are never pruned.
The audit needs no file: each packed interval says when its proof began, and whether every card passed.
"""

from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import structlog

from restake import accounts, events, fleet, leases
from restake.db import Database, Tx, columns
from restake.evidence.checks import Entry, archive, entries
from restake.evidence.store import Files
from restake.primitives.clock import SECONDS_PER_DAY
from restake.primitives.errors import UnavailableError
from restake.primitives.states import ProofState, Purpose
from restake.receipts.file import NO_CHECKS, extend_commitment

_LEASES = 20
_MOST_PROOFS = 1000  # In one transaction. A day has about 600.
_ROUTINE_EVENTS = ("lease.paid", "account.earned")
_EVENTS_FACT = "events_pruned_through"

_lease, _span = columns(leases.Lease), columns(leases.PrunedSpan)
_log = structlog.get_logger()


class _Step(NamedTuple):
    """What one transaction will prune of a lease, and how far that then is: None if to its end."""

    lease: leases.Lease
    after_proof_id: int
    taken: list[Entry]
    commitment: str
    pruned_until: int | None


def prune(database: Database, files: Files) -> int:
    """Prune a batch of what is older than `prune_after_s`. Return how many steps that took, or 0 if none."""
    if (after_s := database.terms.prune_after_s) is None:
        return 0
    cutoff = database.clock() - after_s
    is_due, oldest_first = _lease.pruned_until <= cutoff - SECONDS_PER_DAY, [_lease.pruned_until]
    steps = database.write(partial(_prune_events, cutoff))
    for lease in database.read(
        lambda tx: tx.select(leases.Lease, is_due, order_by=oldest_first, limit=_LEASES)
    ):
        try:
            _prune_lease(database, files, lease)
            steps += 1
        except UnavailableError:
            raise
        except Exception:
            _log.exception("a lease could not be pruned", lease=lease.id)
    return steps


def _prune_events(cutoff: int, tx: Tx) -> int:
    done = int(accounts.read_fact(tx, _EVENTS_FACT) or 0)
    if (reached := events.drop_old(tx, _ROUTINE_EVENTS, done, cutoff)) == done:
        return 0
    accounts.set_fact(tx, _EVENTS_FACT, str(reached))
    return 1


def _prune_lease(database: Database, files: Files, lease: leases.Lease) -> None:
    step = database.read(partial(_plan, lease))
    if lines := b"".join(entry.line for entry in step.taken):
        archive(files, lease.id, step.commitment, lines)
    database.write(partial(_apply, step))


def _last_span(tx: Tx, lease: leases.Lease) -> tuple[int, str]:
    spans = tx.select(leases.PrunedSpan, _span.lease_id == lease.id, order_by=[_span.id.desc()], limit=1)
    return (spans[0].last_proof_id, spans[0].commitment) if spans else (0, NO_CHECKS)


def _plan(lease: leases.Lease, tx: Tx) -> _Step:
    """A lease's newest proof always stays, since SQLite would give a deleted last row's id to the next."""
    assert lease.pruned_until is not None
    (after_proof_id, commitment), until = _last_span(tx, lease), lease.pruned_until + SECONDS_PER_DAY
    ahead, taken = list(islice(entries(tx, lease, after_proof_id), _MOST_PROOFS + 1)), []
    for entry in ahead[:-1]:
        if entry.proof.created_at >= until or not fleet.Proof.transitions.is_final(entry.proof.state):
            break
        taken.append(entry)
    commitment = reduce(extend_commitment, filter(None, (entry.line for entry in taken)), commitment)
    is_over = leases.Lease.transitions.is_final(lease.state) and (lease.ended_at or 0) < until
    reached = lease.pruned_until if len(taken) == _MOST_PROOFS else None if is_over else until
    is_worth_it = len(taken) == _MOST_PROOFS or any(map(_is_routine, taken))
    return _Step(lease, after_proof_id, taken if is_worth_it else [], commitment, reached)


def _is_routine(entry: Entry) -> bool:
    """A passed pulse, or one that was called off. An epoch may yet need one that vouches for idle time."""
    proof, checks, _ = entry
    is_plain = len(checks) == len(proof.device_ids or ()) and all(
        c.passed and not c.on_sale_s for c in checks
    )
    return proof.purpose == Purpose.PULSE and proof.state != ProofState.FAILED and is_plain


def _apply(step: _Step, tx: Tx) -> None:
    lease, since = tx.get(leases.Lease, step.lease.id, lock=True), step.lease.pruned_until or 0
    if (lease.pruned_until, _last_span(tx, lease)[0]) != (since, step.after_proof_id):
        return  # Another worker was first.
    if step.taken:
        last_proof_id, routine = step.taken[-1].proof.id, list(filter(_is_routine, step.taken))
        intervals = leases.pack_intervals(tx, lease, last_proof_id)
        fleet.delete_proofs(tx, [entry.proof.id for entry in routine])
        checks_passed = sum(len(entry.checks) for entry in routine)
        leases.record_span(tx, lease, last_proof_id, step.commitment, checks_passed, intervals)
    leases.merge_payments(tx, lease.id, since - tx.terms.epoch_s, since + SECONDS_PER_DAY)
    leases.mark_pruned(tx, lease, step.pruned_until)
