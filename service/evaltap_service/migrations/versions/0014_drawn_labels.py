"""Whether each label was drawn at random, so that undoing it takes that back too."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("label_log", sa.Column("drawn", sa.Boolean))
    op.execute(
        "UPDATE label_log SET drawn = (SELECT its.random FROM audit_labels AS its "
        "WHERE its.key = label_log.key AND its.metric = label_log.metric)"
    )
