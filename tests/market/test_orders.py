import pytest

from restake import accounts, leases, ledger, market, trading, wire
from restake.market import orders
from restake.primitives.errors import ConflictError, ForbiddenError, NotFoundError
from tests.engine_harness import HOUR, PRICE
from tests.refusals import refused

AUTOMATIC = {"automatic": True, "bidding_s": 10}


def shown(harness, order):
    return harness.read(trading.explain_order, harness.row(market.Order, order.id))


def winner(harness, order):
    lease_id = shown(harness, order).lease_id
    return lease_id and harness.row(leases.Lease, lease_id).machine_id


def test_an_automatic_order_takes_the_cheapest_and_then_the_oldest(harness):
    dear, old, young = harness.machine(), harness.machine(gpu_class="H200"), harness.machine()
    harness.offer(dear)
    order = harness.order(classes=["H100", "H200"], placing=AUTOMATIC)
    harness.bid(order, old, PRICE - 1)
    harness.run(5)
    harness.offer(young, PRICE - 1)
    assert winner(harness, order) is None
    harness.run(5)
    assert winner(harness, order) == old.id


def test_an_automatic_order_passes_over_a_bid_whose_gpu_is_gone(harness):
    first, second = harness.machine(), harness.machine()
    order = harness.order(placing=AUTOMATIC)
    harness.bid(order, first, 10)
    harness.bid(order, second, 20)
    harness.take(harness.offer(first))
    harness.run(10)
    assert winner(harness, order) == second.id


def test_an_order_waits_for_supply_and_for_funds(harness):
    order = harness.order(harness.account(0), placing={"automatic": True})
    machine = harness.machine()
    harness.offer(machine)
    harness.run(10)
    assert [obstacle.reason for obstacle in shown(harness, order).obstacles] == ["insufficient_funds"]
    harness.do(ledger.deposit, order.buyer, PRICE, None)
    harness.run(5)
    assert winner(harness, order) == machine.id


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        ("funds", "insufficient_funds"),
        ("gpus", "too_few"),
        ("withdrawn", "wrong_state"),
        ("expired", "wrong_state"),
        ("paused", "paused"),
    ],
)
def test_acceptance_is_all_or_nothing(harness, spoil, code):
    machine = harness.machine(2)
    order = harness.order(harness.account(2 * PRICE - (spoil == "funds")), gpus=2)
    bid = harness.bid(order, machine, lifetime_s=60)
    {
        "funds": lambda: None,
        "gpus": lambda: harness.take(harness.offer(machine)),
        "withdrawn": lambda: harness.do(trading.withdraw_bid, machine.provider, bid.id),
        "expired": lambda: harness.jump(60),
        "paused": lambda: harness.do(accounts.set_pause, "Upgrading."),
    }[spoil]()
    before = machine.devices, harness.balances(order.buyer), harness.row(market.Bid, bid.id)
    with refused(code, ConflictError):
        harness.do(trading.accept, order.buyer, order.id, wire.Accept(bid.id))
    assert (machine.devices, harness.balances(order.buyer), harness.row(market.Bid, bid.id)) == before
    assert shown(harness, order).state == "open"


def test_an_order_says_why_it_finds_nothing(harness):
    harness.offer(harness.machine(2), PRICE + 1)
    harness.offer(harness.machine(1), 5)
    owed = harness.machine(2)
    harness.offer(owed, 6)
    harness.do(
        trading.add_duty, owed.provider, owed.id, wire.AddDuty(harness.now + HOUR, harness.now + 2 * HOUR)
    )
    assert [(found.reason, found.message) for found in harness.order(gpus=2).obstacles] == [
        ("too_few", "H100-SXM at 0.0005 TOK a GPU-hour has 1 free, and 2 are asked for."),
        ("calendar", "H100-SXM at 0.0006 TOK a GPU-hour is free for only 3360 s, and then owed to its home."),
        ("too_dear", "H100-SXM at 3.6001 TOK a GPU-hour is above the ceiling of 3.6 TOK."),
    ]


@pytest.mark.parametrize(
    ("end", "state", "by"), [("cancel", "cancelled", "buyer"), ("wait", "expired", "time")]
)
def test_an_order_that_ends_takes_its_bids_along(harness, end, state, by):
    order, machine = harness.order(placing={"lifetime_s": 60}), harness.machine()
    bid = harness.bid(order, machine)
    with refused("not_found", NotFoundError):
        harness.do(trading.cancel_order, machine.provider, order.id)
    harness.do(trading.cancel_order, order.buyer, order.id) if end == "cancel" else harness.run(60)
    assert (shown(harness, order).state, shown(harness, order).ended_by) == (state, by)
    assert (harness.row(market.Bid, bid.id).state, harness.row(market.Bid, bid.id).reason) == (
        "lost",
        f"order_{state}",
    )
    with refused("wrong_state", ConflictError, match=state):
        harness.bid(order, machine)


def test_a_bid_must_fit_and_replaces_the_machines_last(harness):
    order, machine = harness.order(), harness.machine()
    for terms, code in (({"price": PRICE + 1}, "too_dear"), ({"notice_s": 5}, "interruptible")):
        with refused(code, ConflictError):
            harness.bid(order, machine, **terms)
    with refused("too_little_stake", ConflictError):
        harness.bid(order, harness.machine(provider=harness.provider(0)))
    harness.bid(order, machine, 9)
    harness.bid(order, machine, 8)
    quotes = harness.read(market.list_quotes, harness.row(market.Order, order.id))
    assert [quote.price for quote in quotes] == [8]


def test_a_full_book_makes_room_only_for_a_better_bid(harness, monkeypatch):
    monkeypatch.setattr(orders, "MAX_BIDS", 2)
    order, late = harness.order(), harness.machine()
    worst = [harness.bid(order, harness.machine(), price) for price in (5, 9)][1]
    with refused("too_many_bids", ConflictError):
        harness.bid(order, late, 9)
    harness.bid(order, late, 8)
    assert harness.row(market.Bid, worst.id).reason == "outbid"


def test_suspension_stops_trade_and_withdrawal_but_not_running_leases(harness):
    offer = harness.offer(harness.machine(2))
    lease = harness.open(offer)
    order = harness.order(lease.buyer)
    for account in (lease.buyer, lease.provider):
        harness.do(trading.suspend, account, "Under review.")
    assert (shown(harness, order).state, harness.search().items) == ("cancelled", [])
    for act in (
        lambda: harness.take(harness.offer(), lease.buyer),
        lambda: harness.do(ledger.request_withdrawal, lease.buyer, 1),
        lambda: harness.do(trading.change_offer, lease.provider, offer.id, wire.ChangeOffer(paused=False)),
    ):
        with refused("suspended", ForbiddenError, match="Under review"):
            act()
    harness.run(HOUR)
    assert harness.lease(lease).paid == PRICE


def test_an_order_for_any_class_is_told_in_plain_words_that_there_is_none(harness):
    order = harness.order(classes=["any"])
    assert order.obstacles == [wire.Obstacle("no_supply", "No GPU is free now.")]
    with refused("not_proved", match="has no device that has passed"):
        harness.bid(order, harness.machine(faults={"idle": "no_answer"}))
