"""The events that alerts are made of, and their filters."""

import pytest

from restake import events, leases, trading, wire
from tests.engine_harness import HOUR


def told(harness, account, kind):
    return [event.message for event in harness.events(account) if event.kind == kind]


def test_a_filter_takes_kinds_topics_a_subject_and_a_time_and_says_how_far_it_looked(harness):
    account = harness.account(0)
    for kind, subject_id in (("lease.paid", 1), ("lease.paid", 2), ("offer.paused", 1), ("order.bid", 1)):
        harness.jump(1)
        harness.do(events.emit, account, kind, subject_id, "News.")

    def search(kinds=None, subject_id=None, since=None, limit=9):
        found, reached = events.search(
            harness.database, account, 0, limit, *events.matching(kinds, subject_id, since)
        )
        return [event.cursor for event in found], reached

    assert search(["lease", "offer.paused"], 1) == ([1, 3], 4)
    assert search(["all"], since=harness.now - 1) == ([3, 4], 4)
    assert (search(["lease.paid"], limit=1), search(["bid"])) == (([1], 1), ([], 4))


def test_an_offline_guarantee_warns_its_provider_and_the_slash_shows_its_sum(harness):
    machine = harness.machine(2)
    guaranteed = harness.open(harness.offer(machine, price=1000), duration_s=10 * HOUR, gpus=2)
    interruptible = harness.open(
        harness.offer(other := harness.machine(), notice_s=60),
    )
    machine.disconnect()
    other.disconnect()
    assert len(told(harness, guaranteed.provider, "lease.stake_at_risk")) == 1
    assert (
        told(harness, guaranteed.buyer, "lease.stake_at_risk")
        == told(harness, interruptible.provider, "lease.stake_at_risk")
        == []
    )
    harness.run(5 * HOUR)
    [slash] = told(harness, guaranteed.provider, "lease.slashed")
    assert harness.lease(guaranteed).slashed == 6000
    assert slash.endswith("2 GPU x 0.1 TOK an hour x 10800 s = 0.6 TOK.")


def test_an_agent_that_comes_back_is_not_warned_of_being_offline(harness):
    lease = harness.open(harness.offer(machine := harness.machine()))
    harness.outage(100)
    machine.connect()
    harness.run(60)
    assert told(harness, lease.provider, "lease.stake_at_risk") == []
    machine.disconnect()
    machine.connect()
    assert len(told(harness, lease.provider, "lease.stake_at_risk")) == 1


def test_an_agent_that_never_returns_after_a_server_stop_hears_only_of_the_outage(harness):
    lease = harness.open(harness.offer(harness.machine()), duration_s=10 * HOUR)
    harness.outage(100)
    harness.run(5 * HOUR)
    alerts = ("machine.offline", "lease.suspended", "lease.stake_at_risk", "lease.slashed")
    heard = [event.kind for event in harness.events(lease.provider) if event.kind in alerts]
    assert heard == ["machine.offline", "lease.suspended", "lease.slashed"]
    assert harness.lease(lease).slash_reason == "silence"


def test_a_wrong_closing_answer_warns_and_its_slash_shows_the_limit(harness):
    lease = harness.open(harness.offer(harness.machine(faults={"closing": "wrong_answer"})))
    harness.close(lease)
    assert len(told(harness, lease.provider, "lease.stake_at_risk")) == 1
    assert told(harness, lease.provider, "lease.slashed") == []
    harness.run(100)
    [slash] = told(harness, lease.buyer, "lease.slashed")
    assert slash.endswith(
        "1 GPU x 3.6 TOK an hour x 3600 s = 3.6 TOK. The lease's backing limits that to 3 TOK."
    )


@pytest.mark.slow
def test_a_slash_shows_the_rise_in_price(harness):
    lease = harness.open(harness.offer(price=1000), duration_s=5 * HOUR)
    harness.open(harness.offer(harness.machine(8), price=1500), gpus=8)
    harness.run(HOUR)
    harness.do(trading.reclaim_lease, lease.provider, lease.id, wire.Reclaim(accept_slash=True))
    harness.settle_down()
    [slash] = told(harness, lease.provider, "lease.slashed")
    assert harness.lease(lease).slashed == 5000
    assert slash.endswith(
        "= 0.3 TOK. For the rise to a going price of 0.15 TOK: 1 GPU x 0.05 TOK an hour x 14400 s = 0.2 TOK."
    )


def test_a_failed_handshake_is_on_the_providers_record(harness):
    lease = harness.open(harness.offer(machine := harness.machine()))
    machine.faults["pulse"] = ["late"]
    harness.run(100)
    machine.ssh_fault = "Nothing answers."
    while not harness.lease(lease).outage:
        harness.run(1)
    record = harness.read(trading.provider_record, lease.provider)
    assert (record.checks_failed, record.handshakes_failed) == (2, 1)


def test_a_silent_watcher_is_news_once_and_not_in_an_outage_or_after_the_end(harness):
    lease = harness.open(harness.offer(machine := harness.machine()))
    made = harness.do(trading.create_watcher_key, lease.buyer, lease.id, wire.CreateWatcherKey())
    key = harness.do(leases.reveal_watcher_key, made).token

    def report():
        harness.do(trading.take_report, lease.id, key, wire.WatcherReport("clear", "Alone."))

    def silences_after(seconds):
        harness.run(seconds)
        return len(told(harness, lease.buyer, "lease.watcher_silent"))

    assert (silences_after(179), silences_after(1), silences_after(200)) == (0, 1, 1)
    report()
    machine.disconnect()
    assert silences_after(300) == 1
    machine.connect()
    assert (silences_after(179), silences_after(70)) == (1, 2)
    report()
    harness.close(lease)
    assert silences_after(300) == 2
    assert told(harness, lease.provider, "lease.watcher_silent") == []
