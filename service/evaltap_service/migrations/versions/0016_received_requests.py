"""The export requests that an `otlp` source has received."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "received",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("is_erased", sa.Boolean, nullable=False),
        sa.Column("kept_from", sa.Double, nullable=False, index=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("ix_received_hash", "source", "hash"),
    )
