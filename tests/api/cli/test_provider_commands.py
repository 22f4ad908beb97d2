"""A provider's earnings, removal and leaving, from the command line, with a real agent."""

import io

import pytest

from restake.trading import earnings
from restake_api.gateway import session
from tests.engine_harness import SSH_KEY
from tests.live import eventually


@pytest.mark.slow
def test_earnings_add_up_over_parts_and_leave_says_what_is_next(live, person, monkeypatch):
    monkeypatch.setattr(session, "RECHECK_S", 0.5)
    client, agent, offer = live.offer()
    provider, buyer = person(client), live.user("10")
    lease = buyer.offers.take(offer.id, duration_s=3600, max_price="3.6", ssh_key=SSH_KEY)
    eventually(lambda: len(buyer.leases.receipt(lease.id).payments) > 1)

    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    provider.fails("provider leave")
    assert client.offers.get(offer.id).state == "open"
    told = provider.reads("provider leave --yes")
    assert f"Lease {lease.id} on rig is guaranteed" in told
    assert "Keep the agent running" in told
    buyer.leases.close(lease.id)
    lease = buyer.leases.wait(lease.id, "settled")

    whole = provider("provider earnings")
    assert (int(whole["income"]), int(whole["fees"])) == (lease.paid - lease.fee, lease.fee)
    monkeypatch.setattr(earnings, "ROWS_A_PART", 1)
    assert provider("provider earnings") == whole
    assert provider("provider earnings --days 1")["machines"] == whole["machines"]
    assert "is not a length of time" in provider.fails("provider earnings --days -1")
    amount = client.asset.format(lease.paid - lease.fee).removesuffix(" TOK")
    assert f"`restake withdraw {amount}`" in provider.reads("provider earnings")

    departure = eventually(lambda: not (left := provider("provider leave --yes"))["needs_agents"] and left)
    assert "stop `restake agent`" in departure["next"][0]
    assert eventually(lambda: agent.error).code == "machine_removed"


def test_one_who_never_sold_has_nothing_left(live, person):
    nobody = person(live.user())
    assert "Nothing is left" in nobody.reads("provider leave --yes")
    assert nobody("provider earnings")["machines"] == []
    assert "no machine 999" in nobody.fails("machine remove 999")
