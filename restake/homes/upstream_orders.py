"""Upstream orders: our own orders at a home market, from asking for bids to paying for the lease."""

from typing import ClassVar

from sqlmodel import Field

from restake import leases, wire
from restake.db import Numbered, Tx, amount_field, due_index, index, json_field
from restake.primitives.amounts import Amount
from restake.primitives.ids import LeaseId, MachineId, OrderId
from restake.primitives.states import UpstreamState
from restake.primitives.transitions import Transitions

_LIVE = "state != 'done'"


class UpstreamOrder(Numbered, table=True):
    """Our order at a home. It relays bids for an order here, or holds GPUs for a lease, or each in turn."""

    __tablename__ = "errand"
    transitions: ClassVar[Transitions] = Transitions(
        "upstream order",
        UpstreamState,
        bidding=("holding", "releasing"),
        holding=("held", "releasing"),
        held=("committed", "releasing"),
        committed=("releasing",),
        releasing=("done",),
    )
    __table_args__ = (index("ix_errand_machine", "machine_id", where=_LIVE), due_index("errand"))

    home: str
    need: wire.Need = json_field(wire.Need)
    state: UpstreamState
    order_id: OrderId | None = Field(default=None, foreign_key="order.id", index=True)
    lease_id: LeaseId | None = Field(default=None, foreign_key="lease.id", unique=True)
    machine_id: MachineId | None = None
    home_order_id: int | None = None
    home_lease_id: int | None = None
    cost: Amount = amount_field()
    due_at: int | None


def begin_upstream_order(
    tx: Tx, home: str, need: wire.Need, state: UpstreamState, **about: int | None
) -> UpstreamOrder:
    """Store a new upstream order, whose work is due at once."""
    return tx.insert(UpstreamOrder, home=home, need=need, state=state, due_at=tx.now, **about)


def live_upstream_orders(tx: Tx, **equal: object) -> list[UpstreamOrder]:
    """Return the upstream orders that are not done, and whose columns equal these values."""
    return tx.all(UpstreamOrder, _LIVE, lock=False, **equal)


def ask_again(tx: Tx, order: UpstreamOrder, wait_s: int) -> UpstreamOrder:
    """Set when the home is next asked about this order."""
    return tx.update(order, due_at=tx.now + wait_s)


def advance(tx: Tx, order: UpstreamOrder, state: UpstreamState) -> None:
    """Move to the next state, whose work is due at once."""
    tx.move(order, state, due_at=tx.now)


def record_order(tx: Tx, order: UpstreamOrder, home_order_id: int) -> None:
    """Store the home's id for this order, before anything there can fill it."""
    tx.update(order, home_order_id=home_order_id, due_at=tx.now)


def begin_holding(tx: Tx, order: UpstreamOrder, lease: leases.Lease) -> None:
    """Turn an order that relayed bids into one that holds GPUs for this lease."""
    tx.move(order, UpstreamState.HOLDING, lease_id=lease.id, machine_id=lease.machine_id, due_at=tx.now)


def record_hold(tx: Tx, order: UpstreamOrder, home_lease_id: int) -> None:
    """Store the lease by which the home holds the GPUs."""
    tx.move(order, UpstreamState.HELD, home_lease_id=home_lease_id, due_at=tx.now)


def record_cost(tx: Tx, order: UpstreamOrder, cost: Amount) -> None:
    """Store the home's final bill, which ends the order."""
    tx.move(order, UpstreamState.DONE, cost=cost, due_at=None)
