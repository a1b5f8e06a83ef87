"""What the store knows of each source: its names, its counters and how its sweeps went."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap_service.base.errors import Unavailable
from evaltap_service.db.features import all_tables
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.record import counts
from evaltap_service.record.counts import OF_THE_SOURCE
from evaltap_service.record.tables import sources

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
            for table in (t for t in all_tables().tables.values() if "source" in t.c):
                connection.execute(sa.update(table).where(table.c.source == old).values(source=new))


def update(connection: Connection, name: str, **values: object) -> None:
    connection.execute(sa.update(sources).where(sources.c.name == name).values(values))


def add_counts(connection: Connection, source: str, by_name: Mapping[str, int]) -> None:
    counts.add(connection, source, {(None, OF_THE_SOURCE, name): n for name, n in by_name.items()})
