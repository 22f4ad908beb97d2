"""An offer sells a machine's devices of one class, as many as are free."""

from typing import ClassVar

import sqlalchemy as sa
from sqlmodel import Field

from restake import events, fleet, wire
from restake.db import FRESH_IDS, Numbered, Tx, amount_field, due_index, index, json_field
from restake.exposure import backing_for
from restake.market.figures import millionths, naming, proved_by, tops_price
from restake.primitives.amounts import Amount
from restake.primitives.errors import ConflictError, InvalidError
from restake.primitives.ids import Address, MachineId, OfferId
from restake.primitives.states import OfferState, Party
from restake.primitives.transitions import Transitions
from restake.wire.market import ANY_CLASS

LISTED = "state = 'open' AND free_gpus >= min_gpus"
NOT_WITHDRAWN = "state != 'withdrawn'"
NEVER = 2**62


class Offer(Numbered, table=True):
    """A provider's posted price. Its counts, figures and ranks are copies for search.

    No lease of it can pass `recurs_at`, when a recurring duty next falls. It is due when it can sell
    something new, which the waiting orders have yet to be shown.
    """

    transitions: ClassVar[Transitions] = Transitions(
        "offer", OfferState, open=("open", "paused", "withdrawn"), paused=("open", "paused", "withdrawn")
    )
    __table_args__ = (
        index("ix_offer_class_price", "gpu_class", "price", "id", where=LISTED),
        index("ix_offer_class_rank", "gpu_class", "rank_price", "id", where=LISTED),
        index("ix_offer_class_count", "gpu_class", "free_gpus", "id", where=LISTED),
        index("ix_offer_class_age", "gpu_class", "id", where=LISTED),
        index("ix_offer_class_tops_price", "gpu_class", "tops_price", "id", where=LISTED),
        index("ix_offer_class_tops", "gpu_class", "tops_e6", "id", where=LISTED),
        index("ix_offer_class_bandwidth", "gpu_class", "gb_per_s_e6", "id", where=LISTED),
        index("ix_offer_class_duration", "gpu_class", "max_duration_s", where=LISTED),
        index("ix_offer_class_duty", "gpu_class", "recurs_at", where=LISTED),
        index("ix_offer_standing", "machine_id", where=NOT_WITHDRAWN),
        sa.Index("ix_offer_provider", "provider", "id"),
        due_index("offer"),
        FRESH_IDS,
    )

    id: OfferId = Field(primary_key=True)
    provider: Address = Field(foreign_key="account.address")
    machine_id: MachineId = Field(foreign_key="machine.id")
    gpu_class: str
    price: Amount = amount_field()
    min_gpus: int
    max_duration_s: int
    notice_s: int | None
    total_gpus: int = 0
    free_gpus: int = 0
    held_mib: int = 0
    per_mille: int = fleet.NEW_PER_MILLE
    rank_price: Amount = amount_field()
    proved: wire.Proved | None = json_field(wire.Proved)
    confirmed: bool = False
    attested: bool = False
    memory_gib_e6: int = 0
    tops_e6: int = 0
    gb_per_s_e6: int = 0
    tops_price: Amount = amount_field()
    recurs_at: int = NEVER
    state: OfferState = OfferState.OPEN
    reason: str | None = None
    ended_by: Party | None = None
    created_at: int
    due_at: int | None = None


def require_price(price: Amount) -> Amount:
    """Return the price, or refuse it unless it is more than zero."""
    if price <= 0:
        raise InvalidError("bad_price", "A price must be more than zero.")
    return price


def current_offers(tx: Tx, machine_id: MachineId) -> list[Offer]:
    """Return the machine's open and paused offers."""
    return tx.all(Offer, NOT_WITHDRAWN, machine_id=machine_id)


def longest_on_sale(tx: Tx, machine_id: MachineId, gpu_class: str, price: int, notice_s: int | None) -> int:
    """Return the longest lease that the machine's open offers sell on these terms or better, in seconds."""
    lengths = (
        offer.max_duration_s
        for offer in current_offers(tx, machine_id)
        if (offer.state, offer.gpu_class) == (OfferState.OPEN, gpu_class)
        and offer.price <= price
        and (offer.notice_s is None or notice_s is not None)
    )
    return max(lengths, default=0)


def class_for_sale(tx: Tx, machine: fleet.Machine, texts: list[str] | None) -> str:
    """Return the one class, among those named, of which the machine has devices that passed a proof."""
    devices = fleet.present_devices(tx, machine.id)
    proved = {device.gpu_class for device in devices if device.proved_at}
    classes = sorted(proved & set(fleet.classes_named(tx, texts)) if texts else proved)
    if not classes:
        failure = next((f" {device.failure}" for device in devices if device.failure), "")
        wanted = " or ".join(texts) if texts and ANY_CLASS not in texts else "device"
        raise ConflictError("not_proved", f"{machine.name} has no {wanted} that has passed a proof.{failure}")
    if len(classes) > 1:
        raise InvalidError("which_class", f"Say which class to sell: {', '.join(classes)}.")
    return classes[0]


def insert_offer(tx: Tx, machine: fleet.Machine, request: wire.PublishOffer) -> Offer:
    """Publish an offer. A machine has at most one guaranteed and one interruptible for each class."""
    gpu_class = class_for_sale(tx, machine, [request.gpu_class] if request.gpu_class else None)
    total = sum(device.gpu_class == gpu_class for device in fleet.present_devices(tx, machine.id))
    if request.min_gpus > total:
        raise InvalidError(
            "bad_minimum", f"{machine.name} has {total} x {gpu_class}, fewer than the minimum count."
        )
    for other in current_offers(tx, machine.id):
        if other.gpu_class == gpu_class and (other.notice_s is None) == (request.notice_s is None):
            raise ConflictError(
                "offer_exists", f"Offer {other.id} sells these already. Reprice or withdraw it."
            )
    return tx.insert(
        Offer,
        provider=machine.provider,
        machine_id=machine.id,
        gpu_class=gpu_class,
        price=require_price(request.price),
        min_gpus=request.min_gpus,
        max_duration_s=request.max_duration_s,
        notice_s=request.notice_s,
        recurs_at=fleet.next_recurring(tx, machine.id) or NEVER,
        created_at=tx.now,
    )


def take_off_sale(tx: Tx, offer: Offer, state: OfferState, reason: str, by: Party) -> Offer:
    """Pause or withdraw an offer, and tell its provider why."""
    if offer.state == state:
        return offer
    events.emit(tx, offer.provider, f"offer.{state}", offer.id, f"Offer {offer.id} is {state} ({reason}).")
    return tx.move(offer, state, reason=reason, ended_by=by)


def refresh_availability(tx: Tx, machine: fleet.Machine) -> None:
    """Recount and rank the machine's offers from its devices and its record, so that no copy can drift."""
    if not (offers := current_offers(tx, machine.id)):
        return
    machine, devices = tx.get(fleet.Machine, machine.id), fleet.present_devices(tx, machine.id)
    for offer in offers:
        free = sum(d.gpu_class == offer.gpu_class for d in fleet.for_sale(tx, machine, devices, offer.price))
        per_mille = fleet.per_mille(tx, machine, offer.price)
        proved = proved_by(tx, devices, offer.gpu_class)
        figures = proved or wire.Proved(0, 0, 0)
        now = {
            "total_gpus": sum(device.gpu_class == offer.gpu_class for device in devices),
            "free_gpus": free,
            "held_mib": most_held(devices, offer.gpu_class),
            "per_mille": per_mille,
            "rank_price": fleet.rank_price(offer.price, per_mille),
            "proved": proved,
            "confirmed": naming(tx, offer.gpu_class, proved).confirmed,
            "attested": fleet.all_attested(devices, offer.gpu_class),
            "memory_gib_e6": millionths(figures.memory_gib),
            "tops_e6": millionths(figures.tops),
            "gb_per_s_e6": millionths(figures.gb_per_s),
            "tops_price": tops_price(offer.price, millionths(figures.tops)),
        }
        if any(getattr(offer, name) != value for name, value in now.items()):
            is_news = free > offer.free_gpus or (
                free and (proved, now["attested"]) != (offer.proved, offer.attested)
            )
            tx.update(offer, **now, due_at=tx.now if is_news else offer.due_at)


def calendar_changed(tx: Tx, machine_id: MachineId) -> None:
    """Copy a machine's next recurring duty to its offers, and have the waiting orders shown them again."""
    recurs_at = fleet.next_recurring(tx, machine_id) or NEVER
    for offer in current_offers(tx, machine_id):
        tx.update(offer, recurs_at=recurs_at, due_at=tx.now)


def mark_shown(tx: Tx, offer: Offer) -> None:
    """Record that the waiting orders have had their turn at an offer."""
    tx.update(offer, due_at=None)


def most_held(devices: list[fleet.Device], gpu_class: str) -> int:
    """Return the most MiB that the home's idle contexts hold on one of these devices of this class."""
    return max((device.held_mib for device in devices if device.gpu_class == gpu_class), default=0)


def free_devices(tx: Tx, machine: fleet.Machine, gpu_class: str, price: int) -> list[fleet.Device]:
    """Return the machine's devices of one class that a buyer could have now at this price."""
    devices = fleet.for_sale(tx, machine, tx.all(fleet.Device, machine_id=machine.id), price)
    return [device for device in devices if device.gpu_class == gpu_class]


def view_offer(tx: Tx, offer: Offer) -> wire.Offer:
    """Describe an offer, with what buyers should know of its machine."""
    machine = tx.get(fleet.Machine, offer.machine_id)
    return wire.view_of(
        wire.Offer,
        offer,
        asset=tx.terms.asset,
        home=machine.home,
        borrowed=machine.borrows,
        timed_pulses=machine.timed_pulses,
        online=fleet.is_online(machine),
        estimated=fleet.is_estimated(tx, offer.gpu_class),
        interruptible=offer.notice_s is not None,
        free_until=fleet.free_until(tx, machine.id),
        claims=fleet.claims_of(machine),
        reliability=offer.per_mille / 1000,
        backing=backing_for(tx.terms, offer.price, offer.max_duration_s, offer.notice_s),
        **naming(tx, offer.gpu_class, offer.proved)._asdict(),
    )


def reprice(tx: Tx, offer: Offer, price: Amount) -> Offer:
    """Change the price of an offer that has not been withdrawn."""
    return tx.move(offer, offer.state, price=require_price(price), due_at=tx.now)


def resume(tx: Tx, offer: Offer) -> Offer:
    """Put a paused offer on sale again."""
    return tx.move(offer, OfferState.OPEN, reason=None, ended_by=None, due_at=tx.now)
