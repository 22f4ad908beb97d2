"""Which stake, check rate and fee make cheating a loss, and what the checks cost."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Unpack

from restake_simulations._inputs.case import Case
from restake_simulations._inputs.scenario import UNIT
from restake_simulations._inputs.settings import Source
from restake_simulations._model.cheats.catalogue import BROKEN_SSH, play_cheats
from restake_simulations._model.cheats.lease import class_named
from restake_simulations._model.cheats.rewards import SIDE
from restake_simulations._reports.tables import Chart, Panel, Row, Tables
from restake_simulations._reports.words import direction, estimate, figure, listed, where
from restake_simulations._result import Result
from restake_simulations._running.runner import Options, run_study
from restake_simulations._running.study import Conclusion, Headlines, Study
from restake_simulations.cli import main

__all__ = ["run"]

_KINDS = {
    "Less of a card": ["lesser card", "swapped card", "open sharing", "hidden sharing"],
    "Declared breaks": ["broken guarantee", "break to resell here", "break in a general rise"],
    "Hanging up": ["feigned outage", "outage to resell here", "outage in a general rise"],
    "Brief absences": ["failed checks", "repeated outages", BROKEN_SSH],
}


def run(scenario: Source = None, **options: Unpack[Options]) -> Result:
    """Run the fraud study. Its main table has a row for each cheat and length of lease."""
    return run_study(_STUDY, scenario, **options)


def _conclude(case: Case, means: Tables, _: Tables) -> Conclusion:
    terms, rows = case.terms, means["cheats"]
    worst = {
        cheat: max(where(rows, cheat=cheat), key=lambda row: row["profit"])
        for cheat in dict.fromkeys(row["cheat"] for row in rows)
    }
    pays = {cheat: row["profit"] > 0 for cheat, row in worst.items()}
    washes = where(means["washes"], game=terms.reward_rule, subsidy_bps=0, fee_bps=terms.fee_bps)
    splits = where(means["splits"], game=terms.reward_rule)
    for cheat, tried in (("wash trading", washes), ("split accounts", splits)):
        pays[cheat] = any((row["gain_share"] or 0) > 0 for row in tried)
    slash = figure(terms.slash_per_gpu / UNIT, "$,.0f")
    losing, paying = (listed(cheat for cheat in pays if pays[cheat] == side) for side in (False, True))
    headline = (
        f"With damages of up to {slash} a GPU and a {terms.fee_bps / 100:g}% fee, these cheats gain nothing: "
        f"{losing}. These profit: {paying}."
    )
    findings = [
        headline,
        *_on_stakes(worst),
        *_on_checks(means),
        _on_buyers(means),
        *_on_rewards(case, means),
        _on_costs(case, means),
    ]
    return Conclusion(findings, _assumptions(case), _charts(means))


def _on_stakes(worst: dict[str, Row]) -> Iterator[str]:
    for cheat, row in worst.items():
        if row["profit"] > 0:
            remedy = "It is never slashed, so no stake stops it."
            if row["slash_chance"]:
                remedy = f"Its damages are only {figure(row['damages'], '$,.2f')}, so no stake stops it."
            if row["slash_needed"] is not None:
                remedy = f"It would take a slash of {figure(row['slash_needed'], '$,.2f')} to stop it."
            yield (
                f"By {cheat} a cheat gains {estimate(row, 'profit', '$,.2f')} on a lease of "
                f"{row['lease_hours']:g} h, which costs {figure(row['lease_cost'], '$,.2f')}. {remedy}"
            )


def _on_checks(means: Tables) -> Iterator[str]:
    needed = {row["cheat"]: row for row in means["cheats"] if row["slash_needed"]}
    if needed:
        slashes = listed(
            f"{figure(row['slash_needed'], '$,.2f')} for {cheat} on a lease of {row['lease_hours']:g} h"
            for cheat, row in needed.items()
        )
        yield f"The least slash for each GPU, and so the least stake, that makes it a loss: {slashes}."
    hidden, parts = where(means["checks"], cheat="hidden sharing"), []
    for hours in dict.fromkeys(row["lease_hours"] for row in hidden):
        losing = list(takewhile(lambda r: direction(r, "profit_share") < 0, where(hidden, lease_hours=hours)))
        rate = f"every {losing[-1]['check_hours']:g} h" if losing else "at no rate tried"
        parts.append(f"{rate} on a lease of {hours:g} h")
    yield (
        "Buyers who run their own proof, and leave when it fails, make hidden sharing a loss by checking "
        f"{listed(parts)}."
    )


def _on_buyers(means: Tables) -> str:
    leases = where(means["cheats"], cheat=BROKEN_SSH)
    whole = listed(f"{figure(r['profit_share'], '.1%')} of a lease of {r['lease_hours']:g} h" for r in leases)
    once = listed(f"{r['free_share']:.1%} after {r['paid_s']:,} s" for r in means["outages"])
    return (
        f"A buyer who breaks its own SSH as checks come gets {whole} for nothing. Its first outage gives it "
        f"on average this share of what it has paid for since the last: {once}."
    )


def _on_rewards(case: Case, means: Tables) -> Iterator[str]:
    fee_bps, subsidy_bps = case.terms.fee_bps, case.scenario.fraud.subsidy_bps
    for game in dict.fromkeys(row["game"] for row in means["washes"]):
        [plain] = where(means["washes"], game=game, subsidy_bps=0, fee_bps=fee_bps)
        text = (
            f"Under the {game} game, the best wash trade nets {estimate(plain, 'gain_share', '.1%')} of its "
            "fee."
        )
        if subsidy_bps:
            subsidised = where(means["washes"], game=game, subsidy_bps=subsidy_bps)
            [same_fee] = where(subsidised, fee_bps=fee_bps)
            safe = list(takewhile(lambda row: direction(row, "gain_share") < 0, reversed(subsidised)))
            remedy = f"from a fee of {safe[-1]['fee_bps'] / 100:g}%" if safe else "at no fee tried"
            text += (
                f" With an outside subsidy of {subsidy_bps / 100:g}% of turnover it nets "
                f"{estimate(same_fee, 'gain_share', '.1%')}, and is a loss {remedy}."
            )
        provider, buyer = (
            estimate(row, "gain_share", ".1%") for row in where(means["splits"], game=game, subsidy_bps=0)
        )
        yield (
            f"{text} Splitting an account changes a provider's reward by {provider} and a buyer's by {buyer}."
        )


def _on_costs(case: Case, means: Tables) -> str:
    costs = means["costs"]
    [pulse] = where(costs, check="pulse", setting=case.terms.pulse_s)
    [idle] = where(costs, check="idle, new device")
    ends = listed(
        f"{r['gpu_time_share']:.3%} of a lease of {r['setting']:g} h"
        for r in where(costs, check="opening and closing")
    )
    own = where(costs, check="buyer's own")[0]
    return (
        f"In GPU time, opening and closing proofs take {ends}. Pulses take {pulse['gpu_time_share']:.3%}, "
        f"and notice an outage in {pulse['outage_noticed_s']:.0f} s on average. Idle proofs take "
        f"{idle['gpu_time_share']:.3%} of a new device's idle time. A buyer's own proof every "
        f"{own['setting']:g} h takes {own['gpu_time_share']:.3%}."
    )


def _assumptions(case: Case) -> list[str]:
    fraud, trace = case.scenario.fraud, case.inputs.jobs
    gpu_class, lengths = class_named(fraud.gpu_class, "fraud"), []
    if trace and not fraud.lease_hours:
        lengths = [f"Leases last the trace's median, 90th and 99th percentile. {trace.note}"]
    return [
        f"The lease is guaranteed, of one {gpu_class.label}, and the longest that its offer sells, so it has "
        f"the least backing. {case.inputs.prices.describe([gpu_class.name])}",
        *lengths,
        f"A cheat is worth {fraud.gain:.0%} of the price: a lesser or swapped card lacks that share of its "
        "memory, a sharer resells that share of the card, and a provider who leaves is offered that much "
        "more, from the lease's start and for the same fee.",
        "For a broken guarantee or a feigned outage, the better price is only elsewhere, and the going price "
        "does not follow it. It has followed in full for those who resell here, where their cards owe the "
        "rest at the old price, and in a general rise, where they sell elsewhere.",
        "An open sharer's second tenant slows the closing proof, which is never slashed. A hidden sharer "
        "evicts it in time. A swapped card answers that proof wrongly. After failed checks a card is back on "
        "sale, and in repeated outages back online, just before damages are due.",
        "Profit is over what an honest provider earns in the same time, without rewards. A GPU is idle for "
        f"{fraud.idle_hours:g} h after any lease. Buyers neither check nor leave unless the table says so, "
        "and a lower rank costs nothing, so both err in the cheat's favour.",
        "Broken SSH is the buyer's cheat. It sees each check come, and fails those that end the longest "
        "gaps, as often as the lease will survive. Its profit is the price of the time that it gets free.",
        f"Rewards are for one day of {SIDE} providers and {SIDE} buyers. A wash trader buys its own idle "
        "time, at several sizes and prices, in its own name or a puppet's. A subsidy is a fixed pot, "
        "shared out as the fees are, so it scales a split account's gain and keeps its sign.",
        "In costs.csv, a setting is in hours for leases and for the buyer's own checks, and otherwise in "
        "seconds. A check is taken to use all the time that its class allows; preparing one is not counted. "
        "Every pulse is taken to be a light one, so the cost of timed pulses comes on top.",
    ]


def _charts(means: Tables) -> list[Chart]:
    def labelled(rows: list[Row]) -> list[Row]:
        return [row | {"lease": f"lease of {row['lease_hours']:g} h"} for row in rows]

    cheats, checks = labelled(means["cheats"]), labelled(means["checks"])
    longest = max(row["lease_hours"] for row in cheats)
    stakes = where(means["stakes"], lease_hours=longest)
    washes = [
        row | {"subsidy": f"subsidy of {row['subsidy_bps'] / 100:g}%", "fee": row["fee_bps"] / 100}
        for row in means["washes"]
    ]
    splits = [row | {"case": f"{row['who']}, {row['game']}"} for row in where(means["splits"], subsidy_bps=0)]
    shares = partial(Panel, percent=True)
    by_cheat = [
        shares(kind, [row for row in cheats if row["cheat"] in names], "cheat", "profit_share", ["lease"])
        for kind, names in _KINDS.items()
    ]
    staked = partial(Panel, kind="lines", x_label="most stake and slash for each GPU, $")
    by_stake = [
        staked(kind, [r for r in stakes if r["cheat"] in _KINDS[kind]], "slash_per_gpu", "profit", ["cheat"])
        for kind in ("Less of a card", "Declared breaks")
    ]
    checked = partial(shares, kind="log", x_label="hours between the buyer's own checks")
    by_check = [
        checked(cheat.capitalize(), where(checks, cheat=cheat), "check_hours", "profit_share", ["lease"])
        for cheat in ("open sharing", "hidden sharing")
    ]
    washed = partial(shares, kind="lines", x_label="fee, %")
    by_fee = [
        washed(f"Wash trading, {game} game", where(washes, game=game), "fee", "gain_share", ["subsidy"])
        for game in dict.fromkeys(row["game"] for row in means["washes"])
    ]
    gains = "A wash trade's gain as a share of its fee, and a split's as a share of the reward."
    return [
        Chart(
            "cheats", "Each cheat's profit, as a share of the lease's cost. Above zero, it pays.", by_cheat
        ),
        Chart("stakes", f"Profit in dollars by the stake, on a lease of {longest:g} h.", by_stake),
        Chart("checks", "What the buyer's checks do. Profit is a share of the lease's cost.", by_check),
        Chart("rewards", gains, [*by_fee, shares("Splitting an account", splits, "case", "gain_share")]),
    ]


_STUDY = Study(
    "fraud",
    "Which stake, check rate and fee make cheating a loss?",
    sections=("fraud",),
    keys={
        "cheats": ["cheat", "lease_hours"],
        "stakes": ["cheat", "lease_hours", "slash_per_gpu"],
        "checks": ["cheat", "lease_hours", "check_hours"],
        "washes": ["game", "subsidy_bps", "fee_bps"],
        "splits": ["game", "subsidy_bps", "who"],
        "costs": ["check", "setting"],
        "outages": ["paid_s"],
    },
    headlines=Headlines(
        "cheats",
        ["cheat", "lease_hours"],
        {"profit": "Profit, $", "profit_share": "Profit, as a share of the rent"},
    ),
    shares=["slash_chance"],
    measure=play_cheats,
    conclude=_conclude,
)

if __name__ == "__main__":
    main("fraud")
