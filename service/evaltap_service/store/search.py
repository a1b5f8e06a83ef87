"""The full-text index: FTS5 in SQLite, and an array with a GIN index in PostgreSQL."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from evaltap_service.model.terms import terms_for
from evaltap_service.store.database import Connection, delete_with, insert_new, rows_with
from evaltap_service.store.tables import candidates, failures, kept_exchanges
from evaltap_service.store.tables import kept_conversations as kept
from evaltap_service.store.tables import search_documents as documents

_terms = sa.table("search_terms", sa.column("rowid"), sa.column("terms"))


def holding(connection: Connection, word: str) -> Any:
    """A query for the keys of the documents that hold the word."""
    if not (terms := sorted(terms_for(word))):
        match: Any = sa.false()
    elif connection.dialect.name == "sqlite":
        match = sa.literal_column(_terms.name).op("MATCH")(_spelt(terms))
    else:
        match = _terms.c.terms.op("@>")(sa.cast(terms, ARRAY(sa.Integer)))
    numbers = sa.select(_terms.c.rowid).where(match)
    return sa.select(documents.c.key).where(documents.c.number.in_(numbers))


def failure_conditions(connection: Connection, query: str | None) -> Iterator[Any]:
    """Each word is in the exchange, or is part of the reason, the tool or the opening words."""
    # SQLite's LIKE ignores case already, and lowering each text first doubles the time.
    is_sqlite = connection.dialect.name == "sqlite"
    holds = sa.ColumnElement.contains if is_sqlite else sa.ColumnElement.icontains
    for word in (query or "").split():
        columns = failures.c.reason, failures.c.words, failures.c.tool
        in_part = (holds(column, word, autoescape=True) for column in columns)
        # Asked row by row, since listing every key that has a common word takes far longer.
        indexed = holding(connection, word).where(documents.c.key == failures.c.key)
        yield sa.or_(*in_part, indexed.exists())


def unindexed_candidates(connection: Connection, limit: int) -> list[Any]:
    """The key and the conversation of each, the newest first."""
    waiting = sa.select(candidates.c.key).where(_is_unindexed())
    keys = connection.scalars(waiting.order_by(candidates.c.time.desc()).limit(limit))
    return list(
        rows_with(connection, kept_exchanges.c.key, keys.all(), columns=["key", "conversation"])
    )


def unindexed_count(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count(candidates.c.key)).where(_is_unindexed())) or 0


def unindexed_conversations(connection: Connection, limit: int | None) -> dict[bytes, float]:
    """Each one's key and version, the newest first. One that has had another turn is among them."""
    is_current = sa.exists().where(
        documents.c.key == kept.c.key, documents.c.version == kept.c.kept_from
    )
    query = sa.select(kept.c.key, kept.c.kept_from).where(~is_current)
    return dict(connection.execute(query.order_by(kept.c.time.desc()).limit(limit)).all())


def still_kept(connection: Connection, keys: Collection[bytes]) -> set[bytes]:
    return {row.key for row in rows_with(connection, kept_exchanges.c.key, keys, columns=["key"])}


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


def _is_unindexed() -> Any:
    return ~sa.exists().where(documents.c.key == candidates.c.key)


def _spelt(terms: Collection[int]) -> str:
    return " ".join(map("{:x}".format, terms))
