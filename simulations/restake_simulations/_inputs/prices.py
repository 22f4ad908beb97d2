"""What a GPU-hour of each class lists for."""

import copy
import statistics
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gpu_challenge import ClassError, find_class
from restake.primitives.errors import InvalidError
from restake_simulations._inputs.quotes import meanings, read_quotes
from restake_simulations._inputs.scenario import UNIT, Prices

T = TypeVar("T")


class Card(NamedTuple):
    """A round list price in dollars a GPU-hour, and the board's rated power."""

    price: float
    watts: int


CARDS = {
    "B200": Card(6.5, 1000),
    "H200": Card(4.25, 700),
    "H100-SXM": Card(3.25, 700),
    "H100-NVL": Card(3.0, 400),
    "H100-PCIe": Card(2.5, 350),
    "A100-SXM-80GB": Card(2.0, 400),
    "A100-SXM-40GB": Card(1.75, 400),
    "A100-PCIe-80GB": Card(1.5, 300),
    "A100-PCIe-40GB": Card(1.25, 250),
    "L40S": Card(1.5, 350),
    "A10": Card(1.25, 150),
    "L4": Card(0.8, 72),
    "RTX-6000-Ada": Card(0.8, 300),
    "RTX-A6000": Card(0.55, 300),
    "RTX-5090": Card(0.6, 575),
    "RTX-4090": Card(0.35, 450),
    "RTX-3090": Card(0.2, 350),
    "V100-16GB": Card(0.8, 300),
    "V100-32GB": Card(0.8, 300),
    "T4": Card(0.6, 70),
}
# Large clouds charge nearly four times these prices. A machine of 8 taken for one card is further off.
_IMPLAUSIBLE = 5
# Alibaba's traces have cards that nobody lists, and some that they do not disclose.
_STAND_INS = {
    "V100M16": "V100",
    "V100M32": "V100",
    "P100": "T4",
    "G2": "A10",
    "G3": "A100-SXM-40GB",
    "GPU-series-1": "A10",
    "GPU-series-2": "A10",
    "A800-SXM4-80GB": "A100-SXM-80GB",
    "H800": "H100-SXM",
}


def card_named(name: str) -> Card | None:
    """Return the built-in price and power of the card that a name means, if there is one."""
    try:
        return CARDS.get(find_class(name).name)
    except ClassError:
        return next((CARDS[known] for known in CARDS if known in meanings(name)), None)


def _covering(settings: Mapping[str, T], gpu_class: str) -> T | None:
    """The setting under the closest name that covers the class, as "H100" covers H100-SXM."""
    names = [name for name in reversed([*settings]) if meanings(name) >= meanings(gpu_class)]
    return settings[min(names, key=lambda name: len(meanings(name)))] if names else None


class PriceList:
    """Each class's list price: as the scenario sets it, or else from its file, or else built in."""

    def __init__(self, settings: Prices) -> None:
        self._settings = settings
        self.quotes = read_quotes(settings) if settings.file else None
        self._file = Path(settings.file).name if settings.file else ""
        self._quotes = self.quotes.prices if self.quotes else {}

    def __getitem__(self, gpu_class: str) -> int:
        return self.find(gpu_class)[0]

    def describe(self, classes: Iterable[str]) -> str:
        found = {name: self.find(name) for name in sorted(classes)}
        prices = "; ".join(f"{name} ${price / UNIT:,.2f} ({why})" for name, (price, why) in found.items())
        return f"List prices for a GPU-hour{self._file and f', from {self._file}'}: {prices}."

    def doubts(self) -> list[str]:
        """Return the file's warnings, and one for prices so far from the usual that they may be misread."""
        if not self.quotes:
            return []
        odd = []
        for names, prices in self._quotes.items():
            name, price = min(names), statistics.median(prices) / UNIT
            factor = price / CARDS[name].price if name in CARDS else 1
            if factor > _IMPLAUSIBLE or (self.quotes.is_divided and factor < 1 / _IMPLAUSIBLE):
                odd.append(f"{name} at ${price:,.2f}, where ${CARDS[name].price:,.2f} is usual")
        advice = "Check that they are for an hour, and for how many GPUs."
        doubt = f"{self._file} puts a GPU-hour of {'; '.join(odd)}. {advice}"
        return [*self.quotes.warnings, *[doubt] * bool(odd)]

    def unused_settings(self, classes: Collection[str]) -> set[str]:
        """Return the dotted names of the own prices and stand-ins that price none of these classes."""
        unused = set()
        for field in ("own", "stand_ins"):
            given, without = getattr(self._settings, field), copy.copy(self)
            for name in given:
                rest = {other: value for other, value in given.items() if other != name}
                without._settings = replace(self._settings, **{field: rest})
                if without._known(classes) == self._known(classes):
                    unused.add(f"prices.{field}.{name}")
        return unused

    def _known(self, classes: Iterable[str]) -> dict[str, tuple[int, str]]:
        known = {}
        for name in classes:
            with suppress(InvalidError):
                known[name] = self.find(name)
        return known

    def facts(self) -> object:
        """Return all that a price can depend on besides the scenario."""
        return sorted((sorted(names), prices) for names, prices in self._quotes.items())

    def find(self, gpu_class: str) -> tuple[int, str]:
        """Return a class's price, and where it came from."""
        usual = next(
            (other for name, other in _STAND_INS.items() if meanings(name) == meanings(gpu_class)), None
        )
        for name in filter(None, (_covering(self._settings.stand_ins, gpu_class) or gpu_class, usual)):
            if found := self._listed(name):
                return found if name == gpu_class else (found[0], f"as {name}, {found[1]}")
        raise InvalidError(
            "no_price",
            f"No price is known for {gpu_class!r}. Give one with --set prices.own.{gpu_class}=2.5, "
            f"or name a card like it with --set prices.stand_ins.{gpu_class}=A10.",
        )

    def _listed(self, name: str) -> tuple[int, str] | None:
        # A variant that only the file knows, such as "RTX 4090 48GB", goes by its own name.
        meant = frozenset([name]) if frozenset([name]) in self._quotes else meanings(name)
        if own := _covering(self._settings.own, name):
            return round(own * UNIT), "as set"
        # The closest rows count: for an A100 of 80 GB, those of "A100-80GB" and not those of "A100".
        wider = [names for names in self._quotes if names >= meant]
        closest = [names for names in wider if not any(other < names for other in wider)]
        groups = closest or [names for names in self._quotes if names & meant]
        # A name of several classes, such as "H100", goes by the rows that are just as vague.
        as_vague = self.quotes.by_name.get(meant) if self.quotes and len(meant) > 1 else None
        if quotes := as_vague or [price for names in groups for price in self._quotes[names]]:
            return round(statistics.median(quotes)), f"median of {len(quotes)}"
        card = card_named(name)
        return (round(card.price * UNIT), "built in") if card else None
