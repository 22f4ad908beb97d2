"""One provider's month in a market of others: the `payoff` study's tables."""

from itertools import islice, pairwise

import msgspec

from restake.exposure import backing_for
from restake.market.matching import sellable_seconds
from restake.primitives.clock import SECONDS_PER_DAY, SECONDS_PER_HOUR
from restake.primitives.errors import InvalidError
from restake_simulations._inputs.case import Case
from restake_simulations._inputs.prices import card_named
from restake_simulations._inputs.quotes import meanings
from restake_simulations._inputs.scenario import UNIT
from restake_simulations._inputs.settings import bad_settings
from restake_simulations._model.economy import Machine, draw_economy, duty_margin_s, proving_windows
from restake_simulations._model.filecoin import Sealing
from restake_simulations._model.market import Rules, trade
from restake_simulations._model.miners import at_home, hourly_reward
from restake_simulations._model.settlement import bill, rewards
from restake_simulations._reports.tables import Row, Tables
from restake_simulations._reports.words import ratio

_MONTH_S = 30 * SECONDS_PER_DAY
_OFFERED_S = 7 * SECONDS_PER_DAY  # An offer's longest lease, by default.
_YEAR_S = 365 * SECONDS_PER_DAY
_PRICE_FACTORS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.4, 1.7)


def with_rivals(case: Case) -> Case:
    """Give a generated market the provider's class, so that it has buyers and competitors."""
    supply, name = case.scenario.supply, case.scenario.provider.gpu_class
    if any(meanings(name) == meanings(other) for other in supply.classes):
        return case
    classes = supply.classes | {name: sum(supply.classes.values()) / len(supply.classes)}
    replace = msgspec.structs.replace
    return Case(replace(case.scenario, supply=replace(supply, classes=classes)), case.inputs, case.seed)


def own_price(case: Case) -> int:
    """Return the provider's price, or else its card's list price."""
    provider = case.scenario.provider
    return round(provider.price * UNIT) if provider.price else case.inputs.prices[provider.gpu_class]


def watts_of(case: Case) -> float | None:
    """Return what one of the provider's cards draws, if that is known."""
    provider = case.scenario.provider
    card = card_named(provider.gpu_class)
    return card.watts if card and provider.watts is None else provider.watts


def _require_facts(case: Case) -> None:
    """Ask for all that is lacking in one message, and not one fact a run."""
    name, fleet, trace = case.scenario.provider.gpu_class, case.inputs.machines, case.inputs.jobs
    asked = [other for choice in trace.choices for other in choice] if trace else []
    lacking = []
    for other in dict.fromkeys([name, *(dict(fleet or ()) or asked or case.scenario.supply.classes)]):
        try:
            case.inputs.prices[other]
        except InvalidError as error:
            lacking.append(error.message)
    if watts_of(case) is None:
        raise bad_settings(" ".join([*lacking, f"The power of {name!r} is not known. Set provider.watts."]))
    if lacking:
        raise InvalidError("no_price", " ".join(lacking))


def post_gpus(case: Case) -> int:
    """Return how many of its cards are kept for PoSt."""
    provider = case.scenario.provider
    return min(provider.post_gpus, provider.gpus * provider.machines) if provider.deadlines else 0


def notice_of(case: Case) -> int | None:
    """Return the notice of its leases, or None if they are guaranteed."""
    provider = case.scenario.provider
    is_reclaimed = provider.deadlines and provider.sealing and provider.interruptible
    return case.scenario.homes.notice_s if is_reclaimed else None


def _own_machines(case: Case, price: int) -> list[Machine]:
    """Their offers are the newest, so they lose every tie. They lack the PoSt cards, and seal together."""
    provider, kept = case.scenario.provider, post_gpus(case)
    machine = Machine("me", provider.gpu_class, provider.gpus, price, price, 2**40)
    if provider.deadlines:
        batch_s, seed = (
            case.scenario.homes.batch_hours * SECONDS_PER_HOUR,
            case.rng("my sealing").integers(2**62),
        )
        machine = machine._replace(
            home="miner",
            proving=proving_windows(provider.deadlines),
            shares_post=not kept,
            sealing=Sealing(provider.sealing, batch_s, int(seed)),
            notice_s=notice_of(case),
        )
    sizes = (provider.gpus - max(0, kept - number * provider.gpus) for number in range(provider.machines))
    return [machine._replace(gpus=gpus) for gpus in sizes if gpus > 0]


def months(case: Case) -> Tables:
    """Play a month at the provider's price, and at others around the list price."""
    _require_facts(case)
    case = with_rivals(case)
    own, usual = own_price(case), case.inputs.prices[case.scenario.provider.gpu_class]
    prices = sorted({own, *(max(1, round(usual * factor)) for factor in _PRICE_FACTORS)})
    months = {price: _month(case, price) for price in prices}
    return {"month": [months[own]], "prices": [{"price": price / UNIT} | months[price] for price in prices]}


def _month(case: Case, price: int) -> Row:
    provider, terms, watts = case.scenario.provider, case.terms, watts_of(case) or 0
    economy = draw_economy(case, own := _own_machines(case, price))
    first = len(economy.machines) - len(own)
    leases = trade(
        economy, Rules(terms.turnaround_s, calendar_margin_s=duty_margin_s(case, economy.machines))
    )
    bills, mine = bill(economy, leases, terms), leases.machine >= first
    gpus, own_gpus = economy.jobs.gpus[leases.job][mine], sum(machine.gpus for machine in own)
    monthly = _MONTH_S / economy.horizon_s
    sold_s = float(gpus @ leases.seconds[mine])
    held_s = float(gpus @ (leases.released_at - leases.reserved_at)[mine])
    kilowatt_hours = watts / 1000 * held_s / SECONDS_PER_HOUR
    rent, fees = (amounts[mine].sum(dtype=float) / UNIT * monthly for amounts in bills)
    rewarded = rewards(economy, leases, bills, terms, economy.machines)["me"] / UNIT * monthly
    power = kilowatt_hours * provider.power_price * monthly
    longest_s = int(leases.seconds[mine].max(initial=offered_s(case)))
    stake = backing_for(terms, price, longest_s, notice_of(case)) * own_gpus / UNIT
    interest = stake * provider.interest * _MONTH_S / _YEAR_S
    home, hourly = at_home(economy, leases), hourly_reward(case, provider.gpu_class) / UNIT
    delayed = hourly * float(home.waited_s[first:].sum()) / SECONDS_PER_HOUR * monthly
    faults = float((home.forgone + home.fees)[first:].sum()) / max(1, len(own)) * 30 * daily_reward(case)
    before_power = rent - fees + rewarded - interest - delayed - faults
    return {
        "net": before_power - power,
        "rent": rent,
        "fees": fees,
        "rewards": rewarded,
        "power": power,
        "interest_on_stake": interest,
        "sealing_delayed": delayed,
        "filecoin_faults": faults,
        "utilisation": sold_s / max(1, own_gpus) / economy.horizon_s,
        "reclaims": float((mine & ~leases.finishes).sum()) * monthly,
        "leases": float(mine.sum()) * monthly,
        "break_even_power_price": ratio(before_power, kilowatt_hours * monthly),
        "stake": stake,
    }


def daily_reward(case: Case) -> float:
    """Return its block rewards for a day, in dollars."""
    provider = case.scenario.provider
    return 24 * hourly_reward(case, provider.gpu_class) * provider.gpus * provider.machines / UNIT


def offered_s(case: Case) -> int:
    """Return its longest lease. One that fits between no windows would only need stake."""
    return max(gaps_s(case), default=_OFFERED_S)


def gaps_s(case: Case) -> list[int]:
    """Return the longest lease that fits after each of a day's proving windows."""
    own = _own_machines(case, 1)[:1]
    windows = [span for machine in own for span in machine.duties(3 * SECONDS_PER_DAY).tolist()]
    margin_s, turnaround_s = duty_margin_s(case, own), case.terms.turnaround_s
    gaps = islice(pairwise(windows), len(set(case.scenario.provider.deadlines)))
    return [sellable_seconds(start - margin_s, end, turnaround_s) or 0 for (_, end), (start, _) in gaps]
