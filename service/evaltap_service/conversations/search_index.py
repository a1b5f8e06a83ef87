"""Bring the index for search up to date. It is no part of a sweep, which it would slow."""

from evaltap_service.conversations import kept_conversations, lookup, search
from evaltap_service.conversations.search_terms import terms_of, texts_in
from evaltap_service.db.store import Store
from evaltap_service.record import kept_exchanges

INDEXED_AT_ONCE = 300


def index_conversations(store: Store) -> None:
    while index_some_conversations(store):
        pass


def index_some_conversations(store: Store) -> bool:
    with store.reading() as connection:
        versions = search.unindexed_conversations(connection, INDEXED_AT_ONCE)
        conversations = lookup.load(connection, list(versions), ())
    terms = {
        each.key: terms_of(text for x in each.shown for text in texts_in(x))
        | terms_of(outcome.comment for outcome in each.outcomes)
        for each in conversations
    }
    found = {key: (version, terms.get(key, set())) for key, version in versions.items()}
    if found:
        with store.writing(kept_exchanges.LOCK) as connection:
            search.put(
                connection, {key: found[key] for key in kept_conversations.known(connection, found)}
            )
    return len(versions) == INDEXED_AT_ONCE
