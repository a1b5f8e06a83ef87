"""Which conversations an outcome may be about, and which of them must be joined again."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    insert_new,
    recall,
    remember,
    rows_with,
    update_with,
    upsert,
)
from evaltap_service.outcomes.tables import outcome_links as links
from evaltap_service.outcomes.tables import outcome_values as values
from evaltap_service.record.keys import keys_with_id_hash
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import exchanges

UNLISTED = digest("every conversation of a source whose bad ones are listed")
"""The subject that has a conversation joined though no outcome names it."""


def key_in(source: StoredSource, id: str, is_exchange: bool) -> bytes:
    return digest("exchange" if is_exchange else "conversation", source.namespace, id)


def link(connection: Connection, source: StoredSource, given: Iterable[Any]) -> None:
    """`given` are outcomes, or their rows."""
    pairs = {(key_in(source, each.id, each.is_exchange), each.subject) for each in given}
    upsert(connection, links, [_stale(*pair, source.name) for pair in pairs], only=["stale"])


def follow_config(
    connection: Connection, source: StoredSource, sources: list[str], lists: list[str]
) -> bool:
    """Link everything if the source is new, or the project's sources or lists have changed."""
    config = json.dumps({"sources": sorted(sources), "lists": lists})
    if recall(connection, _note(source)) == config:
        return False
    remember(connection, _note(source), config)
    link(connection, source, connection.execute(sa.select(values)).all())
    connection.execute(
        sa.update(links).where(links.c.source == source.name).values(stale=True, due=0)
    )
    conversation = sa.func.coalesce(exchanges.c.conversation, exchanges.c.key)
    every = sa.select(conversation).where(exchanges.c.source_id == source.id).distinct()
    link_unlisted(connection, source, connection.scalars(every).all() if lists else ())
    return True


def link_unlisted(connection: Connection, source: StoredSource, keys: Iterable[bytes]) -> None:
    """Without a list of the source's bad conversations, `keys` is never read."""
    if json.loads(recall(connection, _note(source)) or "{}").get("lists"):
        insert_new(connection, links, [_stale(key, UNLISTED, source.name) for key in set(keys)])


def set_unlisted(connection: Connection, source: str, due: Mapping[bytes, float]) -> None:
    """When each conversation is to be joined again; 0 for only when it changes."""
    rows = [
        _stale(key, UNLISTED, source) | {"stale": bool(at), "due": at} for key, at in due.items()
    ]
    upsert(connection, links, rows)


def drop_unlisted(connection: Connection, keys: Iterable[bytes]) -> None:
    delete_with(connection, links.c.key, keys, links.c.subject == UNLISTED)


def note_changes(connection: Connection, keys: Iterable[bytes]) -> None:
    """Mark these conversations for joining again. Without outcomes, `keys` is never read."""
    if connection.scalar(sa.select(links.c.key).limit(1)):
        update_with(connection, links.c.key, set(keys), ~links.c.stale, stale=True)


def note_new_values(connection: Connection, subjects: Iterable[bytes], but: str = "") -> None:
    """Mark these subjects' conversations for joining again, in all sources `but` one."""
    update_with(connection, links.c.subject, subjects, links.c.source != but, stale=True)


def keys_of_ids(connection: Connection, id_hashes: Iterable[int]) -> Iterator[bytes]:
    """The linked keys of these ids, for erased rows, which keep only the start of their id's key."""
    for each in id_hashes:
        lowest, highest = keys_with_id_hash(each)
        query = sa.select(links.c.key).where(links.c.key.between(lowest, highest))
        yield from connection.scalars(query).all()


def stale(connection: Connection, source: str, limit: int) -> list[Any]:
    is_due = links.c.stale == sa.true(), links.c.due <= clock.now()
    query = sa.select(links).where(links.c.source == source, *is_due)
    return list(connection.execute(query.limit(limit)))


def mark_as_joined(
    connection: Connection,
    source: str,
    pairs: Iterable[tuple[bytes, bytes]],
    found: Collection[bytes],
) -> None:
    """Link each (key, subject) pair as up to date. `found` are the keys of real conversations."""
    rows = [
        _stale(key, subject, source) | {"stale": False, "is_found": key in found}
        for key, subject in set(pairs)
    ]
    upsert(connection, links, rows)


def of_conversations(connection: Connection, keys: Iterable[bytes]) -> list[Any]:
    return list(rows_with(connection, links.c.key, keys, links.c.subject != UNLISTED))


def found_in(connection: Connection, subjects: Iterable[bytes], sources: list[str]) -> set[bytes]:
    """The subjects that name a conversation in one of these sources."""
    which = links.c.is_found, (links.c.source + "").in_(sources)
    rows = rows_with(connection, links.c.subject, subjects if sources else (), *which)
    return {row.subject for row in rows}


def unlink_forgotten(connection: Connection, subjects: Collection[bytes], *which: Any) -> None:
    has_a_value = sa.exists().where(values.c.subject == links.c.subject)
    delete_with(connection, links.c.subject, {*subjects} - {UNLISTED}, ~has_a_value, *which)


def unlink_withdrawn(connection: Connection, subjects: Collection[bytes]) -> None:
    """A stale link stays, as its conversation has yet to lose the outcome."""
    unlink_forgotten(connection, subjects, ~links.c.stale)


def _note(source: StoredSource) -> str:
    return f"outcomes linked to {source.id}"


def _stale(key: bytes, subject: bytes, source: str) -> dict[str, Any]:
    state = {"stale": True, "due": 0, "is_found": False}
    return {"key": key, "subject": subject, "source": source} | state
