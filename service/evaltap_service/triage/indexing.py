"""Bring the index for search up to date. It is no part of a sweep, which it would slow."""

from evaltap.exchange import Exchange
from evaltap_service.model.terms import terms_of, texts_in
from evaltap_service.store import kept, search, themes, transcripts
from evaltap_service.store.database import Store
from evaltap_service.store.kept_exchanges import exchanges_of

AT_ONCE = 300
_EARLIER_MESSAGES = 50
"""Of a candidate's history. With all of it, a long conversation's index would grow as its square."""


def index_candidates(store: Store) -> None:
    while index_some_candidates(store):
        pass


def index_some_candidates(store: Store) -> bool:
    """Whether there may be more."""
    with store.reading() as connection:
        rows = search.unindexed_candidates(connection, AT_ONCE)
        exchanges = exchanges_of(connection, rows)
    if found := {row.key: (0.0, _terms_of_candidate(exchanges.get(row.key))) for row in rows}:
        with store.writing(themes.LOCK) as connection:
            search.put(
                connection, {key: found[key] for key in search.still_kept(connection, found)}
            )
    return len(rows) == AT_ONCE


def _terms_of_candidate(x: Exchange | None) -> set[int]:
    return terms_of(texts_in(x, _EARLIER_MESSAGES)) if x else set()


def index_conversations(store: Store) -> None:
    while index_some_conversations(store):
        pass


def index_some_conversations(store: Store) -> bool:
    with store.reading() as connection:
        versions = search.unindexed_conversations(connection, AT_ONCE)
        conversations = transcripts.load(connection, list(versions), ())
    terms = {
        each.key: terms_of(text for x in each.shown for text in texts_in(x))
        for each in conversations
    }
    found = {key: (version, terms.get(key, set())) for key, version in versions.items()}
    if found:
        with store.writing(themes.LOCK) as connection:
            search.put(connection, {key: found[key] for key in kept.known(connection, found)})
    return len(versions) == AT_ONCE
