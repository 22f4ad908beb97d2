import json
import re
from decimal import Decimal
from fractions import Fraction

import pytest

from restake.games import analyze, game_from_json, read_game, read_game_file, shapley
from restake.primitives.errors import InvalidError
from tests.refusals import refused
from tests.workbooks import ods, xlsx

SHARES = {"A": Fraction(19, 4), "B": Fraction(23, 4)}


@pytest.fixture
def read(tmp_path):
    def read(content, name="game.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_game(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        'coalition,value\nA,1\nB,2\n"A,B",10.5\n',
        "coalition;value\r\nA;1\r\nB;2\r\nA+B;10,5\r\n",
        "A;1\nB;2\nB,A;10,5",
        "A,1\rB,2\rA;B,21/2\r",
        "Koalition\tWert\nA\t1\nB\t2\nA B\t1.05E+01\n",
        "sep=;\nMy game;;\n;;\n;Value (EUR);Coalition\n;1,00 €;A\n;2,00 €;B\n;10,50 €;A & B\n;;\n",
        "coalition,value\n{},0\n{A},1\n{B},2\n{A,B},10.5\n",
        "# saved by hand\nv(A) = 1\nv(B) = 2\nv(AB) = 10.5\n",
        'id,coalition,,value,note\n1,A,,1,alone\n2,B,,2\n3,"A, B",,$10.50,"both, at last"\n',
        "coalition,value\n\"('A',)\",1\n\"('B',)\",2\n\"('A', 'B')\",10.5\n",
        "```\n| coalition | value |\n| --- | --- |\n| A | 1 |\n| B | 2 |\n| A, B | 10.5 |\n```\n",
        "coalition,value\n,0\n A ,1\nB\u00a0,2\ncoalition,value\nA,B,10.5\n",
        "\x1b[32mA\x1b[0m,1\nB,2\nA+B,\uff11\uff10\uff0e\uff15\n",
        '{"A": 1, "B": 2, "A+B": 10.5}',
        '{"coalition": "A", "value": 1}\n{"coalition": "B", "value": 2}\n{"coalition": "A,B", "value": 10.5}',
    ],
)
def test_a_file_reads_however_it_was_saved(read, text):
    assert shapley(read(text)) == SHARES


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_names_with_spaces(read, encoding):
    game = read("Zoë Li;1\nAT&T;2\nZoë Li + AT&T;5\n".encode(encoding))
    assert shapley(game) == {"Zoë Li": 2, "AT&T": 3}


@pytest.mark.parametrize(
    ("cells", "options", "total"),
    [
        ("0,5|1.000", {}, 1000),
        ("0.5|1,000", {}, 1000),
        ("0|1 234 567,5", {}, Fraction(2469135, 2)),
        ("0|(2.5)", {}, Fraction(-5, 2)),
        ("0|1,000", {"decimal_mark": ","}, 1),
        ("0|1,000", {"decimal_mark": "."}, 1000),
        (f"0|{10**30}.1", {}, 10**30 + Fraction(1, 10)),
    ],
)
def test_numbers_are_read_exactly(read, cells, options, total):
    alone, together = cells.split("|")
    assert read(f"A;{alone}\nB;0\nA+B;{together}", **options).value(["A", "B"]) == total


def test_costs(read):
    assert read("coalition,cost\nA,1").kind == read("A,1", kind="cost").kind == "cost"
    assert read('{"A": 1}', kind="cost").kind == read('[{"coalition": "A", "cost": 1}]').kind == "cost"


THREE = "A,0\nB,0\nC,0\nA+B,1\nA+C,1\nB+C,1\nA+B+C,2\n"


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        (THREE.replace("A+C,1\n", ""), "missing_coalition", "A value is missing for {A, C}."),
        (THREE.replace("B,0\n", ""), "missing_coalition", "A value is missing for {B}."),
        (THREE + "B+A,1", "repeated_coalition", "Line 8: {B, A} is repeated (Line 4 has it too)"),
        (THREE + "Total,5", "missing_coalition", "Line 8: 'Total' is in no other coalition"),
        (THREE.replace("A+C", "a+C"), "bad_game", "Line 5: is 'a' the same player as 'A'"),
        (THREE.replace("A+C", "A+A"), "bad_game", "Line 5: {A, A} names a player twice"),
        (THREE.replace("A+C", "A++C"), "bad_game", "Line 5: the coalition 'A++C' has a member with no name"),
        (THREE.replace("A+C,1", "A+C,"), "bad_game", "Line 5: the value is missing"),
        (THREE.replace("A+C,1", "A+C,n/a"), "bad_game", "Line 5: the value 'n/a' is not a number"),
        (THREE.replace("A+C,1", "A+C,10,5"), "bad_game", "Line 5: 'A+C,10,5' has 3 cells"),
        (THREE + ",7", "empty_coalition", "Line 8: no player is named"),
        ("A;1\nB;2\nA+B;1,000", "bad_game", "Line 3: the value '1,000' is ambiguous"),
        ("A;1\nB;2\nA+B;1.250", "bad_game", "Line 3: the value '1.250' is ambiguous"),
        ("A;1.5\nB;2.5\nA+B;10,5", "bad_game", "Line 3: the value '10,5' does not fit"),
        ("coalition,profit,cost\nA,1,2", "bad_game", "Columns 2 and 3 could both be the value"),
        ("coalition,value\n", "bad_game", "no rows"),
        (b"PK\x03\x04", "bad_game", "Save it as CSV"),
        ('{"A": 1, "A": 2}', "repeated_coalition", "'A' is repeated"),
        ('{"A": 1 2}', "bad_game", "Line 1, column 9: this is not JSON"),
        ("[" * 10**5 + "]" * 10**5, "bad_game", "nested too deeply"),
    ],
    ids=lambda case: repr(case[-30:]),
)
def test_a_doubtful_row_is_named(read, text, code, message):
    with refused(code, InvalidError, match=re.escape(message)):
        read(text)


@pytest.mark.parametrize(
    "obj",
    [
        {"players": ["A", "B"], "values": [0, 1, 2, 10.5], "title": "Two firms"},
        {"Players": ["A", "B"], "Values": ["1", "2", "21/2"], "order": "size", "kind": None},
        {"coalitions": {"A": 1, "B": 2, "{A, B}": 10.5}},
        {"values": [{"coalition": ["A"], "value": 1}, {"members": "B", "worth": 2}, [["B", "A"], 10.5]]},
        {"dividends": {"A": 1, "B": 2, "A,B": 7.5}},
        {"A": Decimal("1.0"), "B": Decimal("0.2E+1"), "A,B": Decimal("10.50")},
        '{"A": 1, "B": 2, "A,B": 10.5}',
        b'\xef\xbb\xbf{"A": 1, "B": 2, "A,B": 10.5}',
    ],
)
def test_json_forms(obj):
    assert shapley(game_from_json(obj)) == SHARES


def test_a_decimal_keeps_every_digit():
    document = f'{{"A": {10**30}.1}}'
    for obj in (document, json.loads(document, parse_float=Decimal)):
        assert shapley(game_from_json(obj)) == {"A": 10**30 + Fraction(1, 10)}


def test_accents_are_one_spelling_in_a_name_and_left_alone_in_a_text_too_long_to_put_in_order():
    assert game_from_json({"Zoe\u0308": 1, "B": 2, "B,Zo\u00eb": 5}).players == ("Zo\u00eb", "B")
    pile = "a" + "\u0301\u0316" * 10**4
    assert game_from_json({pile: 1}).players == (pile,)


def test_json_votes_and_markets():
    assert shapley(game_from_json({"weights": {"x": 2, "y": 1, "z": 1}, "quota": 3}))["x"] == Fraction(2, 3)
    assert shapley(game_from_json({"sellers": [1], "buyers": [5]})) == {"seller-1": 2, "buyer-1": 2}


@pytest.mark.parametrize(
    ("obj", "code", "message"),
    [
        ([0] * 7, "bad_game", "Name the order"),
        ({"values": [0, 1], "knd": "cost"}, "bad_game", "Did you mean 'kind'?"),
        ({"values": [0, True]}, "bad_game", "Value 2: True is not a number"),
        ({"values": [0, "1,000"]}, "bad_game", "Value 2: '1,000' is not a number"),
        ({"values": [0, "1e999999999"]}, "bad_game", "is not a number"),
        ({"values": [0, Decimal("1e999999999")]}, "bad_game", "Value 2: 1E+999999999 is not a number"),
        ({"values": [0, Decimal("NaN")]}, "bad_game", "Value 2: NaN is not a number"),
        ({"values": [0, 1], "type": "cost"}, "bad_game", '"kind": "cost"'),
        (b'{"A": 1, "A": 2}', "repeated_coalition", "'A' is repeated"),
        (b'{"A": 1e-99999999999999999999999}', "bad_game", "a number too long"),
        pytest.param(b'{"A": %s}' % (b"9" * 5000), "bad_game", "a number too long", id="5000 digits"),
        ({"values": [0, 10**200]}, "bad_game", "over 100 digits"),
        ([0, *(f"1/{10**50 + k}" for k in range(3))], "bad_game", "common denominator"),
        ({"players": ["A"], "values": {"A": 1, "Z": 2}}, "bad_game", "'Z' is not one of the players"),
        ({"weights": [1, 2]}, "bad_game", "'quota'"),
        ({"values": [0, 1], "weights": [1]}, "bad_game", "exactly one"),
    ],
)
def test_bad_json_is_refused_with_its_cause(obj, code, message):
    with refused(code, InvalidError, match=re.escape(message)):
        game_from_json(obj)


@pytest.mark.parametrize(
    "obj",
    [
        [0] * 16,
        {"players": list("abcd"), "dividends": {"a": 1}},
        {"dividends": {"a,b,c,d": 1}},
        {"weights": [1] * 4, "quota": 1},
        {"sellers": [1, 2], "buyers": [3, 4]},
    ],
)
def test_the_player_limit_holds_in_every_form(obj):
    assert len(game_from_json(obj, max_players=4).players) == 4
    with refused("game_too_large", InvalidError, match="limit here is 3 players"):
        game_from_json(obj, max_players=3)


@pytest.mark.parametrize(
    "junk", [None, True, 1.5, -1, "", "x", [], [[]], [None], {}, {"": {}}, {"a": []}], ids=repr
)
def test_a_field_of_the_wrong_type_is_refused_or_analysed_and_never_a_crash(junk):
    bases = [
        {"players": ["a"], "values": [0, 1], "order": "size", "kind": "cost"},
        {"coalitions": {"a": 1}},
        {"dividends": {"a": 1}, "players": ["a"]},
        {"weights": [1], "quota": 1, "players": ["a"]},
        {"sellers": [1], "buyers": [2], "players": ["a", "b"]},
    ]
    outcomes = set()
    for obj in [junk, *bases, *(base | {field: junk} for base in bases for field in base)]:
        try:
            json.dumps(analyze(game_from_json(obj)).to_json(), allow_nan=False)
            outcomes.add("analysed")
        except InvalidError:
            outcomes.add("refused")
    assert outcomes == {"analysed", "refused"}


def test_a_workbook_is_read_exactly(read):
    rows = [["Coalition", "Value"], ["A", 1], ["B", 2], ["A, B", 10.5]]
    assert shapley(read(xlsx(game=rows))) == shapley(read(ods(rows))) == SHARES


@pytest.mark.parametrize(
    ("text", "quota"),
    [
        ("party,seats\nred,3\nblue,1\ngreen,1\nCDU/CSU,1\nTotal,6\n", 3),
        ("Partei;Sitze\nred;3\nblue;1\ngreen;1\nCDU/CSU;1\nGesamt;6\n", 3),
        ("party,seats\nAll seats,6\nred,3\nblue,1\ngreen,1\nCDU/CSU,1\n", 3),
        ("party,2025\nred,3\nblue,1\ngreen,1\nCDU/CSU,1\n", 3),
        ("red;3\nblue;1\ngreen;1\nCDU/CSU;1\n", "50%"),
        ("Rank,Party,Votes,Seats\n1,red,90,3\n2,blue,80,1\n3,green,70,1\n4,CDU/CSU,60,1\n", 3),
        ("name,weight\nred,0.5\nblue,1/6\ngreen,1/6\nCDU/CSU,1/6\n", "0.5"),
        ("name;weight\nred;0,9\nblue;0,3\ngreen;0,3\nCDU/CSU;0,3\n", "9/10"),  # In floats, 3 x 0.3 < 0.9.
        ('{"red": 3, "blue": 1, "green": 1, "CDU/CSU": 1}', 3),
        ('{"weights": {"red": 3, "blue": 1, "green": 1, "CDU/CSU": 1}, "quota": 6}', "50%"),
        (
            xlsx(seats=[["party", "seats"], ["red", 0.9], ["blue", 0.3], ["green", 0.3], ["CDU/CSU", 0.3]]),
            0.9,
        ),
    ],
    ids=range(11),
)
def test_a_quota_makes_a_vote_of_exact_weights(read, text, quota):
    small = dict.fromkeys(("blue", "green", "CDU/CSU"), Fraction(1, 12))
    assert shapley(read(text, quota=quota)) == {"red": Fraction(3, 4), **small}


@pytest.mark.parametrize(
    "text",
    [
        "N = 3\n0, 0, 0, 4, 5, 6, 9\n",
        "0,0,0,4,5,6,9",
        "value\n0\n0\n0\n4,0\n5\n6\n9\n",
        "0;0;0;4;5;6;9,0",
        "% MATLAB\nv = [0 0 0 4 5 6 9];\n",
        "[0 0 0 4 5 6 9]",
        "v <- c(0,0,0,4,5,6,9)\n",
        "[0, 0, 0, 4, 5, 6, 9]",
        "[1] 0 0 0 4 5 6 9\n",
        xlsx(game=[[0, 0, 0, 4, 5, 6, 9]]),
    ],
    ids=range(10),
)
def test_a_bare_vector_needs_its_order(read, text):
    assert list(shapley(read(text, order="size")).values()) == [2.5, 3, 3.5]
    with refused("bad_game", InvalidError, match="--order"):
        read(text)


@pytest.mark.parametrize(
    ("header", "row", "first"),
    [(",0", "{},{}", 0), ('"","x"', '"{}",{}', 1), ('"x"', '"{}" {}', 1), ("", "{}\t{}", 0)],
    ids=["pandas", "write.csv", "write.table", "no header"],
)
def test_row_numbers_beside_a_vector_are_not_values(read, header, row, first):
    rows = [row.format(*pair) for pair in enumerate([0, 0, 0, 0, 4, 5, 6, 9], first)]
    assert list(shapley(read("\n".join([header, *rows]), order="size")).values()) == [2.5, 3, 3.5]


def test_a_dash_is_no_seats_and_a_last_voter_that_could_be_a_total_is_pointed_out(tmp_path):
    (tmp_path / "seats").write_text("party,seats\nred,1\nblue,\u2013\ngreen,1\nYhteensä,2\n", "utf-8")
    read = read_game_file(tmp_path / "seats", quota=3)
    assert (read.total_weight, shapley(read.game)["blue"]) == (4, 0)
    assert "'Yhteensä' counts as a voter" in read.note


def test_the_order_that_was_assumed_is_told(tmp_path):
    for text, order in (("0 1 2 5", "binary"), ("[0, 1, 2, 5]", "binary"), ("1,1\n2,2\n12,5", None)):
        (tmp_path / "game").write_text(text)
        read = read_game_file(tmp_path / "game")
        assert (shapley(read.game), read.order) == ({"1": 2, "2": 3}, order)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("party,seats\nNew Left,40\nblue,35\n", {}, "--quota"),
        ("red,40\nblue,35\n", {"quota": "2/3"}, "lets any voter win alone"),
        ('{"red": 40, "blue": 35}', {"quota": "2/3"}, "lets any voter win alone"),
        ("red,40\nblue,35\n", {"quota": "half"}, "The quota is"),
        ("red,40\nred,35\n", {"quota": 50}, "Line 2"),
        ("party,2021,2025\nred,4,5\nblue,5,4\n", {"quota": 5}, "name one 'weight'"),
        ("red,40\nblue,35\n", {"quota": 50, "kind": "cost"}, "neither"),
        ("N = 4\n0 0 0 4 5 6 9", {"order": "size"}, "names 4 players"),
        ("N = 4\n0 0 0 0 4 5 6 9", {"order": "size"}, "names 4 players"),
        ("0 0 0 4 x 6 9", {"order": "size"}, "'x' is not a number"),
        ("0 0 1", {"order": "random"}, "one of"),
        ('{"A": 1}', {"order": "size"}, "bare list"),
    ],
)
def test_a_doubtful_vote_or_vector_is_refused(read, text, options, message):
    with refused("bad_game", InvalidError, match=message):
        read(text, **options)
