"""Removing a machine, and leaving altogether."""

import pytest

from restake import accounts, fleet, leases, ledger, market, trading, wire
from restake.primitives.errors import RestakeError
from restake.wire.agent import HomeUse
from tests.engine_harness import HOUR, SLASH, STAKE


def refusal(action, *arguments):
    with pytest.raises(RestakeError) as refused:
        action(*arguments)
    return refused.value.code


def make_key(harness, machine, scopes=("agent",)):
    return harness.do(accounts.create_key, machine.provider, wire.CreateKey(machine.name, list(scopes)))


def remove(harness, machine):
    return harness.do(trading.remove_machine, machine.provider, machine.id)


def listed(harness, provider):
    return [machine.id for machine in harness.read(fleet.list_machines, provider, None, 50).items]


def waits(departure):
    return [(wait.kind, wait.due_at) for wait in departure.waits]


def test_a_removed_machine_sells_nothing_needs_no_stake_and_keeps_its_history(harness):
    machine = harness.machine(2)
    other, offer, order = (
        harness.machine(provider=machine.provider),
        harness.offer(machine),
        harness.order(),
    )
    make_key(harness, machine)
    kept, lease, bid = harness.offer(other), harness.open(offer), harness.bid(order, machine)
    duty = wire.AddDuty(harness.now + 9 * HOUR, harness.now + 10 * HOUR)
    harness.do(trading.add_duty, machine.provider, machine.id, duty)
    harness.run(100)
    assert refusal(remove, harness, machine) == "leased"
    harness.close(lease)
    record = harness.read(trading.provider_record, machine.provider)

    removed = remove(harness, machine)
    assert (removed.removed_at, removed.online, removed.calendar) == (harness.now, False, [])
    assert remove(harness, machine) == removed
    assert listed(harness, machine.provider) == [other.id]
    assert [harness.row(market.Offer, each.id).state for each in (offer, kept)] == ["withdrawn", "open"]
    assert harness.row(market.Bid, bid.id).reason == "machine_removed"
    assert harness.read(trading.provider_record, machine.provider) == record
    assert harness.read(leases.receipt, lease.buyer, harness.row(leases.Lease, lease.id)).lease.uuids == [
        "GPU-0"
    ]
    harness.do(trading.unstake, machine.provider, 15 * STAKE)
    assert refusal(harness.offer, machine) == refusal(harness.bid, order, machine) == "machine_removed"
    assert refusal(harness.do, trading.add_duty, machine.provider, machine.id, duty) == "machine_removed"
    assert refusal(machine.connect) == "machine_removed"

    make_key(harness, machine, ["sell"])
    assert refusal(machine.connect) == "machine_removed"
    make_key(harness, machine)
    machine.connect()
    harness.do(ledger.add_stake, harness.account(2 * STAKE, machine.provider), 2 * STAKE)
    harness.settle_down()
    assert harness.open(harness.offer(machine)).machine_id == removed.id


@pytest.mark.parametrize("name", ["same", "new"])
def test_a_drained_card_waits_as_long_after_its_machine_is_added_again(harness, name):
    machine = harness.machine(faults={"idle": "wrong_answer"})
    harness.run(1000)
    [before] = machine.devices
    assert before.strikes > 1
    remove(harness, machine)
    machine.faults, machine.name = {}, machine.name if name == "same" else "renamed"
    make_key(harness, machine)
    machine.connect()
    harness.machines[machine.id] = machine
    harness.run(before.retry_at - harness.now - 1)
    assert [(d.state, d.strikes, d.retry_at) for d in machine.devices] == [
        ("drained", before.strikes, before.retry_at)
    ]
    harness.run(1)
    assert machine.devices[0].state == "ready"


def test_a_machine_cannot_be_removed_ahead_of_a_verdict(harness):
    harness.runs_proofs = False
    machine = harness.machine(faults={"idle": "wrong_answer"})
    started = machine.start(*harness.requested_proofs())
    assert refusal(remove, harness, machine) == "being_proved"
    departure = harness.do(trading.leave, machine.provider)
    assert (departure.needs_agents, departure.waits[0].kind) == (True, "proof")
    machine.finish(*started)
    assert remove(harness, machine).devices[0].failure


def test_a_provider_leaves_with_all_its_stake_and_pay(harness):
    harness.set_terms(independents=True, stake_exit_s=harness.terms.last_deadline_s)
    provider, start = harness.provider(), harness.now
    firm, idle = (
        harness.machine(2, provider=provider, resource="independent"),
        harness.machine(provider=provider),
    )
    spot = harness.machine(provider=provider)
    keys = [make_key(harness, machine, ["agent", "sell"]) for machine in (firm, idle, spot)]
    keys.append(make_key(harness, idle, ["agent", "buy"]))
    guaranteed, order = harness.open(harness.offer(firm)), harness.order()
    interruptible = harness.open(harness.offer(spot, notice_s=600))
    harness.bid(order, idle)

    def revoked():
        return [harness.row(accounts.Token, key.id).revoked_at is not None for key in keys]

    first = harness.do(trading.leave, provider)
    back_at = start + harness.terms.stake_exit_s
    assert waits(first) == [("lease", start + HOUR + 120), ("lease", start + 720), ("stake_exit", back_at)]
    assert (first.account.stake, first.needs_agents, first.finished) == (2 * SLASH, True, False)
    assert (listed(harness, provider), any(revoked()), harness.search().items) == (
        [spot.id, firm.id],
        False,
        [],
    )
    assert harness.read(lambda tx: tx.all(market.Bid, market.IS_OPEN)) == []
    again = harness.do(trading.leave, provider)
    assert (again.done, again.waits) == ([], first.waits)

    for machine in (firm, spot):  # Their agents may restart, with or without a binding.
        machine.connect()
    harness.do(ledger.add_stake, harness.account(STAKE, provider), STAKE)
    assert refusal(harness.bid, order, firm) == refusal(harness.offer, firm) == "machine_leaving"
    more = wire.ExtendLease(60)
    assert refusal(harness.do, trading.extend_lease, guaranteed.buyer, guaranteed.id, more) == "not_on_sale"

    harness.run(HOUR)
    ended = [harness.lease(lease) for lease in (guaranteed, interruptible)]
    assert [(e.end_reason, e.paid, e.slashed) for e in ended] == [
        ("time_up", 36_000, 0),
        ("reclaimed", 6000, 0),
    ]
    assert harness.balances(provider).exiting == 16 * STAKE  # Nobody had to ask again.
    second = harness.do(trading.leave, provider)
    assert (second.needs_agents, listed(harness, provider)) == (False, [])
    assert revoked() == [True, True, True, False]
    assert {wait.kind for wait in second.waits} == {"epoch", "stake_exit"}

    harness.run(max(wait.due_at for wait in second.waits) - harness.now)
    last, everything = harness.do(trading.leave, provider), 17 * STAKE + 42_000 - 1260 + 420
    assert (last.waits, last.finished, last.account.available) == ([], False, everything)
    harness.do(ledger.request_withdrawal, provider, everything)
    assert waits(harness.do(trading.leave, provider)) == [("withdrawal", None)]
    harness.do(ledger.record_payout, provider, everything, "wire 1")
    assert harness.do(trading.leave, provider).finished


def test_leaving_calls_off_only_the_opening_leases_that_are_interruptible(harness):
    machine = harness.machine(2)
    taken = [harness.take(harness.offer(machine, notice_s=notice_s)) for notice_s in (None, 600)]
    harness.do(trading.leave, machine.provider)
    harness.settle_down()
    assert [harness.lease(lease).state for lease in taken] == ["active", "voided"]
    assert harness.balances(machine.provider).stake == SLASH


def test_a_leaving_provider_stays_after_all_by_joining_again(harness):
    machine = harness.machine()
    lease = harness.open(harness.offer(machine))
    harness.do(trading.leave, machine.provider)
    make_key(harness, machine)
    machine.connect()
    assert refusal(harness.offer, machine) == "not_bound"
    harness.bind(machine.provider, harness.row(fleet.Machine, machine.id).resource)
    offer = harness.offer(machine)
    harness.close(lease)
    assert harness.open(offer).state == "active"


def test_the_stake_behind_a_lease_that_its_home_calls_off_begins_its_exit(harness):
    lease = harness.take(harness.offer(machine := harness.machine()))
    assert harness.do(trading.leave, machine.provider).account.stake == SLASH
    harness.do(trading.report_home_use, machine.connection, HomeUse(["GPU-0"]))
    assert (harness.lease(lease).end_reason, harness.balances(machine.provider).stake) == ("home_busy", 0)
