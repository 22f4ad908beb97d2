import gzip
import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from restake import accounts, events, leases, ledger, trading, wire
from restake.db import Database, connect
from restake.db.backup import back_up, restore
from restake.ownership.bindings import Binding
from restake.primitives.errors import InvalidError, UnavailableError
from restake.restoring import restore_market
from restake_api.cli.operator.backup import app
from tests.conftest import postgres_database
from tests.engine_harness import HOUR, EngineHarness
from tests.ports import free_port
from tests.refusals import refused

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def target(harness, tmp_path):
    """Where to restore: a file that is not there, or an empty database."""
    path = str(tmp_path / "restored #1.db")
    with nullcontext(path) if harness.database.is_sqlite else postgres_database() as url:
        yield url


@pytest.fixture
def file(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "Monday's 100% #1?.backup"


@pytest.fixture
def restake(tmp_path):
    settings = tmp_path / "restake.toml"
    settings.write_text('[asset]\nsymbol = "TOK"\ndecimals = 4\n')

    def run(command, file, url):
        arguments = [command, str(file), "--database", url, "--config", str(settings), "--json"]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return done.exit_code, json.loads(done.stdout)

    return run


def url_of(harness):
    return harness.database.engine.url.render_as_string(hide_password=False)


def is_untouched(url):
    if "://" not in url:
        return not any(Path(url).parent.glob("restored*")) and not any(Path(url).parent.glob(".restake*"))
    engine = connect(url)
    tables = sa.inspect(engine).get_table_names()
    engine.dispose()
    return tables == []


def test_a_backup_under_load_is_one_moment_and_the_market_goes_on_from_it(harness, restake, file, target):
    lease, payer, stop = harness.open(), harness.account(0), threading.Event()
    harness.run(600)

    def pay_in():
        while not stop.is_set():
            harness.do(ledger.deposit, payer, 1, None)

    harness.do(ledger.deposit, payer, 1000, None)
    (thread := threading.Thread(target=pay_in)).start()
    try:
        assert restake("backup", file, url_of(harness)) == (
            0,
            {"backup": str(file), "bytes": file.stat().st_size},
        )
    finally:
        stop.set()
        thread.join()
    assert (list(file.parent.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)

    status, report = restake("restore", file, target)
    assert (status, report["audit"], report["live_leases"]) == (0, "passed", [lease.id])
    restored = EngineHarness(target)
    assert 1000 <= restored.balances(payer).available <= harness.balances(payer).available
    assert restored.lease(lease) == harness.lease(lease)
    assert restored.events(lease.buyer)[-1].kind == "lease.restored"
    assert restored.read(accounts.restored_at) > 0
    assert restored.account(address=lease.buyer)  # New rows get new ids.
    assert restored.audit_faults() == []
    restored.database.engine.dispose()


def restore_from(file, target, lost):
    engine = connect(target)
    restore_market(file, Database(engine, lost.terms, lost.gpu_classes, lost.clock))
    engine.dispose()
    return EngineHarness(target)


@on_sqlite
def test_a_provider_that_has_left_since_the_backup_is_not_slashed(harness, file, target):
    lease = harness.open(duration_s=8 * HOUR)
    back_up(harness.database.engine, file)
    assert harness.close(lease).state == "settled"
    restored = restore_from(file, target, harness.database)
    restored.outage(60)
    restored.run(6 * HOUR)
    lease = restored.row(leases.Lease, lease.id)
    assert (lease.state, lease.end_reason, lease.slashed) == ("settled", "agent_lost", 0)


def make_one_of_each(harness, provider):
    """The ids of all that a request or a statement can name."""
    machine = harness.machine(2, provider=provider)
    offer, order = harness.offer(machine), harness.order(provider)
    rows = [
        *(machine, offer, order, harness.bid(order, machine), harness.take(offer, provider)),
        harness.do(trading.add_duty, provider, machine.id, wire.AddDuty(2**33, 2**34)),
        harness.do(trading.unstake, provider, wire.Amount(1)),
        harness.do(accounts.create_key, provider, wire.CreateKey("laptop", ["read"])),
        harness.read(ledger.list_entries, provider, None, 1).items[0],
        binding := harness.bind(provider),
    ]
    harness.do(lambda tx: trading.end_binding(tx, tx.get(Binding, binding.id), "released", "a test"))
    return [row.id for row in rows]


def test_no_id_or_cursor_given_out_since_the_backup_is_used_again(harness, file, target):
    provider = harness.account(address=harness.provider())
    back_up(harness.database.engine, file)
    forgotten, last_seen = make_one_of_each(harness, provider), harness.events(provider)[-1].cursor
    restored = restore_from(file, target, harness.database)
    assert all(new > old for new, old in zip(make_one_of_each(restored, provider), forgotten, strict=True))
    assert "lease.reserved" in [
        event.kind for event in events.read(restored.database, provider, last_seen, 200)
    ]
    restored.database.engine.dispose()


def test_nothing_is_overwritten(harness, file):
    engine, account = harness.database.engine, harness.account(5)
    file.write_text("precious")
    with refused("file_exists", InvalidError):
        back_up(engine, file)
    assert file.read_text() == "precious"
    back_up(engine, second := file.with_name("second"))
    harness.account(5, account)
    with refused("database_exists", InvalidError):
        restore(second, engine, lambda _: None)
    assert harness.balances(account).available == 10


@on_sqlite
@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_during_a_restore_is_kept(harness, file, target, has_links, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    back_up(harness.database.engine, file)
    with refused("file_exists", InvalidError):
        restore(file, connect(target), lambda _: Path(target).write_text("precious"))
    assert Path(target).read_text() == "precious"


@on_sqlite
def test_an_old_databases_log_is_not_replayed_into_a_restore(harness, file, target):
    back_up(harness.database.engine, file)
    Path(f"{target}-wal").touch()
    with refused("database_exists", InvalidError, match=r"move .*\.db-wal aside"):
        restore(file, connect(target), lambda _: None)


@pytest.mark.parametrize(
    ("spoil", "code", "complaint"),
    [
        (lambda data: data[: len(data) // 2], "damaged", "damaged or cut short|pg_restore failed"),
        (lambda data: b"", "bad_backup", "not a backup"),
        (gzip.compress, "bad_backup", "unpack it first"),
        (
            lambda data: b"PGDMP" if data.startswith(b"SQLite") else b"SQLite format 3\0",
            "bad_backup",
            "cannot go into",
        ),
    ],
)
def test_a_bad_backup_is_refused_and_leaves_nothing(harness, restake, file, target, spoil, code, complaint):
    back_up(harness.database.engine, file)
    file.write_bytes(spoil(file.read_bytes()))
    if code == "damaged" and not harness.database.is_sqlite:
        code = "copy_failed"  # Only pg_restore can tell.
    with refused(code, match=complaint):
        restake("restore", file, target)
    assert is_untouched(target)


@pytest.mark.parametrize(
    ("change", "code", "complaint"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer_database", "A newer release"),
        ("INSERT INTO fact VALUES ('asset', 'FIL with 18 decimals')", "other_market", "asset is FIL"),
    ],
)
def test_a_backup_that_is_not_for_this_market_leaves_nothing(
    harness, restake, file, target, change, code, complaint
):
    harness.do(lambda tx: tx.cursor.execute(change))
    back_up(harness.database.engine, file)
    with refused(code, InvalidError, match=complaint):
        restake("restore", file, target)
    assert is_untouched(target)


@on_sqlite
def test_a_backup_whose_books_are_wrong_says_so(harness, restake, file, target):
    harness.account(5)
    back_up(harness.database.engine, file)
    with closing(sqlite3.connect(file)) as copy, copy:
        copy.execute("DELETE FROM journalentry")
    status, report = restake("restore", file, target)
    assert (status, report["audit"]) == (1, "failed")
    assert "the journal gives 0" in report["faults"][0]


def test_only_a_market_is_backed_up(tmp_path, file, sqlite_url):
    with refused("no_database", InvalidError):
        back_up(connect(str(tmp_path / "typo.db")), file)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    with refused("not_a_market", InvalidError):
        back_up(connect(str(tmp_path / "other.db")), file)
    with refused("bad_file", InvalidError, match="No such file or directory"):
        back_up(connect(sqlite_url), tmp_path / "nowhere" / "backup")
    assert not (tmp_path / "typo.db").exists()
    assert list(file.parent.iterdir()) == []


@on_postgres
@pytest.mark.parametrize("in_query", [False, True])
def test_the_password_is_in_no_argument(harness, file, tmp_path, monkeypatch, in_query):
    password, url, said = "p@ss w/rd's", harness.database.engine.url, tmp_path / "said"
    spy = tmp_path / "pg_dump"
    spy.write_text(f'#!/bin/sh\necho "$*|$PGPASSWORD" > {said}\nexec {shutil.which("pg_dump")} "$@"\n')
    spy.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    password = url.password or password
    url = (
        url._replace(password=None, query={"password": password}) if in_query else url.set(password=password)
    )
    back_up(engine := connect(url.render_as_string(hide_password=False)), file)
    engine.dispose()
    arguments, _, environment = said.read_text().strip().partition("|")
    assert ("password=" in arguments, "p@ss" in arguments, environment) == (False, False, password)
    assert file.read_bytes().startswith(b"PGDMP")


@on_postgres
def test_a_missing_or_failing_pg_dump_leaves_no_file(harness, file, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with refused("missing_program", InvalidError):
        back_up(harness.database.engine, file)
    (tmp_path / "pg_dump").write_text("#!/bin/sh\necho 'server version mismatch' >&2\nexit 1\n")
    (tmp_path / "pg_dump").chmod(0o700)
    with refused("copy_failed", UnavailableError, match="server version mismatch"):
        back_up(harness.database.engine, file)
    assert list(file.parent.iterdir()) == []


def test_a_password_in_the_query_is_in_no_message(file):
    pytest.importorskip("psycopg")
    engine = connect(f"postgresql://restake@127.0.0.1:{free_port()}/market?password=hunter2")
    with pytest.raises(UnavailableError, match=r"Cannot open the database \S+/market: ") as refusal:
        back_up(engine, file)
    assert "hunter2" not in refusal.value.message
