"""The database: tables' base, column types and transactions, the same on SQLite and PostgreSQL."""

from restake.db.database import POOL_SIZE, Database, connect, log_failure
from restake.db.tables import (
    FRESH_IDS,
    AmountColumn,
    Numbered,
    Table,
    amount_field,
    columns,
    due_index,
    index,
    json_field,
    table_of,
)
from restake.db.transaction import Tx, bad_cursor, missing
