"""Search failures by their words, and keep the index of candidates up to date."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from evaltap.exchange import Exchange
from evaltap_service.conversations import search
from evaltap_service.conversations.lookup import exchanges_of
from evaltap_service.conversations.search import keys_with_word
from evaltap_service.conversations.search_index import INDEXED_AT_ONCE
from evaltap_service.conversations.search_terms import terms_of, texts_in
from evaltap_service.conversations.tables import search_documents as documents
from evaltap_service.db.queries import Connection, rows_with
from evaltap_service.db.store import Store
from evaltap_service.record.kept_exchanges import LOCK
from evaltap_service.record.tables import kept_exchanges
from evaltap_service.triage.tables import candidates, failures, themes


def failure_conditions(connection: Connection, query: str | None) -> Iterator[Any]:
    """Each word is in the exchange, or is part of its id, reason, tool, opening or theme's title."""
    # SQLite's LIKE ignores case already, and lowering each text first doubles the time.
    is_sqlite = connection.dialect.name == "sqlite"
    holds = sa.ColumnElement.contains if is_sqlite else sa.ColumnElement.icontains
    for word in (query or "").split():
        columns = failures.c.reason, failures.c.words, failures.c.tool
        in_part = (holds(column, word, autoescape=True) for column in columns)
        # Asked row by row, since listing every key that has a common word takes far longer.
        indexed = keys_with_word(connection, word).where(documents.c.key == failures.c.key)
        titled = sa.select(themes.c.id).where(holds(themes.c.title, word, autoescape=True))
        named = [failures.c.theme.in_(ids)] if (ids := connection.scalars(titled).all()) else []
        if re.fullmatch("[0-9a-f]{8,32}", word):
            low, high = (bytes.fromhex(word.ljust(32, digit)) for digit in "0f")
            named.append(failures.c.key.between(low, high))
        yield sa.or_(*named, *in_part, indexed.exists())


def unindexed_candidates(connection: Connection, limit: int) -> list[Any]:
    """The key and the conversation of each, the newest first."""
    waiting = sa.select(candidates.c.key).where(_is_unindexed())
    keys = connection.scalars(waiting.order_by(candidates.c.time.desc()).limit(limit))
    return list(
        rows_with(connection, kept_exchanges.c.key, keys.all(), columns=["key", "conversation"])
    )


def unindexed_count(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count(candidates.c.key)).where(_is_unindexed())) or 0


def still_kept(connection: Connection, keys: Collection[bytes]) -> set[bytes]:
    return {row.key for row in rows_with(connection, kept_exchanges.c.key, keys, columns=["key"])}


def _is_unindexed() -> Any:
    return ~sa.exists().where(documents.c.key == candidates.c.key)


_EARLIER_MESSAGES = 50
"""How much of a candidate's history is indexed. With all, a conversation's index grows as its square."""


def index_candidates(store: Store) -> None:
    while index_some_candidates(store):
        pass


def index_some_candidates(store: Store) -> bool:
    """Whether there may be more."""
    with store.reading() as connection:
        rows = unindexed_candidates(connection, INDEXED_AT_ONCE)
        exchanges = exchanges_of(connection, rows)
    if found := {row.key: (0.0, _terms_of_candidate(exchanges.get(row.key))) for row in rows}:
        with store.writing(LOCK) as connection:
            search.put(connection, {key: found[key] for key in still_kept(connection, found)})
    return len(rows) == INDEXED_AT_ONCE


def _terms_of_candidate(x: Exchange | None) -> set[int]:
    return terms_of(texts_in(x, _EARLIER_MESSAGES)) if x else set()
