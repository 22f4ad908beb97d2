"""Separate markets against restaked ones: who gains, who loses, and are home duties still met?"""

from collections import Counter
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from restake.primitives.clock import SECONDS_PER_DAY, SECONDS_PER_HOUR
from restake_simulations._inputs.case import Case
from restake_simulations._inputs.scenario import UNIT
from restake_simulations._inputs.settings import Source
from restake_simulations._model.economy import Economy, describe_economy, draw_economy, duty_margin_s
from restake_simulations._model.filecoin import FAULT_FEE_DAYS
from restake_simulations._model.market import EVERY_HOME, Leases, Rules, trade
from restake_simulations._model.miners import at_home, describe_miners, hourly_reward
from restake_simulations._model.settlement import Bills, bill, rewards
from restake_simulations._reports.tables import Chart, Panel, Row, Tables
from restake_simulations._reports.words import direction, estimate, figure, listed, ratio, where
from restake_simulations._result import Result
from restake_simulations._running.runner import Options, run_study
from restake_simulations._running.study import Conclusion, Headlines, Study
from restake_simulations.cli import main

__all__ = ["run"]

_Floats = NDArray[np.float64]
_PROVIDERS = {
    "miner": "miners",
    "marketplace": "marketplace providers",
    "independent": "independent providers",
}
_BUYERS = ("buyers here", "buyers at home")
_MEASURES = {
    "utilisation": "Utilisation",
    "served": "Jobs served",
    "duties_missed": "Proving windows missed",
    "income": "Income, $ a GPU-day",
    "price": "Buyers' price, $ a GPU-hour",
    "wait_minutes": "Wait, minutes",
}
_INCOMES = ("income_home", "income_leases", "income_rewards")


def run(scenario: Source = None, **options: Unpack[Options]) -> Result:
    """Run the restaking study. Its main table has a row each for separate, restaked and no calendar."""
    return run_study(_STUDY, scenario, **options)


class _Outcome(NamedTuple):
    """`machines` has each machine's totals. `surplus` has each buyer's, here and at home."""

    machines: dict[str, _Floats]
    buyers: dict[str, Row]
    surplus: _Floats


def _measure(case: Case) -> Tables:
    economy = draw_economy(case)
    restaked = Rules(case.terms.turnaround_s, calendar_margin_s=duty_margin_s(case, economy.machines))
    careless = [machine._replace(shares_post=True, notice_s=None) for machine in economy.machines]
    arrangements = {
        "separate": (economy, restaked._replace(listed=["independent"])),
        "restaked": (economy, restaked),
        "no calendar": (economy._replace(machines=careless), restaked._replace(calendar_margin_s=None)),
    }
    outcomes = {name: _outcome(case, *arrangement) for name, arrangement in arrangements.items()}
    homes = {_PROVIDERS[home]: economy.column("home") == home for home in EVERY_HOME}
    homes = {group: members for group, members in homes.items() if members.any()}
    tables: Tables = {"markets": [], "providers": [], "buyers": []}
    for name, outcome in outcomes.items():
        key, everyone = {"arrangement": name}, np.ones(len(economy.machines), dtype=bool)
        tables["markets"].append(key | _provider_row(economy, outcome, everyone) | outcome.buyers["all"])
        tables["providers"] += [
            key | {"group": g} | _provider_row(economy, outcome, m) for g, m in homes.items()
        ]
        tables["buyers"] += [key | {"group": group} | outcome.buyers[group] for group in _BUYERS]

    before, after = outcomes["separate"], outcomes["restaked"]
    profits = {
        group: (before.machines["profit"][m], after.machines["profit"][m]) for group, m in homes.items()
    }
    profits |= {group: (before.surplus[side], after.surplus[side]) for side, group in enumerate(_BUYERS)}
    days = economy.horizon_s / SECONDS_PER_DAY
    tables["changes"] = [
        {
            "group": group,
            "gain_per_day": float(np.sum(new - old)) / days,
            "gain_share": ratio(np.sum(new - old), np.sum(np.abs(old))),
            "share_who_lose": ratio(np.sum(new < old), np.sum((old != 0) | (new != 0))),
        }
        for group, (old, new) in profits.items()
    ]
    return tables


def _outcome(case: Case, economy: Economy, rules: Rules) -> _Outcome:
    leases = trade(economy, rules)
    bills = bill(economy, leases, case.terms)
    on_sale = [machine for machine in economy.machines if machine.home in rules.listed]
    rewarded = rewards(economy, leases, bills, case.terms, on_sale)
    machines = _machine_totals(case, economy, leases, bills, rewarded)
    return _Outcome(machines, *_buyer_totals(economy, leases, bills, rewarded))


def _machine_totals(
    case: Case, economy: Economy, leases: Leases, bills: Bills, rewarded: Counter[str]
) -> dict[str, _Floats]:
    gpus, let_at_home = economy.jobs.gpus[leases.job], economy.jobs.at_home[leases.job]

    def by_machine(figures: NDArray[np.number] | NDArray[np.bool_]) -> _Floats:
        return np.bincount(leases.machine, figures, len(economy.machines)).astype(float)

    home, hourly = at_home(economy, leases), {name: hourly_reward(case, name) for name in economy.classes}
    rates = np.array([hourly[m.gpu_class] * (m.home == "miner") for m in economy.machines]) / SECONDS_PER_HOUR
    rewards_due = rates * economy.column("gpus") * economy.horizon_s
    mined = rewards_due * (1 - home.forgone) - rates * home.waited_s
    start_s, end_s = np.minimum([leases.started_at, leases.ended_at], economy.horizon_s)
    machines = {
        "income_home": (np.maximum(mined, 0) + by_machine(bills.paid * let_at_home)) / UNIT,
        "income_leases": by_machine((bills.paid - bills.fee) * ~let_at_home) / UNIT,
        "income_rewards": np.array([rewarded[machine.provider] for machine in economy.machines]) / UNIT,
        "fault_fees": rewards_due * home.fees / UNIT,
        "let_s": by_machine(gpus * (end_s - start_s)),
        "sealing_s": home.sealing_s,
        "waited_s": home.waited_s,
        "reclaims": by_machine(~leases.finishes),
        "duties": home.windows,
        "duties_missed": home.missed,
    }
    held_hours = by_machine(gpus * (leases.released_at - leases.reserved_at)) / SECONDS_PER_HOUR
    costs = machines["fault_fees"] + held_hours * economy.column("cost") / UNIT
    return machines | {"profit": sum(machines[name] for name in _INCOMES) - costs}


def _buyer_totals(
    economy: Economy, leases: Leases, bills: Bills, rewarded: Counter[str]
) -> tuple[dict[str, Row], _Floats]:
    """A job is served, and worth anything, only if it finishes. Its wait is all that it is late by."""
    jobs, job, done = economy.jobs, leases.job, leases.finishes
    gpu_hours = jobs.gpus[job] * leases.seconds / SECONDS_PER_HOUR
    useful_hours = done * jobs.gpus[job] * jobs.duration_s[job] / SECONDS_PER_HOUR
    waits_s = done * (leases.ended_at - jobs.arrival_s[job] - jobs.duration_s[job])
    sides = dict(zip(_BUYERS, (~jobs.at_home, jobs.at_home), strict=True))
    rows = {}
    for group, asked in (sides | {"all": np.ones_like(jobs.at_home)}).items():
        own = asked[job]
        served, paid_hours = done[own].sum(), gpu_hours[own].sum()
        rows[group] = {
            "served": ratio(served, asked.sum()),
            "price": ratio(bills.paid[own].sum(dtype=float) / UNIT, paid_hours),
            "wait_minutes": ratio(waits_s[own].sum() / 60, served),
            "work_lost": ratio(max(0, paid_hours - useful_hours[own].sum()), paid_hours),
        }
    gains = jobs.value[job] * useful_hours - bills.paid
    here, there = (
        np.bincount(jobs.buyer[job], gains * side[job], len(economy.buyers)) for side in sides.values()
    )
    return rows, np.array([here + np.array([rewarded[buyer] for buyer in economy.buyers]), there]) / UNIT


def _provider_row(economy: Economy, outcome: _Outcome, members: NDArray[np.bool_]) -> Row:
    total = {name: float(figures[members].sum()) for name, figures in outcome.machines.items()}
    gpu_seconds = float(economy.column("gpus")[members].sum()) * economy.horizon_s
    per_gpu_day = {
        name: total[name] * SECONDS_PER_DAY / gpu_seconds for name in (*_INCOMES, "fault_fees", "profit")
    }
    return {
        "utilisation": total["let_s"] / gpu_seconds,
        "income": sum(per_gpu_day[name] for name in _INCOMES),
        **per_gpu_day,
        "sealing_delayed": ratio(total["waited_s"], total["sealing_s"]),
        "reclaims": total["reclaims"],
        "duties": total["duties"],
        "duties_missed": total["duties_missed"],
    }


def _conclude(case: Case, means: Tables, _: Tables) -> Conclusion:
    separate, restaked = means["markets"][:2]
    changes, homes = means["changes"], case.scenario.homes

    def shift(name: str, style: str) -> str:
        return f"from {figure(separate[name], style)} to {figure(restaked[name], style)}"

    def groups(sign: int) -> str:
        rows = [row for row in changes if direction(row, "gain_per_day") == sign]
        return "; ".join(f"{r['group']} {estimate(r, 'gain_per_day', '$,.0f')}" for r in rows) or "none"

    losing = sorted((row for row in changes if row["share_who_lose"]), key=lambda row: -row["share_who_lose"])
    losers = listed(f"{max(0.01, row['share_who_lose']):.0%} of {row['group']}" for row in losing)
    findings = [
        f"Restaking moves utilisation {shift('utilisation', '.1%')}, and the share of jobs served "
        f"{shift('served', '.1%')}. " + (f"The losers are {losers}." if losing else "Nobody loses."),
        f"Providers' income moves {shift('income', '$,.2f')} a GPU-day. Restaked, that is "
        + listed(f"{figure(restaked[name], '$,.2f')} from {name.partition('_')[2]}" for name in _INCOMES)
        + ".",
        f"Buyers' price moves {shift('price', '$,.2f')} a GPU-hour, and the wait of those who are served "
        f"{shift('wait_minutes', ',.1f')} minutes.",
        f"Whole groups' gains in profit or surplus, a day: {groups(1)}. Losses: {groups(-1)}.",
    ]
    if unclear := [row["group"] for row in changes if not direction(row, "gain_per_day")]:
        findings[-1] += f" For {listed(unclear)}, the change is within chance."
    if miners := where(means["providers"], group="miners"):
        findings += _on_miners(miners, restaked["work_lost"])
    assumptions = [
        *describe_economy(case),
        f"{homes.miners:.0%} of the machines are Filecoin miners', {homes.marketplace:.0%} sell on a home "
        f"marketplace, and the rest are independent. {homes.marketplace_demand:.0%} of jobs go to that "
        "marketplace, which takes no fee, and they never come here.",
        "In separate markets only independent providers sell here. Restaked, everyone does. Buyers place "
        "automatic orders, which take the best ranked offer that fits. If none does, they wait, and the "
        "oldest is served first.",
        *describe_miners(case),
        "With no calendar, a miner sells guaranteed leases on the cards that also prove, and takes none "
        "back. A window in which a lease holds any of them is missed. The fault fee is "
        f"{FAULT_FEE_DAYS} days of the sectors' rewards.",
        f"The fee is {case.terms.fee_bps / 100:g}%, split by the {case.terms.reward_rule} game. Incomes and "
        "profits are dollars a GPU-day. Utilisation is the time let to buyers, here or at home.",
    ]
    return Conclusion(findings, assumptions, _charts(means))


def _on_miners(miners: list[Row], work_lost: float | None) -> list[str]:
    separate, restaked, careless = miners
    return [
        f"Miners let their cards for {restaked['utilisation']:.0%} of the time, and their profit moves from "
        f"{figure(separate['profit'], '$,.2f')} to {figure(restaked['profit'], '$,.2f')} a GPU-day. Batches "
        f"reclaim {estimate(restaked, 'reclaims', ',.0f')} leases, and "
        f"{figure(restaked['sealing_delayed'], '.1%')} of sealing waits for one. Of all the time that buyers "
        f"pay for, {figure(work_lost, '.1%')} is lost to that.",
        f"Miners miss {estimate(restaked, 'duties_missed')} of their {restaked['duties']:,.0f} proving "
        "windows. With their PoSt cards on sale and no calendar, they would miss "
        f"{estimate(careless, 'duties_missed', ',.0f')}, and pay {figure(careless['fault_fees'], '$,.2f')} a "
        f"GPU-day in fault fees, for a profit of {figure(careless['profit'], '$,.2f')}.",
    ]


def _charts(means: Tables) -> list[Chart]:
    markets, by = means["markets"], "arrangement"
    overall = [Panel(title, markets, by, y, percent=y in _STUDY.shares) for y, title in _MEASURES.items()]
    groups = dict.fromkeys(row["group"] for row in means["providers"])
    incomes = [
        Panel(group.capitalize(), where(means["providers"], group=group), by, _INCOMES, kind="stack")
        for group in groups
    ]
    changes = [
        Panel("Gain from restaking, $ a day", means["changes"], "group", "gain_per_day"),
        Panel("Members who lose", means["changes"], "group", "share_who_lose", percent=True),
    ]
    miners = where(means["providers"], group="miners")
    mining = [
        Panel("Profit, $ a GPU-day", miners, by, "profit"),
        Panel("Fault fees, $ a GPU-day", miners, by, "fault_fees"),
        Panel("Sealing that waits", miners, by, "sealing_delayed", percent=True),
    ]
    return [
        Chart("markets", "The same machines and jobs, under each arrangement.", overall),
        Chart("incomes", "Where providers' income comes from, in dollars a GPU-day.", incomes),
        Chart("changes", "Providers' profit and buyers' surplus: restaked, less separate.", changes),
        *([Chart("miners", "What each arrangement does to miners.", mining)] if miners else []),
    ]


_STUDY = Study(
    "restaking",
    "What changes when separate GPU markets are restaked, and who loses?",
    sections=(),
    keys={
        "markets": ["arrangement"],
        "providers": ["arrangement", "group"],
        "buyers": ["arrangement", "group"],
        "changes": ["group"],
    },
    headlines=Headlines("markets", ["arrangement"], _MEASURES),
    shares=["utilisation", "served", "share_who_lose", "sealing_delayed", "work_lost"],
    unsigned=[
        "income",
        *_INCOMES,
        "price",
        "wait_minutes",
        "duties",
        "duties_missed",
        "fault_fees",
        "reclaims",
    ],
    measure=_measure,
    conclude=_conclude,
)

if __name__ == "__main__":
    main("restaking")
