"""Keep the text of erased conversations from coming back when more of them is read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, starmap

import sqlalchemy as sa

from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.outline import Segment
from evaltap_service.conversations.tables import pieced_turns, pieces, tombstones
from evaltap_service.conversations.texts import decode_messages
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    insert_new,
    rows_with,
    update_with,
    values_among,
)
from evaltap_service.record import source_states
from evaltap_service.record.keys import (
    Said,
    conversation_key,
    id_hash,
    key_within,
    opening_key,
    plain_key,
    sequel_key,
)
from evaltap_service.record.rejections import Rejected
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import exchanges


def add(connection: Connection, keys: Iterable[bytes], said: Iterable[bytes] = ()) -> None:
    """A tombstone for what was said, and not for an id, holds in every source."""
    newest = max((source.id for source in source_states.by_name(connection).values()), default=0)
    rows = [{"key": key, "newest_source": newest} for key in keys]
    insert_new(connection, tombstones, rows + [{"key": key, "newest_source": 0} for key in said])


def erased_among(
    connection: Connection, source: StoredSource, turns: Sequence[LoggedTurn]
) -> set[bytes]:
    """The keys of the conversations that the turns name, or may be given, and that are erased."""
    if not (turns and (namespaces := _namespaces(connection, source))):
        return set()
    ours: dict[bytes, list[bytes]] = {}
    said: dict[int, Said] = {}
    any_of_words = connection.scalar(sa.select(sa.exists().where(tombstones.c.newest_source == 0)))
    for turn in turns:
        own = list(_keys_of(turn, source.namespace))
        for namespace in namespaces:
            for key, in_ours in zip(_keys_of(turn, namespace), own, strict=True):
                ours.setdefault(key, []).append(in_ours)
            if turn.id == turn.place:  # an older release knew a record with no id by its place
                ours.setdefault(plain_key(namespace, turn.place), []).extend(own)
        if any_of_words:
            for key in _keys_of_history(turn, said):
                ours.setdefault(key, []).extend(own)
    standing = _standing(connection, source, ours)
    own_keys = values_among(
        connection, tombstones.c.key, (k for k, mine in ours.items() if k in mine)
    )
    erased = {key for found in standing | own_keys for key in ours[found]}
    add(connection, erased - own_keys)  # which is how their pieces are known for erased too
    return erased


def without_erased(
    connection: Connection, source: StoredSource, rejected: Sequence[Rejected]
) -> Sequence[Rejected]:
    """The rejected records that name no erased conversation."""
    if not (rejected and (namespaces := _namespaces(connection, source))):
        return rejected

    def keys_of(result: Rejected, among: Iterable[str]) -> set[bytes]:
        ids = [(namespace, id) for namespace in among for id in result.mentions]
        return {key(*each) for each in ids for key in (conversation_key, plain_key)}

    found = _standing(connection, source, set().union(*(keys_of(r, namespaces) for r in rejected)))
    own = set().union(*(keys_of(result, [source.namespace]) for result in rejected))
    found |= among(connection, own)
    return [result for result in rejected if found.isdisjoint(keys_of(result, namespaces))]


def among(connection: Connection, keys: Collection[bytes]) -> set[bytes]:
    """The erased ones among these keys of conversations and plain keys of ids.

    An exchange's id has no tombstone, since another conversation may have the same.
    """
    if not connection.scalar(sa.select(tombstones.c.key).limit(1)):
        return set()
    by_hash = {id_hash(key): key for key in keys}
    rows = list(rows_with(connection, exchanges.c.id_hash, by_hash, columns=["id_hash", "details"]))
    erased = {row.id_hash for row in rows} - {row.id_hash for row in rows if row.details}
    return values_among(connection, tombstones.c.key, keys) | {by_hash[each] for each in erased}


def drop_pieces(connection: Connection, turns: Iterable[bytes]) -> None:
    """Delete the pieces of these joined turns, where they are of an erased conversation."""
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
    return [
        each.namespace
        for each in source_states.by_name(connection).values()
        if each.id <= source.id
    ]


def _standing(connection: Connection, source: StoredSource, keys: Iterable[bytes]) -> set[bytes]:
    """The tombstones among these keys that are older than the source, or hold for every source."""
    is_older = tombstones.c.newest_source < source.id
    return {row.key for row in rows_with(connection, tombstones.c.key, keys, is_older)}


def _keys_of(turn: LoggedTurn, namespace: str) -> Iterator[bytes]:
    yield (key := turn.conversation_in(namespace))
    if not turn.conversation_id:
        yield key_within(key, turn.opening)


def _keys_of_history(turn: LoggedTurn, said: dict[int, Said]) -> list[bytes]:
    """`said` is by the address of each text that has been decoded so far."""
    for address in turn.history:
        if address not in said:
            said[address] = Segment.of(decode_messages(turn.texts[address])).said
    told = [said[address] for address in turn.history if said[address][0]]
    openings = [opening_key(first, turn.entry.time) for first in told[:1]]
    return [*openings, *starmap(sequel_key, pairwise(told))]
