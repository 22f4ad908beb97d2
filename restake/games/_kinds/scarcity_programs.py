"""The programs by which HiGHS searches a large scarcity game. Its answers are checked in rationals."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from restake.games._grid import Members
from restake.games._kinds.departures import Floors
from restake.games._kinds.markets import GpuClass
from restake.games._numbers import Array

_MAX_NODES, _MAX_SECONDS = 2_000, 30
# In mean fees: a bound in floats counts only if it is this far below zero.
_CLEAR = 1e-6


def priced_floors(classes: Sequence[GpuClass], fees: Sequence[int], paid: Sequence[Fraction]) -> Floors:
    """Return the floors that most exceed what the accounts are paid, of those that prices of time give.

    Price a second of a class at no more than any buyer's rate. Accounts that leave then take at least
    their fees, and the price of their supply less their demand, beyond the price of what was spare.
    """
    tight = [c for c in classes if not c.is_glutted]
    each = [Fraction(fee) for fee in fees]
    slack = Fraction()
    for gpu_class, part in zip(tight, _best_prices(tight, fees, paid) if tight else (), strict=True):
        price = Fraction(min(max(part, 0), 1)).limit_denominator(10**6) * gpu_class.lowest_rate
        slack += price * gpu_class.spare
        for account, seconds in gpu_class.surplus.items():
            each[account] += price * seconds
    return Floors(each, slack)


def _best_prices(classes: Sequence[GpuClass], fees: Sequence[int], paid: Sequence[Fraction]) -> list[float]:
    """Maximize the least floor less pay, less the slack. Each price is a part of its class's lowest rate."""
    unit = Fraction(sum(fees) or 1, len(fees))
    rows: dict[int, dict[int, float]] = {}
    costs = []
    for k, gpu_class in enumerate(classes):
        rate = float(gpu_class.lowest_rate / unit)
        costs.append(-rate * gpu_class.spare)
        for account, seconds in gpu_class.surplus.items():
            if seconds:
                rows.setdefault(account, {len(classes): 1})[k] = -rate * seconds
    limits = [float((fees[account] - paid[account]) / unit) for account in rows]
    highs = _maximizing([*costs, 1], list(rows.values()), limits)
    highs.changeColBounds(len(classes), -np.inf, np.inf)
    highs.run()
    return list(highs.getSolution().col_value[:-1])


def best_to_leave_out(
    classes: Sequence[GpuClass], fees: Sequence[int], paid: Sequence[Fraction], accounts: Sequence[int]
) -> tuple[Members, bool]:
    """Search these accounts for some that are paid more than their leaving loses, by a mixed-integer program.

    Return the best that were found, and whether the search's bound is clear that there are none.
    """
    import highspy

    size, unit = len(accounts), Fraction(sum(fees) or 1, len(fees))
    column = {account: k for k, account in enumerate(accounts)}
    # A variable says whether each account leaves, and then how much of each demand that stays goes unmet.
    costs = [float((paid[i] - fees[i]) / unit) for i in accounts]
    rows: list[dict[int, float]] = [dict.fromkeys(range(size), -1)]
    limits = [-1.0]
    for gpu_class in classes:
        mean = gpu_class.supply.total() / len(gpu_class.surplus)
        shortage = {column[i]: seconds / mean for i, seconds in gpu_class.surplus.items() if i in column}
        at_stake = sum(gpu_class.supply[i] for i in accounts)
        for buyer, seconds, fee in reversed(gpu_class.demands):
            if at_stake <= 0:
                break  # Cheaper demands take up any shortage.
            shortage[len(costs)] = -seconds / mean
            if buyer in column:
                rows.append({column[buyer]: 1, len(costs): 1})
                limits.append(1)
            costs.append(-float(fee / unit))
            at_stake -= seconds
        rows.append(shortage)
        limits.append(gpu_class.spare / mean)
    highs = _maximizing(costs, rows, limits)
    highs.changeColsIntegrality(size, np.arange(size), np.full(size, highspy.HighsVarType.kInteger))
    highs.setOptionValue("objective_target", _CLEAR)
    highs.setOptionValue("mip_max_nodes", _MAX_NODES)
    highs.setOptionValue("mip_rel_gap", 0.5)
    highs.run()
    gone = np.flatnonzero(np.array(highs.getSolution().col_value[:size]) > 0.5)
    is_clear = gone.size > 0 and highs.getInfo().mip_dual_bound < -_CLEAR
    return tuple(accounts[k] for k in gone.tolist()), is_clear


def _maximizing(costs: Sequence[float], rows: Sequence[dict[int, float]], limits: Sequence[float]) -> Any:
    """Return a program over variables from 0 to 1, in which each row is at most its limit."""
    import highspy

    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.silent()
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("time_limit", float(_MAX_SECONDS))
    highs.addVars(len(costs), np.zeros(len(costs)), np.ones(len(costs)))
    highs.changeColsCost(len(costs), np.arange(len(costs)), np.array(costs, dtype=float))
    highs.changeObjectiveSense(highspy.ObjSense.kMaximize)
    starts: Array = np.cumsum([0, *map(len, rows)])
    columns, values = [k for row in rows for k in row], [value for row in rows for value in row.values()]
    highs.addRows(len(rows), np.full(len(rows), -np.inf), limits, len(values), starts[:-1], columns, values)
    return highs
