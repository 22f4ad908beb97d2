"""Proved figures on offers, orders and leases."""

import pytest

from gpu_challenge import Proved, find_class
from restake import fleet, market, trading, wire
from restake.fleet.devices import RECENT_PROOFS
from restake.market import search
from restake.primitives.errors import ConflictError, InvalidError
from restake.trading.home_use import class_to_prove
from tests.engine_harness import HOUR
from tests.refusals import refused

REAL_4090, REAL_3090 = Proved(18.3, 450, 830), Proved(18.1, 200, 760)


def on_sale(harness, proves, price=36_000, gpu_class="RTX-4090", **terms):
    return harness.offer(harness.machine(1, gpu_class, proves=proves), price, **terms)


def shown(harness, offer):
    return harness.read(market.view_offer, harness.row(market.Offer, offer.id))


def found(harness, query, sort="price"):
    """Every offer that a search finds, read a page of one at a time."""
    ids, page = [], harness.search(query, sort, limit=1)
    while ids.extend(offer.id for offer in page.items) or page.next_cursor:
        page = harness.search(query, sort, page.next_cursor, 1)
    return ids


def test_buyers_search_and_sort_by_figures_and_see_what_else_a_name_could_be(harness):
    real, lesser = on_sale(harness, REAL_4090, 40), on_sale(harness, REAL_3090, 20)
    unnamed, unproved = on_sale(harness, Proved(19, 600, 700), 50, "CUDA-24GB"), on_sale(harness, None, 10)
    assert (real.proved, real.confirmed, real.could_be) == (wire.Proved(18.3, 450, 830), True, ())
    assert (lesser.confirmed, lesser.could_be) == (False, ("RTX-3090", "RTX-3090-Ti", "RTX-A5000"))
    assert (unnamed.confirmed, unnamed.could_be, unproved.proved, unproved.confirmed) == (
        False,
        (),
        None,
        False,
    )
    for query, sort, offers in [
        ("tops>=450", "price", [real, unnamed]),
        ("tops>450", "price", [unnamed]),
        ("tops>600", "price", []),
        ("tops<300", "price", [lesser]),
        ("bandwidth>=800", "price", [real]),
        ("memory_gib>=18.3", "price", [real, unnamed]),
        ("confirmed=true", "price", [real]),
        ("gpu=CUDA", "price", [unnamed]),
        ("gpu=any", "tops_price", [unnamed, real, lesser, unproved]),
        ("", "tops", [unnamed, real, lesser, unproved]),
        ("", "bandwidth", [real, lesser, unnamed, unproved]),
    ]:
        assert found(harness, query, sort) == [offer.id for offer in offers], (query, sort)
    harness.do(trading.change_offer, real.provider, real.id, wire.ChangeOffer(wire.Amount(30)))
    assert found(harness, "", "tops_price")[0] == real.id
    for wrong in "tops>=fast", "tops>=1e3", "bandwidth>=-1", "tops>=99999999":
        with refused("bad_query", InvalidError):
            harness.search(wrong)


def test_an_offer_shows_the_least_of_its_cards_recent_proofs(harness):
    machine = harness.machine(1, "RTX-4090", proves=REAL_3090)
    offer, seen = harness.offer(machine), []
    machine.proves = REAL_4090
    for _ in range(RECENT_PROOFS):
        harness.jump(machine.devices[0].due_at - harness.now)
        harness.settle_down()
        seen.append(shown(harness, offer).proved.tops)
    assert seen == [200] * (RECENT_PROOFS - 1) + [450]
    machine.classes, machine.proves = ["RTX-4090"] * 2, Proved(18.5, 400, 900)
    machine.connect()
    assert shown(harness, offer).proved.tops == 450  # The new card is not on sale yet.
    harness.settle_down()
    assert shown(harness, offer).proved == wire.Proved(18.3, 400, 830)
    machine.classes = ["RTX-5090"] * 2
    machine.connect()
    assert [device.proved for device in machine.devices] == [None, None]


def test_a_lease_holds_its_cards_to_the_figures_that_it_was_sold_with(harness):
    def fill_bound_s():
        return harness.read(class_to_prove, machine.devices[0]).fill_bound_s

    machine = harness.machine(1, "RTX-4090", proves=REAL_4090)
    offer = harness.offer(machine)
    lease = harness.take(offer)
    assert (lease.proved, fill_bound_s()) == (offer.proved, 2.21)
    machine.proves = Proved(18.3, 400, 830)
    harness.settle_down()
    assert (harness.lease(lease).proved, fill_bound_s()) == (offer.proved, 2.67)
    harness.close(lease)
    assert (shown(harness, offer).proved.tops, fill_bound_s()) == (400, find_class("RTX-4090").fill_bound_s)


def test_orders_bids_and_takes_respect_the_least_figures(harness):
    lesser, wanted = on_sale(harness, REAL_3090, 20), wire.Minimums(tops=400)
    with refused("too_slow", ConflictError):
        harness.take(lesser, minimums=wanted)
    with refused("unconfirmed", ConflictError):
        harness.take(lesser, minimums=wire.Minimums(tops=200, confirmed=True))
    by_hand = harness.order(classes=["any"], placing={"minimums": wanted})
    waiting = harness.order(classes=["any"], placing={"minimums": wanted, "automatic": True})
    assert [obstacle.reason for obstacle in waiting.obstacles] == ["too_slow"]
    with refused("too_slow", ConflictError):
        harness.bid(by_hand, harness.machines[lesser.machine_id])
    with refused("too_slow", ConflictError):
        harness.do(trading.accept, by_hand.buyer, by_hand.id, wire.Accept(offer_id=lesser.id))

    bid = harness.bid(by_hand, harness.machine(1, "RTX-4090", proves=REAL_4090))
    [quote] = harness.read(market.list_quotes, harness.row(market.Order, by_hand.id))
    assert (quote.bid_id, quote.proved.tops, quote.confirmed) == (bid.id, 450, True)
    assert harness.do(trading.accept, by_hand.buyer, by_hand.id, wire.Accept(bid.id)).proved == quote.proved

    fast = on_sale(harness, Proved(19, 400, 700), 50, "CUDA-24GB")
    harness.settle_down()
    assert harness.row(market.Order, waiting.id).state == "filled"
    assert shown(harness, fast).free_gpus == 0


def test_an_order_is_told_its_minimums_and_which_figures_fall_short(harness):
    def told():
        wanted = wire.Minimums(memory_gib=18, tops=400, gb_per_s=800.5, attested=True)
        [obstacle] = harness.order(classes=["any"], placing={"minimums": wanted}).obstacles
        return obstacle.message

    assert told() == (
        "No GPU is free now. "
        "One that comes free must also meet the minimums: 18 GiB, 400 TOPS, 800.5 GB/s, attested."
    )
    lesser = on_sale(harness, REAL_3090)
    assert told().endswith("has proved 200 TOPS of the 400 asked for, and 760 GB/s of the 800.5 asked for.")
    with refused("too_slow", ConflictError, match=r"has proved 18\.1 GiB of the 20 asked for\.$"):
        harness.take(lesser, minimums=wire.Minimums(memory_gib=20, tops=200))
    with refused("too_slow", ConflictError, match="has proved no TOPS of the 1 asked for"):
        harness.take(on_sale(harness, None), minimums=wire.Minimums(tops=1))


@pytest.mark.parametrize(
    ("asked", "lacking"),
    [
        ({"region": "us"}, "the region us"),
        ({"region": "EU", "min_cpus": 9}, "9 CPUs, only 8"),
        ({"min_cpus": 8, "min_ram_gb": 65}, "65 GB of RAM, only 64"),
        ({"min_ram_gb": 64, "min_disk_gb": 501}, "501 GB of disk, only 500"),
        ({"min_disk_gb": 500, "min_driver": 580}, "driver 580 or later"),
        ({"min_driver": 570, "nvlink": True}, "NVLink"),
    ],
)
def test_a_refusal_names_the_claim_that_falls_short(asked, lacking):
    claims, price = wire.Claims(region="eu", cpus=8, ram_gb=64, disk_gb=500, driver="570.1"), wire.Amount(1)
    need, lot = wire.Need(["L4"], HOUR, price, **asked), market.Lot("L4", price, 1, claims=claims)
    with refused("constraints", ConflictError, match=rf"does not claim {lacking}\.$"):
        market.require_fit(need, lot, wire.Asset("TOK", 0))


def test_an_order_names_no_more_classes_than_it_can_store(harness):
    with refused("too_many_classes", InvalidError):
        harness.order(classes=["CUDA", "H100", "A100", "V100"])


def test_a_class_is_not_read_for_hours_that_none_of_its_offers_sells(harness, monkeypatch):
    def classes_read(hours):
        read.clear()
        return bool(harness.search(f"hours>={hours}").items), read

    read, listed = [], search._listed
    monkeypatch.setattr(
        search, "_listed", lambda tx, names, *rest: read.extend(names) or listed(tx, names, *rest)
    )
    offer = on_sale(harness, None, max_duration_s=48 * HOUR)
    assert classes_read(48) == (True, ["RTX-4090"])
    assert classes_read(49) == (False, [])
    daily = wire.AddDuty(
        weekly=wire.Weekly(["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "12:00", "13:00", "UTC")
    )
    duty = harness.do(trading.add_duty, offer.provider, offer.machine_id, daily)
    assert classes_read(24) == (False, [])
    harness.run(duty.ends_at - harness.now)
    assert classes_read(22) == (True, ["RTX-4090"])
    harness.do(trading.remove_duty, offer.provider, offer.machine_id, duty.id)
    assert classes_read(48) == (True, ["RTX-4090"])


def test_an_agent_that_connects_has_its_calendar_copied_again(harness):
    machine = harness.machine()
    offer = harness.offer(machine)
    harness.do(lambda tx: tx.update(tx.get(market.Offer, offer.id), recurs_at=harness.now))
    machine.connect()
    assert harness.read(fleet.next_recurring, machine.id) is None
    assert found(harness, "hours>=100") == [offer.id]
