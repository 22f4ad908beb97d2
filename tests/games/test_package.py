import doctest
import re
import subprocess
import sys
from pathlib import Path

from restake import games

MANUAL = Path(__file__).parents[2] / "docs" / "games.md"


def test_importing_and_solving_a_small_game_loads_no_compiler_and_none_of_the_markets_libraries():
    script = """
import sys
from restake.games import *
analyze(Game.from_values([0, 0, 0, 0, 1, 1, 1]))
split_fees([Trade("p", "b", 3, "H100", 1)], rule="scarcity", supplies=[Supply("q", "H100", 1)])
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "restake.games" in loaded
    assert not loaded & {"torch", "web3", "sqlalchemy", "numba", "matplotlib", "networkx"}


def test_the_examples_run():
    manual = MANUAL.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(manual, {}, MANUAL.name, None, 0)
    for result in (doctest.DocTestRunner().run(examples), doctest.testmod(games)):
        assert result.attempted
        assert not result.failed


def test_the_manual_covers_every_public_name_and_attribute():
    classes = [kind for name in games.__all__ if isinstance(kind := getattr(games, name), type)]
    attributes = {name for kind in classes for name in (*vars(kind), *vars(kind).get("__annotations__", ()))}
    names = {*games.__all__, *(name for name in attributes if not name.startswith("_"))}
    assert names - set(re.findall(r"\w+", MANUAL.read_text(encoding="utf-8"))) == set()
