"""Bringing a database to this release's schema, with Alembic. A released revision is never edited."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from restake.db.database import cannot_open
from restake.primitives.errors import InvalidError

__all__ = ["require_current", "upgrade"]

_ADVISORY_LOCK = int.from_bytes(b"restake")


def upgrade(engine: sa.Engine) -> None:
    """Migrate a database to this release. All or nothing, and safe when several processes start at once."""
    with _connect(engine) as connection:
        if _is_current(connection):
            return
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        config = _config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        connection.exec_driver_sql("COMMIT")


def require_current(engine: sa.Engine) -> None:
    """Refuse a database whose schema is not this release's."""
    with _connect(engine) as connection:
        if not _is_current(connection):
            raise InvalidError(
                "old_database", "This database is empty, or from an older release. Serve it once first."
            )


def _is_current(connection: sa.Connection) -> bool:
    scripts = ScriptDirectory.from_config(_config())
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise InvalidError(
            "newer_database", f"A newer release wrote this database (schema {revision}). Upgrade restake."
        )
    return revision == scripts.get_current_head()


def _connect(engine: sa.Engine) -> sa.Connection:
    try:
        return engine.connect()
    except sa.exc.DBAPIError as error:
        raise cannot_open(engine, error) from None


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
