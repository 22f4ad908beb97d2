"""Prometheus metrics: this process's own traffic, and the whole market as its database has it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from restake import accounts, chain, fleet, leases, market, rewards
from restake.db import Database, Tx, columns
from restake.primitives.errors import UnavailableError
from restake_api.runtime.processes import ProcessPool

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_WAITING = {"lease": leases.Lease, "order": market.Order, "device": fleet.Device, "epoch": rewards.Epoch}


class Metrics:
    """One server's metrics. No label holds a caller's text, so no caller can make the series grow."""

    def __init__(self, database: Database, judges: ProcessPool) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Market(database))
        registry.register(_Judges(judges))
        self.requests = Counter(
            "restake_requests", "Requests answered", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "restake_request_seconds", "Time to answer", ["route"], buckets=_BUCKETS_S, registry=registry
        )
        self.refusals = Counter("restake_refusals", "Problems answered", ["code"], registry=registry)
        self.open = Gauge(
            "restake_open", "Requests, event streams and WebSockets", ["kind"], registry=registry
        )

    def render(self) -> bytes:
        """Return the text that Prometheus scrapes. It reads the database, so call it in a thread."""
        return generate_latest(self._registry)


class _Judges(Collector):
    def __init__(self, judges: ProcessPool) -> None:
        self._judges = judges

    def collect(self) -> Iterator[Metric]:
        judges = self._judges
        yield GaugeMetricFamily("restake_judges_waiting", "Transcripts not yet taken up", judges.waiting)
        yield GaugeMetricFamily("restake_judging_seconds", "The oldest in hand", judges.longest_call_s)
        yield CounterMetricFamily("restake_judges_replaced", "Judges that died or hung", judges.replaced)


class _Market(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        gauges = []
        with suppress(UnavailableError):
            gauges = self._database.read(lambda tx: list(_gauges(tx)))
        yield GaugeMetricFamily("restake_database_up", "Whether the database answers", bool(gauges))
        yield from gauges


def _gauges(tx: Tx) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "restake_paused", "Whether new leases are paused", bool(accounts.paused_reason(tx))
    )
    online = tx.count(fleet.Machine, columns(fleet.Machine).server_id.is_not(None))
    yield GaugeMetricFamily("restake_machines_online", "Machines whose agent is connected", online)

    state = columns(leases.Lease).state
    counts = tx.connection.execute(sa.select(state, sa.func.count()).where(leases.IS_LIVE).group_by(state))
    by_state = dict.fromkeys(leases.Lease.transitions.following, 0) | dict(counts.all())
    yield _labelled("restake_leases", "Leases that are not yet settled", "state", by_state)
    is_suspended = (state == "active") & columns(leases.Lease).suspended_at.is_not(None)
    suspended = tx.count(leases.Lease, leases.IS_LIVE, is_suspended)
    yield GaugeMetricFamily("restake_leases_suspended", "Active leases in an outage", suspended)

    overdue = {name: _overdue_s(tx, model) for name, model in _WAITING.items()}
    yield _labelled("restake_overdue_seconds", "How long the oldest due work has waited", "work", overdue)

    if tx.terms.chain:
        status = chain.view_status(tx)
        yield GaugeMetricFamily("restake_chain_final_block", "The last block booked", status.final_block)
        yield GaugeMetricFamily("restake_chain_unsettled", "Transfers still to settle", status.unsettled)
        waited_s = tx.now - (status.oldest_unsettled_at or tx.now)
        yield GaugeMetricFamily("restake_chain_unsettled_seconds", "The age of the oldest", waited_s)


def _overdue_s(tx: Tx, model: type[Any]) -> int:
    return max((tx.now - row.due_at for row in tx.due(model, 1)), default=0)


def _labelled(name: str, meaning: str, label: str, values: dict[Any, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
