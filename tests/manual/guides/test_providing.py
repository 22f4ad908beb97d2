"""docs/providing.md, word for word, for each kind of home. The agent runs as `join` set it up."""

import json
import re
import subprocess
import time
from base64 import b64decode
from contextlib import ExitStack

import pytest

from restake import wire
from restake.ownership import akash
from restake.ownership.filecoin import Key
from restake.primitives.clock import format_time
from restake_api.cli.support.money import money
from restake_api.gateway import session
from restake_api.runtime.settings import Akash, Settings
from tests.engine_harness import SSH_KEY
from tests.live import Users, eventually, serving
from tests.manual.reader import Reader, commands
from tests.ownership.conftest import akash_node

pytestmark = pytest.mark.slow

__all__ = ["akash_node"]

AKASH_KEY = bytes([1] * 32)
AKASH_ADDRESS = akash.address_of(b64decode(json.loads(akash.sign(AKASH_KEY, b""))["pub_key"]["value"]))


@pytest.fixture
def provider(sqlite_url, tmp_path, akash_node):
    """A reader who is signed in and has money. `client` is the same account."""
    settings = Settings(
        dev=True,
        network="devnet",
        port=0,
        database=sqlite_url,
        asset=wire.Asset("TOK", 6),
        akash=Akash(akash_node.url),
        terms={"independents": True},
    )
    with ExitStack() as stack:
        server = stack.enter_context(serving(settings))
        users = stack.enter_context(Users(server.url))
        client = users.user("1000")
        reader = stack.enter_context(
            Reader(tmp_path / "home", RESTAKE_URL=client.url, RESTAKE_TOKEN=client.token)
        )
        reader.users, reader.client = users, client
        yield reader


def join(reader, line, sign):
    """Paste what `sign` makes of the printed command, and agree to the cards."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        line, shell=True, cwd=reader.home, env=reader.variables, text=True, **streams
    ) as run:
        told = ""
        while not (asked := re.search(r"^  (\w+ \w+ sign .*)\n", told, re.MULTILINE)):
            told += (more := run.stdout.readline())
            assert more, told
        told += run.communicate(f"{sign(asked[1]).strip()}\n\n\n")[0]
    assert run.returncode == 0, told
    return told


def started(reader, joined, stake=0):
    """The machine, once the agent that `join` told how to start has passed a proof."""
    start = re.search(r"^start +(restake agent --dev .*)", joined, re.MULTILINE)[1]
    reader.agent = reader.start(f"env -u RESTAKE_TOKEN {start}")
    (machine,) = reader.client.machines.list()
    assert reader.client.account.get().stake == stake
    return reader.users.machine(reader.client, machine.name)


def test_a_miner_joins_sells_and_keeps_time(provider):
    client, worker = provider.client, Key.generate("bls")
    client.dev.add_miner("t01234", str(Key.generate().address), worker=str(worker.address))
    (line,) = commands(
        "docs/providing.md", "restake provider join f01234", {"https://market.example": client.url}
    )

    def lotus(command):
        assert command.startswith(f"lotus wallet sign {worker.address.format('devnet')} ")
        return worker.sign(bytes.fromhex(command.split()[-1])).hex()

    # With no signer named, a --dev market would make the miner up.
    machine = started(provider, join(provider, f"{line} --signer {worker.address}", lotus))
    assert (machine.resource, next(client.bindings.list()).role) == ("t01234", "worker")

    listed, *_ = provider.follow("docs/providing.md", "restake provider machines")
    assert "cpu ready" in listed
    assert client.account.get().stake == 67_500_000
    assert [(offer.price, offer.notice_s, offer.max_duration_s) for offer in client.offers.search()] == [
        (1_500_000, 600, 7 * 86400),
        (2_500_000, None, 86400),
    ]

    next_month = int(time.time()) + 30 * 86400
    provider.follow(
        "docs/providing.md", "restake provider add-duty", {"2027-01-31T22:00Z": format_time(next_month)}
    )
    calendar = client.machines.get(machine.id).calendar
    assert [(duty.starts_at, duty.ends_at) for duty in calendar if not duty.weekly] == [
        (next_month, next_month + 7200)
    ]
    assert [duty.weekly for duty in calendar if duty.weekly] == [
        wire.Weekly(["sat", "sun"], "22:00", "02:00", "Europe/Berlin")
    ]
    assert [offer.state for offer in client.offers.list()] == ["paused", "paused"]


def test_an_akash_provider_joins(provider, akash_node):
    akash_node.providers.add(AKASH_ADDRESS)
    (provider.home / "provider.key").write_text(f"{AKASH_KEY.hex()}\n")
    own = {"akash1qufa3xzrf34qvwyejkhvnc4psf49fftaw0asmh": AKASH_ADDRESS}
    line, sign = commands("docs/providing.md", "restake provider join akash1", own)

    def as_printed(command):
        assert command.replace("KEY_FILE", "provider.key").split()[:-1] == sign.split()[:-1]
        return provider.run(command.replace("KEY_FILE", "provider.key"))

    machine = started(provider, join(provider, line, as_printed))
    assert provider.client.offers.publish(machine.id, "1", max_stake="171").home == "akash"


def test_an_independent_joins(provider):
    machine = started(provider, provider.run("restake provider join independent", typed="\n\n"))
    assert provider.client.offers.publish(machine.id, "1", max_stake="171").home == "independent"


def test_a_provider_earns_removes_its_machine_comes_back_and_leaves(provider, monkeypatch):
    monkeypatch.setattr(session, "RECHECK_S", 0.5)
    client, buyer, page = provider.client, provider.users.user("10"), "docs/providing.md"
    assert client.market().version in provider.follow(page, "restake --version")[0]
    machine = started(provider, provider.run("restake provider join independent --yes"))
    offer = client.offers.publish(machine.id, "3.6", max_stake="600")
    lease = buyer.offers.take(offer.id, duration_s=3600, max_price="3.6", ssh_key=SSH_KEY)
    buyer.leases.wait(lease.id)
    assert f"Lease {lease.id} has" in provider.run(*commands(page, "restake machine remove"), status=1)
    eventually(lambda: buyer.leases.receipt(lease.id).stretches)
    buyer.leases.close(lease.id)
    lease = buyer.leases.wait(lease.id, "settled")

    text, as_json = provider.follow(page, "restake provider earnings")
    assert int(json.loads(as_json)["income"]) == lease.paid - lease.fee > 0
    assert re.search(f"lease income +{money(lease.paid - lease.fee, client.asset)}", text)
    provider.follow(page, "restake withdraw")
    assert client.account.get().withdrawing == 5_000_000

    provider.follow(page, "restake machine remove")
    assert eventually(provider.agent.poll) == 78
    restart = "env -u RESTAKE_TOKEN restake agent --dev --config restake-agent/agent.toml"
    assert "was removed" in provider.run(restart, status=78)
    rejoined = provider.run("restake provider join independent --yes")
    assert started(provider, rejoined, stake=600_000_000).id == machine.id

    (told,) = provider.follow(page, "restake provider leave")
    assert "600 TOK of stake comes back" in told
    assert eventually(provider.agent.poll) == 78
    assert all(key.revoked_at for key in client.keys.list())
