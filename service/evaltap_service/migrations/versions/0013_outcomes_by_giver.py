"""Outcomes by who gave them, with their values as given, and the files that they came from."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_KEPT = (
    "subject, name, id, comment, origin, is_exchange, is_bad, is_dated, matched, time, kept_from"
)


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, **options) for name in names.split()]


def upgrade() -> None:
    # The tables are made anew, as SQLite cannot alter a key.
    op.execute(f"CREATE TABLE earlier_outcomes AS SELECT {_KEPT} FROM outcome_values")
    op.drop_table("outcome_values")
    is_ambiguous = sa.column("is_ambiguous").is_not(None)
    op.create_table(
        "outcome_values",
        *_columns(sa.LargeBinary, "subject", primary_key=True),
        *_columns(sa.Text, "name giver", primary_key=True),
        *_columns(sa.Text, "id comment origin source value"),
        *_columns(sa.Boolean, "is_exchange is_bad is_dated is_assumed matched"),
        sa.Column("is_ambiguous", sa.Boolean),
        *_columns(sa.Double, "time"),
        *_columns(sa.Double, "kept_from", index=True),
        sa.Index("ix_outcome_values_matched", "name", "matched"),
        sa.Index("ix_outcome_values_giver", "giver"),
        sa.Index(
            "ix_outcome_values_is_ambiguous",
            "is_ambiguous",
            sqlite_where=is_ambiguous,
            postgresql_where=is_ambiguous,
        ),
    )
    # Until a sheet gives the same id, a value's giver is its origin, as it is for a topic.
    op.execute(
        f"INSERT INTO outcome_values ({_KEPT}, giver, source, value, is_assumed) "
        f"SELECT {_KEPT}, origin, '', '', FALSE FROM earlier_outcomes"
    )
    op.drop_table("earlier_outcomes")

    op.execute("CREATE TABLE earlier_links AS SELECT key, subject, source FROM outcome_links")
    op.drop_table("outcome_links")
    op.create_table(
        "outcome_links",
        *_columns(sa.LargeBinary, "key subject", primary_key=True),
        *_columns(sa.Text, "source"),
        *_columns(sa.Boolean, "stale is_found"),
        *_columns(sa.Double, "due"),
        sa.Index("ix_outcome_links_subject", "subject"),
        sa.Index("ix_outcome_links_stale", "source", "stale", "due"),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO outcome_links (key, subject, source, stale, is_found, due) "
        "SELECT key, subject, source, TRUE, FALSE, 0 FROM earlier_links"
    )
    op.drop_table("earlier_links")
    op.execute("DELETE FROM meta WHERE name LIKE 'outcomes linked to %'")

    op.create_table(
        "outcome_sheets",
        *_columns(sa.Text, "id", primary_key=True),
        *_columns(sa.Text, "origin path lane stamp inode host hash last_rejection"),
        *_columns(sa.BigInteger, "entries used rejected"),
        *_columns(sa.Boolean, "is_there has_changed ignores_names"),
        *_columns(sa.Double, "modified"),
    )
    op.execute("DELETE FROM positions WHERE lane LIKE 'outcomes %' AND name LIKE 'file %'")
    op.execute(
        sa.text("UPDATE proposals SET body = replace(body, :old, :new)").bindparams(
            old='"held_out":', new='"rated":'
        )
    )
