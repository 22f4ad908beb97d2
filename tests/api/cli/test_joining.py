"""`restake provider join`, with real signatures and a real proof on the CPU."""

import json
import re
import threading
import tomllib
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import typer
from msgspec.structs import replace

from restake.agent.config import Pricing, load_config
from restake.client import Client, ForbiddenError, InvalidError, NotFoundError
from restake.ownership import akash
from restake.ownership.filecoin import Key
from restake_api.cli.support import ssh_settings
from restake_api.devnet.lotus import Multisig
from tests.manual.reader import Reader
from tests.refusals import refused

pytestmark = pytest.mark.parametrize("live", ["sqlite"], indirect=True)

KEYS = [Key.generate(kind, "join") for kind in ("secp256k1", "bls", "delegated")]
NAMES = [key.address.format("devnet") for key in KEYS]
WORKER = Key.generate("bls", "worker")


@pytest.fixture
def wallet(monkeypatch):
    """Runs the printed `lotus wallet sign` line, and pastes its answer untidily."""

    def paste(question, **_):
        signer, message = re.search(r"lotus wallet sign (\S+) ([0-9a-f]+)\n", question).groups()
        [key] = (key for key in (*KEYS, WORKER) if key.address.format("devnet") == signer)
        return f"  0x{key.sign(bytes.fromhex(message)).hex()} "

    monkeypatch.setattr(typer, "prompt", paste)


def set_miner(live, miner, owner, **more):
    live.server.runtime.local_miners.node.set_miner(miner, owner=owner, worker=WORKER.address, **more)


def test_a_multisig_joins_over_several_runs(live, person, wallet):
    set_miner(live, "t0500", Multisig([key.address for key in KEYS], 2))
    provider = person(client := live.user())
    join = "provider join f0500 --yes --name rig"
    for _ in range(2):  # The same signer twice is still one.
        complaint = provider.fails(f"{join} --signer {NAMES[0]}")
        assert "1 of 2 signatures" in complaint
    assert "worker key alone is enough" in complaint
    provider(f"{join} --signer {NAMES[1]}")
    client.dev.faucet("1000")
    joined = provider(join)
    assert client.account.get().stake == 0
    config = tomllib.loads((provider.folder / "restake-agent/agent.toml").read_text())
    assert (config["miner"], config["devices"], joined["devices"]) == ("t0500", ["cpu"], ["cpu"])
    assert (provider.folder / "restake-agent/restake-agent.service").exists()
    assert [key.scopes for key in client.keys.list()] == [["agent"]]
    assert "restake key revoke" in provider.run(f"{join} --bids")[2]
    provider(join)  # It must not take bidding away again.
    assert len(list(client.keys.list())) == 2
    with Client(live.url, (provider.folder / "restake-agent/agent.token").read_text().strip()) as agent:
        with pytest.raises(NotFoundError):  # And not for want of the scope.
            agent.bids.place(1, 1, "1")
        with refused("missing_scope", ForbiddenError, match="lacks the scope 'funds'"):
            agent.account.withdraw("1")


@pytest.mark.slow
@pytest.mark.parametrize("with_a_token", [False, True], ids=["provider_join", "machine_join"])
def test_the_command_that_joining_a_dev_market_prints_starts_the_agent(live, person, with_a_token):
    provider = person(client := live.user())
    if with_a_token:
        provider("provider bind t0506")
        (provider.folder / "token").write_text(provider("machine token rig")["token"])
    join = f"machine join {live.url} --token-file token" if with_a_token else "provider join t0507 --yes"
    told = provider.reads(f"{join} --name rig --folder 'my rig'")
    assert "sudo" not in told
    assert "no isolation" in told
    with Reader(provider.folder) as shell:
        shell.start(re.search(r"^start +(.*)", told, re.MULTILINE)[1])
        assert [device.state for device in live.machine(client).devices] == ["ready"]


def test_a_real_markets_agent_is_started_and_stopped_through_systemd(live, person, monkeypatch):
    provider = person(live.user())
    (provider.folder / "token").write_text(provider("machine token rig")["token"])
    database = live.server.runtime.database
    monkeypatch.setattr(database, "terms", replace(database.terms, dev=False))
    joined = provider(f"machine join {live.url} --token-file token")
    assert re.fullmatch(r"sudo .* machine build-image --config .*agent\.toml", joined["build"])
    assert re.fullmatch(r"sudo systemctl enable --now .*restake-agent\.service", joined["start"])
    assert "sudo systemctl disable --now restake-agent" in provider("provider leave --yes")["next"][0]


def test_joining_signs_in_as_login_does(live, person, monkeypatch):
    monkeypatch.setattr("eth_keyfile.keyfile.get_default_work_factor_for_kdf", lambda _: 2)
    monkeypatch.setenv("RESTAKE_PASSWORD", "sesame")
    provider = person()
    monkeypatch.setenv("RESTAKE_HOME", str(provider.folder))
    (relay_token := ssh_settings._folder(live.url) / "token").parent.mkdir(parents=True)
    assert "`name`" in provider.fails("provider join independent --name 'my rig'")
    assert "only GPUs that have a home" in provider.fails("provider join independent")
    assert relay_token.read_text() == json.loads((provider.folder / "profile.json").read_text())["token"]


def test_a_failure_names_its_cause(live, person, wallet):
    set_miner(live, "t0501", KEYS[0].address, live_deadlines=range(48))
    provider = person(live.user("1000"))
    assert f"{NAMES[1]} is not the owner, worker or a control address of t0501" in provider.fails(
        f"provider join t0501 --signer {NAMES[1]}"
    )
    assert "There is no miner t0599" in provider.fails(f"provider join t0599 --signer {NAMES[0]}")
    assert "has no card 'GPU-x'" in provider.fails(f"provider join t0501 --signer {NAMES[0]} --device GPU-x")
    assert "Dedicate a card" in provider.fails("provider join t0501 --yes --shares-post")
    assert "only GPUs that have a home" in provider.fails("provider join independent")


@pytest.mark.parametrize("name", ["independent", "http://127.0.0.1/machines/1", "t09000000"])
def test_what_is_no_miner_never_enters_the_table_of_made_up_ones(live, name):
    with refused("not_a_miner_id", InvalidError):
        live.user().dev.add_miner(name, NAMES[0])


def test_the_providers_own_node_can_sign(live, person, monkeypatch):
    class Wallet(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            signature = WORKER.sign(b64decode(call["params"][1]), "raw")
            reply = {"result": {"Type": 2, "Data": b64encode(signature[1:]).decode()}}
            if (call["method"], self.headers["Authorization"]) != ("Filecoin.WalletSign", "Bearer signing"):
                reply = {"error": {"code": 1, "message": "missing permission to invoke 'WalletSign'"}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    set_miner(live, "t0502", KEYS[0].address)
    provider = person(live.user())
    with HTTPServer(("127.0.0.1", 0), Wallet) as node:
        threading.Thread(target=lambda: [node.handle_request() for _ in range(2)], daemon=True).start()
        bind = (
            f"provider bind t0502 --signer {WORKER.address} --lotus-url http://127.0.0.1:{node.server_port}"
        )
        assert "missing permission" in provider.fails(bind)
        monkeypatch.setenv("RESTAKE_LOTUS_TOKEN", "signing")
        assert provider(bind)["role"] == "worker"


def test_the_akash_signing_command(live, person):
    provider = person()
    (provider.folder / "key").write_text("0x" + "01" * 32 + "\r\n", encoding="utf-16")
    signed = provider("akash sign key 6869")
    assert akash.verify(akash.address_of(b64decode(signed["pub_key"]["value"])), b"hi", json.dumps(signed))
    (provider.folder / "key").write_text("abandon abandon")
    assert "64 hex digits" in provider.fails("akash sign key 6869")


def test_nothing_is_staked_on_a_host_with_no_gpu(live, person, monkeypatch):
    """A real market has no cpu class."""
    monkeypatch.delitem(live.server.runtime.database.gpu_classes, "cpu")
    provider = person(client := live.user("1000"))
    assert "no usable GPU" in provider.fails("provider join t0503 --yes")
    assert (client.account.get().stake, list(client.keys.list())) == (0, [])


def test_nothing_is_staked_on_a_host_that_fails_its_check(live, person):
    provider = person(client := live.user("1000"))
    provider("provider join t0504 --yes --name rig")
    settings = provider.folder / "restake-agent/agent.toml"
    settings.write_text(f"home_ram_gb = 100000\n{settings.read_text()}")
    assert "The home needs 100000 GB" in provider.fails("provider join t0504 --yes --name rig --price 1")
    assert client.account.get().stake == 0


@pytest.mark.slow
def test_joining_with_a_price_stakes_for_each_machines_bids_once(live, person):
    provider = person(client := live.user("1"))
    join = "provider join t0505 --yes --name rig --price 0.15 --max-hours 24"
    assert "--notice goes with --price" in provider.fails("provider join t0505 --notice 5")
    assert "Deposit 3.05 TOK" in provider.fails(join)
    client.dev.faucet("100")
    assert "Staked 4.05 TOK" in provider.run(join)[2]
    live.agent(client)
    live.machine(client)
    provider(join)
    assert client.account.get().stake == 4_050_000
    assert load_config(provider.folder / "restake-agent/agent.toml").pricing == Pricing("0.15")
    assert [key.scopes for key in client.keys.list()] == [["agent", "sell"]]
    assert 'its price is not "0.2"' in provider.fails(join.replace("0.15", "0.2"))
    provider(join.replace("rig", "other --folder other"))
    assert client.account.get().stake == 8_100_000
