import random

import pytest

from restake import fleet, market, trading, wire
from restake.market.matching import misfit
from restake.market.search import fitting_offers
from restake.primitives.errors import ConflictError, InvalidError, NotFoundError
from tests.engine_harness import HOUR, PRICE, SLASH, STAKE
from tests.refusals import refused


def found(harness, query, sort="price"):
    return [offer.id for offer in harness.search(query, sort).items]


def change(harness, offer, **changes):
    return harness.do(trading.change_offer, offer.provider, offer.id, wire.ChangeOffer(**changes))


def test_an_offer_is_taken_in_parts_down_to_its_minimum(harness):
    offer = harness.offer(harness.machine(5), min_gpus=2)
    with refused("minimum_count", ConflictError, match="2 or more at a time"):
        harness.take(offer)
    first, second = harness.take(offer, gpus=2), harness.take(offer, gpus=2)
    assert (first.uuids, second.uuids, found(harness, "")) == (["GPU-0", "GPU-1"], ["GPU-2", "GPU-3"], [])


def test_two_offers_of_one_machine_share_its_gpus(harness):
    machine = harness.machine()
    guaranteed, interruptible = harness.offer(machine), harness.offer(machine, PRICE // 2, notice_s=60)
    with refused("offer_exists", ConflictError):
        harness.offer(machine)
    assert harness.take(interruptible).notice_s == 60
    with refused("too_few", ConflictError, match="has 0 free"):
        harness.take(guaranteed)


def test_a_reprice_spares_running_leases_and_cannot_surprise_a_buyer(harness):
    offer = harness.offer(harness.machine(2))
    lease = harness.open(offer)
    change(harness, offer, price=wire.Amount(2 * PRICE))
    with refused("too_dear", ConflictError, match=r"above the ceiling of 3\.6 TOK"):
        harness.take(offer)
    assert harness.lease(lease).price == PRICE


def test_pausing_and_withdrawing(harness):
    offer = harness.offer()
    change(harness, offer, paused=True)
    with refused("wrong_state", ConflictError, match="is paused"):
        harness.take(offer)
    assert found(harness, "") == []
    change(harness, offer, paused=False)
    assert found(harness, "") == [offer.id]
    with refused("not_found", NotFoundError):
        harness.do(trading.withdraw_offer, harness.account(), offer.id)
    harness.do(trading.withdraw_offer, offer.provider, offer.id)
    with refused("wrong_state", ConflictError, match="is withdrawn"):
        change(harness, offer, paused=False)


def test_stake_must_cover_every_gpu_on_sale(harness):
    provider = harness.provider(2 * SLASH)
    harness.offer(harness.machine(2, provider=provider))
    with refused("too_little_stake", ConflictError, match="need 9 TOK of stake"):
        harness.offer(harness.machine(provider=provider))
    with refused("too_little_stake", ConflictError, match="need 6 TOK of stake"):
        harness.do(trading.unstake, provider, wire.Amount(1))


def test_an_offline_machine_is_not_on_sale(harness):
    machine = harness.machine()
    offer = harness.offer(machine)
    machine.disconnect()
    assert found(harness, "") == []
    with refused("too_few", ConflictError, match="has 0 free"):
        harness.take(offer)
    machine.connect()
    assert found(harness, "") == [offer.id]


@pytest.fixture(params=["by machine", "by class"])
def either_way(request, monkeypatch):
    if request.param == "by class":
        monkeypatch.setattr("restake.market.search._FEW_MACHINES", -1)


def test_search_filters_and_sorts(harness, either_way):
    big = wire.Claims("EU-West", 64, 512, 4000, "570.86", nvlink=True)
    a = harness.offer(harness.machine(8, claims=big), 29_000)
    b = harness.offer(harness.machine(2, "H100-PCIe"), 19_000, notice_s=60, max_duration_s=HOUR)
    c = harness.offer(harness.machine(4, "RTX 4090", claims=wire.Claims("us", 8)), 100_000, min_gpus=2)
    expected = {
        "": [b, a, c],
        "gpu=H100 count>=2 price<3": [b, a],
        "gpu=H100 price<2.9": [b],
        "gpu!=H100": [c],
        "gpu=h100-sxm,RTX_4090": [a, c],
        "count=1": [b, a],
        "count>7": [a],
        "count>8": [],
        "count<3": [b],
        "vram<80": [c],
        "hours>=1": [b, a, c],
        "hours>1": [a, c],
        "region=eu-west cpus>=64 ram>=512 disk>100 driver>=570 nvlink=true": [a],
        "region!=us": [b, a],
        "interruptible=no": [a, c],
        f"provider={b.provider.lower()}": [b],
        f"machine={c.machine_id} home=filecoin": [c],
        'region="x\';DROP/**/TABLE/**/offer;--"': [],
    }
    assert {query: found(harness, query) for query in expected} == {
        query: [offer.id for offer in offers] for query, offers in expected.items()
    }
    orders = [found(harness, "", sort) for sort in ("-price", "count", "newest")]
    assert orders == [[c.id, a.id, b.id], [a.id, c.id, b.id], [c.id, b.id, a.id]]
    assert [offer.estimated for offer in (a, c)] == [False, True]


@pytest.mark.parametrize("sort", ["price", "-price", "count", "newest"])
def test_pages_neither_skip_nor_repeat_while_offers_go(harness, sort):
    provider = harness.provider()
    for number in range(7):
        harness.offer(
            harness.machine(1 + number % 2, ("H200", "L4")[number % 3 == 0], provider), 10**number % 7 + 1
        )
    everything, seen, cursor = found(harness, "", sort), [], None
    while True:
        page = harness.search("", sort, cursor, 2)
        seen += [offer.id for offer in page.items]
        harness.do(trading.withdraw_offer, provider, seen[-1])
        if (cursor := page.next_cursor) is None:
            break
    assert seen == everything
    assert len(seen) == 7


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_bad_query_names_its_fault(harness):
    faults = {
        "prise<3": ("unknown_field", "Did you mean price"),
        "num_gpus>=2": ("unknown_field", "Did you mean count"),
        "memory>=20": ("unknown_field", r"Did you mean vram \(nominal GB\) or memory_gib \(proved\)\?"),
        "gpu_ram>=20": ("unknown_field", "Did you mean vram .* or memory_gib"),
        "gpu=H1000": ("unknown_gpu_class", "H1000"),
        "gpu>H100": ("bad_query", "takes = or !="),
        "count>=two": ("bad_query", "whole number"),
        "price<3,5": ("bad_amount", "not an amount of TOK"),
        "H100": ("bad_query", "Write terms like"),
        "nvlink=maybe": ("bad_query", "true or false"),
        "provider=0x12": ("bad_address", "not an address"),
    }
    for query, (code, words) in faults.items():
        with refused(code, InvalidError, match=words):
            harness.search(query)
    with refused("bad_cursor", InvalidError):
        harness.search(sort="count", cursor="price.1.1")


def test_the_database_finds_exactly_what_the_matching_rule_accepts(harness, either_way):
    chance, provider = random.Random(1), harness.provider(64 * STAKE)
    pick, classes = chance.choice, ["H100-SXM", "H200"]
    for _ in range(12):
        claims = wire.Claims(
            pick([None, "eu"]), pick([4, 8]), 8, 8, pick([None, "550.1"]), pick([True, False])
        )
        machine = harness.machine(pick([2, 3]), pick(classes), provider, claims)
        terms = {"min_gpus": pick([1, 2]), "max_duration_s": pick([100, 200]), "notice_s": pick([None, 9])}
        harness.offer(machine, pick([5, 6, 7]), **terms)
        duty_at = harness.now + 240 + pick([100, 199, 200])
        harness.do(trading.add_duty, provider, machine.id, wire.AddDuty(duty_at, duty_at + 1))

    def by_rule(tx, need):
        def lot(offer):
            return market.lot_of(tx, tx.get(fleet.Machine, offer.machine_id), offer, offer.free_gpus)

        return sorted(
            (offer for offer in tx.all(market.Offer) if not misfit(need, lot(offer))), key=lambda o: o.price
        )

    matches = 0
    for _ in range(150):
        need = wire.Need(
            *(chance.sample(classes, pick([1, 2])), pick([100, 200]), pick([5, 6, 7]), pick([1, 2, 3])),
            *(
                pick([True, False]),
                pick([None, None, "EU"]),
                pick([0, 8]),
                0,
                0,
                pick([0, 0, 550]),
                pick([0, 0, 1]),
            ),
        )
        offers = harness.read(fitting_offers, need, None, 99)
        assert offers == harness.read(by_rule, need)
        matches += len(offers)
    assert matches > 20
