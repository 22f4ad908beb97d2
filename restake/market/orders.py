"""Orders and their bids. An order holds no funds until it is filled. Its row guards its bids."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace
from sqlmodel import Field

from restake import accounts, events, fleet, ledger, wire
from restake.db import (
    FRESH_IDS,
    AmountColumn,
    Numbered,
    Tx,
    amount_field,
    columns,
    due_index,
    index,
    json_field,
)
from restake.market.offers import require_price
from restake.primitives.amounts import Amount, amount_owed
from restake.primitives.errors import ConflictError, ForbiddenError, InvalidError
from restake.primitives.ids import Address, BidId, JobId, LeaseId, MachineId, OrderId
from restake.primitives.ssh_keys import clean_public_key
from restake.primitives.states import BidState, OrderState, Party
from restake.primitives.transitions import Transitions

MAX_OPEN_ORDERS = 100
MAX_BIDS = 200
MACHINES_TRIED = 3
IS_OPEN = "state = 'open'"
_FUNDED_S = 60


class Order(Numbered, table=True):
    """A buyer's request for GPUs. It is `filling` until a home market says whether they are free there."""

    transitions: ClassVar[Transitions] = Transitions(
        "order",
        OrderState,
        open=("open", "filling", "filled", "cancelled", "expired"),
        filling=("open", "filled"),
        filled=("open",),
    )
    __table_args__ = (
        sa.Index("ix_order_buyer", "buyer", "id"),
        index("ix_order_open", "id", where=IS_OPEN),
        due_index("order"),
        FRESH_IDS,
    )

    id: OrderId = Field(primary_key=True)
    buyer: Address = Field(foreign_key="account.address")
    need: wire.Need = json_field(wire.Need)
    minimums: wire.Minimums | None = json_field(wire.Minimums)
    ssh_key: str
    image: str | None
    env: dict[str, str] | None = json_field(dict[str, str])
    job_id: JobId | None = None
    budget: Amount | None = Field(default=None, sa_type=AmountColumn)
    automatic: bool
    state: OrderState = OrderState.OPEN
    ended_by: Party | None = None
    lease_id: LeaseId | None = None
    failed_machines: list[int] | None = json_field(list[int])
    created_at: int
    matches_from: int
    expires_at: int
    due_at: int | None


class Bid(Numbered, table=True):
    """A provider's price for one order, on one machine."""

    transitions: ClassVar[Transitions] = Transitions(
        "bid", BidState, open=("won", "lost", "withdrawn", "expired")
    )
    __table_args__ = (
        sa.Index("ix_bid_provider", "provider", "id"),
        index("ix_bid_open_order", "order_id", where=IS_OPEN),
        index("ix_bid_open_provider", "provider", where=IS_OPEN),
        due_index("bid"),
        FRESH_IDS,
    )

    id: BidId = Field(primary_key=True)
    order_id: OrderId = Field(foreign_key="order.id")
    provider: Address = Field(foreign_key="account.address")
    machine_id: MachineId = Field(foreign_key="machine.id")
    gpu_class: str
    price: Amount = amount_field()
    notice_s: int | None
    state: BidState = BidState.OPEN
    reason: str | None = None
    ended_by: Party | None = None
    created_at: int
    due_at: int | None


class ForJob(NamedTuple):
    """What a job adds to its attempt's order: the most for escrow, and the machines to pass over."""

    job_id: JobId | None = None
    budget: Amount | None = None
    failed_machines: list[int] | None = None


def place_order(tx: Tx, buyer: Address, request: wire.PlaceOrder, job: ForJob | None = None) -> Order:
    """Open an order for a buyer. It holds no funds yet."""
    accounts.require_not_suspended(tx, buyer)
    accounts.require_open_market(tx)
    require_price(request.need.max_price)
    if request.bidding_s >= request.lifetime_s:
        raise InvalidError(
            "bad_order", "The order would expire before its bidding ends. Give it a longer life."
        )
    if len(tx.all(Order, IS_OPEN, buyer=buyer)) >= MAX_OPEN_ORDERS:
        raise ConflictError(
            "too_many_orders", f"An account has at most {MAX_OPEN_ORDERS} open orders. Cancel one."
        )
    matches_from, expires_at = tx.now + request.bidding_s, tx.now + request.lifetime_s
    order = tx.insert(
        Order,
        buyer=buyer,
        need=replace(request.need, gpu_classes=fleet.classes_needed(tx, request.need.gpu_classes)),
        minimums=request.minimums,
        ssh_key=clean_public_key(request.ssh_key),
        image=request.image,
        env=request.env or None,
        **(job or ForJob())._asdict(),
        automatic=request.automatic,
        created_at=tx.now,
        matches_from=matches_from,
        expires_at=expires_at,
        due_at=matches_from if request.automatic else expires_at,
    )
    events.emit(tx, buyer, "order.open", order.id, f"Order {order.id} is open.")
    return order


def cost_at(order: Order, price: int) -> int:
    """Return what filling an order at this price would put into escrow."""
    cost = amount_owed(price, order.need.gpus, order.need.duration_s)
    return cost if order.budget is None else min(cost, order.budget)


def avoid(tx: Tx, order: Order, machine_ids: list[int]) -> Order:
    """Change which machines an open order passes over."""
    is_same = machine_ids == order.failed_machines
    return order if is_same else tx.update(order, failed_machines=machine_ids, due_at=tx.now)


def erase_variables(tx: Tx, buyer: Address, job_id: JobId) -> None:
    """Erase the variables from each order of a job that has ended."""
    for order in tx.all(Order, buyer=buyer, job_id=job_id):
        tx.update(order, env=None)


def require_open(tx: Tx, order: Order) -> None:
    """Refuse an order that is not open. One is over at its expiry, however late the worker is."""
    is_over = order.state == OrderState.OPEN and order.expires_at <= tx.now
    state = OrderState.EXPIRED if is_over else order.state
    if state != OrderState.OPEN:
        raise ConflictError("wrong_state", f"Order {order.id} is {state}.")


def close_order(tx: Tx, order: Order, state: OrderState, by: Party, lease_id: LeaseId | None = None) -> Order:
    """End an order, and tell its buyer. Every bid that is still open is lost with it."""
    if order.state == state:
        return order
    order = tx.move(order, state, ended_by=by, lease_id=lease_id, due_at=None)
    for bid in tx.all(Bid, IS_OPEN, order_id=order.id):
        close_bid(tx, bid, BidState.LOST, f"order_{state}", by)
    events.emit(tx, order.buyer, f"order.{state}", order.id, f"Order {order.id} is {state}.")
    return order


def move_on(tx: Tx, order_id: OrderId, lease_id: LeaseId, machine_id: MachineId) -> None:
    """Reopen an automatic order whose lease did not open, in its old place, if it has tries and time left.

    Not on chain, where its one authorisation has gone to that lease, and the contract takes it only once.
    Nor for a job, which places a new order for each attempt.
    """
    order = tx.get(Order, order_id)
    failed = [*(order.failed_machines or []), machine_id]
    is_retried = order.automatic and not (tx.terms.chain or order.job_id)
    is_its_lease = (order.state, order.lease_id) == (OrderState.FILLED, lease_id)
    if not (is_retried and is_its_lease) or len(failed) >= MACHINES_TRIED or order.expires_at <= tx.now:
        return
    try:
        accounts.require_not_suspended(tx, order.buyer)
    except ForbiddenError:
        return
    tx.move(order, OrderState.OPEN, ended_by=None, lease_id=None, failed_machines=failed, due_at=tx.now)
    message = f"Order {order.id} is open again, since lease {lease_id} did not open."
    events.emit(tx, order.buyer, "order.open", order.id, message)


def has_money() -> sa.Exists:
    """Return the condition that an order's buyer has anything available."""
    balance = columns(ledger.Balance)
    its_buyers = (balance.owner == columns(Order).buyer) & (balance.purse == "available")
    return sa.exists().where(its_buyers, balance.amount > 0)


def is_funded(tx: Tx, buyer: Address, need: wire.Need) -> bool:
    """Say whether a buyer could pay for a need's first minute at its ceiling, and so is worth bidding to.

    The whole cost would be too much to ask, since a ceiling may be far above any price.
    """
    least = amount_owed(need.max_price, need.gpus, min(need.duration_s, _FUNDED_S))
    return ledger.balance(tx, ledger.available(buyer)) >= max(1, least)


def waiting_orders(tx: Tx, ahead_of: OrderId | None) -> Iterator[Order]:
    """Yield the queue, oldest first: automatic orders whose bidding is over and whose buyers have money."""
    order = columns(Order)
    ahead = [] if ahead_of is None else [order.id < ahead_of]
    in_time = order.matches_from <= tx.now, order.expires_at > tx.now
    return tx.scan(Order, sa.text(IS_OPEN), order.automatic, has_money(), *in_time, *ahead)


def open_bids(tx: Tx, order_id: OrderId) -> list[Bid]:
    """Return the order's bids that are open and have not expired."""
    return [bid for bid in tx.all(Bid, IS_OPEN, order_id=order_id) if (bid.due_at or 0) > tx.now]


def insert_bid(tx: Tx, order: Order, machine: fleet.Machine, gpu_class: str, request: wire.PlaceBid) -> Bid:
    """Add a bid, which replaces the machine's earlier one on this order.

    A full book makes room for a better bid, so it cannot be stuffed.
    """
    bids = tx.all(Bid, IS_OPEN, order_id=order.id)
    if earlier := next((bid for bid in bids if bid.machine_id == machine.id), None):
        close_bid(tx, earlier, BidState.WITHDRAWN, "replaced", Party.PROVIDER)
    elif len(bids) >= MAX_BIDS:
        worst = max(bids, key=lambda bid: (bid.price, bid.id))
        if request.price >= worst.price:
            raise ConflictError("too_many_bids", f"This order has {MAX_BIDS} bids at this price or better.")
        close_bid(tx, worst, BidState.LOST, "outbid", Party.MARKET)
    bid = tx.insert(
        Bid,
        order_id=order.id,
        provider=machine.provider,
        machine_id=machine.id,
        gpu_class=gpu_class,
        price=require_price(request.price),
        notice_s=request.notice_s,
        created_at=tx.now,
        due_at=tx.now + request.lifetime_s,
    )
    if order.automatic:
        tx.update(order, due_at=max(tx.now, order.matches_from))
    message = f"Bid {bid.id}: {gpu_class} at {tx.terms.asset.format(bid.price)} a GPU-hour."
    events.emit(tx, order.buyer, "order.bid", order.id, message)
    return bid


def close_bid(tx: Tx, bid: Bid, state: BidState, reason: str, by: Party) -> Bid:
    """End a bid, and tell its provider why."""
    if bid.state == state:
        return bid
    message = f"Bid {bid.id} on order {bid.order_id}: {state} ({reason})."
    events.emit(tx, bid.provider, f"bid.{state}", bid.id, message)
    return tx.move(bid, state, reason=reason, ended_by=by, due_at=None)


def begin_filling(tx: Tx, order: Order, lease_id: LeaseId) -> Order:
    """Hold an order while a home market is asked for its lease's GPUs."""
    return tx.move(order, OrderState.FILLING, lease_id=lease_id, due_at=None)


def keep_open(tx: Tx, order: Order, due_at: int) -> Order:
    """Leave an order open, with no lease, until the worker next looks at it."""
    return tx.move(order, OrderState.OPEN, lease_id=None, due_at=due_at)
