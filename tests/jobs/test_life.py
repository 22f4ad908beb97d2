"""A job's life in the engine. Each GPU-second costs 10."""

import pytest

from restake import jobs, leases, market, trading, wire, worker
from restake.jobs import Kind, log
from tests.engine_harness import HOUR, PRICE
from tests.jobs.scenes import Played
from tests.refusals import refused


def test_a_job_waits_its_turn_runs_and_pays_for_its_time_alone(harness):
    first = harness.order(placing={"automatic": True})
    job = Played(harness, duration_s=HOUR // 2)
    assert (job.view.state, job.view.leases) == ("queued", [])
    harness.offer()
    harness.settle_down()
    assert job.view.leases == []
    harness.close(harness.row(leases.Lease, harness.row(market.Order, first.id).lease_id))
    start = job.start()
    assert (start.command, start.files, bool(start.watcher)) == (["train"], ["input"], True)
    for piece in ((1, "one\0"), (1, "one\0"), (2, "two")):
        job.report(*piece)
    with refused("job_lease"):
        harness.do(trading.extend_lease, job.buyer, job.lease.id, wire.ExtendLease(60))
    job.work(40)
    job.end(exit_code=3)
    assert (job.outcome, job.printed) == (("failed", "exited", 3), "one\0two")
    assert (job.view.paid, job.lease.state, harness.balances(job.buyer).escrow) == (400, "settled", 0)
    assert [event.kind for event in harness.events(job.buyer)].count("job.ended") == 1


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"duration_s": 300}, "out_of_time"), ({"budget": wire.Amount(3000)}, "out_of_budget")],
)
def test_a_reclaimed_job_resumes_elsewhere_within_what_is_left(harness, limit, reason):
    cheap, other = harness.offer(notice_s=30), harness.offer()
    job = Played(harness, **limit)
    job.start()
    old = job.credentials
    job.work(100)
    job.reclaim()
    assert job.report() == 30
    job.save(Kind.CHECKPOINT)
    job.end()
    assert (job.lease.machine_id, job.lease.escrowed) == (other.machine_id, 2000)
    assert harness.row(leases.Lease, old[0]).machine_id == cheap.machine_id
    assert job.start().files == ["input", "checkpoint"]
    for stale in (old, (job.lease.id, old[1]), (old[0], job.credentials[1])):
        with refused("bad_token"):
            harness.do(jobs.attempt_of, *stale)
    assert job.work(170) is None
    assert job.work(10) == 19
    job.end()
    assert (job.outcome, job.view.paid) == (("failed", reason, 124), 2810)


def test_after_an_outage_the_next_attempt_waits_until_the_last_has_surely_paused(harness):
    lost = harness.machine()
    harness.offer(lost), harness.offer()
    job = Played(harness)
    job.start()
    lost.disconnect()
    assert job.work(50) is None
    assert job.work(50) == 270  # Its supervisor still reaches the market, and has 300 s to save.
    harness.do(trading.complain, job.buyer, job.lease.id, wire.Complain("Gone."))
    harness.run(harness.terms.job_outage_s)
    assert len(job.view.leases) == 1
    harness.run(10)
    assert (len(job.view.leases), job.lease.state) == (2, "active")


def test_a_short_outage_and_the_markets_own_move_nothing(harness):
    machine = harness.machine()
    harness.offer(machine), harness.offer()
    job = Played(harness)
    job.start()
    machine.disconnect()
    harness.run(40)
    machine.connect()
    job.work(10)
    harness.outage(600)
    machine.connect()
    assert (job.work(100), len(job.view.leases)) == (None, 1)


def test_a_silenced_job_moves_on_and_frees_no_card_from_its_guarantee(harness):
    machine = harness.machine()
    harness.offer(machine), harness.offer()
    job = Played(harness)
    job.start()
    harness.run(80)
    first = harness.row(leases.Lease, job.view.leases[0])
    assert (first.end_reason, first.paid, job.lease.state) == ("access_lost", 700, "active")
    assert job.lease.machine_id != machine.id
    assert machine.devices[0].owed_until == first.started_at + HOUR


def test_a_job_that_is_never_heard_does_not_use_up_its_budget(harness):
    harness.offer(), harness.offer()
    job = Played(harness)
    harness.run(400)
    assert (job.outcome, job.view.paid) == (("failed", "cannot_run", 125), 3 * 700)


def test_an_alarm_lets_the_job_save_and_it_never_goes_back(harness):
    harness.offer()
    job = Played(harness)
    key = job.start().watcher.token
    harness.do(trading.take_report, job.lease.id, key, wire.WatcherReport("alarm", "Shared."))
    assert (job.report(), job.lease.state) == (300, "active")
    job.end()
    harness.run(120)
    assert (job.view.state, job.lease.end_reason, len(job.view.leases)) == ("queued", "alarm", 1)
    assert f"or an alarm there: machine {job.lease.machine_id}." in job.view.detail
    other = harness.offer()
    harness.settle_down()
    assert job.lease.machine_id == other.machine_id


def test_an_agent_that_cannot_run_jobs_gets_none_and_no_variables(harness):
    old = harness.machine(runs_jobs=False)
    offer = harness.offer(old, price=PRICE // 2)
    job = Played(harness, wait_s=10, duration_s=60)
    harness.bid(harness.row(market.Order, harness.row(jobs.Job, job.id).order_id), old)
    with refused("no_jobs"):
        harness.take(offer, env={"A": "b"})
    harness.run(70)
    assert (job.outcome, job.view.leases) == (("failed", "no_gpu", 125), [])


def test_machines_that_fail_to_open_use_up_the_attempts_and_cost_nothing(harness):
    for _ in range(3):
        harness.offer(harness.machine(faults={"opening": "too_slow"}))
    job = Played(harness, attempts=2)
    assert (job.outcome, len(job.view.leases), job.view.paid) == (("failed", "too_many_attempts", 125), 2, 0)


def test_a_job_is_cancelled_at_any_step(harness):
    unsent, queued = Played(harness, sent=False), Played(harness)
    unsent.cancel(), queued.cancel()
    harness.offer(harness.machine(3))
    starting, deaf, closed = Played(harness), Played(harness), Played(harness)
    deaf.start()
    starting.cancel(), deaf.cancel(), harness.close(closed.lease)
    assert deaf.report() == 30
    harness.run(30)
    assert {job.outcome for job in (unsent, queued, starting, deaf, closed)} == {
        ("cancelled", "cancelled", 130)
    }
    assert (queued.view.leases, deaf.view.paid) == ([], 300)


def test_files_keep_to_the_quotas_and_go_in_time(harness):
    def erased():
        paths = []
        worker.files_tick(harness.database, paths.append)
        return paths

    harness.set_terms(account_storage_mb=3, market_storage_mb=4, job_keep_s=100)
    job = Played(harness)
    first = job.save(Kind.CHECKPOINT, 2 * 10**6)
    with refused("storage_full"):
        job.begin_upload(Kind.OUTPUT, 10**6)
    with refused("storage_full"):
        Played(harness, input_bytes=2 * 10**6)
    cut_off, second = job.begin_upload(Kind.CHECKPOINT, 2 * 10**6), job.save(Kind.CHECKPOINT, 2_500_000)
    with refused("upload_replaced"):
        job.finish_upload(cut_off)
    assert erased() == [jobs.path_of(first), jobs.path_of(cut_off)]
    harness.do(jobs.discard, cut_off)
    assert erased() == [jobs.path_of(cut_off)]
    job.cancel()
    assert ([path.rpartition("-")[2] for path in erased()], job.view.kept_until) == (
        ["input"],
        harness.now + 100,
    )
    harness.run(100)
    assert (erased(), job.view.files, harness.read(lambda tx: tx.all(log.LogEntry))) == (
        [jobs.path_of(second)],
        [],
        [],
    )


def test_an_erased_job_leaves_its_variables_in_no_order_or_lease(harness):
    def kept(tx):
        rows = (tx.get(jobs.Job, job.id).request, *tx.all(market.Order), *tx.all(leases.Lease))
        return [row.env for row in rows if row.env]

    harness.open(harness.offer(harness.machine(2)), env={"OTHER": "stays"})
    job = Played(harness, env={"DATA": "s3://private"})
    job.cancel()
    assert harness.read(kept).count({"DATA": "s3://private"}) == 3
    harness.do(lambda tx: jobs.erase(tx, tx.get(jobs.Job, job.id)))
    assert harness.read(kept) == [{"OTHER": "stays"}]


def test_only_the_end_of_a_long_log_is_kept(harness, monkeypatch):
    monkeypatch.setattr(log, "KEPT_BYTES", 3000)
    harness.offer()
    job = Played(harness)
    job.start()
    for number, letter in enumerate("abcdef", 1):
        job.report(number, letter * 1000)
    assert job.printed == "d" * 1000 + "e" * 1000 + "f" * 1000


def test_a_job_that_could_never_run_is_refused(harness):
    for code, asked in {
        "insufficient_funds": {"buyer": harness.account(599)},
        "budget_too_small": {"budget": wire.Amount(9)},
        "bad_choice": {"registry_login": "LOGIN"},
    }.items():
        with refused(code):
            Played(harness, **asked)
