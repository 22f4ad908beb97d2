"""Reading a game from a file, in whichever form it has."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from restake.games._files.forms import ORDERS, GameFile
from restake.games._files.json import json_fields, read_json
from restake.games._files.rows import read_coalitions, read_vote
from restake.games._files.text import bad_game
from restake.games._files.vectors import read_vector
from restake.games._game import Game, Kind
from restake.games._numbers import Number
from restake.primitives.errors import InvalidError
from restake.tables import Document, TableError, read_document

__all__ = ["GameFile", "read_game", "read_game_file"]


def read_game(
    path: str | PathLike[str],
    *,
    kind: Kind | None = None,
    decimal_mark: str | None = None,
    quota: Number | str | None = None,
    order: str | None = None,
) -> Game:
    """Read an exact game from a table, a workbook, a vector or JSON. See docs/files.md.

    `kind` overrides the file's. `decimal_mark`, "." or ",", settles a value such as 1,000. With a `quota`,
    the file lists voters and their weights, and with an `order` it lists bare values. Values may have 100
    digits before the point, and their common denominator 120.
    """
    return read_game_file(path, kind=kind, decimal_mark=decimal_mark, quota=quota, order=order).game


def read_game_file(
    path: str | PathLike[str],
    *,
    kind: Kind | None = None,
    decimal_mark: str | None = None,
    quota: Number | str | None = None,
    order: str | None = None,
) -> GameFile:
    """Read a game as `read_game` does, and say in which order or under which quota."""
    if decimal_mark not in (None, ".", ","):
        raise bad_game(f"The decimal mark is '.' or ',', not {decimal_mark!r:.60}.")
    if order not in (None, *ORDERS):
        raise bad_game(f"The order is one of {', '.join(ORDERS)}; not {order!r:.60}.")
    if quota is not None and (order or kind == "cost"):
        raise bad_game("A quota makes a vote, which has neither an order nor costs.")
    try:
        document = read_document(path)
        if _is_json(Path(path), document):
            return _from_json(document, kind, quota, order)
        if quota is not None:
            return _plausible(read_vote(document, quota, decimal_mark))
        vector = read_vector(document, order, kind or "profit", decimal_mark)
        return vector or read_coalitions(document, kind, decimal_mark)
    except OSError as error:
        raise InvalidError("unreadable_file", f"Cannot read {Path(path)}: {error.strerror}.") from None
    except TableError as error:
        raise bad_game(str(error)) from None


def _is_json(file: Path, document: Document) -> bool:
    """A row such as {A,B};10 does not end with a bracket, and MATLAB's [0 0 1] has no commas."""
    if not isinstance(document, str):
        return False
    text = document.strip()
    is_bracketed = text.startswith(("{", "[")) and text.endswith(("}", "]"))
    is_spaced = "," not in text and re.match(r"\[\s*[-\d./]+[\s;]+[-\d]", text)
    return file.suffix.lower() in (".json", ".jsonl", ".ndjson") or (is_bracketed and not is_spaced)


def _from_json(text: Document, kind: Kind | None, quota: Number | str | None, order: str | None) -> GameFile:
    fields = json_fields(text)
    if quota is not None and fields.keys() == {"values"} and isinstance(fields["values"], Mapping | list):
        fields = {"weights": fields["values"]}
    given = {"kind": kind, "quota": quota, "order": order}
    read = read_json(fields | {name: value for name, value in given.items() if value is not None})
    if (order and not read.order) or (quota is not None and read.quota is None):
        raise bad_game(
            "An order is for a bare list of values and a quota for weights, which this file lacks."
        )
    return read if quota is None else _plausible(read)


def _plausible(vote: GameFile) -> GameFile:
    """A quota of 2/3 among whole seats is meant as a share, and as a weight would let anyone win alone."""
    game = vote.game
    if vote.quota and vote.quota < 1 and all(game.value([voter]) for voter in game.players):
        raise bad_game(
            f"A quota of {vote.quota} lets any voter win alone. Give a weight out of {vote.total_weight}, "
            "or a share such as 66.7%."
        )
    return vote
