"""The user's own games: a table in a file, or a Python function of the market's size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from restake.games import Game, read_game
from restake.primitives.config_files import read_text
from restake.primitives.errors import InvalidError
from restake.tables import read_document

# From the number of providers, the number of buyers and a source of randomness.
GameMaker: TypeAlias = Callable[[int, int, np.random.Generator], Game]


@dataclass(frozen=True)
class GameSource:
    """A user's game. It holds the file's contents, since a cluster's workers may not have the file."""

    name: str
    text: str
    function: str | None = None
    fixed: Game | None = None

    def __call__(self, providers: int, buyers: int, rng: np.random.Generator) -> Game:
        if self.fixed is not None:
            return self.fixed
        names: dict[str, GameMaker] = {}
        exec(compile(self.text, self.name, "exec"), names)
        if not callable(names.get(self.function or "")):
            raise InvalidError("bad_game", f"The file of {self.name} has no function {self.function}.")
        return names[self.function or ""](providers, buyers, rng)


def load_games(names: Iterable[str]) -> dict[str, GameSource]:
    """Load games from files, or from FILE.py:FUNCTION. Each goes by its file's name, without the folder."""
    games: dict[str, GameSource] = {}
    for game in map(_load, names):
        if games.setdefault(game.name, game).text != game.text:
            raise InvalidError("bad_game", f"Two games are called {game.name!r}. Rename one of the files.")
    return games


def _load(name: str) -> GameSource:
    file, colon, function = name.rpartition(".py:")
    if colon:
        return GameSource(Path(name).name, read_text(Path(f"{file}.py")), function)
    path = Path(name)
    if path.suffix in ("", ".py"):
        raise InvalidError(
            "bad_game",
            "A game is trade, scarcity, surplus, a CSV or JSON file, or FILE.py:FUNCTION; not "
            f"{path.name!r}.",
        )
    game = read_game(path)
    return GameSource(path.name, repr(read_document(path)), fixed=game)
