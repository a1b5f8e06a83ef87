"""Store and query each conversation's outcomes, beside what the metrics made of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.conversations.tables import rated
from evaltap_service.db.queries import Connection, delete_with, rows_with, upsert

_NEWEST = 1000


class Flag(NamedTuple):
    """What one version of a metric says of one conversation. For a check each is 1 or 0."""

    graded: float
    """The sampling weight: one over the chance that the conversation was graded."""
    failed: float
    """One over the chance that a failing turn was graded; 0 if no turn failed."""


Flags = dict[int, Flag]


class Rating(NamedTuple):
    conversation: bytes
    name: str
    source: str
    time: float
    """When the conversation began."""
    is_bad: bool
    flags: Flags
    delay: float | None
    comment: str
    origin: str


class Group(NamedTuple):
    """Conversations that are alike in their outcome and their verdicts."""

    is_bad: bool
    flags: Flags
    size: int


def save(connection: Connection, ratings: Sequence[Rating]) -> None:
    now = clock.now()
    rows = [r._asdict() | {"flags": packed_flags(r.flags), "kept_from": now} for r in ratings]
    upsert(connection, rated, rows, only=("time", "is_bad", "flags", "delay", "comment", "origin"))


def by_conversation(
    connection: Connection, conversations: Iterable[bytes]
) -> dict[bytes, list[Rating]]:
    found = defaultdict(list)
    for row in rows_with(connection, rated.c.conversation, conversations, columns=Rating._fields):
        found[row.conversation].append(_rating(row))
    return found


def rated_since(connection: Connection, conversations: Iterable[bytes], time: float) -> set[bytes]:
    """The conversations, among these, that got an outcome at or after `time`."""
    rows = rows_with(connection, rated.c.conversation, conversations, rated.c.kept_from >= time)
    return {row.conversation for row in rows}


def latest(
    connection: Connection, name: str, sources: Collection[str], since: float, limit: int
) -> list[Rating]:
    query = sa.select(*rated.c[Rating._fields]).where(*_within(name, sources, since))
    query = query.order_by(rated.c.time.desc(), rated.c.conversation).limit(limit)
    return list(map(_rating, connection.execute(query)))


def groups(
    connection: Connection, name: str, sources: Collection[str], since: float
) -> list[Group]:
    query = sa.select(rated.c.is_bad, rated.c.flags, sa.func.count())
    query = query.where(*_within(name, sources, since)).group_by(rated.c.is_bad, rated.c.flags)
    return [Group(bad, unpacked_flags(flags), n) for bad, flags, n in connection.execute(query)]


def latest_delays(connection: Connection, name: str) -> list[float]:
    """The seconds from a conversation's start to its outcome, where that has a time."""
    return [row.delay for row in _newest(connection, name) if row.delay is not None]


def origins(connection: Connection, name: str) -> set[str]:
    """The sources that have lately given the outcome."""
    return {row.origin for row in _newest(connection, name)}


def _newest(connection: Connection, name: str) -> Iterable[Any]:
    # `|| ''` rules out the index on the name, so that the one on `kept_from` gives the order.
    query = sa.select(rated.c.delay, rated.c.origin).where(rated.c.name + "" == name)
    return connection.execute(query.order_by(rated.c.kept_from.desc()).limit(_NEWEST))


def _within(name: str, sources: Collection[str], since: float) -> list[Any]:
    return [rated.c.name == name, rated.c.source.in_(sources), rated.c.time >= since]


def _rating(row: Any) -> Rating:
    return Rating(*row)._replace(flags=unpacked_flags(row.flags))


def forget(connection: Connection, conversations: Iterable[bytes]) -> None:
    """Drop the ratings of conversations with no turns left. Their outcomes are joined anew."""
    delete_with(connection, rated.c.conversation, conversations)


def withdraw(connection: Connection, name: str, conversations: Iterable[bytes]) -> None:
    delete_with(connection, rated.c.conversation, conversations, rated.c.name + "" == name)


def forget_outcome(connection: Connection, name: str) -> None:
    delete_with(connection, rated.c.name, [name])


def has_any(connection: Connection, name: str) -> bool:
    return bool(connection.scalar(sa.select(rated.c.name).where(rated.c.name == name).limit(1)))


_decode_flags = msgspec.json.Decoder(Flags).decode


def is_caught(flags: Flags, names: Mapping[int, str], current: Collection[str]) -> bool:
    """Whether any current metric fails the conversation, in the latest version to grade it."""
    latest = {names[id]: flag for id, flag in sorted(flags.items())}
    return any(flag.failed for name, flag in latest.items() if name in current)


def packed_flags(flags: Flags) -> str:
    return msgspec.json.encode(flags).decode()


def unpacked_flags(text: str) -> Flags:
    return _decode_flags(text)
