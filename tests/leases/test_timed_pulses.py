"""When the engine asks for timed pulses, of whom, and what it does with agents that give none."""

from itertools import pairwise

from restake import fleet, leases, worker
from restake.leases.opening import ask_for_check
from restake.primitives.errors import ConflictError
from restake_api.cli.support.output import show
from tests.refusals import refused


def pulses(harness, lease, **where):
    return harness.read(lambda tx: tx.all(fleet.Proof, lease_id=lease.id, purpose="pulse", **where))


def start_due_check(harness, lease, machine):
    """Let a period pass with no check but this lease's, and start that."""
    harness.jump(2 * harness.terms.timed_pulse_s)
    harness.do(lambda tx: ask_for_check(tx, tx.get(leases.Lease, lease.id)))
    [proof] = pulses(harness, lease, state="requested")
    return machine.start(proof)


def test_a_lease_has_light_pulses_at_first_and_then_at_most_one_timed_in_each_period(harness):
    lease = harness.open()
    harness.run(1500)
    timed = [proof.started_at for proof in pulses(harness, lease, timed=True)]
    assert 150 < timed[0] - lease.started_at <= 300 + 75
    assert all(earlier // 150 < later // 150 and later - earlier < 450 for earlier, later in pairwise(timed))
    assert len(timed) >= 3
    assert len(pulses(harness, lease, timed=False)) > len(timed)
    shown = harness.read(lambda tx: fleet.list_proofs(tx, None, 100, lease_id=lease.id)).items
    assert sorted(proof.started_at for proof in shown if proof.timed) == timed


def test_only_a_timed_pulse_resumes_a_lease_that_failed_one(harness):
    machine = harness.machine()
    lease = harness.open(harness.offer(machine))
    proof, devices = start_due_check(harness, lease, machine)
    machine.faults["pulse"] = ["slow_arithmetic", "too_little_memory"]
    machine.finish(proof, devices)
    assert harness.lease(lease).outage.cause == "gpu_check"
    harness.run(2 * harness.terms.retry_s)
    since = [(each.timed, each.state) for each in pulses(harness, lease) if each.id >= proof.id]
    assert since == [(True, "failed"), (True, "failed"), (True, "passed")]
    assert harness.lease(lease).outage is None


def test_a_lease_keeps_the_kind_of_pulse_that_it_was_sold_with(harness):
    for sold_timed in True, False:
        machine = harness.machine(timed_pulses=sold_timed)
        lease = harness.open(harness.offer(machine))
        machine.timed_pulses = not sold_timed
        machine.connect()
        harness.run(400)
        assert bool(pulses(harness, lease, timed=True, state="passed")) == sold_timed
        harness.close(lease)


def test_a_providers_leases_give_their_timed_pulses_together_and_each_counts(harness):
    first, strangers = harness.machine(), harness.machine()
    second, old = (harness.machine(provider=first.provider, timed_pulses=timed) for timed in (True, False))
    leader, companion, *_ = (harness.open(harness.offer(each)) for each in (first, second, old, strangers))
    led, devices = start_due_check(harness, leader, first)
    [called] = harness.requested_proofs()
    assert (called.lease_id, called.round, led.round) == (companion.id, led.id, led.id)

    joined, its_devices = second.start(called)
    assert (joined.timed, harness.requested_proofs()) == (True, [])
    for again in False, True:
        for proof in led, joined:
            assert not harness.read(fleet.round_is_prepared, led.id, again=again)
            harness.do(fleet.mark_prepared, proof, again=again)
        assert harness.read(fleet.round_is_prepared, led.id, again=again)
    second.faults["pulse"] = "slow_arithmetic"
    first.finish(led, devices)
    second.finish(joined, its_devices)
    assert (harness.lease(leader).outage, harness.lease(companion).outage.cause) == (None, "gpu_check")


def test_a_call_to_a_round_gives_way_to_the_leases_own_check(harness):
    first = harness.machine()
    second = harness.machine(provider=first.provider)
    leader, companion = (harness.open(harness.offer(each)) for each in (first, second))
    first.finish(*start_due_check(harness, leader, first))
    worker.tick(harness.database)
    harness.settle_down()
    called, own = pulses(harness, companion)[-2:]
    assert (called.state, own.state, own.timed) == ("cancelled", "passed", True)


def test_offers_say_whether_their_pulses_are_timed(harness):
    new, old = (harness.offer(harness.machine(timed_pulses=timed)) for timed in (True, False))
    assert [offer.timed_pulses for offer in harness.search().items] == [True, False]
    for query, offer in ("timed_pulses=true", new), ("timed_pulses=no", old):
        assert [found.id for found in harness.search(query).items] == [offer.id]


def test_an_operator_can_refuse_old_agents_and_their_leases_still_finish(harness):
    idle, busy = (harness.machine(gpus=2, timed_pulses=False) for _ in range(2))
    offer = harness.offer(busy)
    lease = harness.open(offer)
    harness.set_terms(require_timed_pulses=True)
    with refused("no_timed_pulses", ConflictError, match="Upgrade the agent"):
        idle.connect()
    busy.connect()
    harness.run(60)
    assert (harness.search().items, harness.close(lease).verified_seconds) == ([], 60)
    busy.timed_pulses = True
    busy.connect()
    harness.settle_down()
    assert [found.id for found in harness.search().items] == [offer.id]


def test_the_table_of_offers_has_the_column_only_when_an_agent_is_old(harness, capsys):
    for timed in True, False:
        harness.offer(harness.machine(timed_pulses=timed))
        show(harness.search().items, as_json=False)
        assert ("TIMED PULSES" in capsys.readouterr().out) != timed
