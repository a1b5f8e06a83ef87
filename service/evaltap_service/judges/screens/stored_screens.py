"""Read and write the screens, which all replicas share, and the sums of what they saw."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from evaltap_service.db.queries import Connection, upsert
from evaltap_service.judges.screens.calibration import Calibration
from evaltap_service.judges.screens.reserve import Reserve
from evaltap_service.judges.tables import screen_sums, screens
from evaltap_service.record.screen_sums import ScreenSums
from evaltap_service.workers.screen import Screen


class StoredScreen(NamedTuple):
    """All of a screen's row but for the model."""

    source: str
    metric_id: int
    generation: int
    learnt_at: float
    learnt_from: int
    verdicts_then: int
    is_steering: bool
    lift: float | None
    """How many times as often as exchanges at large its latest suspects have failed."""
    reserve: Reserve
    calibration: Calibration | None
    """None once it has set the threshold."""


def find_all(
    connection: Connection, metric_ids: Collection[int]
) -> dict[tuple[str, int], StoredScreen]:
    query = sa.select(*screens.c[StoredScreen._fields]).where(screens.c.metric_id.in_(metric_ids))
    found = {}
    for row in connection.execute(query):
        reserve = msgspec.msgpack.decode(row.reserve, type=Reserve)
        calibration = msgspec.msgpack.decode(row.calibration, type=Calibration | None)
        stored = StoredScreen(*row)._replace(reserve=reserve, calibration=calibration)
        found[row.source, row.metric_id] = stored
    return found


def find(connection: Connection, source: str, metric_id: int) -> StoredScreen | None:
    return find_all(connection, [metric_id]).get((source, metric_id))


def models(connection: Connection, source: str, ids: Mapping[str, int]) -> dict[str, Screen]:
    """By the names in `ids`, for the metrics that have one."""
    names = {id: name for name, id in ids.items()}
    query = sa.select(*screens.c["metric_id", "generation", "weights", "threshold"])
    query = query.where(screens.c.source == source, screens.c.metric_id.in_(names))
    return {names[id]: Screen(*model) for id, *model in connection.execute(query)}


def save(connection: Connection, stored: StoredScreen, model: Screen) -> None:
    upsert(connection, screens, [_row(stored) | vars(model)])


def update(connection: Connection, stored: StoredScreen, **of_the_model: float) -> None:
    change = sa.update(screens).values(_row(stored) | of_the_model)
    connection.execute(change.where(_of(screens, stored.source, stored.metric_id)))


def _row(stored: StoredScreen) -> dict[str, object]:
    row = stored._asdict()
    return row | {name: msgspec.msgpack.encode(row[name]) for name in ("reserve", "calibration")}


def drop(connection: Connection, source: str, metric_id: int) -> None:
    connection.execute(sa.delete(screens).where(_of(screens, source, metric_id)))


def latest_generation(connection: Connection, source: str, metric_id: int) -> int:
    """Among those that have screened anything, so that a dropped screen's number is not used again."""
    latest = sa.select(sa.func.max(screen_sums.c.generation))
    return connection.scalar(latest.where(_of(screen_sums, source, metric_id))) or 0


def add_sums(
    connection: Connection, source: str, changes: Mapping[tuple[int, int, int], list[float]]
) -> None:
    names = ("metric_id", "start", "generation", *ScreenSums._fields)
    rows = [
        dict(zip(names, (*key, *sums), strict=True), source=source) for key, sums in changes.items()
    ]
    upsert(connection, screen_sums, rows, add=ScreenSums._fields)


def sums_between(
    connection: Connection, source: str, metric_id: int, since: float, until: float
) -> list[tuple[int, int, ScreenSums]]:
    """Each bucket's start and generation with its sums, the oldest first."""
    each = screen_sums.c
    query = sa.select(each.start, each.generation, *each[ScreenSums._fields])
    query = query.where(_of(screen_sums, source, metric_id))
    query = query.where(each.start >= int(since), each.start < int(until))
    rows = connection.execute(query.order_by(each.start, each.generation))
    return [(start, generation, ScreenSums(*sums)) for start, generation, *sums in rows]


def screened_since(connection: Connection, stored: StoredScreen, since: float) -> int:
    query = sa.select(sa.func.sum(screen_sums.c.screened)).where(screen_sums.c.start >= int(since))
    total = connection.scalar(query.where(_of(screen_sums, stored.source, stored.metric_id)))
    return round(total or 0)


def _of(table: sa.Table, source: str, metric_id: int) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.source == source, table.c.metric_id == metric_id)
