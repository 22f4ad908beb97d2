"""What could fill an order now, and if nothing could, why not."""

import sqlalchemy as sa
from msgspec.structs import replace

from restake import accounts, fleet, ledger, wire
from restake.db import Tx, columns
from restake.exposure import backing_for
from restake.market.figures import naming, proved_by
from restake.market.matching import Lot, describe_minimums, describe_misfit, misfit, sellable_seconds
from restake.market.offers import Offer, free_devices, longest_on_sale, most_held
from restake.market.orders import IS_OPEN, Bid, Order, has_money, is_funded, open_bids
from restake.market.search import cheapest_offers, fitting_offers
from restake.primitives.amounts import Amount
from restake.primitives.ids import Address
from restake.primitives.states import OrderState
from restake.wire.market import ANY_CLASS

MAX_QUOTES = 20
_OFFERS_EXAMINED = 50


def lot_of(tx: Tx, machine: fleet.Machine, source: Offer | Bid, free_gpus: int) -> Lot:
    """Return what an offer or a bid can sell now, to match against a need."""
    proved = _proved(tx, source)
    return Lot(
        gpu_class=source.gpu_class,
        price=source.price,
        free_gpus=free_gpus,
        min_gpus=source.min_gpus if isinstance(source, Offer) else 1,
        max_duration_s=source.max_duration_s if isinstance(source, Offer) else None,
        free_for_s=sellable_seconds(fleet.free_until(tx, machine.id), tx.now, tx.terms.turnaround_s),
        interruptible=source.notice_s is not None,
        claims=fleet.claims_of(machine),
        proved=proved,
        confirmed=naming(tx, source.gpu_class, proved).confirmed,
        attested=_is_attested(tx, source),
    )


def _is_attested(tx: Tx, source: Offer | Bid) -> bool:
    if isinstance(source, Offer):
        return source.attested
    return fleet.all_attested(fleet.present_devices(tx, source.machine_id), source.gpu_class)


def _proved(tx: Tx, source: Offer | Bid) -> wire.Proved | None:
    if isinstance(source, Offer):
        return source.proved
    return proved_by(tx, fleet.present_devices(tx, source.machine_id), source.gpu_class)


def candidates(tx: Tx, order: Order) -> list[Offer | Bid]:
    """Return the bids and offers that fit an order, best first, but none of a machine that has failed it."""
    bids = [
        bid for bid in open_bids(tx, order.id) if misfit(order.need, _lot(tx, bid), order.minimums) is None
    ]
    runs_jobs, failed = bool(order.job_id or order.env), order.failed_machines or []
    sources: list[Offer | Bid] = [
        *fitting_offers(tx, order.need, order.minimums, MAX_QUOTES + len(failed), runs_jobs=runs_jobs),
        *(bid for bid in bids if not runs_jobs or tx.get(fleet.Machine, bid.machine_id).runs_jobs),
    ]
    untried = (source for source in sources if source.machine_id not in failed)
    return sorted(untried, key=lambda source: _rank(tx, source))[:MAX_QUOTES]


def _rank(tx: Tx, source: Offer | Bid) -> tuple[int, int]:
    return fleet.rank_price(source.price, _per_mille(tx, source)), source.created_at


def _per_mille(tx: Tx, source: Offer | Bid) -> int:
    if isinstance(source, Offer):
        return source.per_mille
    return fleet.per_mille(tx, tx.get(fleet.Machine, source.machine_id), source.price)


def backing_of(tx: Tx, source: Offer | Bid) -> Amount:
    """Return the stake that stands behind each GPU of an offer or a bid."""
    longest_s = (
        source.max_duration_s if isinstance(source, Offer) else tx.get(Order, source.order_id).need.duration_s
    )
    return backing_for(tx.terms, source.price, longest_s, source.notice_s)


def list_quotes(tx: Tx, order: Order) -> list[wire.Quote]:
    """Describe the bids and offers that an open order's buyer could accept, best first."""
    return [
        wire.view_of(
            wire.Quote,
            source,
            bid_id=source.id if isinstance(source, Bid) else None,
            offer_id=None if isinstance(source, Bid) else source.id,
            estimated=fleet.is_estimated(tx, source.gpu_class),
            asset=tx.terms.asset,
            claims=fleet.claims_of(tx.get(fleet.Machine, source.machine_id)),
            held_mib=most_held(fleet.present_devices(tx, source.machine_id), source.gpu_class),
            reliability=_per_mille(tx, source) / 1000,
            backing=backing_of(tx, source),
            attested=_is_attested(tx, source),
            extendable=_is_extendable(tx, source, order.need),
            proved=(proved := _proved(tx, source)),
            **naming(tx, source.gpu_class, proved)._asdict(),
        )
        for source in (candidates(tx, order) if order.state == OrderState.OPEN else [])
    ]


def _is_extendable(tx: Tx, source: Offer | Bid, need: wire.Need) -> bool:
    machine = tx.get(fleet.Machine, source.machine_id)
    longest_s = longest_on_sale(tx, machine.id, source.gpu_class, source.price, source.notice_s)
    return longest_s > need.duration_s and not fleet.is_listed_at_home(machine)


def obstacles(tx: Tx, order: Order, best_cost: int | None) -> list[wire.Obstacle]:
    """Return one example of each thing that stands in the order's way, the cheapest of its kind."""
    asset, need = tx.terms.asset, order.need
    if paused := accounts.paused_reason(tx):
        return [wire.Obstacle("paused", f"The operator has paused new leases: {paused}")]
    if best_cost is not None:
        funds = ledger.balance(tx, ledger.available(order.buyer))
        message = f"The best quote needs {asset.format(best_cost)}, and {asset.format(funds)} is available."
        return [wire.Obstacle("insufficient_funds", message)] if funds < best_cost else []
    lots = [_lot(tx, bid) for bid in open_bids(tx, order.id)]
    for offer in cheapest_offers(tx, need.gpu_classes, _OFFERS_EXAMINED):
        lots.append(lot_of(tx, tx.get(fleet.Machine, offer.machine_id), offer, offer.free_gpus))
    found: dict[str, wire.Obstacle] = {}
    if order.failed_machines:
        machines = ", ".join(map(str, order.failed_machines))
        message = f"Passed over, after a failed lease or an alarm there: machine {machines}."
        found["passed_over"] = wire.Obstacle("passed_over", message)
    for lot in sorted(lots, key=lambda lot: lot.price):
        if reason := misfit(need, lot, order.minimums):
            message = describe_misfit(reason, need, lot, asset, order.minimums)
            found.setdefault(reason, wire.Obstacle(reason, message))
    if (
        (order.job_id or order.env)
        and not order.failed_machines
        and fitting_offers(tx, need, order.minimums, 1)
    ):
        return [wire.Obstacle("no_jobs", "The machines that fit cannot run a job or set variables.")]
    wanted = "GPU" if ANY_CLASS in need.gpu_classes else " or ".join(need.gpu_classes)
    least = order.minimums and describe_minimums(order.minimums)
    also = f" One that comes free must also meet the minimums: {least}." if least else ""
    return list(found.values()) or [wire.Obstacle("no_supply", f"No {wanted} is free now.{also}")]


def list_orders(tx: Tx, buyer: Address | None, cursor: str | None, limit: int) -> wire.Page[wire.Order]:
    """Return a page of one buyer's orders, or of the book of everyone's open and funded ones."""
    order = columns(Order)
    conditions = (
        [order.buyer == buyer] if buyer else [sa.text(IS_OPEN), order.expires_at > tx.now, has_money()]
    )
    page = tx.page(Order, *conditions, view=lambda row: view_order(tx, row), cursor=cursor, limit=limit)
    shown = [each for each in page.items if buyer or is_funded(tx, Address(each.buyer), each.need)]
    return replace(page, items=shown)


def view_order(tx: Tx, order: Order, in_the_way: list[wire.Obstacle] | None = None) -> wire.Order:
    """Describe an order, with the obstacles that the caller has found."""
    return wire.view_of(wire.Order, order, asset=tx.terms.asset, obstacles=in_the_way or [])


def list_bids(tx: Tx, provider: Address, cursor: str | None, limit: int) -> wire.Page[wire.Bid]:
    """Return a page of the provider's bids, in any state."""
    mine = columns(Bid).provider == provider
    return tx.page(Bid, mine, view=lambda bid: view_bid(tx, bid), cursor=cursor, limit=limit)


def view_bid(tx: Tx, bid: Bid) -> wire.Bid:
    """Describe a bid, with the asset that its price is in."""
    return wire.view_of(wire.Bid, bid, asset=tx.terms.asset)


def _lot(tx: Tx, bid: Bid) -> Lot:
    machine = tx.get(fleet.Machine, bid.machine_id)
    return lot_of(tx, machine, bid, len(free_devices(tx, machine, bid.gpu_class, bid.price)))
