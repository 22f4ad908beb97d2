"""A database from each released schema upgrades whole. tests/db/test_database.py refuses a newer one."""

from contextlib import nullcontext

import pytest
import sqlalchemy as sa

from restake import accounts, admin, chain, evm, fleet, leases, ledger, migrations, rewards, wire
from restake.chain.accounts import cursor_of, domain_of
from restake.db import Numbered, Table, connect
from restake.primitives.errors import InvalidError
from tests.conftest import POSTGRES, postgres_database
from tests.db.schemas import ON_CHAIN, RELEASED, dump, fill, stored
from tests.engine_harness import HOUR, OPERATOR, EngineHarness, FakeMachine
from tests.refusals import refused


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres" and not POSTGRES:
        pytest.skip("RESTAKE_TEST_POSTGRES names no PostgreSQL server")
    with postgres_database() if request.param == "postgres" else nullcontext(str(tmp_path / "old.db")) as url:
        yield url


@pytest.fixture
def engine(url):
    yield (engine := connect(url))
    engine.dispose()


def upgrade_whole(url, engine, name):
    """Every value is as it was, and today's engine can read each."""
    tables = fill(engine, name)
    before = dump(engine, tables)
    migrations.upgrade(engine)
    migrations.require_current(engine)
    assert dump(engine, tables) == before
    harness = EngineHarness(url)
    models = {model.__tablename__: model for model in (*Table.__subclasses__(), *Numbered.__subclasses__())}
    for table, (_, *rows) in before.items():
        assert len(harness.read(lambda tx, model=models[table]: tx.all(model))) >= len(rows)
    for lease in harness.read(lambda tx: tx.all(leases.Lease, state="settled")):  # Pruning packs these.
        receipt = harness.read(leases.receipt, lease.buyer, lease)
        pending = harness.read(lambda tx, of=lease.id: tx.all(ledger.PendingTransfer, lease_id=of))
        assert sum(payment.amount for payment in (*receipt.payments, *pending)) == lease.paid
        assert sum(s.ends_at - s.starts_at for s in receipt.stretches if s.proof_id) == lease.verified_seconds
    return harness


@pytest.mark.parametrize("name", [name for name in RELEASED if name.endswith(ON_CHAIN)])
def test_a_market_with_a_chain_keeps_its_books(url, engine, name):
    harness = upgrade_whole(url, engine, name)
    cursor = harness.read(cursor_of)
    harness.set_terms(chain=wire.ChainTerms(cursor.chain_id, cursor.contract, None, 5000))
    assert harness.audit_faults() == []
    [pending] = harness.read(lambda tx: tx.all(ledger.PendingTransfer))
    signed = evm.copy_of(evm.Authorisation, harness.read(chain.authorisation_of, pending.lease_id))
    assert (harness.read(domain_of).signer(signed), pending.amount) == (pending.debtor, 10_000)
    harness.database.engine.dispose()


@pytest.mark.parametrize("name", [name for name in RELEASED if not name.endswith(ON_CHAIN)])
def test_every_row_survives_and_the_market_goes_on(url, engine, name):
    harness = upgrade_whole(url, engine, name)
    harness.jump(harness.read(lambda tx: tx.all(fleet.Uptime)[-1].ends_at) - harness.now)
    harness.do(accounts.require_same_market)
    assert harness.audit_faults() == []
    [running] = harness.read(lambda tx: tx.all(leases.Lease, state="active"))
    repeat = harness.do(accounts.once, running.buyer, "key", "", pytest.fail)
    assert repeat.withdrawing == harness.balances(running.buyer).withdrawing == 7

    machine = harness.row(fleet.Machine, running.machine_id)
    harness.machines[machine.id] = FakeMachine(
        harness, machine.provider, machine.name, ["H100-SXM"] * 2, wire.Claims()
    )
    harness.machines[machine.id].connect()
    harness.run(HOUR)
    ended = harness.lease(running)
    assert (ended.state, ended.verified_seconds, ended.paid) == ("settled", HOUR, ended.escrowed)
    assert harness.open(harness.search().items[0], buyer=running.buyer).id == running.id + 1
    harness.do(rewards.close_now)
    harness.settle_down()
    assert harness.read(ledger.view_books).fee_pool == 0
    assert harness.audit_faults() == []
    harness.database.engine.dispose()


def test_the_newest_markets_have_something_in_every_table():
    plain, on_chain = stored(newest := RELEASED[-1].removesuffix(ON_CHAIN)), stored(newest + ON_CHAIN)
    assert [table for table in plain if len(plain[table]) == len(on_chain[table]) == 1] == []


def test_an_upgrade_that_is_cut_short_changes_nothing(engine):
    tables = fill(engine, RELEASED[0])
    before = dump(engine, tables)

    def fail_late(connection, cursor, statement, *_):
        if "CREATE TABLE submission" in statement:
            raise OSError("The power failed")

    sa.event.listen(engine, "before_cursor_execute", fail_late)
    with pytest.raises(OSError, match="power"):
        migrations.upgrade(engine)
    sa.event.remove(engine, "before_cursor_execute", fail_late)
    with refused("old_database", InvalidError):
        migrations.require_current(engine)
    (now := sa.MetaData()).reflect(engine)
    assert dump(engine, [table for table in now.sorted_tables if table.name != "alembic_version"]) == before
    migrations.upgrade(engine)
    assert dump(engine, tables) == before


def test_a_market_of_0_1_keeps_its_complaints_and_a_reference_that_it_used_twice(url, engine):
    tables = {table.name: table for table in fill(engine, "0006")}
    journal, lease = tables["journalentry"], tables["lease"]
    with engine.connect() as connection:
        deposits = connection.execute(journal.select().where(journal.c.reason == "deposit")).all()
        for entry in deposits[:2]:
            spelt = {"note": "Wire:1", "reference": f"deposit:{entry.target}:wire:1"}
            connection.execute(journal.update().where(journal.c.id == entry.id).values(spelt))
        ending = {"end_reason": "complaint", "end_detail": "The buyer complained: Slow."}
        connection.execute(lease.update().where(lease.c.state == "settled").values(ending))
    migrations.upgrade(engine)
    harness = EngineHarness(url)
    [complaint] = harness.read(lambda tx: tx.all(admin.Complaint))
    assert (complaint.message, complaint.resolved_at) == ("Slow.", None)
    assert harness.do(accounts.open_account, complaint.buyer).has_signed_in
    listed = harness.read(ledger.list_transfers, "deposit", None, None, 9).items
    twice = [transfer for transfer in listed if transfer.reference == "Wire:1"]
    assert len(twice) == 2
    for transfer in twice:
        with refused("reference_used"):
            harness.do(ledger.deposit, OPERATOR, 5, "WIRE:1")
        harness.do(ledger.deposit, transfer.account, transfer.amount, None)  # It has spent some.
        harness.do(ledger.reverse, transfer.id, None, "Counted twice.")
    assert harness.do(ledger.deposit, OPERATOR, 5, "WIRE:1").available == 5
    assert harness.audit_faults() == []
    harness.database.engine.dispose()
