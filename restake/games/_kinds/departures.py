"""The core of a market game, found by asking which accounts the rest could do without.

In such a game the last player is the market. Nothing is earned without it, and no member is a burden. So
a coalition that blocks is the market and all but some accounts, who are paid more than their leaving loses.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from restake.games._grid import Members
from restake.games._kinds.form import BoundedLeastCore, Shares
from restake.games._numbers import exact_sum, over_common_denominator

_MAX_STEPS = 200_000


class Floors(NamedTuple):
    """A proof that any accounts, by leaving, lose the rest at least the sum of their `each`, less `slack`."""

    each: Sequence[Fraction]
    slack: Fraction


class TooManyCasesError(Exception):
    """The floors leave too many cases to try."""


def unproved(
    floors: Floors, paid: Sequence[Fraction], margin: Fraction, longest: float = math.inf
) -> Iterator[Members]:
    """Yield every set of accounts that the floors do not prove to be worth `margin` more than its pay."""
    gaps = [floor - amount for floor, amount in zip(floors.each, paid, strict=True)]
    (*whole, limit), _ = over_common_denominator([*gaps, floors.slack + margin])
    ranked = sorted(range(len(whole)), key=whole.__getitem__)
    # The least that the accounts after each place can add to a sum.
    relief = [*accumulate((min(0, whole[i]) for i in reversed(ranked)), initial=0)][-2::-1]
    places: list[int] = []
    place = total = steps = 0
    while True:
        has_room = place < len(ranked) and len(places) < longest
        if has_room and total + whole[ranked[place]] + relief[place] < limit:
            places.append(place)
            total += whole[ranked[place]]
            if (steps := steps + len(places)) > _MAX_STEPS:
                raise TooManyCasesError
            if total < limit:
                yield tuple(ranked[k] for k in places)
        elif places:
            place = places.pop()
            total -= whole[ranked[place]]
        else:
            return
        place += 1


def least_core_of(total: Fraction, loss: Callable[[Members], Fraction], floors: Floors) -> BoundedLeastCore:
    """Return a payoff that leaves every coalition a margin better off than alone, and bounds on the best.

    If each of k accounts gets the margin, and the rest get it too, their leaving must lose k + 1 margins. The
    least such ratio is the best margin: any set bounds it from above, and the floors from below.
    """
    size = len(floors.each)
    most = min(loss((i,)) for i in range(size)) / 2
    try:
        for longest in (2, size):  # A small provider and a small buyer often set the margin.
            while most:
                doubtful = unproved(floors, [most] * size, most, longest)
                ratios = (loss(gone) / (len(gone) + 1) for gone in doubtful)
                if (lower := next((ratio for ratio in ratios if ratio < most), None)) is None:
                    break
                most = lower
        margin = most
    except TooManyCasesError:
        sums = enumerate(accumulate(sorted(floors.each)), 1)
        margin = max(Fraction(), min([most, *((s - floors.slack) / (k + 1) for k, s in sums if k > 1)]))
    # An account may have half of what its floor proves, once that has made up for all smaller accounts.
    reserve = floors.slack + exact_sum(margin - floor for floor in floors.each if floor < margin)
    accounts = [max(margin, (floor - reserve) / 2) for floor in floors.each]
    shares = Shares([*accounts, total - exact_sum(accounts)], "half of what each account is proved to add")
    return BoundedLeastCore(-most, -margin, shares)
