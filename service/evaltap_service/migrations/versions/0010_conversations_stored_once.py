"""A conversation's text in one place, with an outline, in the stead of seven tables that had it."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from evaltap_service.migrations.first_outlines import convert

revision = "0010"
down_revision = "0009"

_BLOB, _TEXT, _REAL, _INTEGER, _BIG = sa.LargeBinary, sa.Text, sa.Double, sa.Integer, sa.BigInteger
_REPLACED = (
    *("texts", "kept_turns", "open_conversations", "conversation_turns", "recent_turns"),
    *("turns", "held_turns", "old_pieces", "conversation_verdicts", "old_sums"),
)
_FILLING = (
    "UPDATE sources SET upgraded_at = newest_exchange",
    "UPDATE tombstones SET newest_source = (SELECT max(id) FROM sources)",
    "UPDATE failures SET conversation = key WHERE conversation IS NULL",
    "UPDATE audit_labels SET conversation = key WHERE conversation IS NULL",
    "UPDATE kept_conversations SET is_rated = TRUE WHERE key IN (SELECT conversation FROM rated)",
    "INSERT INTO kept_exchanges SELECT key, source, exchange_id, COALESCE(conversation, key), "
    "time, slices, '', '', kept_from FROM texts",
    "INSERT INTO pieced_turns SELECT key, lane, piece_ids, kept_from, NULL, NULL, FALSE, 0, 0 "
    "FROM turns WHERE lane IN (SELECT namespace FROM sources)",
    # What a backfill was holding is not carried over, so it starts again.
    "DELETE FROM positions WHERE lane NOT IN (SELECT namespace FROM sources) AND lane IN "
    "(SELECT lane FROM held_turns UNION SELECT lane FROM open_conversations)",
)


def upgrade() -> None:
    # On PostgreSQL these two have keys and indexes under names that the new tables need.
    for old, new in (("pieces", "old_pieces"), ("conversation_sums", "old_sums")):
        op.execute(f"CREATE TABLE {new} AS SELECT * FROM {old}")
        op.drop_table(old)
    op.create_index("ix_old_pieces", "old_pieces", ["turn"])
    _create_tables()
    _add_columns()
    for statement in _FILLING:
        op.execute(statement)
    convert(op.get_bind())
    for table in _REPLACED:
        op.drop_table(table)
    with op.batch_alter_table("audit_labels") as labels:
        labels.drop_column("body")


def _table(
    name: str, in_key: int, columns: dict[str, Any], optional: str = "", **more: Any
) -> None:
    """The first `in_key` columns are the primary key."""
    op.create_table(
        name,
        *(
            sa.Column(
                column,
                kind,
                nullable=column in optional.split(),
                primary_key=place < in_key,
                autoincrement=False,
            )
            for place, (column, kind) in enumerate(columns.items())
        ),
        **more,
    )


def _create_tables() -> None:
    _table(
        "conversations",
        1,
        {"key": _BLOB, "source": _TEXT, "owner": _BLOB, "version": _INTEGER, "kept_from": _REAL}
        | {"held_from": _REAL, "outline": _BLOB, "addresses": _BLOB},
        "owner held_from addresses",
    )
    texts = {"conversation": _BLOB, "kept_from": _REAL, "body": _BLOB}
    _table("conversation_texts", 0, texts, "kept_from")
    _table("shared_texts", 1, {"address": _BIG, "uses": _BIG, "body": _BLOB})
    times = "news_at quiet_from pending_at pending_time"
    _table(
        "waiting_conversations",
        2,
        {"lane": _TEXT, "key": _BLOB, "position": _BIG, "size": _BIG, "last_time": _REAL}
        | dict.fromkeys(times.split(), _REAL)
        | {"held_turns": _INTEGER, "held_records": _INTEGER},
        times,
        sqlite_with_rowid=False,
    )
    name = _BIG().with_variant(_INTEGER, "sqlite")
    _table("links", 1, {"name": name, "value": _BLOB, "kept_from": _REAL})
    _table(
        "pieced_turns",
        1,
        {"key": _BLOB, "lane": _TEXT, "piece_ids": _BLOB, "kept_from": _REAL, "held_from": _REAL}
        | {"joined_at": _REAL, "tried": sa.Boolean, "records": _INTEGER, "size": _BIG},
        "held_from joined_at",
    )
    _table("pieces", 0, {"turn": _BLOB, "conversation": _BLOB, "body": _BLOB})
    _table(
        "kept_exchanges",
        1,
        {"key": _BLOB, "source": _TEXT, "exchange_id": _TEXT, "conversation": _BLOB, "time": _REAL}
        | {"slices": _TEXT, "tool": _TEXT, "words": _TEXT, "kept_from": _REAL},
    )

    for table, columns in {
        "conversations": "kept_from",
        "conversation_texts": "conversation",
        "waiting_conversations": "key",
        "links": "kept_from",
        "pieced_turns": "kept_from",
        "pieces": "turn conversation",
        "kept_exchanges": "conversation kept_from",
        "audit_labels": "conversation",
    }.items():
        for column in columns.split():
            op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_waiting_conversations_order", "waiting_conversations", ["lane", "position"])
    for table, *indexed in (
        ("conversations", "owner"),
        ("conversations", "held_from"),
        ("conversation_texts", "kept_from"),
        ("pieced_turns", "held_from", "key"),
        ("pieced_turns", "joined_at"),
    ):
        given = sa.column(indexed[0]).is_not(None)
        op.create_index(
            f"ix_{table}_{indexed[0]}", table, indexed, sqlite_where=given, postgresql_where=given
        )


def _add_columns() -> None:
    for table, name, kind in (
        ("sources", "upgraded_at", _REAL),
        ("rejections", "mentions", _BLOB),
        ("last_errors", "key", _BLOB),
        ("tombstones", "newest_source", _INTEGER),
        ("kept_conversations", "is_rated", sa.Boolean),
        ("audit_labels", "exchange_id", _TEXT),
    ):
        op.add_column(table, sa.Column(name, kind))
