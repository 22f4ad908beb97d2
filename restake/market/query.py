"""The search language: terms such as `gpu=H100 count>=2 price<3`, all of which must hold."""

import difflib
import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from restake.primitives.clock import SECONDS_PER_HOUR
from restake.primitives.errors import InvalidError

MAX_TERMS = 32

ORDERED: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
NAMES = ("gpu", "region", "provider", "home")
FLAGS = ("nvlink", "interruptible", "timed_pulses", "confirmed", "attested")
FIGURES = ("tops", "bandwidth", "memory_gib")
NUMBERS = (
    "count",
    "price",
    "hours",
    "vram",
    "cpus",
    "ram",
    "disk",
    "driver",
    "machine",
    "reliability",
    *FIGURES,
)
FIELDS = NAMES + FLAGS + NUMBERS

_MEMORY = "vram (nominal GB) or memory_gib (proved)"
# What other markets call the same things.
_KNOWN_AS = {
    "gpu_name": "gpu",
    "class": "gpu",
    "gpu_class": "gpu",
    "model": "gpu",
    "num_gpus": "count",
    "gpus": "count",
    "dph": "price",
    "cost": "price",
    "duration": "hours",
    "gpu_ram": _MEMORY,
    "flops": "tops",
    "total_flops": "tops",
    "gb_per_s": "bandwidth",
    "gpu_mem_bw": "bandwidth",
    "memory": _MEMORY,
    "cpu_ram": "ram",
    "disk_space": "disk",
    "geolocation": "region",
    "machine_id": "machine",
    "spot": "interruptible",
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TERM = re.compile(r"""\s*(\w+)\s*(<=|>=|!=|==|=|<|>)\s*(?:"([^"]+)"|'([^']+)'|([^\s"'<>=!]+))(?=\s|$)""")


class Term(NamedTuple):
    """One comparison of a query, such as `count>=2`."""

    field: str
    op: str
    value: str


def parse_query(text: str) -> list[Term]:
    """Split a query into its terms, or refuse it with advice.

    >>> parse_query('gpu="RTX 4090" count >= 2')
    [Term(field='gpu', op='=', value='RTX 4090'), Term(field='count', op='>=', value='2')]
    """
    terms, text, position = [], text.strip(), 0
    while position < len(text):
        match = _TERM.match(text, position)
        if match is None or not match[0].strip().isprintable():
            raise _refusal(
                f"Cannot read {text[position:].strip()[:40]!r}. Write terms like gpu=H100 count>=2 price<3."
            )
        term = Term(match[1].lower(), match[2].replace("==", "="), match[3] or match[4] or match[5])
        _check(term)
        terms.append(term)
        position = match.end()
    if len(terms) > MAX_TERMS:
        raise _refusal(f"A query has at most {MAX_TERMS} terms.")
    return terms


def refuse_stray_filters(parameters: Iterable[str]) -> None:
    """Refuse a URL's parameter that is meant as a filter, such as `min_tops`. Others are ignored."""
    for name in parameters:
        if re.sub("^(min|max)_", "", name) in (*FIELDS, *_KNOWN_AS):
            raise _refusal(f"{name} is not a parameter. Filters go in q, as in q=tops>=400 attested=true.")


def _check(term: Term) -> None:
    if term.field not in FIELDS:
        near = difflib.get_close_matches(term.field, [*FIELDS, *_KNOWN_AS], n=1)
        hint = f"Did you mean {_KNOWN_AS.get(near[0], near[0])}? " if near else ""
        raise InvalidError(
            "unknown_field",
            f"There is no field {term.field[:40]!r}. {hint}The fields are {', '.join(FIELDS)}.",
        )
    if term.field not in NUMBERS and term.op not in ("=", "!="):
        raise _refusal(f"{term.field} takes = or !=, not {term.op}.")
    if term.field == "hours" and term.op not in ("=", ">=", ">"):
        raise _refusal("hours is how long you need, so it takes =, >= or >.")


def whole_number(term: Term) -> int:
    """Read a term's value as a whole number, or refuse it."""
    if not re.fullmatch("[0-9]{1,15}", term.value):
        raise _refusal(f"{term.field} takes a whole number, not {term.value[:40]!r}.")
    return int(term.value)


def least(terms: list[Term], field: str, read: Callable[[Term], int]) -> int:
    """Return the least value of a field that would meet the query.

    >>> least(parse_query("count>3 count<9"), "count", whole_number)
    4
    """
    floors = (term for term in terms if term.field == field and term.op in ("=", ">=", ">"))
    return max((read(term) + (term.op == ">") for term in floors), default=0)


def millionths(term: Term) -> int:
    """Read a proved figure, such as 400 or 22.5, in millionths."""
    if not re.fullmatch(r"[0-9]{1,7}(\.[0-9]{0,6})?|\.[0-9]{1,6}", term.value):
        raise _refusal(f"{term.field} takes a number such as 400 or 22.5, not {term.value[:40]!r}.")
    return int(Decimal(term.value) * 10**6)


def seconds(term: Term) -> int:
    """Return the least time that an `hours` term asks for."""
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{0,9})?|\.[0-9]{1,9}", term.value):
        raise _refusal(f"hours takes a number such as 1.5, not {term.value[:40]!r}.")
    return round(Decimal(term.value) * SECONDS_PER_HOUR) + (term.op == ">")


def per_mille(term: Term) -> int:
    """Read a share, such as 0.98 or 98%, in thousandths."""
    if not re.fullmatch(r"0?\.[0-9]{1,3}|0|1(\.0{1,3})?|([0-9]{1,2}(\.[0-9])?|100)%", term.value):
        raise _refusal(f"{term.field} takes a share such as 0.98 or 98%, not {term.value[:40]!r}.")
    return int(Decimal(term.value.removesuffix("%")) * (10 if term.value.endswith("%") else 1000))


def flag(term: Term) -> bool:
    """Return what a true-or-false field must be, with `!=` taken into account."""
    value = _TRUTH.get(term.value.lower())
    if value is None:
        raise _refusal(f"{term.field} is true or false, not {term.value[:40]!r}.")
    return value == (term.op == "=")


def _refusal(message: str) -> InvalidError:
    return InvalidError("bad_query", message)
