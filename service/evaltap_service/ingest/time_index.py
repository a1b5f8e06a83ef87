"""Places in each log file, with the latest time before them, so that a backfill can skip ahead."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from evaltap_service.db.queries import Connection, delete_with, rows_with
from evaltap_service.ingest import bookmarks
from evaltap_service.ingest.tables import positions
from evaltap_service.sources.records import Batch

_FEWEST_LINES = 100
_MOST_POINTS = 64
_NO_TIME = 1e300
"""Later than any time, for a record that has none. JSON has no infinity."""


class _Point(Struct, array_like=True):
    newest: float
    line: int
    resume: str


class _Index(Struct):
    reading: str
    """The reading options for which the index holds, since others may find other times."""
    newest: float
    points: list[_Point]


def extend(
    connection: Connection, namespace: str, reading: str, batches: Sequence[Batch], newest: float
) -> None:
    """After the live lane has read these batches, in which no record was later than `newest`."""
    checkpoints = [batch.checkpoint for batch in batches if batch.checkpoint]
    if not (checkpoints and reading):
        return
    indexes = _stored(connection, namespace, [each.log for each in checkpoints])
    indexes |= {each.log: _Index(reading, 0, []) for each in checkpoints if each.is_first}
    for log, last in {each.log: each for each in checkpoints if each.log in indexes}.items():
        index = indexes[log]
        index.newest = max(
            index.newest, min(newest, _NO_TIME) if index.reading == reading else _NO_TIME
        )
        if last.line >= _FEWEST_LINES + (index.points[-1].line if index.points else 0):
            index.points.append(_Point(index.newest, last.line, last.resume))
        if len(index.points) > _MOST_POINTS:  # the latest are the likeliest to be wanted
            del index.points[: _MOST_POINTS // 2 : 2]
    encoded = {log: msgspec.json.encode(index).decode() for log, index in indexes.items()}
    bookmarks.put(connection, _lane(namespace), encoded)


def starts(connection: Connection, namespace: str, reading: str, since: float) -> dict[str, str]:
    """By log: the last checkpoint before which all of it is older than `since`."""
    rows = rows_with(connection, positions.c.lane, [_lane(namespace)])
    indexes = {row.name: msgspec.json.decode(row.value, type=_Index) for row in rows}
    return {
        log: point.resume
        for log, index in indexes.items()
        for point in (index.points if index.reading == reading else ())
        if point.newest < since
    }


def forget_missing_logs(connection: Connection, namespace: str) -> None:
    ours, live = positions.c.lane == _lane(namespace), positions.alias()
    is_followed = sa.exists().where(
        live.c.lane == namespace, live.c.name == "file " + positions.c.name
    )
    missing = connection.scalars(sa.select(positions.c.name).where(ours, ~is_followed)).all()
    delete_with(connection, positions.c.name, missing, ours)


def _stored(connection: Connection, namespace: str, logs: list[str]) -> dict[str, _Index]:
    rows = rows_with(connection, positions.c.name, set(logs), positions.c.lane == _lane(namespace))
    return {row.name: msgspec.json.decode(row.value, type=_Index) for row in rows}


def _lane(namespace: str) -> str:
    return f"times in {namespace}"
