"""What people read of receipts, voided leases and cards, from the real engine's messages."""

import json
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gpu_challenge import Proved
from restake import fleet, leases, market, trading, wire
from restake.client.support.leases import cost_of_voided
from restake_api.cli.buyer import offers
from restake_api.cli.support import output
from restake_api.cli.support.receipt import for_people
from tests.engine_harness import HOUR

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def receipt_of(harness, lease):
    return harness.read(leases.receipt, lease.buyer, harness.row(leases.Lease, lease.id))


def test_a_receipt_merges_paid_stretches_and_explains_the_others(harness):
    machine = harness.machine()
    lease = harness.open(harness.offer(machine))
    for change in (machine.disconnect, machine.connect):
        harness.run(120)
        change()
    harness.run(120)
    harness.close(lease)
    receipt = receipt_of(harness, lease)
    before, outage, after = for_people(receipt)["time"]
    assert len(receipt.stretches) > 3
    assert [run.billed for run in (before, outage, after)] == [True, False, True]
    assert before.length_s + after.length_s == receipt.lease.verified_seconds
    assert (outage.why.startswith("offline: "), outage.length_s >= 120) == (True, True)


def test_a_voided_lease_that_cost_something_says_why(harness):
    machine = harness.machine()
    machine.opens_access = False
    lease = harness.take(harness.offer(machine, 36_000), image="slow/image")
    harness.run(100)
    harness.close(lease)
    told = cost_of_voided(receipt_of(harness, lease).lease)
    assert told == "0.04 TOK was paid, for 40 s in which the buyer's image held the GPUs."


def test_a_machine_shows_quarantine_and_what_its_cards_owe(harness, capsys, monkeypatch):
    machine = harness.machine()
    lease = harness.open(harness.offer(machine, 36_000), duration_s=2 * HOUR)
    monkeypatch.setattr(output.time, "time", lambda: harness.now)

    def shown():
        output.show(harness.read(fleet.view_machine, harness.row(fleet.Machine, machine.id)), as_json=False)
        return capsys.readouterr().out

    assert "SELLS FOR" not in shown()
    machine.closes_access = False
    harness.do(trading.reclaim_lease, machine.provider, lease.id, wire.Reclaim(accept_slash=True))
    harness.run(1200)
    assert re.search(f"quarantined until lease {lease.id} is torn down .* 3.6 TOK/GPU-h", shown())


def test_an_offer_says_when_its_machine_is_offline(harness, capsys):
    machine = harness.machine()
    offer = harness.offer(machine)
    machine.disconnect()
    output.show([harness.read(market.view_offer, harness.row(market.Offer, offer.id))], as_json=False)
    assert "offline (its agent is not connected)" in capsys.readouterr().out


def test_the_name_of_an_estimated_class_cannot_steer_the_terminal(harness, capsys):
    offer = harness.offer(harness.machine())
    offer = harness.read(market.view_offer, harness.row(market.Offer, offer.id))
    named = replace(offer, gpu_class="L4\x1b[2J", estimated=True, confirmed=False, could_be=[])
    output.show(named, as_json=False)
    assert re.search(r"L4[^\x1b]* \(estimated\)", capsys.readouterr().out)


def test_one_offer_says_whether_it_is_confirmed_and_attested_and_all_that_it_could_be(harness, capsys):
    def shown(offer):
        output.show(offer, as_json=False)
        return re.findall(r"^(confirmed|could be|attested) +(.*)", capsys.readouterr().out, re.MULTILINE)

    offer = harness.offer(harness.machine(1, "RTX-4090", proves=Proved(18.1, 200, 760)))
    cheaper = "RTX-3090, RTX-3090-Ti, RTX-A5000"
    assert shown(offer) == [("confirmed", "no"), ("could be", cheaper), ("attested", "no")]
    assured = replace(offer, confirmed=True, could_be=(), attested=True)
    assert shown(assured) == [("confirmed", "yes"), ("attested", "yes")]


def test_offers_sorted_by_the_price_of_a_tops_show_it_and_keep_their_json(harness, capsys, monkeypatch):
    def printed(sort, as_json=False):
        output.show(offers.offers(sort=sort), as_json=as_json)
        return capsys.readouterr().out

    for proves in (Proved(18.3, 450, 830), Proved(18.1, 210, 760), None):
        harness.offer(harness.machine(1, "RTX-4090", proves=proves), 36_000)
    searching = SimpleNamespace(search=lambda query, sort: harness.search(query, sort).items)
    monkeypatch.setattr(offers, "connect", lambda signed_in: SimpleNamespace(offers=searching))
    cells = re.findall(r"3\.6 TOK/GPU-h +(-|\S+ TOK/TOPS-h)", printed("tops_price"))
    assert cells == ["0.008 TOK/TOPS-h", "0.01714 TOK/TOPS-h", "-"]
    assert "TOPS PRICE" not in printed("tops")
    assert json.loads(printed("tops_price", as_json=True)) == json.loads(printed("tops", as_json=True))
