"""Accounts, their events, and the ledger."""

import sqlalchemy as sa
from alembic import op

from restake.migrations.columns import AMOUNT, INT, partial_index

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "account",
        sa.Column("address", sa.String, nullable=False),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("suspended_reason", sa.String),
        sa.PrimaryKeyConstraint("address", name="pk_account"),
    )

    op.create_table(
        "fact",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("value", sa.String),
        sa.PrimaryKeyConstraint("name", name="pk_fact"),
    )

    op.create_table(
        "token",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("is_session", sa.Boolean, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("expires_at", INT),
        sa.Column("revoked_at", INT),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_token"),
        sa.ForeignKeyConstraint(["account"], ["account.address"], name="fk_token_account"),
        sa.UniqueConstraint("digest", name="uq_token_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_token_account", "token", ["account"])
    partial_index("ix_token_due", "token", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "signin",
        sa.Column("id", INT, nullable=False),
        sa.Column("nonce", sa.String, nullable=False),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_signin"),
        sa.UniqueConstraint("nonce", name="uq_signin_nonce"),
    )
    partial_index("ix_signin_due", "signin", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "keyedrequest",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("answer_type", sa.String, nullable=False),
        sa.Column("answer", sa.String, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_keyedrequest"),
        sa.UniqueConstraint("account", "key", name="uq_keyedrequest_account_key"),
    )
    partial_index("ix_keyedrequest_due", "keyedrequest", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "event",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("cursor", INT),
        sa.Column("at", INT, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("subject_id", INT),
        sa.Column("message", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_event"),
    )
    partial_index("ix_event_unnumbered", "event", ["account", "id"], "cursor IS NULL")
    partial_index("uq_event_cursor", "event", ["account", "cursor"], "cursor IS NOT NULL", unique=True)

    op.create_table(
        "eventcounter",
        sa.Column("account", sa.String, nullable=False),
        sa.Column("last_cursor", INT, nullable=False),
        sa.PrimaryKeyConstraint("account", name="pk_eventcounter"),
    )

    op.create_table(
        "balance",
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("purse", sa.String, nullable=False),
        sa.Column("amount", AMOUNT, nullable=False),
        sa.PrimaryKeyConstraint("owner", "purse", name="pk_balance"),
    )

    op.create_table(
        "journalentry",
        sa.Column("id", INT, nullable=False),
        sa.Column("at", INT, nullable=False),
        sa.Column("amount", AMOUNT, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("source_purse", sa.String, nullable=False),
        sa.Column("target", sa.String, nullable=False),
        sa.Column("target_purse", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("subject_id", INT),
        sa.Column("note", sa.String),
        sa.Column("reference", sa.String),
        sa.PrimaryKeyConstraint("id", name="pk_journalentry"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_journal_source", "journalentry", ["source", "id"])
    op.create_index("ix_journal_target", "journalentry", ["target", "id"])
    partial_index("uq_journal_reference", "journalentry", ["reference"], "reference IS NOT NULL", unique=True)

    op.create_table(
        "hold",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("remaining", AMOUNT, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_hold"),
    )

    op.create_table(
        "stakeexit",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("amount", AMOUNT, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_stakeexit"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_stakeexit_account", "stakeexit", ["account"])
    partial_index("ix_stakeexit_due", "stakeexit", ["due_at", "id"], "due_at IS NOT NULL")
