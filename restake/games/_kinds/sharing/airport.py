"""Airport games: a coalition pays for the longest runway that any of its members needs."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np

from restake.games._grid import Grid, Members
from restake.games._kinds.form import BoundedLeastCore, Decision, Shares, alike
from restake.games._kinds.sharing.amounts import Sharing
from restake.games._numbers import Array, Number, over_common_denominator


class Airport(Sharing):
    """An airport game, with its costs negated."""

    def __init__(self, costs: Sequence[Number]) -> None:
        super().__init__(costs, "A cost")
        self.size = len(costs)
        self.groups = alike(self._whole)
        self._ranked = sorted(range(self.size), key=self._whole.__getitem__)
        self._costs = sorted(self._whole)

    def worth(self, members: Members) -> Number:
        return -self._amount(max((self._whole[i] for i in members), default=0))

    def tabulate(self) -> Grid:
        costs = np.zeros(1, self._dtype)
        for group in self.groups:
            costs = np.concatenate([costs, *[np.maximum(costs, self._whole[group[0]])] * len(group)])
        return self._grid_of(-costs)

    def mean_contributions(self, orders: Array) -> Array:
        costs = np.array([cost / self._denominator for cost in self._whole])
        added = np.diff(np.maximum.accumulate(costs[orders], axis=1), axis=1, prepend=0)
        return -np.bincount(orders.ravel(), added.ravel()) / len(orders)

    def marginals(self) -> list[Fraction]:
        second, longest = [0, *self._costs][-2:]
        return [self._amount(second - cost if cost == longest else 0) for cost in self._whole]

    def _paying(self, cheapest_first: Iterable[int | Fraction], method: str) -> Shares:
        paid = dict(zip(self._ranked, cheapest_first, strict=True))
        return Shares([-self._amount(paid[i]) for i in range(self.size)], method)

    def _stretches(self) -> Iterable[tuple[int, int]]:
        """Each stretch of runway, and how many players need it."""
        return ((end - start, self.size - k) for k, (start, end) in enumerate(pairwise([0, *self._costs])))

    def shapley(self) -> Shares:
        parts = (Fraction(cost, users) for cost, users in self._stretches())
        return self._paying(accumulate(parts), "each stretch divided equally among those who need it")

    def banzhaf(self) -> Shares:
        parts = (Fraction(cost, 2 ** (users - 1)) for cost, users in self._stretches())
        return self._paying(accumulate(parts), "each stretch halved for every other who needs it")

    convex = Sharing.superadditive

    def in_core(self, payoff: Sequence[Fraction], tolerance: float) -> Decision:
        method = "nobody is paid, and those who need a runway or less pay at most its cost"
        richest = max(self.everyone, key=payoff.__getitem__)
        if payoff[richest] > tolerance:
            return Decision(False, method, (self.without([richest]),))
        paid, denominator = over_common_denominator(payoff[i] for i in self._ranked)
        sums = zip(accumulate(paid), self._costs, strict=True)
        excesses = [-total * self._denominator - cost * denominator for total, cost in sums]
        members = tuple(self._ranked[: excesses.index(max(excesses)) + 1])
        blocks = self.excess(members, payoff) > tolerance
        return Decision(not blocks, method, (members,) if blocks else ())

    def nucleolus(self) -> Shares:
        """Littlechild's rule: the next players pay alike, and as much as together they then still save.

        The run of players ends where that payment is least, at a tangent to the costs' lower convex hull.
        """
        costs = self._costs[:-1]
        onward = _next_on_hull(costs)
        payments: list[Fraction] = []
        paid = Fraction()
        while (first := len(payments)) < len(costs):
            last, each = first, (costs[first] - paid) / 2
            while (k := onward[last]) and (less := (costs[k] - paid) / (k - first + 2)) <= each:
                last, each = k, less
            payments += [each] * (last - first + 1)
            paid = costs[last] - each
        return self._paying([*payments, self._costs[-1] - paid], "Littlechild's rule")

    def least_core(self) -> BoundedLeastCore:
        shares = self.nucleolus()
        epsilon = Fraction(shares.amounts[self._ranked[0]])
        return BoundedLeastCore(epsilon, epsilon, shares)


def _next_on_hull(heights: Sequence[int]) -> list[int]:
    """For each point, the next corner of the lower convex hull of it and those after. 0 for the last."""
    onward = [0] * len(heights)
    for start in reversed(range(len(heights) - 1)):
        near = start + 1
        while far := onward[near]:
            rise_to_far, rise_to_near = heights[far] - heights[start], heights[near] - heights[start]
            if rise_to_far * (near - start) > rise_to_near * (far - start):
                break
            near = far
        onward[start] = near
    return onward
