"""What each sink has yet to get: the rows after its position, and changes to rows' verdicts.

Only numbers wait here. Lines are made as they are sent, so they never hold what has been erased.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.db.queries import Connection, delete_with, rows_with, upsert
from evaltap_service.db.store import Store
from evaltap_service.record import source_states
from evaltap_service.record.tables import exchanges
from evaltap_service.sinks.tables import sink_changes, sinks
from evaltap_service.sinks.verdict_lines import ROWS_AT_ONCE, rows_after

FORGOTTEN_AFTER = 7 * DAY
"""Not at once: another replica's config may still have the sink, or a change may be rolled back."""


class SinkState(NamedTuple):
    delivered: int = 0
    backlog: int = 0
    last_success: float | None = None
    last_error: str | None = None


class Horizon(NamedTuple):
    """The last row and the last change of a delivery. No earlier one can still appear."""

    number: int
    change: int


class Page(NamedTuple):
    new: Sequence[Any]
    """Rows of which the sink has had nothing."""
    changed: list[tuple[Any, int]]
    """A row, and the id of a metric version whose verdict on it has changed."""
    sent_through: int
    changes: list[int]


def register(store: Store, ids: Collection[str]) -> None:
    """From now on changes are noted for them, and retention waits for them."""
    if ids:
        new = {"sent_through": 0, "delivered": 0, "last_seen": clock.now()}
        with store.writing() as connection:
            upsert(connection, sinks, [{"id": id, **new} for id in sorted(ids)], only=["last_seen"])


def forget_others(store: Store, ids: Collection[str]) -> dict[str, SinkState]:
    """Delete the sinks that have long been in no config, and return their last states."""
    absent = sinks.c.id.not_in(ids), sinks.c.last_seen < clock.now() - FORGOTTEN_AFTER
    with store.reading() as connection:
        found = connection.scalars(sa.select(sinks.c.id).where(*absent)).all()
        gone = {id: state(connection, id) for id in found}
        known = source_states.by_name(connection)
    if gone:
        with store.writing(*known) as connection:
            delete_with(connection, sinks.c.id, gone)
            delete_with(connection, sink_changes.c.sink, gone)
    return gone


def note_changes(connection: Connection, changes: Collection[tuple[int, int]]) -> None:
    """`changes` holds (number of an already stored row, metric version id)."""
    if changes:
        for sink in connection.scalars(sa.select(sinks.c.id)).all():
            send_later(connection, sink, changes)


def send_later(connection: Connection, sink: str, verdicts: Collection[tuple[int, int]]) -> None:
    """They go behind all that waits, and past the horizon of a delivery that has begun."""
    if verdicts:
        rows = [{"sink": sink, "number": number, "metric_id": id} for number, id in verdicts]
        connection.execute(sa.insert(sink_changes), rows)


def horizon(store: Store) -> Horizon:
    """On PostgreSQL numbers commit out of order, so this waits for whoever is writing rows."""
    while True:
        with store.reading() as connection:
            known = source_states.by_name(connection).keys()
        with store.writing(*known) as connection:
            found = Horizon(
                _last(connection, exchanges.c.number), _last(connection, sink_changes.c.id)
            )
            if source_states.by_name(connection).keys() == known:  # or we lack a new source's lock
                return found


def next_page(connection: Connection, sink: str, until: Horizon) -> Page | None:
    position = connection.scalar(sa.select(sinks.c.sent_through).where(sinks.c.id == sink)) or 0
    noted = sink_changes.c
    ours = sa.select(sink_changes).where(noted.sink == sink)
    if new := rows_after(connection, position, exchanges.c.number <= until.number):
        # Changes to these rows are in what we read, and need not go a second time.
        ours = ours.where(noted.number > position, noted.number <= new[-1].number)
        position = new[-1].number
    else:
        ours = ours.where(noted.id <= until.change).order_by(noted.id).limit(ROWS_AT_ONCE)
    changes = connection.execute(ours).all()
    if not (new or changes):
        return None
    found = new or rows_with(connection, exchanges.c.number, {each.number for each in changes})
    rows = {row.number: row for row in found}
    changed = [(rows[each.number], each.metric_id) for each in changes if each.number in rows]
    return Page(new, changed, position, [each.id for each in changes])


def acknowledge(connection: Connection, sink: str, page: Page, delivered: int) -> None:
    row = sa.update(sinks).where(sinks.c.id == sink)
    connection.execute(row.values(delivered=sinks.c.delivered + delivered, last_error=None))
    behind = sinks.c.sent_through < page.sent_through
    connection.execute(row.where(behind).values(sent_through=page.sent_through))
    delete_with(connection, sink_changes.c.id, page.changes)


def record_ending(connection: Connection, sink: str, error: str | None) -> None:
    values = {"last_error": error} | ({} if error else {"last_success": clock.now()})
    connection.execute(sa.update(sinks).where(sinks.c.id == sink).values(values))


def awaited(connection: Connection, numbers: Collection[int]) -> set[int]:
    """The row numbers, among these, that some sink has yet to receive in their present state."""
    slowest = connection.scalar(sa.select(sa.func.min(sinks.c.sent_through)))
    if slowest is None:
        return set()
    changed = rows_with(connection, sink_changes.c.number, numbers, columns=["number"])
    return {number for number in numbers if number > slowest} | {row.number for row in changed}


def sink_states(connection: Connection) -> dict[str, SinkState]:
    """The one that was seen last comes first."""
    ids = connection.scalars(sa.select(sinks.c.id).order_by(sinks.c.last_seen.desc())).all()
    return {id: state(connection, id) for id in ids}


def state(connection: Connection, sink: str) -> SinkState:
    """New rows are told by their numbers, so that a scrape does not count through them."""
    row = connection.execute(sa.select(sinks).where(sinks.c.id == sink)).one()
    position = row.sent_through
    first = connection.scalar(
        sa.select(sa.func.min(exchanges.c.number)).where(exchanges.c.number > position)
    )
    new = _last(connection, exchanges.c.number) - first + 1 if first else 0
    noted = sink_changes.c
    changed = sa.select(sa.func.count(noted.number.distinct())).where(
        noted.sink == sink, noted.number <= position
    )
    backlog = new + (connection.scalar(changed) or 0)
    return SinkState(row.delivered, backlog, row.last_success, row.last_error)


def _last(connection: Connection, column: sa.Column[int]) -> int:
    return connection.scalar(sa.select(sa.func.max(column))) or 0
