"""What a round's fees give back to providers and buyers, by the engine's own split.

Rates are interpolated among its splits at several ratios of supply to demand. Under the scarcity rule those
are for equal accounts, and for no more of them than it can split quickly.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from restake import wire
from restake.games import Supply, Trade, split_fees
from restake.primitives.amounts import BASIS_POINTS
from restake_simulations._model.responses.behaviours import Floats
from restake_simulations._model.responses.population import Population

NO_REWARDS = "none"
# The hours on sale for each one bought, at which the engine is asked for its split.
_DEPTHS = (1, 1.03, 1.06, 1.1, 1.15, 1.2, 1.3, 1.45, 1.6, 1.8, 2, 2.5, 3, 4, 5, 7, 11, 20)
# The hours rule pays for idle time that asks up to this times a lease's price. The mean price stands in here.
_REACH = 1.25
_MOST_PROVIDERS, _MOST_BUYERS = 30, 50
_TRADE_S = 10**6


class Policy(NamedTuple):
    """What an operator chooses. `rule` is one of the engine's, or `NO_REWARDS`."""

    fee_bps: float
    rule: str

    @property
    def fee(self) -> float:
        return self.fee_bps / BASIS_POINTS


class Rewards(NamedTuple):
    """Each class's rates: on a dollar of sales, on an hour on sale within `reach`, and on a dollar spent."""

    on_sales: Floats
    on_supply: Floats
    on_spending: Floats
    reach: Floats


class Rewarder:
    """Splits each round's fees. A real split takes too long, so it interpolates among some made before."""

    def __init__(self, population: Population, terms: wire.Terms, policy: Policy) -> None:
        self._policy, self._kind = policy, population.supply.gpu_class
        self._classes, demand = len(population.list_prices), population.demand
        self._parts = []
        for kind in range(self._classes):
            providers, buyers = 1, 1
            if policy.rule == "scarcity":  # Under the other rules, the number of accounts changes nothing.
                providers = min(_MOST_PROVIDERS, int(np.sum(self._kind == kind)))
                buyers = min(_MOST_BUYERS, len(np.unique(demand.buyer[demand.gpu_class == kind])) or 1)
            self._parts.append(_parts_by_depth(policy.rule, terms.reward_weights, providers, buyers))

    def by_class(self, figures: Floats) -> Floats:
        """Sum figures by moment and provider into one for each class."""
        return np.bincount(self._kind, figures.sum(axis=0), self._classes).astype(float, copy=False)

    def split(self, asks: Floats, sold: Floats, idle: Floats) -> tuple[Rewards, float]:
        """Return the rates that these GPUs and prices give, and all that providers get."""
        fee, rule, kind = self._policy.fee, self._policy.rule, self._kind
        paid, hours = self.by_class(asks * sold), np.maximum(self.by_class(sold), 1e-30)
        reach = _REACH * paid / hours if rule == "hours" else np.full(self._classes, np.inf)
        on_sale = sold + idle * (asks <= reach[kind])
        supply = np.maximum(self.by_class(on_sale), 1e-30)
        providers, buyers = fee * np.transpose(
            [
                [np.interp(depth, _DEPTHS, part) for part in parts]
                for depth, parts in zip(supply / hours, self._parts, strict=True)
            ]
        )
        none, total = np.zeros(self._classes), float(providers @ paid)
        if rule == "trade":
            return Rewards(providers, none, buyers, reach), total
        return Rewards(none, providers * paid / supply, buyers, reach), total


@cache
def _parts_by_depth(rule: str, weights: tuple[int, ...], providers: int, buyers: int) -> Floats:
    """The providers' and the buyers' parts of the fees at each depth, if each side's accounts are alike."""
    parts = np.zeros((2, len(_DEPTHS)))
    if rule == NO_REWARDS:
        return parts
    sides = [f"provider-{n}" for n in range(providers)], [f"buyer-{n}" for n in range(buyers)]
    trades = [
        Trade(provider, buyer, 3 * _TRADE_S, "any", _TRADE_S) for provider in sides[0] for buyer in sides[1]
    ]
    for column, depth in enumerate(_DEPTHS):
        supplies = [Supply(provider, "any", round(depth * buyers * _TRADE_S)) for provider in sides[0]]
        split = split_fees(trades, rule=rule, supplies=supplies, weights=weights)
        parts[:, column] = [sum(split.payouts[name] for name in side) / split.pool for side in sides]
    return parts
