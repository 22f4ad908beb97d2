"""The scarcity game: what a coalition's supply could have earned from its buyers' leases."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from restake.games._grid import Grid, Members, cell_count, outer_sum, pack
from restake.games._kinds.departures import TooManyCasesError, least_core_of, unproved
from restake.games._kinds.form import BoundedLeastCore, Decision, Form, Shares, alike
from restake.games._kinds.markets import Demand, GpuClass, Supply, Trade, by_gpu_class, sold_and_idle
from restake.games._kinds.scarcity_programs import best_to_leave_out, priced_floors
from restake.games._numbers import Array, Number, exact_sum

# These bounds choose between the exact value and a sample, so a published split depends on them.
_MAX_CELLS = 2**20
_MAX_TABULATING_STEPS = 2**24
_SAMPLING_STEPS = 2**26

# A witness is first sought among this many accounts, which is far quicker.
_LIKELIEST = 200


def affordable_samples(forms: Iterable[Form]) -> int:
    """Return how many orders to draw of each of these games, which share one budget of work."""
    steps = sum(form.steps_per_order for form in forms)
    return min(2**14, max(2**6, _SAMPLING_STEPS // max(1, steps)))


class Scarcity(Form):
    """The scarcity game over numbered accounts. The market is the last player."""

    def __init__(self, accounts: int, classes: list[GpuClass]) -> None:
        self.size = accounts + 1
        self._market = accounts
        self._classes = classes
        self._fees = [0] * accounts
        for gpu_class in classes:
            for buyer, _, fee in gpu_class.demands:
                self._fees[buyer] += fee

    @classmethod
    def of(cls, trades: Sequence[Trade], supplies: Sequence[Supply]) -> tuple[list[str], "Scarcity"]:
        providers = {record.provider for records in (trades, supplies) for record in records}
        names = [*sorted(providers), *sorted({trade.buyer for trade in trades} - providers)]
        number = {name: i for i, name in enumerate(names)}
        classes = []
        for its_trades, its_supplies in by_gpu_class(trades, supplies).values():
            bought: Counter[tuple[int, int, int]] = Counter()
            for trade in its_trades:
                seconds = max(1, trade.gpu_seconds)
                times = math.gcd(seconds, trade.fee)
                bought[number[trade.buyer], seconds // times, trade.fee // times] += times
            demands = [Demand(buyer, s * times, fee * times) for (buyer, s, fee), times in bought.items()]
            # Scaled by this, rates that differ have different whole parts.
            fine = max(demand.seconds for demand in demands) ** 2
            demands.sort(key=lambda demand: (-(demand.fee * fine // demand.seconds), demand.buyer))
            sold, idle = sold_and_idle(its_trades, its_supplies)
            classes.append(GpuClass(Counter({number[p]: s for p, s in (sold + idle).items()}), demands))
        return names, cls(len(names), classes)

    def worth(self, members: Members) -> Number:
        within = set(members)
        return sum(c.earnings(within) for c in self._classes) if self._market in within else 0

    @cached_property
    def groups(self) -> tuple[Members, ...]:
        traits: list[list[tuple[int, ...]]] = [[] for _ in range(self._market)]
        for k, gpu_class in enumerate(self._classes):
            for provider, seconds in gpu_class.supply.items():
                traits[provider].append((k, seconds))
            for buyer, seconds, fee in gpu_class.demands:
                traits[buyer].append((k, seconds, fee))
        return (*alike(map(tuple, traits)), (self._market,))

    @cached_property
    def _typical_demands(self) -> list[list[Demand]]:
        """For each class, the demands of the first account of each group."""
        firsts = {group[0] for group in self.groups}
        return [[demand for demand in c.demands if demand.buyer in firsts] for c in self._classes]

    @cached_property
    def _rate_denominators(self) -> set[int]:
        return {s // math.gcd(s, fee) for demands in self._typical_demands for _, s, fee in demands}

    @property
    def has_grid(self) -> bool:
        cells = cell_count(self.groups)
        if cells > _MAX_CELLS or self.size > 5_000:
            return False
        words = 1 + sum(d.bit_length() for d in self._rate_denominators) // 512
        return (cells + words) * words * sum(map(len, self._typical_demands)) <= _MAX_TABULATING_STEPS

    def tabulate(self) -> Grid:
        groups = self.groups[:-1]
        denominator = math.lcm(*self._rate_denominators)
        largest = max([denominator * sum(self._fees), *(2 * c.supply.total() for c in self._classes)])
        dtype = np.int64 if largest < 2**62 else object
        counts = [np.arange(len(group) + 1).astype(dtype) for group in groups]
        axis_of = {group[0]: axis for axis, group in enumerate(groups)}
        values = np.zeros(cell_count(groups), dtype)
        for gpu_class, demands in zip(self._classes, self._typical_demands, strict=True):
            left = outer_sum([n * gpu_class.supply[g[0]] for n, g in zip(counts, groups, strict=True)], dtype)
            for buyer, seconds, fee in demands:
                axis = axis_of[buyer]
                by_count = left.reshape(-1, counts[axis].size, cell_count(groups[:axis]))
                used = np.minimum(by_count, counts[axis][:, None] * seconds).ravel()
                left -= used
                values += used * (fee * denominator // seconds)
        return Grid(pack(np.concatenate([np.zeros_like(values), values]))[0], denominator, self.groups)

    @property
    def steps_per_order(self) -> int:
        return sum(self.size + len(gpu_class.demands) for gpu_class in self._classes)

    def default_samples(self) -> int:
        return affordable_samples([self])

    @cached_property
    def _kernel_inputs(self) -> list[tuple[Array, ...]]:
        inputs: list[tuple[Array, ...]] = []
        for gpu_class in self._classes:
            supply = np.array([gpu_class.supply[i] for i in range(self._market)], dtype=float)
            buyers = np.array([demand.buyer for demand in gpu_class.demands])
            ranks = np.argsort(buyers, kind="stable")
            first_lease = np.searchsorted(buyers[ranks], np.arange(self.size))
            seconds = np.array([demand.seconds for demand in gpu_class.demands], dtype=float)
            rates = np.array([demand.fee / demand.seconds for demand in gpu_class.demands])
            inputs.append((supply, first_lease, ranks, seconds[ranks], rates))
        return inputs

    def mean_contributions(self, orders: Array) -> Array:
        """Return what each player adds on average, measuring early places on short queues.

        Where supply is spare, a provider counts only early in a queue, which one order rarely shows. So each
        order also holds two queues of half its length, four of a quarter, and so on.
        """
        from restake.games._kernels import add_scarcity_contributions

        accounts = self._market
        orders = orders[orders != self._market].reshape(len(orders), accounts)
        lengths = [accounts, *(accounts >> k for k in range(1, 7) if accounts >> k >= 16), 0]
        means = np.zeros(accounts)
        for length, shorter in pairwise(lengths if accounts else []):
            queues = np.ascontiguousarray(orders[:, : accounts - accounts % length]).reshape(-1, length)
            sums = np.zeros(accounts)
            for inputs in self._kernel_inputs:
                add_scarcity_contributions(queues, shorter, *inputs, sums)
            means += sums / len(queues)
        return np.append(means, float(self.total) - math.fsum(means))

    def largest_contributions(self, means: Sequence[float]) -> Array:
        earnable = sum(supply * rates[0] for supply, *_, rates in self._kernel_inputs)
        return np.append(np.array(self._fees, dtype=float) + earnable, float(self.total))

    def superadditive(self) -> Decision:
        return Decision(True, "only one coalition can hold the market, and more members never earn less")

    def core_nonempty(self) -> Decision:
        return Decision(True, "the market could keep everything")

    @cached_property
    def _glut(self) -> bool:
        """Whether the others could do without any one account's supply.

        The core is then a box: each account gets between 0 and the fees that it paid.
        """
        return all(c.is_glutted for c in self._classes)

    def _without_overpaid(self, payoff: Sequence[Fraction], tolerance: float) -> Members:
        """Leave out accounts that get more than they paid, for as long as the rest can serve themselves."""
        spare = [gpu_class.spare for gpu_class in self._classes]
        overpaid = [i for i, fee in enumerate(self._fees) if payoff[i] - fee > tolerance]
        left_out = []
        for i in sorted(overpaid, key=lambda i: self._fees[i] - payoff[i]):
            after = [seconds - c.surplus[i] for seconds, c in zip(spare, self._classes, strict=True)]
            if min(after, default=0) >= 0:
                spare = after
                left_out.append(i)
        return self.without(left_out)

    def in_core(self, payoff: Sequence[Fraction], tolerance: float) -> Decision | None:
        if self.has_grid:
            return None
        poorest = min(self.everyone, key=payoff.__getitem__)
        if payoff[poorest] < -tolerance:
            return Decision(False, "a player is paid less than nothing", ((poorest,),))
        if not self._glut:
            return self._by_optimizing(payoff[:-1], Fraction(tolerance))
        method = "supply is spare, so the core pays each account at most the fees that it paid"
        rest = self._without_overpaid(payoff, tolerance)
        return Decision(True, method) if len(rest) == self.size else Decision(False, method, (rest,))

    def _loss(self, gone: Members) -> Fraction:
        """What the rest earn less without these accounts."""
        within = set(gone)
        return Fraction(sum(self._fees[i] for i in gone) + sum(c.unmet(within) for c in self._classes))

    def _by_optimizing(self, paid: Sequence[Fraction], tolerance: Fraction) -> Decision | None:
        def blocks(gone: Members) -> bool:
            return exact_sum(paid[i] for i in gone) - self._loss(gone) > tolerance

        floors = priced_floors(self._classes, self._fees, paid)
        try:
            gone, proved = next(filter(blocks, unproved(floors, paid, -tolerance)), ()), True
            method = "prices from HiGHS, and every coalition that they leave open, in rationals"
        except TooManyCasesError:
            method = "branch and bound by HiGHS, in floats"
            ranked = sorted(range(self._market), key=lambda i: floors.each[i] - paid[i])
            gone, proved = best_to_leave_out(self._classes, self._fees, paid, ranked[:_LIKELIEST])
            if len(ranked) > _LIKELIEST and not blocks(gone):
                gone, proved = best_to_leave_out(self._classes, self._fees, paid, ranked)
        if blocks(gone):
            return Decision(False, method, (self.without(gone),))
        return Decision(True, method) if proved else None

    def least_core(self) -> BoundedLeastCore | None:
        if self.has_grid:
            return None
        floors = priced_floors(self._classes, self._fees, [Fraction()] * self._market)
        return least_core_of(Fraction(self.total), self._loss, floors)

    def suspects(self, payoff: Sequence[Fraction]) -> Iterator[Members]:
        yield self._without_overpaid(payoff, 0)
        # Then leave out the dearest sellers, with or without the buyers that bring the least.
        supply = [sum(c.supply[i] for c in self._classes) for i in range(self._market)]
        sellers = sorted((i for i, s in enumerate(supply) if s), key=lambda i: -float(payoff[i]) / supply[i])
        buyers = sorted(
            (i for i, f in enumerate(self._fees) if f), key=lambda i: -float(payoff[i]) / self._fees[i]
        )
        for seller_part in (0, 1, 4, 16, 32):
            for buyer_part in (0, 1, 4, 16, 32):
                yield self.without(
                    sellers[: len(sellers) * seller_part // 64] + buyers[: len(buyers) * buyer_part // 64]
                )
        yield from super().suspects(payoff)

    def nucleolus(self) -> Shares | None:
        if not self._glut:
            return None
        halves = [Fraction(fee, 2) for fee in (*self._fees, sum(self._fees))]
        return Shares(halves, "supply is spare, so each buyer and the market halve its fees")

    def nearest_core_point(self, payoff: Sequence[Fraction]) -> Shares | None:
        """Raise everyone by one amount and clip each account to its box, so that the sum is the pool."""
        if not self._glut:
            return None
        boxes = list(zip(payoff, self._fees, strict=False))
        bends = sorted(bend for x, fee in boxes if fee for bend in ((-x, 1), (fee - x, -1)))
        rise, slope = self.total - payoff[-1], 1  # where the market alone would fill the pool
        for bend, change in bends:
            if rise <= bend:
                break
            rise = bend + (rise - bend) * slope / (slope + change)
            slope += change
        accounts = [min(max(x + rise, 0), fee) for x, fee in boxes]
        return Shares([*accounts, self.total - exact_sum(accounts)], "projection on the core, which is a box")
