import msgspec
import pytest

from restake import ledger, rewards, wire
from tests.world import HOUR, PRICE, START

DAY = 24 * HOUR


def first_epoch(world):
    return world.read(rewards.view_epoch, world.row(rewards.Epoch, 1), with_report=True)


def trade(world, offer):
    lease = world.open(offer)
    world.run(HOUR)
    return world.lease(lease)


def test_an_epoch_closes_on_schedule_and_pays_its_fees_by_the_trade_game(world):
    offer = world.offer()
    one, two = trade(world, offer), trade(world, offer)
    world.run(START + DAY - 1 - world.now)
    assert first_epoch(world).state == "open"
    world.run(1)
    epoch = first_epoch(world)
    assert epoch.report.payouts == {offer.provider: 720, one.buyer: 360, two.buyer: 360, "market": 720}
    assert {check.holds for check in epoch.report.checks.values()} == {True}
    books = world.read(ledger.view_books)
    assert (epoch.pool, books.revenue, books.fee_pool) == (2160, 720, 0)
    [reward] = world.read(rewards.list_rewards, one.buyer, None, 9).items
    assert reward.amount == 360
    assert "0.108 TOK" in reward.explanation.replace(",", "")
    assert world.row(rewards.Epoch, 2).closes_at == START + 2 * DAY


def test_the_scarcity_game_also_pays_proved_supply_that_did_not_sell(world):
    world.set_terms(reward_rule="scarcity", idle_check_s=600)
    sold, spare, unlisted = world.offer(), world.offer(price=2 * PRICE), world.rig()
    lease = trade(world, sold)
    world.do(rewards.close_now)
    world.settle_down()
    payouts = first_epoch(world).report.payouts
    assert sum(payouts.values()) == lease.fee
    assert payouts[lease.buyer] > payouts[sold.provider] >= payouts[spare.provider] > 0
    assert unlisted.provider not in payouts


def test_an_epoch_without_trade_pays_nothing(world):
    world.run(DAY)
    assert (first_epoch(world).state, sum(first_epoch(world).report.payouts.values())) == ("paid", 0)


def test_an_epoch_is_paid_once_though_its_worker_dies_and_then_returns(world):
    lease = trade(world, world.offer())
    world.do(rewards.close_now)
    inputs = world.do(rewards.seal, 1)
    world.run(300)
    paid = world.balances(lease.provider).available
    world.do(rewards.pay_epoch, 1, rewards.split(inputs, world.terms.asset))
    assert world.balances(lease.provider).available == paid == lease.paid - lease.fee + 360


@pytest.mark.parametrize("rule", ["trade", "scarcity"])
def test_anyone_can_recompute_an_epoch_and_catch_a_false_report(world, rule):
    world.set_terms(reward_rule=rule)
    trade(world, world.offer())
    world.do(rewards.close_now)
    world.settle_down()
    epoch, inputs = first_epoch(world), world.read(rewards.inputs_of, 1)
    assert rewards.differences(epoch, inputs) == []
    payouts = epoch.report.payouts
    false = msgspec.structs.replace(
        epoch.report, payouts=payouts | {"market": wire.Amount(payouts["market"] + 1)}
    )
    [fault] = rewards.differences(msgspec.structs.replace(epoch, report=false), inputs)
    assert fault.startswith("the payout of market is")
