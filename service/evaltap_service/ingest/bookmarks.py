"""Save and load how far each source has been read, live and in each backfill."""

from dataclasses import dataclass

import sqlalchemy as sa

from evaltap_service.base.errors import WriteConflict
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection, delete_with, insert_new, rows_with, upsert
from evaltap_service.db.store import Store
from evaltap_service.ingest.tables import marks, positions
from evaltap_service.sources.records import Batch


@dataclass(frozen=True)
class StoredBookmarks:
    store: Store
    lane: str
    live_lane: str | None = None
    """Set for a backfill's lane."""

    def live_positions(self) -> dict[str, str] | None:
        return StoredBookmarks(self.store, self.live_lane).positions() if self.live_lane else None

    def positions(self) -> dict[str, str]:
        with self.store.reading() as connection:
            return {
                row.name: row.value for row in rows_with(connection, positions.c.lane, [self.lane])
            }

    def marked(self, keys: list[bytes]) -> set[bytes]:
        with self.store.reading() as connection:
            return {
                row.key
                for row in rows_with(connection, marks.c.key, keys, marks.c.lane == self.lane)
            }

    def fixed(self, name: str, value: str) -> str:
        """The value that the name was first given."""
        with self.store.writing() as connection:
            insert_new(connection, positions, [{"lane": self.lane, "name": name, "value": value}])
            (row,) = rows_with(connection, positions.c.name, [name], positions.c.lane == self.lane)
        return str(row.value)


def position_in(connection: Connection, lane: str, name: str) -> str | None:
    rows = rows_with(connection, positions.c.name, [name], positions.c.lane == lane)
    return next((row.value for row in rows), None)


def advance(connection: Connection, lane: str, batch: Batch) -> None:
    """Move the lane's positions, unless another process has moved them since the batch was read."""
    ours = positions.c.lane == lane
    current = {
        row.name: row.value for row in rows_with(connection, positions.c.name, batch.moves, ours)
    }
    if any(current.get(name) != old for name, (old, _) in batch.moves.items()):
        raise WriteConflict
    if any(rows_with(connection, marks.c.key, batch.marks, marks.c.lane == lane)):
        raise WriteConflict
    moved = {name: new for name, (_, new) in batch.moves.items()}
    put(connection, lane, {name: new for name, new in moved.items() if new is not None})
    delete_with(
        connection, positions.c.name, [name for name, new in moved.items() if new is None], ours
    )
    insert_new(
        connection,
        marks,
        [{"lane": lane, "key": key, "time": time} for key, time in batch.marks.items()],
    )
    if batch.forget_marks_before is not None:
        connection.execute(
            sa.delete(marks).where(marks.c.lane == lane, marks.c.time < batch.forget_marks_before)
        )


def put(connection: Connection, lane: str, values: dict[str, str]) -> None:
    upsert(
        connection, positions, [{"lane": lane, "name": n, "value": v} for n, v in values.items()]
    )


def forget_lane(connection: Connection, lane: str) -> None:
    shelf_in(connection).forget_lane(lane)
    for table in (positions, marks):
        connection.execute(sa.delete(table).where(table.c.lane == lane))
