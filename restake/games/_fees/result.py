"""What a rule returns: whole payouts, their checks, and the reasons for each."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeAlias

from restake.games._game import Game
from restake.games._numbers import Number, largest_remainder
from restake.games._results import Check
from restake.games._solvers.checks import check_cohesive, check_core, check_superadditive
from restake.games._solvers.core import least_core, nearest_core_point, nucleolus
from restake.primitives.errors import InvalidError

# Words and the amounts between them, which the reader may want in another unit.
Reason: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True)
class FeeSplit:
    """Whole payouts that sum to the pool, and whether any coalition would do better alone.

    Where the core check fails, `nearest_core_point` and `nucleolus` are payouts that would pass it. They are
    None otherwise, and where the game is too large for them. There `least_core` stands in: it leaves every
    coalition better off than alone by the first of `least_core_margin`, and no payouts do by over the second.

    Given `direct`, `largest_fee` is the largest pool whose payouts stay in the core, or None for no limit.
    Payouts are rounded by largest remainder, with ties going by name. The checks come before the rounding.
    """

    rule: str
    pool: int
    payouts: dict[str, int]
    method: str
    checks: dict[str, Check]
    nearest_core_point: dict[str, int] | None
    nucleolus: dict[str, int] | None
    _reasons: Mapping[str, list[Reason]] = field(repr=False)
    least_core: dict[str, int] | None = None
    least_core_margin: tuple[int, int] | None = None
    largest_fee: Fraction | None = None

    def explain(self, player: str, *, format_amount: Callable[[int], str] = "{:,}".format) -> str:
        """Say in a sentence how a player's reward arose, by default in the pool's smallest unit."""
        if player not in self.payouts:
            return f"{player} had no part in this epoch, and gets nothing."
        reasons = " and ".join(
            "".join(part if isinstance(part, str) else format_amount(part) for part in reason)
            for reason in self._reasons.get(player) or [("none of its supply had a part in the fees",)]
        )
        payout, pool = format_amount(self.payouts[player]), format_amount(self.pool)
        return f"{player} gets {payout} of a pool of {pool}: {reasons}."

    def to_json(self) -> dict[str, Any]:
        """Return the split as JSON. Amounts are strings, as they may exceed what JSON's readers hold."""
        return {
            "rule": self.rule,
            "pool": str(self.pool),
            "method": self.method,
            "payouts": _as_strings(self.payouts),
            "checks": {name: check.to_json() for name, check in self.checks.items()},
            "nearest_core_point": _as_strings(self.nearest_core_point),
            "nucleolus": _as_strings(self.nucleolus),
            "least_core": _as_strings(self.least_core),
            "least_core_margin": self.least_core_margin and list(map(str, self.least_core_margin)),
            "largest_fee": None if self.largest_fee is None else str(math.floor(self.largest_fee)),
        }


def judged_split(
    rule: str, game: Game, shares: Mapping[str, Number], method: str, reasons: Mapping[str, list[Reason]]
) -> FeeSplit:
    """Round the shares of a scarcity game, check them, and offer stable payouts if they are not."""
    checks = checks_of(game, shares)
    nearest = fairest = None
    if checks["core"].holds is False:
        with suppress(InvalidError):  # These are advice, and an epoch is paid without them.
            nearest, fairest = rounded(nearest_core_point(game, shares)), rounded(nucleolus(game))
    payouts = rounded(shares)
    split = FeeSplit(rule, sum(payouts.values()), payouts, method, checks, nearest, fairest, reasons)
    if not checks["core"] and fairest is None:
        with suppress(InvalidError):
            least = least_core(game)
            margin = math.floor(-least.bounds[1]), math.ceil(-least.bounds[0])
            return replace(split, least_core=rounded(least.payoff), least_core_margin=margin)
    return split


def checks_of(game: Game, shares: Mapping[str, Number]) -> dict[str, Check]:
    """The core is checked before rounding, which moves each payout by less than one unit."""
    return {
        "superadditive": check_superadditive(game),
        "cohesive": check_cohesive(game),
        "core": check_core(game, shares),
    }


def rounded(shares: Mapping[str, Number]) -> dict[str, int]:
    """Of equal remainders, the name that sorts first gets the unit."""
    players = sorted(shares)
    return dict(zip(players, largest_remainder([shares[player] for player in players]), strict=True))


def _as_strings(amounts: dict[str, int] | None) -> dict[str, str] | None:
    return None if amounts is None else {player: str(amount) for player, amount in amounts.items()}
