"""Keep export requests in the store, where any replica can read them in order."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.conversations.texts import compressed
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.db.store import Store
from evaltap_service.receiving.tables import received
from evaltap_service.record import source_states

POSITION = "request"
"""The name of the position that holds the number of the last request that was read."""


def add(store: Store, source: str, body: bytes) -> None:
    """Returns once it is durable. One that is there already, as after a retry, is not added again."""
    hash, packed = blake2b(body, digest_size=16).digest(), compressed(body)
    with store.writing(f"receiving {source}", durably=True) as connection:
        same = received.c.source == source, received.c.hash == hash
        if connection.scalar(sa.select(received.c.number).where(*same)):
            return
        number = last_number(connection, source) + 1
        remember(connection, _counter(connection, source), number)
        row = {"source": source, "number": number, "hash": hash, "size": len(body), "body": packed}
        connection.execute(
            sa.insert(received), row | {"is_erased": False, "kept_from": clock.now()}
        )


def last_number(connection: Connection, source: str) -> int:
    stored = source in source_states.by_name(connection)
    return int(recall(connection, _counter(connection, source)) or 0) if stored else 0


def bytes_after(connection: Connection, source: str, number: int) -> int:
    later = received.c.source == source, received.c.number > number
    return int(connection.scalar(sa.select(sa.func.sum(received.c.size)).where(*later)) or 0)


def page(
    connection: Connection, source: str, numbers: range, since: float, most_bytes: int
) -> Sequence[Any]:
    """The first of these requests that came since that time, up to about so many bytes."""
    each = received.c
    wanted = each.source == source, each.number >= numbers.start, each.kept_from >= since
    sizes = sa.select(each.number, each.size).where(*wanted, each.number < numbers.stop)
    last = total = 0
    for number, size in connection.execute(sizes.order_by(each.number).limit(500)).all():
        last, total = number, total + size
        if total >= most_bytes:
            break
    query = sa.select(each.number, each.kept_from, each.body).where(*wanted, each.number <= last)
    return connection.execute(query.order_by(each.number)).all()


def erase(connection: Connection, source: str, read_through: int) -> None:
    """A request mixes conversations, and most spans name none. So all go, each once it is read."""
    connection.execute(
        sa.update(received).where(received.c.source == source).values(is_erased=True)
    )
    drop_erased(connection, source, read_through)


def drop_erased(connection: Connection, source: str, read_through: int) -> None:
    read = received.c.source == source, received.c.number <= read_through
    connection.execute(sa.delete(received).where(*read, received.c.is_erased))


def _counter(connection: Connection, source: str) -> str:
    return f"requests received by source {source_states.find(connection, source).id}"
