"""The full-text index: FTS5 in SQLite, and an array with a GIN index in PostgreSQL."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from evaltap_service.conversations.search_terms import terms_for
from evaltap_service.conversations.tables import kept_conversations as kept
from evaltap_service.conversations.tables import search_documents as documents
from evaltap_service.db.queries import Connection, delete_with, insert_new, rows_with

_terms = sa.table("search_terms", sa.column("rowid"), sa.column("terms"))


def keys_with_word(connection: Connection, word: str) -> Any:
    """A query for the keys of the documents that hold the word."""
    if not (terms := sorted(terms_for(word))):
        match: Any = sa.false()
    elif connection.dialect.name == "sqlite":
        match = sa.literal_column(_terms.name).op("MATCH")(_spelt(terms))
    else:
        match = _terms.c.terms.op("@>")(sa.cast(terms, ARRAY(sa.Integer)))
    numbers = sa.select(_terms.c.rowid).where(match)
    return sa.select(documents.c.key).where(documents.c.number.in_(numbers))


def unindexed_conversations(connection: Connection, limit: int | None) -> dict[bytes, float]:
    """Each one's key and version, the newest first. One that has had another turn is among them."""
    is_current = sa.exists().where(
        documents.c.key == kept.c.key, documents.c.version == kept.c.kept_from
    )
    query = sa.select(kept.c.key, kept.c.kept_from).where(~is_current)
    return dict(connection.execute(query.order_by(kept.c.time.desc()).limit(limit)).all())


def put(connection: Connection, found: Mapping[bytes, tuple[float, Collection[int]]]) -> None:
    """`found` maps each document's key to its version and terms."""
    drop(connection, found)
    insert_new(connection, documents, [{"key": k, "version": v} for k, (v, _) in found.items()])
    as_stored = _spelt if connection.dialect.name == "sqlite" else list
    rows = [
        {"rowid": row.number, "terms": as_stored(found[row.key][1])}
        for row in rows_with(connection, documents.c.key, found)
    ]
    if rows:
        connection.execute(sa.insert(_terms), rows)


def drop(connection: Connection, keys: Collection[bytes]) -> None:
    if rows := [{"one": row.number} for row in rows_with(connection, documents.c.key, keys)]:
        connection.execute(sa.delete(_terms).where(_terms.c.rowid == sa.bindparam("one")), rows)
        delete_with(connection, documents.c.key, keys)


def _spelt(terms: Collection[int]) -> str:
    return " ".join(map("{:x}".format, terms))
