"""Keep the text of erased conversations from coming back when more of them is read."""

from collections.abc import Iterable, Iterator, Sequence

import sqlalchemy as sa

from evaltap_service.conversations.keys import conversation_key, key_within, plain_key, said_key
from evaltap_service.conversations.logged import LoggedTurn
from evaltap_service.conversations.outline import Segment
from evaltap_service.conversations.texts import decode_messages
from evaltap_service.model.tasks import Result
from evaltap_service.store import sources
from evaltap_service.store.database import (
    Connection,
    delete_with,
    insert_new,
    rows_with,
    update_with,
    values_among,
)
from evaltap_service.store.sources import StoredSource
from evaltap_service.store.tables import pieced_turns, pieces, tombstones


def add(connection: Connection, keys: Iterable[bytes], said: Iterable[bytes] = ()) -> None:
    """One that is for what was said, and not for an id, holds in every source."""
    newest = max((source.id for source in sources.by_name(connection).values()), default=0)
    rows = [{"key": key, "newest_source": newest} for key in keys]
    insert_new(connection, tombstones, rows + [{"key": key, "newest_source": 0} for key in said])


def erased_among(
    connection: Connection, source: StoredSource, turns: Sequence[LoggedTurn]
) -> set[bytes]:
    """The keys of the conversations that the turns name, or may be given, and that are erased."""
    if not (turns and (namespaces := _namespaces(connection, source))):
        return set()
    ours: dict[bytes, list[bytes]] = {}
    for turn in turns:
        own = list(_keys_of(turn, source.namespace))
        for namespace in namespaces:
            for key, in_ours in zip(_keys_of(turn, namespace), own, strict=True):
                ours.setdefault(key, []).append(in_ours)
        for address in () if turn.conversation_id else turn.history:
            told = Segment.of(decode_messages(turn.texts[address]))
            ours.setdefault(said_key(told.prompt, told.reply), []).extend(own)
    standing = _standing(connection, source, ours)
    own_keys = values_among(
        connection, tombstones.c.key, (k for k, mine in ours.items() if k in mine)
    )
    erased = {key for found in standing | own_keys for key in ours[found]}
    add(connection, erased - own_keys)  # which is how their pieces are known for erased too
    return erased


def without_erased(
    connection: Connection, source: StoredSource, rejected: list[Result]
) -> list[Result]:
    """Of these rejected records, the ones that name no erased conversation."""
    if not (rejected and (namespaces := _namespaces(connection, source))):
        return rejected

    def keys_of(result: Result, among: Iterable[str]) -> set[bytes]:
        ids = [(namespace, id) for namespace in among for id in result.mentions]
        return {key(*each) for each in ids for key in (conversation_key, plain_key)}

    found = _standing(connection, source, set().union(*(keys_of(r, namespaces) for r in rejected)))
    own = set().union(*(keys_of(result, [source.namespace]) for result in rejected))
    found |= values_among(connection, tombstones.c.key, own)
    return [result for result in rejected if found.isdisjoint(keys_of(result, namespaces))]


def drop_pieces(connection: Connection, turns: Iterable[bytes]) -> None:
    """Of these turns, which have been joined, if they are of an erased conversation."""
    if connection.scalar(sa.select(tombstones.c.key).limit(1)):
        is_erased = sa.exists().where(tombstones.c.key == pieces.c.conversation)
        erased = {
            row.turn
            for row in rows_with(connection, pieces.c.turn, turns, is_erased, columns=["turn"])
        }
        close_turns(connection, erased)


def close_turns(connection: Connection, turns: set[bytes]) -> None:
    """Delete their pieces. Any that come later can no longer be joined to them."""
    delete_with(connection, pieces.c.turn, turns)
    update_with(connection, pieced_turns.c.key, turns, held_from=None, joined_at=None, records=0)


def _namespaces(connection: Connection, source: StoredSource) -> list[str]:
    """The source's own and those of older sources; none at all in a store with no tombstone."""
    if not connection.scalar(sa.select(tombstones.c.key).limit(1)):
        return []
    return [each.namespace for each in sources.by_name(connection).values() if each.id <= source.id]


def _standing(connection: Connection, source: StoredSource, keys: Iterable[bytes]) -> set[bytes]:
    """Of these keys, the tombstones that were made before there was this source, or hold for all."""
    is_older = tombstones.c.newest_source < source.id
    return {row.key for row in rows_with(connection, tombstones.c.key, keys, is_older)}


def _keys_of(turn: LoggedTurn, namespace: str) -> Iterator[bytes]:
    yield (key := turn.conversation_in(namespace))
    if not turn.conversation_id:
        yield key_within(key, turn.opening)
