"""Sign-outs, the checksums of a case's earlier texts, and a time for pruning to start from."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "ended_sessions",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("ended_at", sa.Double, nullable=False),
    )
    op.add_column("cases", sa.Column("earlier_checksums", sa.LargeBinary))
    connection = op.get_bind()
    if latest := connection.scalar(sa.text("SELECT max(last_success) FROM sources")):
        insert = sa.text("INSERT INTO meta VALUES ('pruning clock', :time)")
        connection.execute(insert, {"time": str(latest)})
