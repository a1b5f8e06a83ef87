"""What the store knows of each source: its names, its counters and how its sweeps went."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap.hashing import digest
from evaltap_service.model import clock
from evaltap_service.model.errors import Unavailable
from evaltap_service.model.tasks import Result
from evaltap_service.store import tables
from evaltap_service.store.database import Connection, Store, upsert
from evaltap_service.store.tables import rejections, sources

REJECTIONS_KEPT = 1000
_LOCK = "names of sources"


class StoredSource(NamedTuple):
    name: str
    expired_before: float | None
    last_success: float | None
    last_error: str | None
    newest_exchange: float | None
    lag: int | None
    id: int
    namespace: str
    renamed_from: str | None
    upgraded_at: float | None


def by_name(connection: Connection) -> dict[str, StoredSource]:
    return {row.name: StoredSource(*row) for row in connection.execute(sa.select(sources))}


def find(connection: Connection, name: str) -> StoredSource:
    if found := by_name(connection).get(name):
        return found
    raise Unavailable(f"the source `{name}` has been renamed in the store; update this config")


def register(store: Store, name: str) -> StoredSource:
    with store.writing(_LOCK) as connection:
        if name not in (known := by_name(connection)):
            id = 1 + max((source.id for source in known.values()), default=0)
            # A source that once had this name, and was renamed, still uses it in its keys.
            taken = any(source.namespace == name for source in known.values())
            namespace = f"{name}#{id}" if taken else name
            connection.execute(sa.insert(sources).values(name=name, id=id, namespace=namespace))
        return find(connection, name)


def rename(store: Store, old: str, new: str) -> None:
    """Writes nothing if that has been done, or if the store never knew the old name."""
    with store.reading() as connection:
        known = by_name(connection)
    if old not in known or (new in known and known[new].renamed_from == old):
        return
    if new in known:
        raise EvaltapError(
            f"`{new}` has a history of its own, which cannot be joined with that of `{old}`; "
            "remove `renamed_from`, or choose a name that has not been used"
        )
    with store.writing(_LOCK, old, new) as connection:
        change = sa.update(sources).where(sources.c.name == old).values(name=new, renamed_from=old)
        if connection.execute(change).rowcount:
            for table in (t for t in tables.metadata.tables.values() if "source" in t.c):
                connection.execute(sa.update(table).where(table.c.source == old).values(source=new))


def update(connection: Connection, name: str, **values: object) -> None:
    connection.execute(sa.update(sources).where(sources.c.name == name).values(values))


def add_counts(connection: Connection, source: str, counts: Mapping[str, int]) -> None:
    rows = [{"source": source, "name": name, "count": n} for name, n in counts.items() if n]
    upsert(connection, tables.counters, rows, add=["count"])


def mention_of(id: str) -> bytes:
    return digest("mention", id)[:8]


def keep_rejections(
    connection: Connection, source: StoredSource, rejected: Iterable[Result]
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
