"""One table of counts in place of three, likewise one of faults, and sums of cached tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_COPIES = {
    "activity": "counts SELECT span, start, source, measure, name, count",
    "counters": "counts SELECT 0, 0, source, 'source', name, count",
    "verdict_counts": "counts SELECT 0, 0, source, 'verdict ' || outcome, metric, count",
    "fault_rates": "faults (source, kind, metric_id, message, faulty, total) "
    "SELECT source, name, metric_id, example, faults, total",
    "source_notes": "faults (source, kind, metric_id, message, noted_at) "
    "SELECT source, kind, 0, message, noted_at",
    "judge_troubles": "faults (source, kind, metric_id, message) "
    "SELECT '', state, metric_id, reason",
}


def upgrade() -> None:
    op.create_table(
        "counts",
        sa.Column("span", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "measure", "name")),
        sa.Column("count", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "faults",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "kind")),
        sa.Column("metric_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("message", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("noted_at", "faulty", "total")),
    )
    for name in ("cached_tokens", "cache_write_tokens"):
        op.add_column("usage", sa.Column(name, sa.Double, nullable=False, server_default="0"))
    for table, copy in _COPIES.items():
        op.execute(f"INSERT INTO {copy} FROM {table}")
        op.drop_table(table)
