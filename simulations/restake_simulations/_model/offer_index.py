"""Indexes that find a likely match fast, as the market's database does. The engine's rule then judges it.

Their columns are as narrow as can be, so that a scan of a large market stays in the processor's cache.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from restake.wire.base import MAX_GPUS

NEVER = 2**62
_LEAST_ROOM = 64
_GONE = 127
# For each number of GPUs, a table that turns a count of free ones into 1 if they are enough, or else 0.
_ENOUGH = [bytes(free >= gpus for free in range(256)) for gpus in range(MAX_GPUS + 1)]


class OfferIndex:
    """The machines of one class in one market, cheapest first, and the orders that wait for them."""

    def __init__(self, machines: list[int], prices: list[int], least_prices: list[int]) -> None:
        self.machines, self._prices, self._least_prices = machines, prices, least_prices
        self.ranks = [0.0] * len(machines)
        self.free_gpus = bytearray(len(machines))
        self.latest_end = [NEVER] * len(machines)
        self.queue = Queue(least_prices)

    def best(self, gpus: int, ends_at: int, ceiling: int) -> int | None:
        """Return the best ranked machine within the ceiling that has so many GPUs free until `ends_at`."""
        find, ranks, latest_end = self._finder(gpus), self.ranks, self.latest_end
        best, rank, place, end = None, math.inf, -1, bisect_right(self._prices, ceiling)
        while (place := find(1, place + 1, end)) >= 0:
            if ranks[place] < rank and latest_end[place] >= ends_at:
                best, rank = self.machines[place], ranks[place]
                end = bisect_right(self._prices, rank, place, end)  # No rank is below its price.
        return best

    def bidders(self, gpus: int, ends_at: int, ceiling: int) -> Iterator[int]:
        """Yield the free machines that ask more than the ceiling, and would come down to it."""
        find, end = self._finder(gpus), bisect_right(self._least_prices, ceiling)
        place = bisect_right(self._prices, ceiling) - 1
        while (place := find(1, place + 1, end)) >= 0:
            if self.latest_end[place] >= ends_at:
                yield self.machines[place]

    def _finder(self, gpus: int) -> Callable[[int, int, int], int]:
        """A search among bytes skips the busy machines, which are most of the cheap ones."""
        return self.free_gpus.translate(_ENOUGH[gpus]).find


class Queue:
    """Waiting orders, oldest first. They all wait equally long, so they expire from the front.

    An order's reach is how many of the index's machines it can afford.
    """

    def __init__(self, least_prices: list[int]) -> None:
        self._least_prices = least_prices
        kinds = (np.int8, np.int32, np.min_scalar_type(len(least_prices)))
        self._columns = [np.empty(_LEAST_ROOM, dtype=kind) for kind in kinds]
        self._jobs: list[int] = []
        self._expiry: list[int] = []
        self._first = 0
        self._row_of: dict[int, int] = {}
        self._reaches: dict[int, list[int]] = defaultdict(list)  # Sorted, for each number of GPUs.

    def add(self, job: int, gpus: int, duration_s: int, ceiling: int, expires_at: int) -> None:
        if len(self._jobs) == len(self._columns[0]):
            self._compact()
        row = self._row_of[job] = len(self._jobs)
        reach = bisect_right(self._least_prices, ceiling)
        sizes, durations, reaches = self._columns
        sizes[row], durations[row], reaches[row] = gpus, duration_s, reach
        insort(self._reaches[gpus], reach)
        self._jobs.append(job)
        self._expiry.append(expires_at)

    def remove(self, job: int) -> None:
        gpus, _, reach = self._columns
        row = self._row_of.pop(job)
        reaches = self._reaches[gpus.item(row)]
        del reaches[bisect_left(reaches, reach.item(row))]
        gpus[row] = _GONE

    def oldest(self, now: int, place: int, free_gpus: int, free_for_s: int | None) -> int:
        """Return the oldest job that suits the machine at this place, or `NEVER`."""
        while self._row_of and self._expiry[self._first] <= now:
            expired = self._jobs[self._first]
            if self._row_of.get(expired) == self._first:  # Not a later order of the same job.
                self.remove(expired)
            self._first += 1
        if not self._is_wanted(place, free_gpus):
            return NEVER
        gpus, duration_s, reach = self._columns
        live = slice(self._first, len(self._jobs))
        fits = reach[live] > place
        fits &= gpus[live] <= free_gpus
        if free_for_s is not None:
            fits &= duration_s[live] <= free_for_s
        [rows] = fits.nonzero()
        return self._jobs[self._first + int(rows[0])] if len(rows) else NEVER

    def _is_wanted(self, place: int, free_gpus: int) -> bool:
        """In a large market orders always wait, but most are too thrifty or too large to be worth a scan."""
        for gpus, reaches in self._reaches.items():
            if reaches and reaches[-1] > place and gpus <= free_gpus:
                return True
        return False

    def _compact(self) -> None:
        kept = list(self._row_of.values())
        self._columns = [np.resize(column[kept], max(_LEAST_ROOM, 2 * len(kept))) for column in self._columns]
        self._jobs, self._expiry = list(self._row_of), [self._expiry[row] for row in kept]
        self._row_of = {job: row for row, job in enumerate(self._jobs)}
        self._first = 0
