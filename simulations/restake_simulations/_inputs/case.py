"""One run of a study: a scenario, a seed, and all that the scenario reads from files."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from restake import wire
from restake_simulations._inputs.own_games import GameMaker, load_games
from restake_simulations._inputs.prices import PriceList
from restake_simulations._inputs.scenario import Scenario
from restake_simulations._inputs.settings import BUILT_IN_GAMES
from restake_simulations._inputs.traces import JobTrace, read_jobs, read_machines

S = TypeVar("S")
T = TypeVar("T")


class Inputs(NamedTuple):
    """What a scenario's files hold. `digest` changes with them, and is None with any live function."""

    jobs: JobTrace | None
    machines: list[tuple[str, int]] | None
    prices: PriceList
    games: dict[str, GameMaker]
    digest: str | None
    behaviours: Mapping[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Case:
    """One run. It carries all that was read from files, so that any machine can run it."""

    scenario: Scenario
    inputs: Inputs
    seed: int

    @cached_property
    def terms(self) -> wire.Terms:
        return self.scenario.market_terms()

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a random stream for one purpose, so that changing a setting leaves the other draws alone."""
        return np.random.default_rng([self.seed, *purpose.encode()])


class Reader:
    """Reads scenarios' files, each only once, since a sweep's points mostly share them."""

    def __init__(self, games: Mapping[str, GameMaker]) -> None:
        self._games = games
        self._known: dict[bytes, Any] = {}

    def read(self, scenario: Scenario) -> Inputs:
        own = tuple(name for name in scenario.thesis.games if name not in BUILT_IN_GAMES)
        return self._once(
            lambda _: self._read(scenario, own), (scenario.trace, scenario.machines, scenario.prices, own)
        )

    def _read(self, scenario: Scenario, own: tuple[str, ...]) -> Inputs:
        jobs = self._once(read_jobs, scenario.trace) if scenario.trace.file else None
        machines = self._once(read_machines, scenario.machines) if scenario.machines.file else None
        prices = PriceList(scenario.prices)
        sources = load_games(own)
        texts = [source.text for source in sources.values()]
        digest = hashlib.sha256(repr((machines, prices.facts(), texts)).encode())
        for column in jobs or ():
            digest.update(column.tobytes() if isinstance(column, np.ndarray) else repr(column).encode())
        games: dict[str, GameMaker] = {**sources, **self._games}
        return Inputs(jobs, machines, prices, games, None if self._games else digest.hexdigest())

    def _once(self, read: Callable[[S], T], settings: S) -> T:
        key = msgspec.json.encode((read.__name__, settings))
        if key not in self._known:
            self._known[key] = read(settings)
        known: T = self._known[key]
        return known
