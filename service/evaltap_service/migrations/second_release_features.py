"""For revision 0009: add the second release's tables and columns, and fill them from old data."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from evaltap.hashing import digest

_COVERED = """
INSERT INTO covered_themes (theme, decision)
SELECT themes.id, decisions.id FROM themes JOIN decisions ON decisions.note = themes.case_id
WHERE decisions.action = 'promoted' AND decisions.undone_by IS NULL
UNION
SELECT theme, decision FROM failures
WHERE state = 'promoted' AND theme IS NOT NULL AND decision IS NOT NULL
"""
_LISTED = """
INSERT INTO kept_conversations (key, source, rank, time, facets, kept_from)
SELECT coalesce(conversation, key), min(source), 0, min(time), '', max(kept_from) FROM texts
WHERE coalesce(conversation, key) NOT IN (SELECT key FROM kept_conversations)
GROUP BY coalesce(conversation, key)
"""


def add_features() -> None:
    _keep_conversations()
    _log_decisions()
    _log_labels()
    _add_outcomes()
    _add_sinks()
    _count_activity()
    _add_proposals()


def _keep_conversations() -> None:
    """The text of a sample of conversations."""
    op.create_table(
        "kept_conversations",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("day", sa.Integer),
        sa.Column("rank", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Double, nullable=False, index=True),
        sa.Column("facets", sa.Text, nullable=False),
        sa.Column("kept_from", sa.Double, nullable=False, index=True),
        sa.Index("ix_kept_conversations_sample", "source", "day", "rank"),
    )
    op.create_table(
        "kept_turns",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("conversation", sa.LargeBinary, nullable=False, index=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("depth", sa.Integer, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "sample_days",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("below", sa.BigInteger, nullable=False),
    )


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _log_decisions() -> None:
    """What each decision was about, tombstones, and the index for search."""
    op.add_column("failures", sa.Column("grouping", sa.Integer))
    op.add_column("themes", sa.Column("title", sa.Text))
    op.add_column("cases", sa.Column("checksum", sa.LargeBinary))
    op.create_table(
        "decided",
        _key("key", sa.LargeBinary),
        _key("metric", sa.Text),
        _key("decision", sa.Integer),
        sa.Index("ix_decided_decision", "decision"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "covered_themes",
        _key("theme", sa.Integer),
        _key("decision", sa.Integer),
        sa.Column("back_at", sa.Double),
    )
    op.create_table(
        "moves",
        _key("signature", sa.LargeBinary),
        _key("decision", sa.Integer),
        sa.Column("from_theme", sa.Integer, nullable=False),
        sa.Column("to_theme", sa.Integer, nullable=False),
    )
    op.create_table("tombstones", _key("key", sa.LargeBinary), sqlite_with_rowid=False)
    _create_search_index()
    op.execute(
        "INSERT INTO decided SELECT key, metric, decision FROM failures WHERE decision IS NOT NULL"
    )
    op.execute(_COVERED)
    connection = op.get_bind()
    for id, text in connection.execute(sa.text("SELECT id, yaml FROM cases")).all():
        values = {"id": id, "checksum": text and digest("case file", text)}
        connection.execute(sa.text("UPDATE cases SET checksum = :checksum WHERE id = :id"), values)


def _create_search_index() -> None:
    op.create_table(
        "search_documents",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False, index=True, unique=True),
        sa.Column("version", sa.Double, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE search_terms USING fts5(terms, detail=none, columnsize=0)")
    else:
        op.execute("CREATE TABLE search_terms (rowid bigint PRIMARY KEY, terms integer[] NOT NULL)")
        op.execute("CREATE INDEX ix_search_terms ON search_terms USING gin (terms)")


def _log_labels() -> None:
    """Labels become a log, and the judge's reason is kept for as long as they are."""
    op.create_table(
        "label_log",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False, index=True),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("passed", sa.Boolean),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("imported_by", sa.Text),
        sa.Column("undone_by", sa.Text),
        sqlite_autoincrement=True,
    )
    op.execute(
        "INSERT INTO label_log (key, metric, who, passed, at) "
        "SELECT key, metric, who, passed, kept_from FROM audit_labels ORDER BY kept_from"
    )
    op.drop_column("audit_labels", "who")
    op.add_column(
        "audit_labels", sa.Column("random", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.add_column("regrades", sa.Column("reason", sa.Text))
    op.execute(
        "UPDATE regrades SET reason = (SELECT reason FROM verdicts WHERE verdicts.key = regrades.key "
        "AND verdicts.metric_id = regrades.metric_id AND verdicts.outcome = regrades.latest)"
    )


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, **options) for name in names.split()]


def _add_outcomes() -> None:
    """Outcomes, and a place among the conversations for each that has any text."""
    op.create_table(
        "outcome_values",
        *_columns(sa.LargeBinary, "subject", primary_key=True),
        *_columns(sa.Text, "name", primary_key=True),
        *_columns(sa.Text, "id comment origin"),
        *_columns(sa.Boolean, "is_exchange is_bad is_dated matched"),
        *_columns(sa.Double, "time"),
        *_columns(sa.Double, "kept_from", index=True),
        sa.Index("ix_outcome_values_matched", "name", "matched"),
    )
    op.create_table(
        "outcome_links",
        *_columns(sa.LargeBinary, "key subject", primary_key=True),
        *_columns(sa.Text, "source"),
        *_columns(sa.Boolean, "stale"),
        sa.Index("ix_outcome_links_subject", "subject"),
        sa.Index("ix_outcome_links_stale", "source", "stale"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rated",
        *_columns(sa.LargeBinary, "conversation", primary_key=True),
        *_columns(sa.Text, "name", primary_key=True),
        *_columns(sa.Text, "source flags comment origin"),
        *_columns(sa.Boolean, "is_bad"),
        *_columns(sa.Double, "time"),
        sa.Column("delay", sa.Double),
        *_columns(sa.Double, "kept_from", index=True),
        sa.Index("ix_rated_flags", "name", "is_bad", "flags", "source", "time"),
    )
    op.create_table(
        "outcome_sources",
        *_columns(sa.Text, "name", primary_key=True),
        *_columns(sa.Text, "lane last_rejection problem_kind problem"),
        *_columns(sa.BigInteger, "used rejected"),
    )
    op.add_column("kept_conversations", sa.Column("missing", sa.Text))
    given = sa.column("missing").is_not(None)
    op.create_index(
        "ix_kept_conversations_missing",
        "kept_conversations",
        ["missing"],
        sqlite_where=given,
        postgresql_where=given,
    )
    op.execute(_LISTED)


def _add_sinks() -> None:
    """How far each sink has got, and the changes that it has yet to get."""
    op.create_table(
        "sinks",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sent_through", sa.BigInteger, nullable=False),
        sa.Column("delivered", sa.BigInteger, nullable=False),
        sa.Column("last_seen", sa.Double, nullable=False),
        sa.Column("last_success", sa.Double),
        sa.Column("last_error", sa.Text),
    )
    op.create_table(
        "sink_changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("sink", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False, index=True),
        sa.Column("metric_id", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
    )


def _count_activity() -> None:
    """Counts of conversations, tool calls, tool errors and latencies."""
    op.create_table(
        "activity",
        sa.Column("span", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("measure", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )


def _add_proposals() -> None:
    """Proposed metrics."""
    op.create_table(
        "proposals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("found_at", sa.Double, nullable=False),
        sa.Column("decision", sa.Integer),
        sa.Column("body", sa.Text, nullable=False),
    )
