"""The latest records that each source could not read, with their causes."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import sqlalchemy as sa

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.db.queries import Connection
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import rejections

REJECTIONS_KEPT = 1000


class Rejected(Protocol):
    """What a worker says of a record that it could not read."""

    place: str
    reason: str
    excerpt: str
    mentions: Sequence[str]


def mention_of(id: str) -> bytes:
    return digest("mention", id)[:8]


def keep_rejections(
    connection: Connection, source: StoredSource, rejected: Iterable[Rejected]
) -> None:
    common = {"source": source.name, "time": clock.now()}
    rows = [
        {"place": r.place, "cause": r.reason, "excerpt": r.excerpt, **common}
        | {"mentions": b"".join(map(mention_of, r.mentions))}
        for r in rejected
    ]
    if rows:
        connection.execute(sa.insert(rejections), rows)
        ours = rejections.c.source == source.name
        newest_first = sa.select(rejections.c.id).where(ours).order_by(rejections.c.id.desc())
        too_old = newest_first.offset(REJECTIONS_KEPT).limit(1).scalar_subquery()
        connection.execute(sa.delete(rejections).where(ours, rejections.c.id <= too_old))


def latest_rejections(
    connection: Connection, names: Iterable[str], limit: int | None
) -> list[dict[str, str]]:
    query = sa.select(*rejections.c["source", "place", "cause", "excerpt"])
    query = query.where(rejections.c.source.in_(names)).order_by(rejections.c.id.desc())
    return [dict(row) for row in connection.execute(query.limit(limit)).mappings()]
