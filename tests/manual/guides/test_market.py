"""The market's rules and its rewards, as a buyer meets them."""

import shutil

import pytest

from restake import leases, rewards
from tests.manual.guides.market_with_h100s import signed_in_reader
from tests.manual.reader import commands
from tests.world import HOUR

pytestmark = [
    pytest.mark.parametrize("database_url", ["sqlite"], indirect=True),
    pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="OpenSSH is not installed"),
]


def bought(world, buyer):
    [lease] = world.read(lambda tx: tx.all(leases.Lease, buyer=buyer))
    return lease.gpu_class, lease.gpus, lease.duration_s, world.terms.asset.format(lease.escrowed)


def test_an_offer_is_found_and_taken(world, tmp_path):
    world.offer(world.rig(2), price=31_000), world.offer(world.rig(1), price=10_000)
    offer = world.offer(world.rig(2), price=27_000)
    with signed_in_reader(world, tmp_path, "100") as (reader, buyer):
        found, _ = reader.follow("docs/market.md", "restake offers", {"take 7": f"take {offer.id}"})
    assert ("2.7 TOK" in found, "3.1 TOK" in found, " 1 TOK" in found) == (True, False, False)
    assert bought(world, buyer) == ("H100-SXM", 2, 3 * HOUR, "16.2 TOK")


def test_an_order_gets_a_bid_which_is_accepted(world, tmp_path):
    rig = world.rig(2, "H200")
    for _ in range(3):
        order = world.order(classes=["H200"])
    for _ in range(8):
        world.bid(order, rig)
    place, quotes, accept = commands("docs/market.md", "restake order place")
    with signed_in_reader(world, tmp_path, "100") as (reader, buyer):
        assert "no_supply" in reader.run(place)
        assert world.bid(order.__replace__(id=4), rig, price=25_000).id == 9
        assert "2.5 TOK" in reader.run(quotes)
        reader.run(accept)
    assert bought(world, buyer) == ("H200", 2, 3 * HOUR, "15 TOK")


def test_a_reward_is_explained_and_its_epoch_verified(world, tmp_path):
    with signed_in_reader(world, tmp_path, "100") as (reader, buyer):
        for epoch in (1, 2, 3):
            if epoch == 3:
                world.open(buyer=buyer)
                world.run(HOUR)
            world.do(rewards.close_now)
            world.settle_down()
        listed, report, verified = reader.follow("docs/rewards.md", "restake rewards list")
    assert "0.036 TOK" in listed  # A third of 3% of 3.6.
    assert all(word in report for word in (buyer, "superadditive", "core"))
    assert "0.108 TOK" in verified
