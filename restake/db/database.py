"""Connecting, and running an operation in one transaction."""

import random
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import sqlalchemy as sa
import structlog

from gpu_challenge import GpuClass
from restake import wire
from restake.db.statements import Compiled, Statement
from restake.db.transaction import StaleRowError, Tx
from restake.primitives.clock import Clock, system_clock
from restake.primitives.errors import InvalidError, RestakeError, UnavailableError

T = TypeVar("T")

POOL_SIZE = 8
_ATTEMPTS = 8
_DEADLOCK = "40P01"
# Without these, a PostgreSQL host that vanishes holds its connections for hours.
_PATIENCE = {"connect_timeout": 10, "keepalives_idle": 20, "keepalives_interval": 5, "keepalives_count": 4}


def connect(url: str) -> sa.Engine:
    """Return an engine for a SQLite file or a PostgreSQL server. It leaves BEGIN and COMMIT to its user."""
    try:
        parsed = sa.make_url(url if "://" in url else f"sqlite:///{url}")
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidError("bad_database", "The database URL cannot be read.") from None
    backend, options = parsed.get_backend_name(), {}
    if backend in ("postgres", "postgresql"):
        parsed = parsed.set(drivername="postgresql+psycopg")
        options = {name: value for name, value in _PATIENCE.items() if name not in parsed.query}
    elif backend != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InvalidError(
            "bad_database", "Name the database as sqlite:///FILE or postgresql://USER@HOST/NAME."
        )
    try:
        engine = sa.create_engine(
            parsed, isolation_level="AUTOCOMMIT", pool_size=POOL_SIZE + 2, connect_args=options
        )
    except ImportError:
        raise InvalidError(
            "missing_extra", "PostgreSQL needs an extra: pip install 'restake[postgres]'"
        ) from None
    if backend == "sqlite":
        sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def name_of(engine: sa.Engine) -> str:
    """Return a database's URL for a message. Its query is left out, since that too can hold a password."""
    return engine.url.set(query={}).render_as_string(hide_password=True)


def cannot_open(engine: sa.Engine, error: sa.exc.DBAPIError) -> UnavailableError:
    """Return the error for a database that could not be opened, with the driver's own reason."""
    cause = str(error.orig).splitlines()[0]
    return UnavailableError("database_unavailable", f"Cannot open the database {name_of(engine)}: {cause}.")


def log_failure(who: str, error: Exception) -> None:
    """Log why a round of a background loop failed. An error that nobody foresaw gets its traceback."""
    log = structlog.get_logger()
    if not isinstance(error, RestakeError):
        log.error(f"{who} failed", exc_info=error)
    elif error.code == "database_unavailable":
        log.error(f"{who} could not reach the database", cause=repr(error.__cause__ or error))
    else:
        log.error(f"{who} failed", cause=error.message)


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    """A market's state. Operations have no outside effects, so one that loses a race simply runs again."""

    def __init__(
        self,
        engine: sa.Engine,
        terms: wire.Terms,
        gpu_classes: Mapping[str, GpuClass],
        clock: Clock = system_clock,
        rng: random.Random | None = None,
    ) -> None:
        self.engine = engine
        self.terms = terms
        self.gpu_classes = gpu_classes
        self.clock = clock
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._rng = rng or random.SystemRandom()
        self._compiled: dict[Statement, Compiled] = {}
        # SQLite's own wait for its one write lock is a sleep, and unfair.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def read(self, operation: Callable[[Tx], T]) -> T:
        """Run an operation on one snapshot."""
        begin = "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        return self._run(begin, operation)

    def write(self, operation: Callable[[Tx], T]) -> T:
        """Run an operation, and commit all that it wrote, or nothing if it raises."""
        for _ in range(_ATTEMPTS):
            try:
                with self._writer:
                    return self._run("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN", operation)
            except StaleRowError:
                time.sleep(random.uniform(0, 0.02))
        raise UnavailableError("busy", "The market is too busy, and nothing was changed. Try again.")

    def _run(self, begin: str, operation: Callable[[Tx], T]) -> T:
        driver: Any = self.engine.dialect.loaded_dbapi
        try:
            with self.engine.connect() as connection:
                cursor = connection.connection.cursor()
                try:
                    cursor.execute(begin)
                    now = self.clock()
                    tx = Tx(connection, cursor, now, self._rng, self.terms, self.gpu_classes, self._compiled)
                    result = operation(tx)
                    cursor.execute("COMMIT")
                    return result
                except BaseException:
                    _roll_back(connection, driver)
                    raise
        except (driver.OperationalError, sa.exc.OperationalError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlstate", None) == _DEADLOCK:
                raise StaleRowError from error
            raise UnavailableError(
                "database_unavailable", "The market's database did not answer. Try again."
            ) from cause


def _roll_back(connection: sa.Connection, driver: Any) -> None:
    try:
        if not connection.invalidated:
            connection.connection.rollback()
    except driver.Error:
        connection.invalidate()
