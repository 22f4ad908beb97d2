"""One seed's machines and jobs: read from a trace where there is one, and drawn where there is not."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restake.ownership.filecoin import ProvingWindows
from restake.primitives.clock import SECONDS_PER_DAY, SECONDS_PER_HOUR
from restake_simulations._inputs.case import Case
from restake_simulations._inputs.quotes import meanings
from restake_simulations._inputs.scenario import DEADLINES
from restake_simulations._inputs.traces import Ints, JobTrace
from restake_simulations._model.filecoin import WINDOW_S, Sealing

Home = Literal["miner", "marketplace", "independent"]

_GPUS = 256
_LEAST_SPAN = 10  # In mean lengths of a job.
_JOB_SIZES = {1: 0.8, 2: 0.12, 4: 0.06, 8: 0.02}
_LOOKBACK_S = 600  # A deadline's challenge is drawn 20 epochs of 30 s before it.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Machine(NamedTuple):
    """One provider's offer. `cost` is what an hour of one GPU costs it, and so the least that it bids.

    A miner proves on these cards if it `shares_post`. With `notice_s`, its `sealing` takes them back.
    """

    provider: str
    gpu_class: str
    gpus: int
    price: int
    cost: int
    created_at: int
    home: Home = "independent"
    proving: ProvingWindows | None = None
    shares_post: bool = True
    sealing: Sealing | None = None
    notice_s: int | None = None

    def duties(self, until_s: int) -> Ints:
        """Return the proving windows that need these cards."""
        return self.windows(until_s) if self.shares_post else np.zeros((0, 2), dtype=np.int64)

    def batches(self, until_s: int) -> Ints:
        """Return the start and end of each batch of sealing that starts before `until_s`, in order."""
        return self.sealing.batches(until_s) if self.sealing else np.zeros((0, 2), dtype=np.int64)

    def windows(self, until_s: int) -> Ints:
        """Return the start and end of each of its proving windows that starts before `until_s`, in order."""
        if self.proving is None or not self.proving.windows:
            return np.zeros((0, 2), dtype=np.int64)
        windows, period_s = self.proving
        periods = np.arange(until_s // period_s + 2) * period_s
        spans: Ints = (periods[:, None, None] + np.array(windows)).reshape(-1, 2)
        return spans[spans[:, 0] < until_s]


class Jobs(NamedTuple):
    """The jobs, in order of arrival. `value` is what a GPU-hour is worth to the buyer, and so its ceiling.

    One that is `resumable` keeps checkpoints, and so accepts an interruptible lease.
    """

    arrival_s: Ints
    duration_s: Ints
    gpus: Ints
    choice: Ints
    value: Ints
    buyer: Ints
    opening_s: Ints
    closing_s: Ints
    at_home: NDArray[np.bool_]
    resumable: NDArray[np.bool_]


class Economy(NamedTuple):
    """One seed's supply and demand. A job's `choice` indexes `choices`, the classes that it accepts."""

    machines: list[Machine]
    jobs: Jobs
    choices: list[list[str]]
    buyers: list[str]
    horizon_s: int
    patience_s: int
    checkpoint_s: int = 1
    restart_s: int = 0

    @property
    def classes(self) -> Counter[str]:
        return _gpus_by_class((machine.gpu_class, machine.gpus) for machine in self.machines)

    def column(self, name: str) -> NDArray[Any]:
        return np.array([getattr(machine, name) for machine in self.machines])


def draw_economy(case: Case, guests: Sequence[Machine] = ()) -> Economy:
    """Draw a case's machines and jobs. `guests` join the fleet last, and change none of the draws."""
    scenario, trace = case.scenario, case.inputs.jobs
    machines = _draw_machines(case)
    classes = _gpus_by_class((machine.gpu_class, machine.gpus) for machine in machines)
    asked = trace or _draw_requests(case, classes)
    names = list(dict.fromkeys(machine.gpu_class for machine in (*machines, *guests)))
    choices = [
        [name for name in names if not wanted or any(meanings(name) & meanings(one) for one in wanted)]
        for wanted in asked.choices
    ]
    usual_prices = np.array([_mean_price(case, classes, accepted) for accepted in choices])

    demand, supply, rng, count = scenario.demand, scenario.supply, case.rng("buyers"), len(asked.gpus)
    values = usual_prices[asked.choice] * demand.value * rng.lognormal(0, demand.value_spread, count)
    named = int(asked.buyer.max()) + 1
    buyer = np.where(asked.buyer >= 0, asked.buyer, named + rng.integers(demand.buyers, size=count))
    at_home = rng.random(count) < scenario.homes.marketplace_demand
    opening_s, closing_s = (
        _whole(median * rng.lognormal(0, supply.timing_spread, count), least=0)
        for median in (supply.opening_s, supply.closing_s)
    )
    jobs = Jobs(
        asked.arrival_s,
        asked.duration_s,
        asked.gpus,
        asked.choice,
        np.where(asked.value >= 0, asked.value, _whole(values)),
        buyer,
        np.minimum(opening_s, case.terms.turnaround_s),
        closing_s,
        at_home,
        case.rng("checkpoints").random(count) < demand.resumable,
    )
    ends_s = jobs.arrival_s + jobs.duration_s
    horizon_s = int(ends_s.max() if trace else max(jobs.arrival_s[-1], ends_s.min()))
    buyers = [f"buyer-{number}" for number in range(int(buyer.max()) + 1)]
    pace = demand.patience_s, demand.checkpoint_s, demand.restart_s
    return Economy([*machines, *guests], jobs, choices, buyers, horizon_s, *pace)


def duty_margin_s(case: Case, machines: Iterable[Machine]) -> int:
    """Return the calendar's margin. It is read only if a machine has duties, so none is set in vain."""
    has_duties = any(machine.proving and machine.shares_post for machine in machines)
    return case.scenario.homes.margin_s if has_duties else 0


def describe_economy(case: Case) -> list[str]:
    """Return the assumptions of every study that plays a market at fixed prices."""
    supply, demand = case.scenario.supply, case.scenario.demand
    return [
        *describe_demand_and_supply(case),
        "A provider's price is fixed, at the list price times a lognormal factor (sigma "
        f"{supply.price_spread:g}). Letting a GPU costs it {supply.cost_share:.0%} of that. Nobody reprices "
        "as the market changes.",
        f"A buyer gives up after {demand.patience_s:,} s.",
        "A job takes as long, and is worth as much, on any class that it accepts.",
        f"A lease takes about {supply.opening_s} s to open and {supply.closing_s} s to close. Providers are "
        "honest and stay online, so every second of a lease is verified and paid.",
        "Supply ranks here by price over reliability. Every machine starts new, and gains with each lease.",
    ]


def describe_demand_and_supply(case: Case) -> list[str]:
    """Return where a case's jobs, machines, prices and values come from."""
    economy, scenario, trace = draw_economy(case), case.scenario, case.inputs.jobs
    demand = scenario.demand
    gpus, days = economy.classes.total(), economy.horizon_s / SECONDS_PER_DAY
    load = float(economy.jobs.gpus @ economy.jobs.duration_s) / gpus / economy.horizon_s
    source = "from the list of machines" if case.inputs.machines else "generated"
    drawn = f"{demand.jobs:,} generated jobs arrive at random, and last {demand.mean_hours:g} h on average."
    largest = [
        max((m.gpus for m in economy.machines if m.gpu_class in names), default=0)
        for names in economy.choices
    ]
    unserved = int(np.sum(economy.jobs.gpus > np.array(largest)[economy.jobs.choice]))
    if not trace and economy.horizon_s < _LEAST_SPAN * demand.mean_hours * SECONDS_PER_HOUR:
        drawn += " They are too few for a market of this size to fill and settle: raise demand.jobs."
    return [
        trace.note if trace else drawn,
        f"The first seed has {gpus:,} GPUs on {len(economy.machines):,} machines ({source}), each with its "
        f"own provider. Over {days:,.1f} days, jobs ask for {load:.0%} of their time."
        + (f" {unserved:,} jobs fit none of them, by class or by size." if unserved else ""),
        case.inputs.prices.describe(economy.classes),
        f"Unless the trace gives a ceiling, a GPU-hour is worth {demand.value:g} times the list price to a "
        f"buyer (lognormal, sigma {demand.value_spread:g}).",
    ]


def proving_windows(deadlines: Iterable[int], period_start_s: int = 0) -> ProvingWindows:
    """Return the daily windows in which a Filecoin miner with these deadlines must prove."""
    closes = sorted({(period_start_s + (i + 1) * WINDOW_S - 1) % SECONDS_PER_DAY + 1 for i in deadlines})
    return ProvingWindows(tuple((at - WINDOW_S - _LOOKBACK_S, at) for at in closes), SECONDS_PER_DAY)


def _draw_machines(case: Case) -> list[Machine]:
    supply, homes, rng = case.scenario.supply, case.scenario.homes, case.rng("machines")
    fleet = sorted(_draw_fleet(case))
    factors = rng.lognormal(0, supply.price_spread, len(fleet))
    # Evenly spread, so that each class has its share of every home even in a small fleet.
    places = (rng.random() + np.arange(len(fleet)) * _GOLDEN) % 1
    list_prices = {name: case.inputs.prices[name] for name in dict(fleet)}
    machines, seeds = [], case.rng("sealing").integers(2**62, size=len(fleet))
    for number, ((name, gpus), factor, place) in enumerate(zip(fleet, factors, places, strict=True)):
        price = max(1, round(list_prices[name] * factor))
        machine = Machine(f"provider-{number}", name, gpus, price, round(price * supply.cost_share), number)
        deadlines, period_start_s = rng.permutation(DEADLINES), int(rng.integers(SECONDS_PER_DAY))
        if place < homes.miners:
            proving = proving_windows(deadlines[: homes.deadlines].tolist(), period_start_s)
            machine = machine._replace(
                home="miner",
                proving=proving,
                shares_post=homes.shares_post,
                sealing=Sealing(homes.sealing, homes.batch_hours * SECONDS_PER_HOUR, int(seeds[number])),
                notice_s=homes.notice_s if homes.interruptible else None,
            )
        elif place < homes.miners + homes.marketplace:
            machine = machine._replace(home="marketplace")
        machines.append(machine)
    return machines


def _draw_fleet(case: Case) -> list[tuple[str, int]]:
    """The class and size of each machine."""
    supply, rng = case.scenario.supply, case.rng("fleet")
    listed, trace = case.inputs.machines, case.inputs.jobs
    if listed and supply.gpus is None:
        return listed
    shares, gpus = dict[str, float](), supply.gpus or _GPUS
    if listed:
        shares = dict(_gpus_by_class(listed))
    elif trace:
        shares = _classes_asked_for(trace)
        busy = float(trace.gpus @ trace.duration_s) / float(np.max(trace.arrival_s + trace.duration_s))
        gpus = supply.gpus or max(math.ceil(busy / case.scenario.demand.load), int(trace.gpus.max()))
    shares = shares or supply.classes  # Read last, so that it is refused where a file names the classes.
    reached = np.cumsum(list(shares.values()))
    fleet = []
    for name, quota in zip(shares, np.diff(np.round(reached / reached[-1] * gpus), prepend=0), strict=True):
        sizes = [size for other, size in listed if other == name] if listed else supply.machine_gpus
        left = max(1, int(quota))
        while left > 0:
            size = sizes[rng.integers(len(sizes))]
            fleet.append((name, size if listed else min(size, left)))
            left -= size
    return fleet


def _classes_asked_for(trace: JobTrace) -> dict[str, float]:
    asked = np.bincount(trace.choice, trace.gpus * trace.duration_s, len(trace.choices))
    spelling: dict[frozenset[str], str] = {}
    shares: dict[str, float] = {}
    for wanted, gpu_seconds in zip(trace.choices, asked.tolist(), strict=True):
        for name in wanted if gpu_seconds else ():
            name = spelling.setdefault(meanings(name), name)
            shares[name] = shares.get(name, 0) + gpu_seconds / len(wanted)
    return dict(sorted(shares.items()))


def _draw_requests(case: Case, classes: Counter[str]) -> JobTrace:
    demand, rng = case.scenario.demand, case.rng("jobs")
    count, sigma = demand.jobs, demand.hours_spread
    hours = demand.mean_hours * rng.lognormal(-(sigma**2) / 2, sigma, count)
    gpus = rng.choice(list(_JOB_SIZES), count, p=list(_JOB_SIZES.values()))
    gpu_hours = demand.mean_hours * sum(size * share for size, share in _JOB_SIZES.items())
    gap_s = gpu_hours * SECONDS_PER_HOUR / (demand.load * classes.total())
    choice = 1 + rng.choice(len(classes), count, p=np.array(list(classes.values())) / classes.total())
    choice[rng.random(count) < demand.flexible] = 0
    arrival_s = _whole(np.cumsum(rng.exponential(gap_s, count)), least=0)
    duration_s = _whole(np.minimum(hours * SECONDS_PER_HOUR, 366 * SECONDS_PER_DAY))
    unknown = np.broadcast_to(np.int64(-1), count)
    choices = [(), *((name,) for name in classes)]
    return JobTrace(arrival_s, duration_s, gpus, choice, unknown, unknown, choices, "")


def _mean_price(case: Case, classes: Counter[str], accepted: list[str]) -> float:
    prices, gpus = [case.inputs.prices[name] for name in accepted], [classes[name] for name in accepted]
    return fmean(prices, gpus if any(gpus) else None) if accepted else 0


def _gpus_by_class(fleet: Iterable[tuple[str, int]]) -> Counter[str]:
    gpus: Counter[str] = Counter()
    for name, count in fleet:
        gpus[name] += count
    return gpus


def _whole(figures: NDArray[np.float64], least: int = 1) -> Ints:
    return np.clip(np.round(figures), least, 2**40).astype(np.int64)
