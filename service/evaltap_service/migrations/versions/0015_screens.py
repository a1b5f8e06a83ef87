"""Judges' screens, and the sums of what they saw."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_SUMS = (
    "screened suspects exposure clustered_exposure drawn answered "
    "judged_suspects failed_suspects judged_uniformly failed_uniformly"
)


def upgrade() -> None:
    op.create_table(
        "screens",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("metric_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
        sa.Column("threshold", sa.Double, nullable=False),
        sa.Column("learnt_at", sa.Double, nullable=False),
        sa.Column("learnt_from", sa.Integer, nullable=False),
        sa.Column("verdicts_then", sa.BigInteger, nullable=False),
        sa.Column("is_steering", sa.Boolean, nullable=False),
        sa.Column("lift", sa.Double),
        sa.Column("reserve", sa.LargeBinary, nullable=False),
        sa.Column("calibration", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "screen_sums",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("metric_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("generation", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in _SUMS.split()),
        sqlite_with_rowid=False,
    )
