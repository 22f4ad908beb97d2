"""Homes, recurring duties and findings."""

import sqlalchemy as sa
from alembic import op

from restake.migrations.columns import AMOUNT, INT, partial_index

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("binding", sa.Column("leased_at_home", INT, nullable=False, server_default="0"))
    op.add_column("machine", sa.Column("withheld", INT, nullable=False, server_default="0"))
    op.add_column("device", sa.Column("busy", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("duty", sa.Column("weekly", sa.Text))
    op.add_column("duty", sa.Column("period_s", INT))
    op.add_column("lease", sa.Column("via_home", sa.Boolean, nullable=False, server_default=sa.false()))

    op.create_table(
        "sharedcard",
        sa.Column("id", INT, nullable=False),
        sa.Column("advice", sa.String, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_sharedcard"),
    )
    partial_index("ix_sharedcard_due", "sharedcard", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "finding",
        sa.Column("id", INT, nullable=False),
        sa.Column("at", INT, nullable=False),
        sa.Column("reporter", sa.String, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("lease_id", INT),
        sa.Column("tool", sa.String, nullable=False),
        sa.Column("summary", sa.String, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_finding"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_finding_machine_id"),
    )
    op.create_index("ix_finding_machine_id", "finding", ["machine_id"])
    op.create_index("ix_finding_provider", "finding", ["provider"])

    op.create_table(
        "errand",
        sa.Column("id", INT, nullable=False),
        sa.Column("home", sa.String, nullable=False),
        sa.Column("need", sa.Text, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("order_id", INT),
        sa.Column("lease_id", INT),
        sa.Column("machine_id", INT),
        sa.Column("home_order_id", INT),
        sa.Column("home_lease_id", INT),
        sa.Column("cost", AMOUNT, nullable=False),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_errand"),
        sa.ForeignKeyConstraint(["lease_id"], ["lease.id"], name="fk_errand_lease_id"),
        sa.ForeignKeyConstraint(["order_id"], ["order.id"], name="fk_errand_order_id"),
        sa.UniqueConstraint("lease_id", name="uq_errand_lease_id"),
    )
    op.create_index("ix_errand_order_id", "errand", ["order_id"])
    partial_index("ix_errand_due", "errand", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("ix_errand_machine", "errand", ["machine_id"], "state != 'done'")
