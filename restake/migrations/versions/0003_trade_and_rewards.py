"""Offers, orders, leases and epochs."""

import sqlalchemy as sa
from alembic import op

from restake.migrations.columns import AMOUNT, INT, partial_index

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "offer",
        sa.Column("id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("price", AMOUNT, nullable=False),
        sa.Column("min_gpus", INT, nullable=False),
        sa.Column("max_duration_s", INT, nullable=False),
        sa.Column("notice_s", INT),
        sa.Column("total_gpus", INT, nullable=False),
        sa.Column("free_gpus", INT, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("reason", sa.String),
        sa.Column("ended_by", sa.String),
        sa.Column("created_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_offer"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_offer_machine_id"),
        sa.ForeignKeyConstraint(["provider"], ["account.address"], name="fk_offer_provider"),
        sqlite_autoincrement=True,
    )
    partial_index(
        "ix_offer_class_age", "offer", ["gpu_class", "id"], "state = 'open' AND free_gpus >= min_gpus"
    )
    partial_index(
        "ix_offer_class_count",
        "offer",
        ["gpu_class", "free_gpus", "id"],
        "state = 'open' AND free_gpus >= min_gpus",
    )
    partial_index(
        "ix_offer_class_price",
        "offer",
        ["gpu_class", "price", "id"],
        "state = 'open' AND free_gpus >= min_gpus",
    )
    op.create_index("ix_offer_provider", "offer", ["provider", "id"])
    partial_index("ix_offer_standing", "offer", ["machine_id"], "state != 'withdrawn'")

    op.create_table(
        "order",
        sa.Column("id", INT, nullable=False),
        sa.Column("buyer", sa.String, nullable=False),
        sa.Column("need", sa.Text, nullable=False),
        sa.Column("ssh_key", sa.String, nullable=False),
        sa.Column("image", sa.String),
        sa.Column("automatic", sa.Boolean, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("ended_by", sa.String),
        sa.Column("lease_id", INT),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("matches_from", INT, nullable=False),
        sa.Column("expires_at", INT, nullable=False),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_order"),
        sa.ForeignKeyConstraint(["buyer"], ["account.address"], name="fk_order_buyer"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_order_buyer", "order", ["buyer", "id"])
    partial_index("ix_order_due", "order", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("ix_order_open", "order", ["id"], "state = 'open'")

    op.create_table(
        "bid",
        sa.Column("id", INT, nullable=False),
        sa.Column("order_id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("price", AMOUNT, nullable=False),
        sa.Column("notice_s", INT),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("reason", sa.String),
        sa.Column("ended_by", sa.String),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_bid"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_bid_machine_id"),
        sa.ForeignKeyConstraint(["order_id"], ["order.id"], name="fk_bid_order_id"),
        sa.ForeignKeyConstraint(["provider"], ["account.address"], name="fk_bid_provider"),
        sqlite_autoincrement=True,
    )
    partial_index("ix_bid_due", "bid", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("ix_bid_open_order", "bid", ["order_id"], "state = 'open'")
    partial_index("ix_bid_open_provider", "bid", ["provider"], "state = 'open'")
    op.create_index("ix_bid_provider", "bid", ["provider", "id"])

    op.create_table(
        "lease",
        sa.Column("id", INT, nullable=False),
        sa.Column("buyer", sa.String, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("device_ids", sa.Text, nullable=False),
        sa.Column("offer_id", INT),
        sa.Column("order_id", INT),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("gpus", INT, nullable=False),
        sa.Column("price", AMOUNT, nullable=False),
        sa.Column("fee_bps", INT, nullable=False),
        sa.Column("duration_s", INT, nullable=False),
        sa.Column("notice_s", INT),
        sa.Column("ssh_key", sa.String, nullable=False),
        sa.Column("image", sa.String),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("due_at", INT),
        sa.Column("waiting_since", INT),
        sa.Column("failures", INT, nullable=False),
        sa.Column("next_check_at", INT),
        sa.Column("access", sa.Text),
        sa.Column("warned", sa.Boolean, nullable=False),
        sa.Column("torn_down", sa.Boolean, nullable=False),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("started_at", INT),
        sa.Column("reclaim_at", INT),
        sa.Column("ended_at", INT),
        sa.Column("end_reason", sa.String),
        sa.Column("ended_by", sa.String),
        sa.Column("end_detail", sa.String),
        sa.Column("covered_until", INT, nullable=False),
        sa.Column("verified_seconds", INT, nullable=False),
        sa.Column("paid_seconds", INT, nullable=False),
        sa.Column("paid_at", INT, nullable=False),
        sa.Column("escrowed", AMOUNT, nullable=False),
        sa.Column("paid", AMOUNT, nullable=False),
        sa.Column("fee", AMOUNT, nullable=False),
        sa.Column("refunded", AMOUNT, nullable=False),
        sa.Column("slashed", AMOUNT, nullable=False),
        sa.Column("slash_reason", sa.String),
        sa.Column("compensation", AMOUNT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_lease"),
        sa.ForeignKeyConstraint(["buyer"], ["account.address"], name="fk_lease_buyer"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_lease_machine_id"),
        sa.ForeignKeyConstraint(["provider"], ["account.address"], name="fk_lease_provider"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_lease_buyer", "lease", ["buyer", "id"])
    partial_index("ix_lease_due", "lease", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("ix_lease_live", "lease", ["machine_id"], "state NOT IN ('settled', 'voided')")
    op.create_index("ix_lease_provider", "lease", ["provider", "id"])

    op.create_table(
        "cover",
        sa.Column("id", INT, nullable=False),
        sa.Column("lease_id", INT, nullable=False),
        sa.Column("proof_id", INT, nullable=False),
        sa.Column("starts_at", INT, nullable=False),
        sa.Column("ends_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_cover"),
        sa.ForeignKeyConstraint(["lease_id"], ["lease.id"], name="fk_cover_lease_id"),
        sa.ForeignKeyConstraint(["proof_id"], ["proof.id"], name="fk_cover_proof_id"),
        sa.UniqueConstraint("proof_id", name="uq_cover_proof_id"),
    )
    op.create_index("ix_cover_lease_id", "cover", ["lease_id"])

    op.create_table(
        "payment",
        sa.Column("id", INT, nullable=False),
        sa.Column("lease_id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("buyer", sa.String, nullable=False),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("gpus", INT, nullable=False),
        sa.Column("at", INT, nullable=False),
        sa.Column("seconds", INT, nullable=False),
        sa.Column("amount", AMOUNT, nullable=False),
        sa.Column("fee", AMOUNT, nullable=False),
        sa.Column("epoch_id", INT),
        sa.PrimaryKeyConstraint("id", name="pk_payment"),
        sa.ForeignKeyConstraint(["lease_id"], ["lease.id"], name="fk_payment_lease_id"),
    )
    op.create_index("ix_payment_epoch_id", "payment", ["epoch_id"])
    op.create_index("ix_payment_lease_id", "payment", ["lease_id"])

    op.create_table(
        "epoch",
        sa.Column("id", INT, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("opened_at", INT, nullable=False),
        sa.Column("closes_at", INT, nullable=False),
        sa.Column("pool", AMOUNT, nullable=False),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_epoch"),
    )
    partial_index("ix_epoch_due", "epoch", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("uq_epoch_open", "epoch", ["state"], "state = 'open'", unique=True)

    op.create_table(
        "epochfile",
        sa.Column("id", INT, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("report", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_epochfile"),
    )

    op.create_table(
        "reward",
        sa.Column("id", INT, nullable=False),
        sa.Column("epoch_id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("amount", AMOUNT, nullable=False),
        sa.Column("explanation", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_reward"),
        sa.ForeignKeyConstraint(["epoch_id"], ["epoch.id"], name="fk_reward_epoch_id"),
        sa.UniqueConstraint("account", "epoch_id", name="uq_reward_account_epoch_id"),
    )
