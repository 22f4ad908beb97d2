from itertools import product

import networkx as nx
import numpy as np
import pytest

from restake.games import Game
from restake.primitives.errors import InvalidError
from restake_simulations import thesis
from restake_simulations._inputs.settings import load_points
from restake_simulations._model.games import best_surplus
from restake_simulations._reports.words import where
from tests.refusals import refused
from tests.simulations.cases import SMALL
from tests.workbooks import xlsx

FEW = SMALL | {
    "seeds": 1,
    "supply.gpus": 12,
    "demand.jobs": 30,
    "thesis.buyers": [2],
    "thesis.ratios": [1, 2],
}


@pytest.fixture(scope="module")
def result():
    return thesis.run(FEW)


def test_the_scarcity_games_table(result):
    table = {
        (row["providers"], row["buyers"]): (
            *(round(100 * row[f"{side}_share"], 3) for side in ("providers", "buyers", "market")),
            row["shapley_in_core"],
        )
        for row in result.tables["unit_markets"]
    }
    assert table == {
        (1, 1): (33.333, 33.333, 33.333, True),
        (2, 1): (16.667, 41.667, 41.667, False),
        (2, 2): (31.667, 31.667, 36.667, True),
        (10, 10): (28.378, 28.378, 43.243, True),
        (20, 10): (2.494, 48.261, 49.245, False),
        (200, 100): (0.078, 49.939, 49.983, False),
    }


def test_each_claim_has_a_verdict_and_its_smallest_counterexample(result):
    verdicts = result.tables["verdicts"]
    failed = {row["game"]: row for row in where(verdicts, verdict="fails")}
    assert len(where(verdicts, verdict="holds")) == 7
    assert {row["claim"] for row in failed.values()} == {"shapley_in_core"}
    sizes = {game: (row["smallest_providers"], row["smallest_buyers"]) for game, row in failed.items()}
    assert sizes == {"scarcity": (2, 1), "surplus": (1, 1)}
    # Home work gains 30 and a trade 80. Shapley gives Filecoin 30/4, though the rest need none of it.
    assert failed["surplus"]["smallest_witness"].endswith("market} gain 3/32 of the total by leaving")
    assert "gain 1/12 of the total by leaving" in " ".join(result.findings)


def test_the_nucleolus_stays_in_the_core_where_the_others_leave_it(result):
    [spare] = where(result.table, game="scarcity", ratio=2)
    assert [spare[f"{split}_in_core"] for split in ("shapley", "nucleolus", "pro_rata")] == [0, 1, 0]
    assert spare["providers_share_nucleolus"] == 0


def test_the_surplus_game_is_the_best_matching():
    rng = np.random.default_rng(0)
    for *platforms, _ in product((0, 1), (0, 1), (0, 1), range(8)):
        filecoin, marketplace, market = platforms
        miners, hosts, here, there, work = rng.integers(4, size=5).tolist()
        prices = rng.integers(1, 20, 5).tolist()
        price = dict(zip(("miner", "host", "here", "there", "work"), prices, strict=True))
        count = {"miner": miners, "host": hosts, "here": here, "there": there, "work": work}
        graph = nx.Graph()
        for seller, buyer in product(("miner", "host"), ("here", "there", "work")):
            at_home = {("miner", "work"): filecoin, ("host", "there"): marketplace}.get((seller, buyer))
            if at_home or (market and buyer != "work"):
                for i, j in product(range(count[seller]), range(count[buyer])):
                    graph.add_edge((seller, i), (buyer, j), weight=price[buyer] - price[seller])
        best = sum(graph.edges[pair]["weight"] for pair in nx.max_weight_matching(graph))
        assert best_surplus([miners, hosts, here, there, *platforms], prices, work) == best


def test_ones_own_games(tmp_path):
    (tmp_path / "vote.csv").write_text("A,0\nB,0\nC,0\nA+B,1\nA+C,1\nB+C,1\nA+B+C,1\n")
    (tmp_path / "mine.py").write_text(
        "from restake.games import Game\n"
        "def crowded(providers, buyers, rng):\n"
        "    return Game.from_types(lambda p, b: min(p, b, 1), {'provider': providers, 'buyer': buyers})\n"
    )
    scenario = tmp_path / "scenario.toml"
    scenario.write_text('[thesis]\ngames = ["vote.csv", "mine.py:crowded"]\n')

    def additive(providers, buyers, rng):
        return Game.from_types(lambda p, b: p + b, {"provider": providers, "buyer": buyers})

    verdicts = thesis.run(scenario, changes=FEW, games={"additive": additive}).tables["verdicts"]
    assert [row["verdict"] for row in where(verdicts, game="vote.csv")] == ["holds", "holds", "fails"]
    assert [row["verdict"] for row in where(verdicts, game="additive")] == ["holds"] * 3
    [merging] = where(verdicts, game="mine.py:crowded", claim="superadditive")
    assert (merging["verdict"], merging["smallest_providers"], merging["smallest_buyers"]) == ("fails", 2, 2)
    with refused("bad_game", InvalidError, match="A game is trade, scarcity, surplus"):
        thesis.run({"thesis.games": "scarce"})


def test_a_game_may_be_one_sheet_of_a_workbook(tmp_path):
    sheets = {"pays": [["A", 1], ["B", 1], ["A+B", 3]], "loses": [["A", 1], ["B", 1], ["A+B", 1]]}
    (tmp_path / "games.xlsx").write_bytes(xlsx(**sheets))
    games = [f"{tmp_path}/games.xlsx#{sheet}" for sheet in sheets]
    verdicts = where(thesis.run(FEW | {"thesis.games": games}).tables["verdicts"], claim="superadditive")
    assert [(row["game"], row["verdict"]) for row in verdicts] == [
        ("games.xlsx#pays", "holds"),
        ("games.xlsx#loses", "fails"),
    ]


def test_a_scenario_file_may_list_its_games_with_commas(tmp_path):
    (tmp_path / "pair.csv").write_text("A,1\nB,1\nA+B,3\n")
    (tmp_path / "scenario.toml").write_text('[thesis]\ngames = "trade,pair.csv"\n')
    verdicts = thesis.run(tmp_path / "scenario.toml", changes=FEW).tables["verdicts"]
    assert [row["game"] for row in where(verdicts, claim="cohesive")] == ["trade", "pair.csv"]


def test_a_sweep_may_list_its_games_with_commas(tmp_path):
    (tmp_path / "scenario.toml").write_text('[sweep]\n"thesis.games" = ["trade,a.csv", "a.csv,b.csv"]\n')
    a, b = str(tmp_path / "a.csv"), str(tmp_path / "b.csv")
    points = load_points(tmp_path / "scenario.toml", {})
    assert [point.scenario.thesis.games for point in points] == [("trade", a), (a, b)]


def test_two_games_of_one_name_are_refused(tmp_path):
    for folder, together in (("old", 3), ("new", 1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pair.csv").write_text(f"A,1\nB,1\nA+B,{together}\n")
    games = [tmp_path / "old/pair.csv", tmp_path / "new/pair.csv"]
    with refused("bad_game", InvalidError, match="Two games are called 'pair.csv'"):
        thesis.run(FEW | {"thesis.games": games})
