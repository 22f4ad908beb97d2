"""One file that holds a whole market, made while it serves. Nothing here ever overwrites anything.

The file is the database's own format: a SQLite database, or an archive of pg_dump's.
"""

import os
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from restake.db.database import cannot_open, connect, name_of
from restake.primitives.errors import InvalidError, UnavailableError

__all__ = ["back_up", "restore"]

_FIRST_BYTES = {"sqlite": b"SQLite format 3\0", "postgresql": b"PGDMP"}
_NAMES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def back_up(engine: sa.Engine, file: Path) -> None:
    """Copy the database as it is at one moment. The file appears whole or not at all."""
    is_sqlite = engine.dialect.name == "sqlite"
    if is_sqlite and not _path_of(engine).is_file():
        raise InvalidError(
            "no_database", f"There is no database {_path_of(engine)}. For another, use --database or --dev."
        )
    with _new_file(file) as draft:
        if is_sqlite:
            _copy_sqlite(_path_of(engine), draft)
        else:
            _require_market(_tables_of(engine), name_of(engine))
            _run("pg_dump", engine, "--format=custom", f"--file={draft}")


def restore(file: Path, engine: sa.Engine, prepare: Callable[[sa.Engine], object]) -> None:
    """Fill a new or empty database. `prepare` gets the copy first, and if it raises, none is left."""
    _require_kind(file, engine.dialect.name)
    if engine.dialect.name == "sqlite":
        _restore_sqlite(file, _path_of(engine), prepare)
    else:
        _restore_postgres(file, engine, prepare)


def _restore_sqlite(file: Path, target: Path, prepare: Callable[[sa.Engine], object]) -> None:
    # SQLite would replay an old database's log into the restored one.
    if old := [name for end in ("", *_SQLITE_SIDE_FILES) if os.path.lexists(name := f"{target}{end}")]:
        raise InvalidError(
            "database_exists",
            f"A restore never overwrites. Stop the market and move {' and '.join(old)} aside, "
            "or name a new file with --database.",
        )
    with _new_file(target) as draft:
        _copy_sqlite(file, draft)
        copy = connect(str(draft))
        try:
            prepare(copy)
        finally:
            copy.dispose()
        _make_one_file(draft)


def _restore_postgres(file: Path, engine: sa.Engine, prepare: Callable[[sa.Engine], object]) -> None:
    if _tables_of(engine):
        raise InvalidError(
            "database_exists",
            f"A restore never overwrites, and {name_of(engine)} has tables. "
            "Make an empty database with createdb, and name it with --database.",
        )
    _run("pg_restore", engine, "--single-transaction", str(file.absolute()))
    restored = sa.MetaData()
    restored.reflect(engine)
    try:
        _require_market(list(restored.tables), str(file))
        prepare(engine)
    except BaseException:
        restored.reflect(engine)  # An upgrade may have added tables.
        restored.drop_all(engine)
        raise


def _require_kind(file: Path, wanted: str) -> None:
    try:
        with file.open("rb") as opened:
            start = opened.read(16)
    except OSError as error:
        raise InvalidError("bad_file", f"Cannot read {file}: {error.strerror}.") from None
    kind = next((kind for kind, first in _FIRST_BYTES.items() if start.startswith(first)), None)
    if kind is None:
        raise InvalidError("bad_backup", f"{file} is not a backup. If it is compressed, unpack it first.")
    if kind != wanted:
        raise InvalidError(
            "bad_backup", f"{file} is a backup from {_NAMES[kind]}, and cannot go into {_NAMES[wanted]}."
        )


def _require_market(tables: list[str], name: str) -> None:
    if not {"alembic_version", "journalentry"} <= set(tables):
        raise InvalidError("not_a_market", f"{name} holds no restake market.")


@contextmanager
def _new_file(file: Path) -> Iterator[Path]:
    """Yield a private draft, which takes the file's name once it is whole and on the disk."""
    try:
        if os.path.lexists(file):
            raise FileExistsError
        with tempfile.TemporaryDirectory(prefix=".restake-draft-", dir=file.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            _sync(draft)
            _publish(draft, file)
        _sync(file.parent)
    except FileExistsError:
        raise InvalidError(
            "file_exists", f"{file} exists, and is never overwritten. Name a new file."
        ) from None
    except OSError as error:
        raise InvalidError("bad_file", f"Cannot write {file}: {error.strerror}.") from None


def _publish(draft: Path, file: Path) -> None:
    try:
        file.hardlink_to(draft)  # Unlike a rename, it fails if the name was taken meanwhile.
    except FileExistsError:
        raise
    except OSError:  # This filesystem has no links.
        file.touch(0o600, exist_ok=False)
        draft.replace(file)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _path_of(engine: sa.Engine) -> Path:
    return Path(str(engine.url.database))


def _copy_sqlite(source: Path, draft: Path) -> None:
    """In one step, which reads one snapshot. In several, a busy market would restart it for ever."""
    try:
        with (
            closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as live,
            closing(sqlite3.connect(draft)) as copy,
        ):
            live.backup(copy)
            [finding] = copy.execute("PRAGMA integrity_check(1)").fetchone()
            tables = [name for (name,) in copy.execute("SELECT name FROM sqlite_master")]
        _make_one_file(draft)
    except sqlite3.OperationalError as error:
        raise UnavailableError("copy_failed", f"Cannot copy {source}: {error}.") from None
    except sqlite3.DatabaseError as error:
        finding = str(error)
    if finding != "ok":
        raise InvalidError("damaged", f"{source} is damaged or cut short: {finding.splitlines()[-1]}.")
    _require_market(tables, str(source))


def _make_one_file(database: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")


def _tables_of(engine: sa.Engine) -> list[str]:
    try:
        return sa.inspect(engine).get_table_names()
    except sa.exc.DBAPIError as error:
        raise cannot_open(engine, error) from None


def _run(program: str, engine: sa.Engine, *arguments: str) -> None:
    """Anyone on the machine can read a program's arguments, so the password goes in its environment."""
    from psycopg.conninfo import make_conninfo

    _, place = engine.dialect.create_connect_args(engine.url)
    place = {name: value for name, value in place.items() if isinstance(value, str | int)}
    if "sslpassword" in place:
        raise InvalidError(
            "bad_database", f"{program} can get sslpassword only from a PostgreSQL service file."
        )
    secret = {"PGPASSWORD": str(place.pop("password"))} if "password" in place else {}
    options = ("--no-password", "--no-owner", "--no-privileges", f"--dbname={make_conninfo(**place)}")
    try:
        done = subprocess.run(
            [program, *options, *arguments],
            env=os.environ | secret,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise InvalidError(
            "missing_program",
            f"{program} is not on the PATH. Install PostgreSQL's client, of its server's version.",
        ) from None
    if done.returncode:
        said = " ".join(done.stderr.split())[:500] or f"it ended with status {done.returncode}"
        raise UnavailableError("copy_failed", f"{program} failed, and nothing was kept: {said}")
