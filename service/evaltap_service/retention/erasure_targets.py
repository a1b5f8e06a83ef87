"""Work out which conversation an id names, before it is erased. Two customers are never one."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec
import sqlalchemy as sa

from evaltap import jsontext
from evaltap.errors import EvaltapError, suggest
from evaltap_service.base.errors import NotFound
from evaltap_service.conversations import lookup
from evaltap_service.conversations import tables as conversations_tables
from evaltap_service.conversations.outline import decode_outline
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.conversations.tables import pieces, tombstones
from evaltap_service.db.queries import Connection, rows_with, values_among
from evaltap_service.outcomes.tables import outcome_links
from evaltap_service.record import exchanges, rejections, source_states
from evaltap_service.record import tables as record_tables
from evaltap_service.record.keys import conversation_key, id_hash, plain_key
from evaltap_service.record.rows import unpacked_details
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import rowless_ids
from evaltap_service.retention.lineage import lineage_of

_TOO_LONG_FOR_CHANCE = 8
_KEYED_BY_CONVERSATION = (
    conversations_tables.conversations.c.key,
    record_tables.exchanges.c.conversation,
    pieces.c.conversation,
    rowless_ids.c.key,
)


@dataclass
class Target:
    ids: set[str]
    sources: list[str]
    """The sources in which nothing is to be kept under those ids."""
    conversations: set[bytes] = field(default_factory=set)
    lookalikes: set[bytes] = field(default_factory=set)
    """The keys that the id would have in those sources, where it has not been seen yet."""
    said: set[bytes] = field(default_factory=set)
    """The tombstones of its turns, if it has no conversation id."""
    doubtful: set[bytes] = field(default_factory=set)
    """See `Lineage`."""


def find_target(connection: Connection, id: str, source: str | None) -> Target:
    """A conversation's id comes before a turn's, which stands for its conversation."""
    known = source_states.by_name(connection)
    if source and source not in known:
        raise EvaltapError(f"there is no source `{source}`; {suggest(source, known)}")
    chosen = [known[source]] if source else list(known.values())
    if re.fullmatch("[0-9a-f]{32}", id) and (target := _by_key(connection, bytes.fromhex(id))):
        return target

    found = {s.name: _present(connection, conversation_key(s.namespace, id)) for s in chosen}
    is_conversation = any(found.values())
    if not is_conversation:
        found = {each.name: _with_an_exchange(connection, each, id) for each in chosen}
    found = {name: keys for name, keys in found.items() if keys}
    _require_one(id, found)

    target = Target({id}, [each.name for each in chosen], set().union(*found.values()))
    for each in chosen:
        if is_conversation or not found:
            target.lookalikes.add(conversation_key(each.namespace, id))
        if not is_conversation and (
            not found or plain_key(known[next(iter(found))].namespace, id) in target.conversations
        ):
            target.lookalikes.add(plain_key(each.namespace, id))
    if not (found or _is_mentioned(connection, target)):
        raise NotFound(f"no conversation or exchange has the id `{id}`, so nothing was erased")
    return _with_the_rest(connection, target)


def names_the_id(rejection: Any, id: str) -> bool:
    """As an id's value, or anywhere in the excerpt if it is too long to match by chance."""
    if rejections.mention_of(id) in (rejection.mentions or b""):
        return True
    spelt = "|".join({re.escape(id), re.escape(jsontext.dumps(id)[1:-1])})
    as_a_value = (
        rf"""(?i:id|session|conversation|thread)\\?"\s*:\s*\\?"?(?:{spelt})\\?(?:"|\s*[,}}])"""
    )
    anywhere = rf"|(?<![\w-])(?:{spelt})(?![\w-])" if len(id) >= _TOO_LONG_FOR_CHANCE else ""
    return bool(id and re.search(as_a_value + anywhere, rejection.excerpt))


def _require_one(id: str, found: dict[str, set[bytes]]) -> None:
    if len(found) > 1:
        raise EvaltapError(
            f"`{id}` is in the sources {' and '.join(found)}, and may be a different customer's "
            "in each; say which with --source, so nothing was erased"
        )
    for keys in found.values():
        if len(keys) > 1:
            some = ", ".join(sorted(key.hex() for key in keys)[:5])
            raise EvaltapError(
                f"{len(keys):,} conversations have an exchange `{id}`, so nothing was erased; give "
                f"the conversation's id, or its key, such as {some}"
            )


def _by_key(connection: Connection, key: bytes) -> Target | None:
    if not _present(connection, key):
        return None
    owners = rows_with(
        connection, conversations_tables.conversations.c.key, [key], columns=["source"]
    )
    names = [row.source for row in owners] or list(source_states.by_name(connection))
    return _with_the_rest(connection, Target(set(), names, {key}))


def _present(connection: Connection, key: bytes) -> set[bytes]:
    is_there = any(values_among(connection, column, [key]) for column in _KEYED_BY_CONVERSATION)
    return {key} if is_there or exchanges.all_rows_of(connection, [key]) else set()


def _with_an_exchange(connection: Connection, source: StoredSource, id: str) -> set[bytes]:
    rows, plain = record_tables.exchanges.c, plain_key(source.namespace, id)
    start = msgspec.json.encode([id])[:-1] + b","
    has_the_id = sa.or_(
        sa.func.substr(rows.details, 1, len(start)) == start,
        rows.key == plain,  # the id that it was first given, if it has been read again since
        sa.and_(rows.details.is_(None), rows.id_hash == id_hash(plain)),
    )
    query = sa.select(sa.func.coalesce(rows.conversation, rows.key), rows.details.is_(None))
    found = connection.execute(query.where(rows.source_id == source.id, has_the_id)).all()
    keys = {key for key, is_erased in found if not is_erased} or {key for key, _ in found}
    keys = keys or set(lookup.exchanges_with_id(connection, source, id).values())
    return keys or _present(connection, plain)


def _is_mentioned(connection: Connection, target: Target) -> bool:
    """Whether a rejected record or an outcome has the id, or it has been erased before."""
    columns = outcome_links.c.key, tombstones.c.key
    if any(values_among(connection, column, target.lookalikes) for column in columns):
        return True
    rejected = rows_with(connection, record_tables.rejections.c.source, target.sources)
    return any(names_the_id(row, id) for row in rejected for id in target.ids)


def _with_the_rest(connection: Connection, target: Target) -> Target:
    """Add the conversation that a further part belongs to, its id, and histories that repeat it."""
    stored = shelf_in(connection).conversations(target.conversations)
    target.conversations.update(row.owner for row in stored.values() if row.owner)
    for rows in exchanges.all_rows_of(connection, target.conversations).values():
        for details in (unpacked_details(row.details) for row in rows[:1] if row.details):
            target.ids.add(details.conversation_id or details.id)
    for row in stored.values():
        lineage = lineage_of(connection, row.source, row.key, decode_outline(row.outline))
        target.conversations |= lineage.conversations
        target.said |= lineage.tombstones
        target.doubtful |= lineage.doubtful
    return target
