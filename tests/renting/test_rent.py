"""`client.rent`, and the commands round it."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import msgspec
import pytest
from eth_account import Account

from restake import wire
from restake.agent.config import Pricing
from restake.agent.pricing import Bidder
from restake.agent.runners.dev import DevRunner
from restake.client import ConflictError, InvalidError
from restake.client.support.ssh import make_key, public_key_file
from restake_api.cli.support.statement_csv import write_csv
from restake_api.runtime.keys import read_key
from tests.live import Users, eventually
from tests.refusals import refused
from tests.renting.hosts import Host, needs_sshd

needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="OpenSSH is not installed")


@pytest.fixture(scope="module")
def shared_host(market):
    with Users(market.url) as users:
        yield Host(users, DevRunner())


@pytest.fixture
def host(shared_host):
    eventually(lambda: shared_host.provider.offers.get(shared_host.offer.id).free_gpus)
    return shared_host


@pytest.fixture
def buyer(users):
    """However a test ends its renting, it must leave no order open and no lease running."""
    buyer = users.user("100")
    yield buyer
    assert {order.state for order in buyer.orders.list()} <= {"filled", "cancelled"}
    assert {lease.state for lease in buyer.leases.list()} <= {"closing", "settled", "voided"}


@needs_ssh
def test_a_script_copies_runs_and_extends(host, buyer, tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "in.txt").write_text("gpu")
    with host.rent(buyer) as lease:
        lease.upload(tmp_path / "job")
        lease.run("tr a-z A-Z < job/in.txt > out.txt")
        lease.download("out.txt", tmp_path)
        assert lease.run(["echo", "$HOME; id"], capture_output=True).stdout == b"$HOME; id\n"
        terminal = subprocess.run(f"{lease.ssh} -tt", shell=True, input=b"tty; exit 3\n", capture_output=True)
        assert (terminal.returncode, b"/dev/" in terminal.stdout) == (3, True)
        assert lease.extend(0.5).duration_s == 5400
    assert (tmp_path / "out.txt").read_text() == "GPU"
    assert (lease.lease.end_reason, lease._key.exists()) == ("closed", False)


def fail(*_):
    raise KeyboardInterrupt


def terminate(*_):
    assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize(("leave", "seen"), [(fail, KeyboardInterrupt), (terminate, SystemExit)])
def test_any_exit_closes_the_lease_even_while_it_opens(host, buyer, leave, seen):
    with pytest.raises(seen):
        host.rent(buyer, progress=leave)
    assert buyer.account.get().available == 100 * 10**6
    eventually(lambda: host.provider.offers.get(host.offer.id).free_gpus)
    with pytest.raises(seen), host.rent(buyer):
        leave()
    assert [lease.ended_by for lease in buyer.leases.list()] == ["buyer", "buyer"]
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@needs_sshd
def test_the_end_is_announced_in_python_in_the_cli_and_on_the_machine(
    users, buyer, laptop, sshd, tmp_path, caplog
):
    laptop.sign_in_as(buyer)
    with Host(users, sshd).rent(buyer, hours=0.2) as lease:
        assert "and its data is then erased" in eventually(lambda: caplog.text)
        assert f"restake lease extend {lease.id}" in laptop("lease list").stderr
        said = tmp_path / "leases" / str(lease.id) / "warnings"
        assert "this lease ends in" in eventually(lambda: said.exists() and said.read_text())


class Broken(DevRunner):
    async def open(self, grant):
        raise OSError("no space \x1b[2J left")


def test_a_machine_that_does_not_open_costs_nothing_and_the_next_is_tried(users, host, buyer):
    Host(users, Broken(), price="1", region=host.region)
    quoted, states = [], []
    with host.rent(
        buyer, confirm=lambda q: not quoted.append(q.price), progress=lambda s: states.append(s.state)
    ):
        assert quoted == [1_000_000, 3_600_000]
        assert [state for state in states if state in ("voided", "active")] == ["voided", "active"]
    assert list(buyer.offers.search(f"region={host.region} price<2")) == []
    Host(users, Broken(), price="1", region=host.region)
    with refused("did_not_open", ConflictError, match=r"said: no space \[2J left. Nothing was paid"):
        host.rent(buyer, max_price="2", wait_s=0)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"confirm": lambda _: True}], ids=["queued", "confirming"])
def test_six_callers_on_two_gpus_all_run(users, options):
    host = Host(users, DevRunner())
    Host(users, DevRunner(), region=host.region)
    buyers = [users.user("100") for _ in range(8)]

    def job(buyer):
        with host.rent(buyer, wait_s=60, **options) as rental:
            return rental.id

    with ThreadPoolExecutor(6) as pool:
        with host.rent(buyers.pop()), host.rent(buyers.pop()):
            jobs = []
            for buyer in buyers:
                jobs.append(pool.submit(job, buyer))
                eventually(lambda buyer=buyer: list(buyer.orders.list()))
        lease_ids = [each.result() for each in jobs]
    assert len(set(lease_ids)) == 6
    assert options or lease_ids == sorted(lease_ids)


def test_a_queued_caller_follows_its_order_past_a_machine_that_does_not_open(users, host, buyer):
    Host(users, Broken(), price="1", region=host.region)
    with host.rent(buyer) as rental:
        assert rental.lease.price == 3_600_000
        assert [lease.state for lease in buyer.leases.list()] == ["active", "voided"]
        assert len(list(buyer.orders.list())) == 1


@pytest.mark.slow
def test_three_cheapest_hosts_that_do_not_start_leave_the_book_and_the_first_rent_succeeds(
    users, host, buyer, laptop
):
    for _ in range(3):
        Host(users, Broken(), price="1", region=host.region)
    laptop.sign_in_as(buyer)
    lease = laptop.json(f"rent --gpu cpu --hours 1 --max-price 4 --region {host.region} --yes")
    assert [each.state for each in buyer.leases.list()] == ["active", "voided", "voided", "voided"]
    assert list(buyer.orders.list())[-1].automatic  # Which is what gives it a place in the queue.
    assert laptop.json(f"offers region={host.region}") == []
    buyer.leases.close(lease["id"])


def test_a_buyer_who_has_given_up_too_many_leases_is_told_so(host, buyer, monkeypatch):
    monkeypatch.setattr("restake.leases.opening.MOST_ABANDONED", 0)
    with refused("too_many_abandoned", ConflictError, match="Try again later"):
        host.rent(buyer)


def test_with_no_offer_a_providers_bid_is_taken(users, buyer):
    host = Host(users, DevRunner(), price=None)
    host.stop()
    host.agent_options["bidder"] = Bidder(host.provider, Pricing("6", floor="2"))
    host.start()
    with host.rent(buyer, wait_s=90) as lease:
        assert lease.lease.price == 5_000_000


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"max_price": "1"}, "no_supply", r"Nothing on offer fits.*3\.6 TOK"),
        ({"hours": 100}, "insufficient_funds", "360 TOK"),
        ({"confirm": lambda _: False}, "declined", "Nothing was rented"),
        ({"hours": float("nan")}, "bad_duration", "not a length of time"),
        ({"idle_minutes": 367 * 24 * 60}, "bad_duration", "to be idle for"),
        ({"image": "--privileged"}, "bad_request", "image"),
    ],
)
def test_a_refusal_names_its_cause_and_holds_no_money(host, buyer, options, code, cause):
    with refused(code, (ConflictError, InvalidError), match=cause):
        host.rent(buyer, wait_s=0, **options)
    assert list(buyer.leases.list()) == []


def test_a_private_key_is_never_sent(host, buyer, tmp_path):
    public = make_key(tmp_path / "key")
    assert public_key_file(tmp_path / "key") == public
    public.unlink()
    with refused("bad_ssh_key", InvalidError, match="That is a private key"):
        host.rent(buyer, ssh_key=tmp_path / "key")


@pytest.mark.parametrize(
    "text",
    [
        {"host": "-oProxyCommand=id"},
        {"host": "a\n    LocalCommand id"},
        {"host": "a\n"},
        {"host": "%d"},
        {"host": "$(id)"},
        {"user": "-F/x"},
        {"user": "a`id`"},
        {"host_key": "ssh-ed25519 AAAA\n* ssh-ed25519 BBBB"},
    ],
)
def test_a_providers_text_cannot_become_an_ssh_option(text):
    fine = {"host": "gpu.example", "port": 22, "user": "root", "host_key": "ssh-ed25519 AAAA"}
    assert wire.decode(wire.encode(fine), wire.Access).host == "gpu.example"
    with pytest.raises(msgspec.ValidationError):
        wire.decode(wire.encode(fine | text), wire.Access)


def test_login_imports_a_key_from_a_file_and_keeps_it_encrypted(users, laptop, tmp_path, monkeypatch):
    monkeypatch.setattr("eth_keyfile.keyfile.get_default_work_factor_for_kdf", lambda _: 2)
    wallet = Account.create()
    secret = wallet.key.hex()
    assert laptop(f"login {users.url} --import-key {secret}").exception.code == "key_in_arguments"
    (tmp_path / "key").write_text(f"0x{secret}\r\n")
    account = laptop.json(f"login {users.url} --import-key {tmp_path}/key", RESTAKE_PASSWORD="sesame")
    assert account["address"] == wallet.address
    keystore = laptop.home / "keystore.json"
    assert (secret in keystore.read_text(), keystore.stat().st_mode & 0o777) == (False, 0o600)

    laptop("deposit 12.5")
    laptop("withdraw 2")
    rows = list(csv.DictReader(io.StringIO(laptop("statement --csv").stdout)))
    assert [(row["reason"], row["to"], Decimal(row["amount"]), Decimal(row["change"])) for row in rows] == [
        ("withdrawal", "withdrawing", 2, 0),
        ("deposit", "available", Decimal("12.5"), Decimal("12.5")),
    ]
    laptop("logout")
    assert laptop("balance").exception.code == "no_token"


def test_signing_out_everywhere_ends_every_session_and_no_key(users, laptop):
    wallet = Account.create()
    here, there, lost = (users.user(wallet=wallet) for _ in range(3))
    key = here.keys.create("script", ["buy"]).token
    laptop.sign_in_as(here)
    laptop("logout")
    laptop.sign_in_as(here)
    assert laptop("logout --everywhere").exception.code == "bad_token"
    assert lost.account.get().address == wallet.address
    laptop.sign_in_as(there)
    laptop("logout --everywhere")
    assert laptop("balance", RESTAKE_TOKEN=lost.token).exception.code == "bad_token"
    assert laptop.json("balance", RESTAKE_TOKEN=key)["address"] == wallet.address


def test_a_keystore_with_a_slip_in_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RESTAKE_PASSWORD", "sesame")
    keystore = Account.encrypt(bytes([1] * 32), "sesame", iterations=2)
    keystore["crypto"]["kdfparams"]["n"] = 2.0
    (tmp_path / "key").write_text(json.dumps(keystore))
    with refused("bad_keystore", InvalidError, match="Cannot read the keystore"):
        read_key(tmp_path / "key")


@pytest.mark.parametrize(
    ("note", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t@x", "' @x"),
        ("a;=1", "a;'=1"),
        ('a, "b"\r\nc', 'a, "b"  c'),
        ("a - b", "a - b"),
    ],
)
def test_a_statement_holds_exact_amounts_and_no_formulas(note, cell):
    asset, out = wire.Asset("USDFC", 18), io.StringIO()
    entry = wire.JournalEntry(
        1, 0, asset, wire.Amount(10**24 + 1), "me", "escrow", "them", "available", "payment", 7, note
    )
    write_csv([entry], "me", out)
    amount = "1000000.000000000000000001"
    assert list(csv.reader(io.StringIO(out.getvalue())))[1:] == [
        ["1", "1970-01-01T00:00:00Z", "payment", "7", "escrow", "them", amount, f"-{amount}", "USDFC", cell]
    ]
