"""What the SDK exports, and what it refuses before it asks a market."""

import inspect
import math
from types import SimpleNamespace
from typing import get_args

import pytest

import restake.client
from restake.client import Client, InvalidError, Rental
from restake.client._transport import Group
from tests.refusals import refused

NO_LENGTHS = [math.nan, math.inf, -math.inf, 1e308, -1e308, 10**400]


def named_in(annotation):
    yield annotation
    for part in get_args(annotation):
        yield from named_in(part)


def test_every_type_that_a_public_call_returns_is_exported():
    returned = {
        kind.__name__
        for owner in (Client, Rental, restake.client.ContractAccount, *Group.__subclasses__())
        for name, call in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
        for kind in named_in(inspect.signature(call).return_annotation)
        if inspect.isclass(kind) and kind.__module__.startswith("restake.")
    }
    assert returned >= {"Prices", "Extension", "IdleKey"}
    assert returned - {*restake.client.__all__} == set()


@pytest.mark.parametrize("length", NO_LENGTHS, ids=range(len(NO_LENGTHS)))
def test_what_is_no_length_of_time_is_refused(length):
    rental = Rental(None, SimpleNamespace(get=print), SimpleNamespace(id=1), None, None)
    with Client("http://127.0.0.1:8400") as client:
        client._api.http.close()  # Nothing may be sent.
        for purpose, call in {
            "rent for": lambda: client.rent("cpu", hours=length, max_price="1"),
            "wait for": lambda: client.rent("cpu", hours=1, max_price="1", wait_s=length),
            "be idle for": lambda: client.rent("cpu", hours=1, max_price="1", idle_minutes=length),
            "run for": lambda: client.jobs.submit("true", gpu="cpu", hours=length, max_price="1"),
            "extend by": lambda: rental.extend(length),
        }.items():
            with refused("bad_duration", InvalidError, match=f"not a length of time to {purpose}"):
                call()


@pytest.mark.parametrize(("hours", "duration_s"), [(0, 0), (1.5, 5400)])
def test_an_extension_may_add_time_or_only_money(hours, duration_s):
    def extend(lease_id, duration_s, budget):
        return SimpleNamespace(access=None, asked=(lease_id, duration_s, budget))

    rental = Rental(None, SimpleNamespace(get=print, extend=extend), SimpleNamespace(id=1), None, None)
    assert rental.extend(hours, budget="2").asked == (1, duration_s, "2")
