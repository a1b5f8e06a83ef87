"""A verdict as it leaves evaltap: a line of a file, a row of a table, or a message."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from evaltap.hashing import digest
from evaltap_service.db.queries import Connection, rows_with
from evaltap_service.record import source_states
from evaltap_service.record import tables as record_tables
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, metric_names
from evaltap_service.record.rows import Grading, Line, about_exchange
from evaltap_service.record.tables import exchanges, metric_versions

COLUMNS = {
    "exchange_id": "text",
    "conversation_id": "text",
    "timestamp": "time",
    "labels": "json",
    "metric": "text",
    "version": "text",
    "outcome": "text",
    "score": "number",
    "reason": "text",
    "source": "text",
    "weight": "number",
    "key": "text",
}
"""The fields of a verdict from the store. `grade` has no store, and lacks the last three."""

WITHDRAWN = "withdrawn"
"""The outcome that tells a sink that a verdict no longer stands."""


ROWS_AT_ONCE = 500


def rows_after(connection: Connection, number: int, *conditions: Any) -> Sequence[Any]:
    query = sa.select(exchanges).where(exchanges.c.number > number, *conditions)
    return connection.execute(query.order_by(exchanges.c.number).limit(ROWS_AT_ONCE)).all()


def pages(connection: Connection, since: float | None) -> Iterator[list[Line]]:
    """Every verdict that stands, in the order in which the exchanges arrived."""
    after = 0
    recent = [] if since is None else [exchanges.c.time >= since]
    while rows := rows_after(connection, after, *recent):
        if lines := lines_of(connection, rows):
            yield lines
        after = rows[-1].number


def lines_of(
    connection: Connection,
    whole: Sequence[Any],
    changed: Iterable[tuple[Any, int]] = (),
) -> list[Line]:
    """All the verdicts of some rows, and single ones by row and metric, which may be withdrawn."""
    return [line for _, _, line in placed_lines(connection, whole, changed)]


def placed_lines(
    connection: Connection, whole: Sequence[Any], changed: Iterable[tuple[Any, int]]
) -> Iterator[tuple[Any, int, Line]]:
    """The same lines, each after its row and the id of its metric's version."""
    wanted = {row.number: (row, set[int]()) for row in whole}
    in_full = set(wanted)
    for row, id in changed:
        wanted.setdefault(row.number, (row, set()))[1].add(id)
    source_names = {each.id: name for name, each in source_states.by_name(connection).items()}
    metrics = {row.id: row for row in connection.execute(sa.select(metric_versions))}
    said = rows_with(
        connection, record_tables.verdicts.c.key, (row.key for row, _ in wanted.values())
    )
    reasons = {(each.key, each.metric_id, each.outcome): each.reason for each in said}
    # Outcomes are kept like verdicts, but are not ours to send.
    named = metric_names(connection).items()
    of_outcomes = {id for id, name in named if name.startswith(OUTCOME_PREFIX)}
    for row, ids in wanted.values():
        about = about_exchange(row.details, row.time)
        verdicts = Grading.unpack(row.grading).verdicts
        for id in sorted(ids | (verdicts.keys() - of_outcomes) if row.number in in_full else ids):
            verdict = verdicts.get(id)
            name = metrics[id].name
            version = metrics[id].version
            outcome = verdict.outcome if verdict else WITHDRAWN
            line = {
                **about,
                "metric": name,
                "version": version,
                "outcome": outcome,
                "score": verdict.score if verdict else None,
                "reason": reasons.get((row.key, id, outcome)),
                "source": source_names[row.source_id],
                "weight": float(verdict.weight) if verdict else None,
                "key": digest("verdict", row.key.hex(), name, version).hex(),
            }
            yield row, id, line
