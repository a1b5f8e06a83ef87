"""A row for each exchange. What was graded before keeps its sums and its id, and gets no row."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

from evaltap_service.base import clock
from evaltap_service.migrations.second_release_features import add_features

revision = "0009"
down_revision = "0001"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped", "error": "errors"}

# Each hour's count is that of its busiest metric, unless more ids than that are still known.
_TRAFFIC = """
INSERT INTO traffic (start, source, exchanges, weight)
SELECT start, source, exchanges, weight FROM (
    SELECT *, row_number() OVER (PARTITION BY start, source ORDER BY exchanges DESC, weight DESC) AS place
    FROM (
        SELECT start, source, passed + failed + skipped + errors AS exchanges, traffic AS weight
        FROM rollups WHERE span = 3600
        UNION ALL
        SELECT CAST({hour} AS BIGINT) * 3600, source, count(*), count(*) FROM rowless_ids
        WHERE NOT EXISTS (SELECT 1 FROM conversation_sums c WHERE c.key = rowless_ids.key)
        GROUP BY 1, 2
    ) AS counts
) AS ranked WHERE place = 1
"""

_DRIFT_SUMS = """
INSERT INTO drift_sums
SELECT source, metric_id, start, '', '', sum(conversations),
    sum(1.0 * conversations * failed / graded), sum(conversations * graded), 0, 0
FROM drift_cells WHERE graded > 0 GROUP BY source, metric_id, start
"""

# All time stands in for the latest, until the next batch.
_FAULT_RATES = """
INSERT INTO fault_rates
SELECT source, 'error', metric_id, errors, passed + failed + errors, '' FROM rollups WHERE span = 0
UNION ALL
SELECT source, 'rejected', 0, sum(CASE name WHEN 'rejected' THEN count ELSE 0 END), sum(count), ''
FROM counters WHERE name IN ('rejected', 'used', 'duplicate') GROUP BY source
"""


def upgrade() -> None:
    _change_the_schema()
    connection, now = op.get_bind(), clock.now()

    def execute(sql: str, **values: Any) -> Any:
        return connection.execute(sa.text(sql), values)

    for id, (name,) in enumerate(execute("SELECT name FROM sources ORDER BY name").all(), 1):
        execute(
            "UPDATE sources SET id = :id, namespace = name WHERE name = :name", id=id, name=name
        )
    for outcome, column in _OUTCOMES.items():
        execute(
            f"INSERT INTO verdict_counts SELECT source, name, '{outcome}', sum({column}) "
            "FROM rollups JOIN metric_versions ON id = metric_id WHERE span = 0 GROUP BY 1, 2"
        )
    hour = "time / 3600" if connection.dialect.name == "sqlite" else "floor(time / 3600)"
    execute(_TRAFFIC.format(hour=hour))
    execute(_FAULT_RATES)
    execute(_DRIFT_SUMS)
    op.drop_table("drift_cells")
    execute("UPDATE drift_series SET checkpoint = :none", none=b"")
    execute("UPDATE alarms SET kind = 'pass_rate', label = '', value = ''")
    execute("UPDATE slice_values SET recent = 0, has_slot = TRUE")
    execute("UPDATE texts SET kept_from = :now WHERE kept_from > :now", now=now)
    execute("UPDATE last_errors SET kept_from = :now", now=now)
    execute("UPDATE open_conversations SET kept_from = :now, graded = FALSE", now=now)
    execute("INSERT INTO meta VALUES ('id', :id) ON CONFLICT DO NOTHING", id=uuid.uuid4().hex)
    add_features()


def _columns(in_key: int = 0, /, **kinds: Any) -> list[sa.Column[Any]]:
    """Columns that cannot be null, of which the first `in_key` are the primary key."""
    return [
        sa.Column(name, kind, nullable=False, primary_key=place < in_key)
        for place, (name, kind) in enumerate(kinds.items())
    ]


def _change_the_schema() -> None:
    blob, text, real, integer, big = sa.LargeBinary, sa.Text, sa.Double, sa.Integer, sa.BigInteger
    # The new names also stop a replica that has not been upgraded from saving anything.
    op.rename_table("graded", "rowless_ids")
    op.rename_table("conversations", "conversation_sums")
    op.drop_table("open_counts")
    added: dict[str, dict[str, Any]] = {
        "sources": {"id": integer, "namespace": text, "renamed_from": text},
        "last_errors": {"kept_from": real},
        "alarms": {"kind": text, "label": text, "value": text},
        "slice_values": {"recent": real, "has_slot": sa.Boolean},
        "failures": {"obsolete": sa.Boolean},
        "judge_queue": {"answered": sa.Boolean},
        "open_conversations": {"kept_from": real, "graded": sa.Boolean},
    }
    for table, columns in added.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_table("job_leases", *_columns(1, job=text, holder=text, expires=real))
    op.create_table(
        "exchanges",
        *_columns(1, number=_SERIAL),
        sa.Column("id_hash", big),
        *_columns(time=real, arrived_at=real, source_id=integer, key=blob),
        sa.Column("conversation", blob),
        sa.Column("details", blob),
        *_columns(grading=blob),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "conversation_verdicts",
        *_columns(2, conversation=blob, metric_id=integer, key=blob, time=real),
        *_columns(began=real, kept_from=real),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "conversation_turns",
        *_columns(1, number=_SERIAL, lane=text, conversation=blob, key=blob, time=real),
        *_columns(depth=integer, kept_from=real, body=blob),
    )
    op.create_table(
        "traffic",
        *_columns(2, start=big, source=text, exchanges=big, weight=real),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "verdict_counts", *_columns(3, source=text, metric=text, outcome=text, count=big)
    )
    op.create_table(
        "drift_sums",
        *_columns(5, source=text, metric_id=integer, start=big, label=text, value=text),
        *_columns(conversations=big, failed=real, verdicts=big, scored=big, shortfall=real),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "usage",
        *_columns(5, start=big, source=text, label=text, value=text, model=text),
        *_columns(timed=real, seconds=real, metered=real, input_tokens=real, output_tokens=real),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fault_rates",
        *_columns(3, source=text, name=text, metric_id=integer, faults=real, total=real),
        *_columns(example=text),
    )
    op.create_table(
        "source_notes", *_columns(2, source=text, kind=text, message=text, noted_at=real)
    )
    for name in ("id_hash", "conversation"):
        given = sa.column(name).is_not(None)
        op.create_index(
            f"ix_exchanges_{name}", "exchanges", [name], sqlite_where=given, postgresql_where=given
        )
    for table in ("conversation_verdicts", "conversation_turns", "open_conversations"):
        op.create_index(f"ix_{table}_kept_from", table, ["kept_from"])
    op.create_index("ix_conversation_turns_conversation", "conversation_turns", ["conversation"])
    op.create_index("ix_open_conversations_waiting", "open_conversations", ["lane", "graded"])
