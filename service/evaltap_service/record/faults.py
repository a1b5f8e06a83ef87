"""Store and read the faults that sweeps and judges have met, from which problems are worked out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from evaltap_service.base import clock
from evaltap_service.base.problems import FaultRate
from evaltap_service.db.queries import Connection, delete_with, rows_with, upsert
from evaltap_service.record.tables import faults

_NO_SOURCE = ""
OF_THE_SERVICE = "(service)"
"""Stands for the source in notes that concern none."""
_IS_A_NOTE = faults.c.total.is_(None)

Fault = tuple[str, int]
"""A fault's kind, and the id of the metric's version; or 0 for a fault of the source's own."""


def add_faults(
    connection: Connection,
    source: str,
    faulty: Mapping[Fault, Sequence[bool]],
    examples: Mapping[Fault, str] | None = None,
) -> None:
    """`faulty` says of each new record, exchange or verdict, in order, whether it had the fault."""
    if any(faulty.values()):
        before = recent_faults(connection, source)
        rates = {
            fault: before[fault].after(each, (examples or {}).get(fault, ""))
            for fault, each in faulty.items()
            if each
        }
        rows = [
            {"source": source, "kind": kind, "metric_id": metric_id, "message": rate.example}
            | {"faulty": rate.faults, "total": rate.total}
            for (kind, metric_id), rate in rates.items()
        ]
        upsert(connection, faults, rows)


def recent_faults(connection: Connection, source: str) -> dict[Fault, FaultRate]:
    rows = rows_with(connection, faults.c.source, [source], faults.c.total.is_not(None))
    found = {(r.kind, r.metric_id): FaultRate(r.faulty, r.total, r.message) for r in rows}
    return defaultdict(FaultRate, found)


class Note(NamedTuple):
    message: str
    noted_at: float


def set_notes(connection: Connection, source: str, messages: Mapping[str, str | None]) -> None:
    """`messages` are keyed by the kind of problem. None deletes that kind's note."""
    common = {"source": source, "metric_id": 0, "noted_at": clock.now()}
    rows = [{"kind": kind, "message": text, **common} for kind, text in messages.items() if text]
    upsert(connection, faults, rows)
    over = [kind for kind, text in messages.items() if not text]
    delete_with(connection, faults.c.kind, over, faults.c.source == source, _IS_A_NOTE)


def notes(connection: Connection, source: str) -> dict[str, Note]:
    rows = rows_with(connection, faults.c.source, [source], _IS_A_NOTE)
    return {row.kind: Note(row.message, row.noted_at) for row in rows}


class Trouble(NamedTuple):
    state: Literal["paused", "failing"]
    reason: str


def note_trouble(connection: Connection, metric_id: int, trouble: Trouble | None) -> None:
    """None says that the judge is answering again."""
    delete_with(connection, faults.c.metric_id, [metric_id], faults.c.source == _NO_SOURCE)
    if trouble:
        row = {"source": _NO_SOURCE, "metric_id": metric_id}
        upsert(connection, faults, [row | {"kind": trouble.state, "message": trouble.reason}])


def troubles(connection: Connection) -> dict[int, Trouble]:
    """By the id of each judge that is paused or failing."""
    rows = rows_with(connection, faults.c.source, [_NO_SOURCE])
    return {row.metric_id: Trouble(row.kind, row.message) for row in rows}
