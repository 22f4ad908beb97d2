"""The market from the command line, against a real server, agent and proof."""

import re
import subprocess
import sys

import pytest
import typer

from restake.agent.config import Pricing
from restake.agent.pricing import Bidder
from restake_api.cli import app
from tests.engine_harness import SSH_KEY
from tests.live import eventually


def commands(group, path=""):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{path}{name} ") if hasattr(command, "commands") else [(path + name, command)]
        )


def test_every_command_has_json():
    lacking = [
        name
        for name, command in commands(typer.main.get_command(app))
        if not any("--json" in option.opts for option in command.params)
    ]
    assert lacking == ["gpu"]  # It hands its arguments on, and its own commands have it.


def flags():
    for name, command in commands(typer.main.get_command(app)):
        yield from ((name, each) for each in command.params if each.opts[0].startswith("--"))


def test_every_yes_has_its_short_form():
    assert [name for name, flag in flags() if "--yes" in flag.opts and "-y" not in flag.opts] == []


def test_the_help_of_every_duration_flag_names_its_unit():
    units = {"hours": "hours", "max_hours": "hours", "expires": "hours", "days": "days"}
    units |= {"notice": "minutes", "idle": "minutes", "wait": "seconds", "bidding": "seconds"}
    lacking = [
        (name, flag.name)
        for name, flag in flags()
        if flag.name in units
        and not flag.is_flag
        and not re.search(units[flag.name], flag.help, re.IGNORECASE)
    ]
    assert lacking == []


def test_help_loads_nothing_heavy():
    code = "import sys, restake_api.cli; print(*sorted(sys.modules))"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded & {"torch", "numpy", "sqlalchemy", "litestar", "httpx", "web3", "eth_account"} == set()


@pytest.mark.slow
def test_an_offer_from_publication_to_a_verified_epoch(live, person):
    client = live.provider()
    live.agent(client)
    machine = live.machine(client).id
    provider, buyer, operator = person(client), person(live.user()), live.operator()
    offer = provider(f"offer publish {machine} 4")["id"]
    assert provider(f"offer reprice {offer} '3.6 TOK'")["price"] == "3600000"
    assert "3.6 TOK/GPU-h" in buyer.reads(f"offers 'gpu=cpu count>=1 price<4 machine={machine}'")
    assert "Did you mean price?" in buyer.fails("offers 'prize<3'")
    take = f"offer take {offer} --hours 1 --max-price 3.6"
    assert "needs 3.6 TOK, but the available balance is 0 TOK" in buyer.fails(take)
    buyer("deposit 10")
    lease = buyer(take)["id"]
    eventually(lambda: buyer(f"lease show {lease}")["verified_seconds"])
    buyer(f"lease complain {lease} 'Too slow.'")
    eventually(lambda: buyer(f"lease show {lease}")["state"] == "settled")
    receipt = buyer(f"lease receipt {lease}")
    billed_s = sum(s["ends_at"] - s["starts_at"] for s in receipt["stretches"] if s["proof_id"])
    assert int(receipt["lease"]["paid"]) == 1000 * billed_s == 10_000_000 - int(buyer("balance")["available"])
    assert buyer("key create both --scope buy,sell")["scopes"] == ["buy", "sell"]
    assert provider("provider record")["leases_ended"] == {"complaint": 1}
    (buyer.folder / "f.json").write_text(
        '{"finding": {"tool": "power", "summary": "A line.", "details": {}}}'
    )
    buyer(f"finding attach f.json --lease {lease}")
    epoch = operator.admin.close_epoch()
    eventually(lambda: operator.epochs.get(epoch.id).report)
    assert buyer(f"rewards verify {epoch.id}")["verified"]
    for line in (
        f"lease receipt {lease}",
        f"lease proofs {lease}",
        "rewards list",
        f"rewards epochs {epoch.id}",
    ):
        assert "None." not in buyer.reads(line)
    for line in ("finding list", f"provider machines {machine}", "provider bindings", "offer list", "events"):
        assert "None." not in provider.reads(line)


def test_an_order_is_bid_on_by_the_agents_rule_and_accepted(live, person):
    client, buyer = live.provider(), person(live.user("10"))
    order = buyer("order place --gpu H200,cpu --hours 1 --max-price 2 --region mars")
    assert order["obstacles"] != []
    assert buyer(f"order cancel {order['id']}")["state"] == "cancelled"
    live.agent(client, bidder=Bidder(client, Pricing(price="3", floor="1.5")))
    below_floor, order = (
        buyer(f"order place --gpu cpu --hours 1 --max-price {p}")["id"] for p in ("1.4", "2")
    )
    [quote] = eventually(lambda: buyer(f"order quotes {order}"))
    assert (quote["price"], buyer(f"order quotes {below_floor}")) == ("2000000", [])
    lease = buyer(f"order accept {order} --bid {quote['bid_id']}")
    assert (lease["order_id"], person(client)("bid list")[0]["state"]) == (order, "won")
    buyer(f"lease close {lease['id']}")


@pytest.mark.parametrize("live", ["sqlite"], indirect=True)
def test_a_provider_keeps_time_and_takes_its_gpus_back(live, person):
    client, buyer = live.provider(), person(live.user("10"))
    live.agent(client)
    provider, machine = person(client), live.machine(client).id
    assert "'mon-fri' is not a day" in provider.fails(
        f"provider add-weekly-duty {machine} mon-fri 2:00 3:00 UTC"
    )
    duty = provider(f"provider add-weekly-duty {machine} sat,Sunday 2:00 04:30 Europe/Berlin")
    assert duty["weekly"] == {
        "days": ["sat", "sun"],
        "start": "02:00",
        "end": "04:30",
        "zone": "Europe/Berlin",
    }
    assert provider(f"provider remove-duty {machine} {duty['id']}")["calendar"] == []
    offer = provider(f"offer publish {machine} 1 --notice 10")["id"]
    (buyer.folder / ".ssh/id_ed25519.pub").unlink()  # One is made, as by `rent`.
    lease = buyer(f"offer take {offer} --hours 1 --max-price 1")["id"]
    assert (buyer.folder / "id_ed25519.pub").exists()
    eventually(lambda: buyer(f"lease show {lease}")["state"] == "active")
    for slip in ("--accept-slash", f"{lease} --machine {machine}"):
        assert "--accept-slash needs a lease" in provider.fails(f"provider reclaim {slip}")
    assert "no machine 77" in provider.fails("provider reclaim --machine 77")
    [reclaimed] = provider("provider reclaim")
    assert reclaimed["reclaim_at"] - reclaimed["started_at"] >= 600
    assert provider(f"offer show {offer}")["state"] == "paused"
    buyer(f"lease close {lease}")


@pytest.mark.parametrize("live", ["sqlite"], indirect=True)
def test_a_reclaimed_machine_is_not_sold_again_by_its_agents_bids(live, person):
    client, _, offer = live.offer()
    buyer, provider = live.user("10"), person(client)

    def bids_after_an_order():
        order = buyer.orders.place("cpu", duration_s=60, max_price="3", ssh_key=SSH_KEY)
        Bidder(client, Pricing(price="2")).bid(offer.machine_id)
        return [bid for bid in client.bids.list() if (bid.order_id, bid.state) == (order.id, "open")]

    assert bids_after_an_order()
    assert f"Offer {offer.id} is paused" in provider.run("provider reclaim")[2]
    assert "open" not in {bid.state for bid in client.bids.list()}
    assert not bids_after_an_order()
    client.offers.resume(offer.id)
    assert bids_after_an_order()
    for order in list(buyer.orders.list()):
        buyer.orders.cancel(order.id)


@pytest.mark.parametrize("live", ["sqlite"], indirect=True)
def test_logout_does_not_pretend_to_end_a_key(live, person):
    holder = person(client := live.user())
    assert "'by' is not a scope: read, buy" in holder.fails("key create laptop --scope by")
    assert "-1.0 is not a length of time" in holder.fails("key create laptop --scope buy --days -1")
    holder.token = client.keys.create("laptop", ["buy"]).token
    assert "restake key revoke" in holder.fails("logout")


def test_the_operator_moves_money_only_through_the_journal(live, person):
    operator, client = person(), live.user()
    account = client.account.get().address
    (operator.folder / "operator.key").write_text(live.operator_wallet.key.hex())
    (operator.folder / "restake.toml").write_text(f'operator = "{live.operator_wallet.address}"')
    operator(f"admin credit {account} 5 tx-1")
    assert "recorded already" in operator.fails(f"admin credit {account} 5 tx-1")
    person(client)("withdraw 2")
    assert operator("admin books")["withdrawals"] == {account: "2000000"}
    assert operator(f"admin payout {account} 2 tx-2")["available"] == "3000000"
    assert [entry.reason for entry in client.account.journal()] == ["payout", "withdrawal", "deposit"]
    operator(f"admin suspend {account} 'Under review'")
    assert "Under review" in person(client).fails("withdraw 1")
    operator("admin pause Upgrading")
    assert "Upgrading" in person(live.user()).fails("order place --gpu cpu --hours 1 --max-price 1")
    assert operator("admin resume")["paused_reason"] is None
