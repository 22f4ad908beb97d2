"""Bindings, machines and proofs."""

import sqlalchemy as sa
from alembic import op

from restake.migrations.columns import INT, partial_index

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "statement",
        sa.Column("id", INT, nullable=False),
        sa.Column("nonce", sa.String, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("home", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("actor_address", sa.String),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_statement"),
        sa.UniqueConstraint("nonce", name="uq_statement_nonce"),
    )
    op.create_index("ix_statement_account", "statement", ["account"])
    partial_index("ix_statement_due", "statement", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "binding",
        sa.Column("id", INT, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("home", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("actor_address", sa.String),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("signers", sa.Text, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("checked_at", INT, nullable=False),
        sa.Column("due_at", INT),
        sa.Column("end_reason", sa.String),
        sa.PrimaryKeyConstraint("id", name="pk_binding"),
        sa.ForeignKeyConstraint(["account"], ["account.address"], name="fk_binding_account"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_binding_account", "binding", ["account"])
    partial_index("ix_binding_due", "binding", ["due_at", "id"], "due_at IS NOT NULL")
    partial_index("uq_binding_active", "binding", ["home", "resource"], "state = 'active'", unique=True)

    op.create_table(
        "machine",
        sa.Column("id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("home", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("region", sa.String),
        sa.Column("cpus", INT, nullable=False),
        sa.Column("ram_gb", INT, nullable=False),
        sa.Column("disk_gb", INT, nullable=False),
        sa.Column("driver", sa.String),
        sa.Column("driver_major", INT, nullable=False),
        sa.Column("nvlink", sa.Boolean, nullable=False),
        sa.Column("protocol", INT, nullable=False),
        sa.Column("server_id", INT),
        sa.Column("connection", INT, nullable=False),
        sa.Column("summoned", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_machine"),
        sa.ForeignKeyConstraint(["provider"], ["account.address"], name="fk_machine_provider"),
        sa.UniqueConstraint("provider", "name", name="uq_machine_provider_name"),
        sqlite_autoincrement=True,
    )
    for column in ("server_id", "home", "region", "cpus", "ram_gb", "disk_gb", "driver_major", "nvlink"):
        op.create_index(f"ix_machine_{column}", "machine", [column])
    partial_index("ix_machine_summoned", "machine", ["server_id"], "summoned")

    op.create_table(
        "device",
        sa.Column("id", INT, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("uuid", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("lease_id", INT),
        sa.Column("proved_at", INT),
        sa.Column("clean_streak", INT, nullable=False),
        sa.Column("strikes", INT, nullable=False),
        sa.Column("retry_at", INT),
        sa.Column("failure", sa.String),
        sa.Column("idle_since", INT, nullable=False),
        sa.Column("due_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_device"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_device_machine_id"),
        sa.UniqueConstraint("machine_id", "uuid", name="uq_device_machine_id_uuid"),
    )
    partial_index("ix_device_due", "device", ["due_at", "id"], "due_at IS NOT NULL")
    op.create_index("ix_device_provider", "device", ["provider"])

    op.create_table(
        "duty",
        sa.Column("id", INT, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("starts_at", INT, nullable=False),
        sa.Column("ends_at", INT, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_duty"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_duty_machine_id"),
        sqlite_autoincrement=True,
    )
    partial_index("ix_duty_due", "duty", ["due_at", "id"], "due_at IS NOT NULL")
    op.create_index("ix_duty_machine", "duty", ["machine_id", "starts_at"])

    op.create_table(
        "server",
        sa.Column("id", INT, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_server"),
        sqlite_autoincrement=True,
    )
    partial_index("ix_server_due", "server", ["due_at", "id"], "due_at IS NOT NULL")

    op.create_table(
        "uptime",
        sa.Column("id", INT, nullable=False),
        sa.Column("starts_at", INT, nullable=False),
        sa.Column("ends_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_uptime"),
    )
    op.create_index("ix_uptime_ends_at", "uptime", ["ends_at"])

    op.create_table(
        "proof",
        sa.Column("id", INT, nullable=False),
        sa.Column("machine_id", INT, nullable=False),
        sa.Column("lease_id", INT),
        sa.Column("purpose", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("server_id", INT),
        sa.Column("device_ids", sa.Text),
        sa.Column("round", INT),
        sa.Column("prepared", sa.Boolean, nullable=False),
        sa.Column("created_at", INT, nullable=False),
        sa.Column("started_at", INT),
        sa.Column("finished_at", INT),
        sa.PrimaryKeyConstraint("id", name="pk_proof"),
        sa.ForeignKeyConstraint(["machine_id"], ["machine.id"], name="fk_proof_machine_id"),
    )
    partial_index("ix_proof_lease", "proof", ["lease_id"], "lease_id IS NOT NULL")
    op.create_index("ix_proof_machine", "proof", ["machine_id", "id"])
    partial_index("ix_proof_open", "proof", ["machine_id"], "state IN ('requested', 'running')")
    partial_index("ix_proof_round", "proof", ["round"], "round IS NOT NULL")

    op.create_table(
        "check",
        sa.Column("id", INT, nullable=False),
        sa.Column("proof_id", INT, nullable=False),
        sa.Column("device_id", INT, nullable=False),
        sa.Column("provider", sa.String, nullable=False),
        sa.Column("at", INT, nullable=False),
        sa.Column("gpu_class", sa.String, nullable=False),
        sa.Column("estimated", sa.Boolean, nullable=False),
        sa.Column("passed", sa.Boolean, nullable=False),
        sa.Column("reason", sa.String),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("fill_s", sa.Float),
        sa.Column("fill_bound_s", sa.Float),
        sa.Column("sweep_s", sa.Float),
        sa.Column("sweep_bound_s", sa.Float),
        sa.Column("proved_bytes", INT, nullable=False),
        sa.Column("on_sale_s", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_check"),
        sa.ForeignKeyConstraint(["device_id"], ["device.id"], name="fk_check_device_id"),
        sa.ForeignKeyConstraint(["proof_id"], ["proof.id"], name="fk_check_proof_id"),
    )
    op.create_index("ix_check_at", "check", ["at"])
    op.create_index("ix_check_proof_id", "check", ["proof_id"])
    op.create_index("ix_check_provider", "check", ["provider"])

    op.create_table(
        "evidence",
        sa.Column("id", INT, nullable=False),
        sa.Column("transcript", sa.LargeBinary, nullable=False),
        sa.Column("due_at", INT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_evidence"),
    )
    partial_index("ix_evidence_due", "evidence", ["due_at", "id"], "due_at IS NOT NULL")
