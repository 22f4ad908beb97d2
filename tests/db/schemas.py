"""Markets as past releases left them. Each file in released/ holds one, and is never edited.

When a schema is released, add its two files, without a chain and with one: python -m tests.db.schemas 0019
"""

import json
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from eth_account.messages import encode_defunct

from gpu_challenge import Proved
from restake import accounts, fleet, homes, jobs, leases, ledger, migrations, rewards, trading, webhooks, wire
from restake.db import connect
from restake.fleet.relays import Relay
from restake.ownership import statements
from restake.wire import Amount
from tests.chain.chain_harness import ChainHarness
from tests.chain.rough_node import RoughNode
from tests.engine_harness import HOUR, OPERATOR, PRICE, EngineHarness, FakeMachine, verdict
from tests.evidence.long_leases import DAY, KEY, files_in, prune
from tests.evm.contract_harness import ContractHarness
from tests.evm.nodes import embedded
from tests.jobs.scenes import Played

FOLDER = Path(__file__).with_name("released")
RELEASED = sorted(file.stem for file in FOLDER.glob("*.json"))
ON_CHAIN = "-chain"
_DIGITS = 78


def build(engine, revision):
    """Gives that revision's tables, each after those that it refers to."""
    with engine.connect() as connection:
        config = migrations._config()
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
    metadata = sa.MetaData()
    metadata.reflect(engine)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def dump(engine, tables):
    """Each table's column names, and then its rows, spelt the same on both databases."""

    def plain(value):
        if isinstance(value, bytes):
            return value.hex()
        return f"{int(value):0{_DIGITS}}" if hasattr(value, "as_tuple") else value

    with engine.connect() as connection:
        return {
            table.name: [
                table.columns.keys(),
                *sorted(([*map(plain, row)] for row in connection.execute(table.select())), key=repr),
            ]
            for table in tables
        }


def stored(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def fill(engine, name):
    """Make an empty database what that release left. Gives its tables."""
    revision = name.removesuffix(ON_CHAIN)
    tables, contents = build(engine, revision), stored(name)
    with engine.connect() as connection:
        for table in tables:
            names, *rows = contents[table.name]
            assert names == table.columns.keys(), f"The released revision {revision} has been edited"
            is_binary = [isinstance(column.type, sa.LargeBinary) for column in table.columns]
            for row in rows:
                pairs = zip(row, is_binary, strict=True)
                values = [bytes.fromhex(v) if binary and v is not None else v for v, binary in pairs]
                connection.execute(table.insert().values(dict(zip(names, values, strict=True))))
            if engine.name == "postgresql" and "id" in names:
                quoted = f'"{table.name}"'
                connection.exec_driver_sql(
                    f"SELECT setval(pg_get_serial_sequence('{quoted}', 'id'), max(id)) FROM {quoted}"
                )
    return tables


class AttestedMachine(FakeMachine):
    """Its chip signs each full proof. The file store takes the transcripts of its closing proofs alone."""

    def finish(self, proof, devices):
        outcomes = {}
        for device in devices:
            outcome = fleet.Outcome(device.gpu_class, verdict(None))
            if proof.purpose != "pulse":
                outcome = fleet.Outcome(
                    device.gpu_class, verdict(None, Proved(72, 900, 2500)), chip_id="c41b"
                )
            if proof.purpose in ("opening", "closing"):
                transcript = b"\0\xff%d" % proof.id
                unstored = transcript if proof.purpose == "opening" else b""
                outcome = outcome._replace(
                    transcript=unstored, transcript_sha256=sha256(transcript).hexdigest()
                )
            outcomes[device.id] = outcome
        self.harness.do(trading.finish_proof, proof, outcomes)


def _prune_an_attested_lease(harness, buyer, files):
    """A day later, its checks are packed, its payments merged, and its machine removed."""
    machine = AttestedMachine(harness, harness.provider(), "attested", ["H100-SXM"], wire.Claims())
    machine.connect()
    harness.machines[machine.id] = machine
    harness.settle_down()
    minimums = wire.Minimums(tops=800, attested=True)
    order = harness.order(buyer, placing={"minimums": minimums})
    accept = wire.Accept(offer_id=harness.offer(machine).id)
    lease = harness.do(trading.accept, buyer, order.id, accept)
    harness.run(25)
    harness.close(lease)
    harness.do(trading.remove_machine, machine.provider, machine.id)
    harness.jump(DAY + 1)
    harness.settle_down()
    prune(harness, files)
    return lease


def _interrupt_a_job(harness, buyer):
    """A second outage leaves a card that owes its guarantee, and a job that waits for one as cheap."""
    offer = harness.offer(machine := harness.machine(), PRICE // 2)
    job = Played(harness, buyer, max_price=offer.price, env={"SEED": "1"}, secrets=["HF_TOKEN"])
    job.save(jobs.Kind.SECRETS)
    job.start()
    job.report(1, "step 1\0\u00e9\n")
    job.save(jobs.Kind.CHECKPOINT)
    machine.disconnect()
    harness.run(5)
    machine.connect()
    harness.run(10)
    machine.disconnect()
    harness.run(80)


def _support(harness, lease):
    """A complaint that is answered with a refund, one that is open, and a deposit that is reversed."""
    for message in ("It was slow.", "And loud."):
        harness.do(trading.complain, lease.buyer, lease.id, wire.Complain(message))
    harness.do(trading.top_up_revenue, wire.TopUpRevenue(Amount(50), "Wire 1"))
    harness.do(trading.resolve_complaint, OPERATOR, 1, wire.Resolve("Sorry.", Amount(20)))
    harness.do(trading.credit, wire.RecordDeposit(lease.buyer, Amount(30), "Wire 2"))
    [deposit] = harness.read(ledger.list_transfers, "deposit", lease.buyer, None, 1).items
    harness.do(trading.reverse_transfer, deposit.id, wire.Reverse("Too much.", Amount(10)))


def _watch(harness, lease):
    """A watcher that has raised an alarm, an idle timer, and a webhook that failed to take the alarm."""
    hook = harness.do(webhooks.create_webhook, lease.buyer, wire.CreateWebhook("https://hooks.example/in"))
    key = harness.do(trading.create_watcher_key, lease.buyer, lease.id, wire.CreateWatcherKey())
    token = harness.do(leases.reveal_watcher_key, key).token
    harness.do(trading.take_report, lease.id, token, wire.WatcherReport("alarm", "Another tenant."))
    harness.do(webhooks.record_attempt, harness.do(webhooks.claim, hook.id), "It answered 500.")
    key = harness.do(trading.create_idle_key, lease.buyer, lease.id, wire.CreateIdleKey(HOUR))
    harness.do(leases.reveal_idle_key, key)


def live_a_while(harness, files):
    """A pruned lease, a job, a slash, a paid epoch, a running lease, an open order and more.

    test_upgrades.py goes on with the running lease, so that is the only one, the newest, and just begun.
    """
    harness.set_terms(pulse_s=200, payment_period_s=20, prune_after_s=1)
    buyer = harness.account(2**200)
    pruned = _prune_an_attested_lease(harness, buyer, files)
    harness.set_terms(payment_period_s=HOUR)
    _support(harness, pruned)
    _interrupt_a_job(harness, buyer)

    machine = harness.machine(2)
    offer = harness.offer(machine)
    broken = harness.open(offer, buyer=buyer)
    harness.run(200)
    harness.do(trading.reclaim_lease, machine.provider, broken.id, wire.Reclaim(accept_slash=True))
    harness.do(rewards.close_now)
    harness.settle_down()
    harness.close(harness.open(harness.offer(harness.machine(faults={"closing": "wrong_answer"}), 2 * PRICE)))
    harness.run(20)  # Its second wrong answer leaves a forfeit, for the next epoch.
    running, order = harness.open(offer, buyer=buyer), harness.order(buyer, placing={"lifetime_s": 60})
    harness.bid(order, machine)
    harness.do(trading.unstake, machine.provider, Amount(5))
    harness.do(
        trading.add_duty,
        machine.provider,
        machine.id,
        wire.AddDuty(harness.now + 9 * HOUR, harness.now + 10 * HOUR),
    )
    harness.do(
        lambda tx: accounts.once(tx, buyer, "key", "", lambda: ledger.request_withdrawal(tx, buyer, 7))
    )
    harness.do(accounts.require_same_market)
    harness.do(accounts.start_sign_in, buyer)
    challenge = harness.do(accounts.start_sign_in, KEY.address)
    signature = KEY.sign_message(encode_defunct(text=challenge.message)).signature.hex()
    harness.do(accounts.finish_sign_in, wire.FinishSignIn(challenge.nonce, signature))
    harness.do(accounts.create_key, buyer, wire.CreateKey("laptop", ["read"]))
    harness.do(statements.issue, machine.provider, wire.RequestStatement("f02000"))
    _watch(harness, running)
    harness.events(buyer)

    shared = harness.machine(provider=machine.provider, shares_post=True)
    weekly = wire.Weekly(["sun"], "22:00", "02:00", "Europe/Berlin")
    harness.do(trading.add_duty, machine.provider, shared.id, wire.AddDuty(weekly=weekly))
    finding = wire.AttachFinding("power", "Odd.", {"score": 0.5}, lease_id=running.id)
    harness.do(trading.attach_finding, buyer, finding)
    harness.do(homes.begin_upstream_order, "https://home.example", order.need, "bidding", order_id=order.id)
    relay = {"peer_url": "http://10.0.0.5", "buyer": buyer, "lease_id": running.id, "ticket": "ticket"}
    harness.do(lambda tx: tx.insert(Relay, server_id=harness.server_id, machine_id=machine.id, **relay))


def live_on_chain(harness):
    """A final payment, a published reward, a signed job, and a pending transfer, root and transaction."""
    buyer, offer = harness.account(), harness.offer()
    for finish in (harness.sync, harness.tick):
        harness.used(40, offer=offer, buyer=buyer)
        harness.sync()
        harness.do(rewards.close_now)
        harness.settle_down()
        finish()
    harness.used(offer=offer, buyer=buyer)
    harness.order(buyer, ["T4"], placing={"automatic": True, "authorisation": harness.authorise(buyer)})
    Played(
        harness, buyer, sent=False, authorisations=[harness.authorise(buyer, ends_at=harness.now + 2 * DAY)]
    )


def freeze(revision):
    with tempfile.TemporaryDirectory() as folder, embedded() as chain:
        tables = build(connect(f"{folder}/then.db"), revision)
        for url in (plain := f"{folder}/plain.db", on_chain := f"{folder}/chain.db"):
            migrations.upgrade(connect(url))
        live_a_while(EngineHarness(plain), files_in(f"{folder}/files"))
        live_on_chain(ChainHarness(on_chain, ContractHarness(chain), RoughNode(chain), None))
        write(revision, dump(connect(plain), tables))
        write(revision + ON_CHAIN, dump(connect(on_chain), tables))


def write(name, tables):
    lines = (
        f'"{table}": [\n  ' + ",\n  ".join(map(json.dumps, rows)) + "]" for table, rows in tables.items()
    )
    with (FOLDER / f"{name}.json").open("x") as file:
        file.write("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    freeze(sys.argv[1])
