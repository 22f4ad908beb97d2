"""The lease, and the times that follow from it."""

from typing import ClassVar

import sqlalchemy as sa
from sqlmodel import Field

from restake import events, fleet, wire
from restake.db import FRESH_IDS, Numbered, Tx, amount_field, due_index, index, json_field
from restake.exposure import backing_for
from restake.leases.endings import EndReason, SlashReason
from restake.leases.metering import funded_seconds
from restake.primitives.amounts import Amount
from restake.primitives.ids import Address, DeviceId, JobId, LeaseId, MachineId, OfferId, OrderId, ProofId
from restake.primitives.states import LeaseState, Party
from restake.primitives.transitions import Transitions

OPENING_STATES = (LeaseState.RESERVED, LeaseState.PROVING, LeaseState.PROVISIONING)
# The ledger's name for money that waits until a home market has said what a lease cost there.
OWED_TO_HOMES = Address("homes")
_LIVE = "state NOT IN ('settled', 'voided')"
IS_LIVE = sa.text(_LIVE)
HAS_STARTED = "started_at IS NOT NULL"
WAS_SLASHED = "slashed_at IS NOT NULL"
ABANDONED = "state = 'voided' AND ended_by = 'buyer'"
LINGER_S = 10  # Access stays open this long after the end, unpaid, for the last handshake.


class Lease(Numbered, table=True):
    """A buyer's rental of some of one machine's GPUs: its terms, its progress and its money."""

    transitions: ClassVar[Transitions] = Transitions(
        "lease",
        LeaseState,
        reserved=("proving", "voided"),
        proving=("provisioning", "voided"),
        provisioning=("active", "voided"),
        active=("closing",),
        closing=("settled",),
    )
    __table_args__ = (
        sa.Index("ix_lease_buyer", "buyer", "id"),
        sa.Index("ix_lease_provider", "provider", "id"),
        index("ix_lease_live", "machine_id", where=_LIVE),
        index("ix_lease_sold", "gpu_class", "started_at", where=HAS_STARTED),
        index("ix_lease_slashed", "provider", where=WAS_SLASHED),
        index("ix_lease_handshake", "id", where="awaits_handshake"),
        index("ix_lease_abandoned", "buyer", "ended_at", where=ABANDONED),
        index("ix_lease_job", "job_id", where="job_id IS NOT NULL"),
        index("ix_lease_unpruned", "pruned_until", where="pruned_until IS NOT NULL"),
        due_index("lease"),
        FRESH_IDS,
    )

    id: LeaseId = Field(primary_key=True)
    buyer: Address = Field(foreign_key="account.address")
    provider: Address = Field(foreign_key="account.address")
    machine_id: MachineId = Field(foreign_key="machine.id")
    device_ids: list[DeviceId] = json_field(list[int])
    offer_id: OfferId | None
    order_id: OrderId | None
    gpu_class: str
    gpus: int
    price: Amount = amount_field()
    fee_bps: int
    duration_s: int
    notice_s: int | None
    ssh_key: str
    image: str | None
    env: dict[str, str] | None = json_field(dict[str, str])
    job_id: JobId | None = None
    via_home: bool = False
    held_mib: int = 0  # By the home's idle contexts, on each card, when the lease was sold.
    timed_pulses: bool = False  # As it was sold, whatever its agent says later.
    backing: Amount = amount_field()  # The stake behind each GPU, as its offer showed.
    proved: wire.Proved | None = json_field(wire.Proved)  # Likewise. Its cards are held to these.
    resource: str | None = None  # Its home when it was sold, and the binding to that. 0.1 kept neither.
    binding_id: int | None = None

    state: LeaseState = LeaseState.RESERVED
    due_at: int | None
    # The wait to open or to close: since when, and how many closing proofs failed.
    waiting_since: int | None
    failures: int = 0
    next_check_at: int | None = None
    check_id: ProofId | None = None  # The one check whose verdict can move the meter.
    timed_from: int = 0  # From then on its pulses are timed, until one passes.
    suspended_at: int | None = None
    suspended_s: int = 0  # In its past outages, while the market was up.
    served_since: int = 0
    troubled_s: int = 0  # How long its checks have failed with its agent connected.
    awaits_handshake: bool = False
    access: wire.Access | None = json_field(wire.Access)
    warned: bool = False
    torn_down: bool = False
    borrowed: bool = False  # The agent's word that the cards are out of their home's scheduler.

    created_at: int
    started_at: int | None = None
    reclaim_at: int | None = None
    ended_at: int | None = None
    end_reason: EndReason | None = None
    ended_by: Party | None = None
    end_detail: str | None = None

    covered_until: int = 0
    verified_seconds: int = 0
    held_seconds: int = 0
    paid_seconds: int = 0
    paid_at: int = 0
    escrowed: Amount = amount_field()
    paid: Amount = amount_field()
    fee: Amount = amount_field()
    refunded: Amount = amount_field()
    slashed: Amount = amount_field()
    slash_reason: SlashReason | None = None
    slashed_at: int | None = None
    compensation: Amount = amount_field()
    pruned_until: int | None = None  # None once nothing is left to prune.


def live_leases(tx: Tx, machine_id: MachineId) -> list[Lease]:
    """Return the machine's leases that are neither settled nor voided."""
    return tx.all(Lease, _LIVE, machine_id=machine_id)


def erase_variables(tx: Tx, job_id: JobId) -> None:
    """Erase the variables from each lease of a job that has ended."""
    for lease in tx.all(Lease, "job_id IS NOT NULL", job_id=job_id):
        tx.update(lease, env=None)


def awaits_cards(machine: fleet.Machine, lease: Lease) -> bool:
    """Say whether the agent has yet to take the lease's cards out of their home's scheduler."""
    return machine.borrows and not lease.borrowed


def funded_s(lease: Lease) -> int:
    """Return how many of the lease's seconds its escrow pays for."""
    return min(lease.duration_s, funded_seconds(lease.escrowed, lease.price, lease.gpus))


def backing_of(tx: Tx, lease: Lease) -> Amount:
    """Return the most that each of a lease's GPUs can lose. One that 0.1 sold recorded nothing."""
    return lease.backing or backing_for(tx.terms, lease.price, lease.duration_s, lease.notice_s)


def unbroken_s(lease: Lease) -> int:
    """Return the seconds that a lease has been paid for since its last outage."""
    return max(0, lease.covered_until - lease.served_since)


def planned_end(lease: Lease) -> tuple[int, EndReason]:
    """Return when and why a started lease ends if nothing else happens."""
    assert lease.started_at is not None
    # Only a clock that has stepped back can fit more verified seconds into a lease than have passed.
    funded_until = min(lease.started_at, lease.covered_until - lease.verified_seconds) + funded_s(lease)
    if lease.reclaim_at is not None and lease.reclaim_at < funded_until:
        return lease.reclaim_at, EndReason.RECLAIMED
    if funded_s(lease) < lease.duration_s:
        return funded_until, EndReason.FUNDS_SPENT
    return funded_until, EndReason.TIME_UP


def needs_machine_until(tx: Tx, lease: Lease) -> int:
    """Return when the lease's devices will be free again, closing proof included."""
    if lease.started_at is None:
        end = tx.now + tx.terms.turnaround_s + lease.duration_s
    else:
        end = lease.ended_at or min(lease.started_at + lease.duration_s, lease.reclaim_at or 2**62)
    return max(end, tx.now) + tx.terms.turnaround_s


def announce(tx: Tx, lease: Lease, kind: str, message: str) -> None:
    """Send an event about a lease to its buyer and its provider."""
    for party in dict.fromkeys((lease.buyer, lease.provider)):
        events.emit(tx, party, f"lease.{kind}", lease.id, message)


def warn_of_slash(tx: Tx, lease: Lease, gpus: int, why: str) -> None:
    """Tell a provider that a lease is about to cost it stake, while it can still do something."""
    most = tx.terms.asset.format(gpus * backing_of(tx, lease))
    events.emit(
        tx, lease.provider, "lease.stake_at_risk", lease.id, f"Up to {most} of stake is at risk. {why}"
    )
