"""Who pays when something goes wrong."""

import pytest

from restake import fleet, leases, trading, wire
from restake.leases import deadlines
from restake.primitives.errors import ConflictError
from restake.wire.agent import AccessFailed
from tests.world import HOUR, SLASH, STAKE


def running(world, rig=None, seconds=600, **terms):
    rig = rig or world.rig()
    lease = world.open(world.offer(rig, **terms), duration_s=2 * HOUR)
    world.run(seconds)
    return rig, lease


def test_a_lease_rides_out_two_minutes_without_its_agent(world):
    rig, lease = running(world)
    for _ in range(8):
        rig.disconnect()
        world.run(120)
        rig.connect()
        world.run(200)
    lease = world.close(lease)
    assert (lease.end_reason, lease.verified_seconds) == ("closed", 600 + 8 * 320)


def test_a_lost_agent_ends_the_lease_and_only_the_longest_gap_is_paid(world):
    rig, lease = running(world)
    rig.disconnect()
    world.run(HOUR)
    ended = world.lease(lease)
    assert (ended.state, ended.end_reason, ended.ended_by) == ("closing", "agent_lost", "provider")
    assert 600 + 300 <= ended.ended_at - ended.started_at <= 600 + 600
    rig.connect()
    world.settle_down()
    settled = world.lease(lease)
    assert (settled.state, settled.slashed) == ("settled", 0)
    assert settled.verified_seconds == ended.verified_seconds <= 600  # The proof came too late to vouch.


@pytest.mark.parametrize(("notice_s", "slashed"), [(None, SLASH), (60, 0)])
def test_hours_of_silence_are_slashed_only_on_a_guaranteed_lease(world, notice_s, slashed):
    rig, lease = running(world, notice_s=notice_s)
    rig.disconnect()
    world.run(5 * HOUR)
    lease = world.lease(lease)
    assert (lease.state, lease.slashed, lease.compensation) == ("settled", slashed, min(slashed, lease.paid))
    assert world.balances(rig.provider).stake == 16 * STAKE - slashed


def test_an_agent_that_the_market_has_outgrown_is_told_so_and_never_slashed(world, monkeypatch):
    rig, lease = running(world)
    rig.disconnect()
    for module in (deadlines, wire.agent):
        monkeypatch.setattr(module, "PROTOCOL", module.PROTOCOL + 1)
    with pytest.raises(ConflictError, match="Upgrade the agent"):
        rig.connect()
    world.run(5 * HOUR)
    assert (world.lease(lease).state, world.lease(lease).slashed) == ("settled", 0)


@pytest.mark.parametrize("reason", ["no_answer", "too_little_memory"])
def test_a_buyer_who_jams_the_gpu_gets_no_free_time_and_no_slash(world, reason):
    rig, lease = running(world)
    rig.faults = {"pulse": reason}
    world.run(HOUR)
    lease = world.lease(lease)
    assert (lease.state, lease.end_reason, lease.slashed) == ("settled", "pulses_failed", 0)
    assert lease.verified_seconds == lease.ended_at - lease.started_at
    assert [device.state for device in rig.devices] == ["ready"]


def test_a_wrong_pulse_ends_the_lease_at_once(world):
    rig, lease = running(world)
    rig.faults = {"pulse": "wrong_answer"}
    world.run(300)
    assert (world.lease(lease).end_reason, world.lease(lease).ended_by) == ("wrong_answer", "verifier")


def test_a_complaint_alone_moves_no_money(world):
    _, lease = running(world)
    world.do(trading.complain, lease.buyer, lease.id, wire.Complain("Too slow."))
    world.settle_down()
    lease = world.lease(lease)
    assert (lease.state, lease.end_reason, lease.paid, lease.slashed) == ("settled", "complaint", 6000, 0)
    assert world.read(fleet.list_proofs, None, 1, lease_id=lease.id).items[0].purpose == "closing"


@pytest.mark.parametrize(
    ("gpu_class", "failures", "slashed", "tail_is_paid"),
    [
        ("H100-SXM", ["slow_memory"], 0, True),
        ("H100-SXM", ["slow_memory"] * 2, SLASH, False),
        ("L40S", ["slow_memory"] * 2, 0, False),
        ("L40S", ["wrong_answer"] * 2, SLASH, False),
    ],
)
def test_a_closing_proof_slashes_only_when_it_fails_twice_on_measured_bounds(
    world, gpu_class, failures, slashed, tail_is_paid
):
    rig, lease = running(world, world.rig(gpu_class=gpu_class))
    world.jump(1)
    rig.faults = {"closing": list(failures)}
    world.close(lease)
    world.run(30)
    lease = world.lease(lease)
    assert (lease.state, lease.slashed, lease.verified_seconds == 601) == ("settled", slashed, tail_is_paid)
    assert lease.compensation == min(slashed, lease.paid)
    assert lease.paid + lease.refunded == lease.escrowed


def test_a_slash_is_no_more_than_the_lease_costs(world):
    lease = world.open(duration_s=60)
    world.do(trading.reclaim_lease, lease.provider, lease.id, wire.Reclaim(accept_slash=True))
    world.settle_down()
    assert world.lease(lease).slashed == 600


def test_a_slash_that_leaves_too_little_stake_pauses_the_offers(world):
    rig, lease = running(world, world.rig(provider=world.provider(STAKE)))
    world.do(trading.reclaim_lease, rig.provider, lease.id, wire.Reclaim(accept_slash=True))
    world.settle_down()
    assert world.search().items == []
    assert "too_little_stake" in world.events(rig.provider)[-1].message


def test_the_markets_own_outage_blames_nobody(world):
    rig, lease = running(world)
    world.outage(HOUR)
    assert world.lease(lease).state == "active"
    world.run(60)
    rig.connect()
    world.run(60)
    lease = world.close(lease)
    assert (lease.end_reason, lease.slashed) == ("closed", 0)
    stretches = world.read(leases.receipt, lease.buyer, world.row(leases.Lease, lease.id)).stretches
    unpaid_s = sum(stretch.ends_at - stretch.starts_at for stretch in stretches if stretch.proof_id is None)
    assert unpaid_s == lease.ended_at - lease.started_at - lease.verified_seconds >= HOUR + 60 - 900


def test_a_last_deadline_settles_a_lease_while_the_market_is_down(world):
    _, lease = running(world)
    world.outage(30 * HOUR)
    lease = world.lease(lease)
    assert (lease.state, lease.slashed, lease.paid + lease.refunded) == ("settled", 0, lease.escrowed)


def test_the_markets_backlog_is_not_the_providers_fault(world):
    _, lease = running(world)
    world.runs_proofs = False
    world.run(HOUR)
    assert world.lease(lease).state == "active"
    for _ in range(3):
        world.jump(24 * HOUR)
        world.settle_down()
    assert (world.lease(lease).state, world.lease(lease).slashed) == ("settled", 0)


def test_reconnecting_does_not_escape_a_proof_that_has_started(world):
    rig = world.rig(faults={"opening": "wrong_answer"})
    lease = world.take(world.offer(rig))
    started = rig.start(world.requested_proofs()[0])
    rig.disconnect()
    rig.connect()
    rig.finish(*started)
    assert (world.lease(lease).end_reason, rig.devices[0].state) == ("proof_failed", "drained")


def test_a_proof_that_a_dead_server_held_runs_again(world):
    rig = world.rig()
    lease = world.take(world.offer(rig))
    rig.start(world.requested_proofs()[0])
    world.outage(60)
    rig.connect()
    world.settle_down()
    assert world.lease(lease).state == "active"


@pytest.mark.parametrize(
    ("image", "ending"), [(None, ("access_failed", "provider")), ("x/y", ("image_failed", "buyer"))]
)
def test_a_buyers_own_image_is_not_held_against_the_provider(world, image, ending):
    rig = world.rig(opens_access=False)
    lease = world.take(world.offer(rig), image=image)
    world.settle_down()
    world.do(trading.report_access, rig.line, AccessFailed(lease.id, "It has no sh."))
    assert (world.lease(lease).end_reason, world.lease(lease).ended_by) == ending
