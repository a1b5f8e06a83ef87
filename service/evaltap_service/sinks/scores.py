"""A verdict as it is put on a trace: one score for each exchange and metric."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evaltap.hashing import digest
from evaltap_service.db.queries import Connection
from evaltap_service.record.rows import Line, unpacked_details
from evaltap_service.sinks.verdict_lines import WITHDRAWN, placed_lines

_OTEL_ID = re.compile(r"(?:0x|tr-)?([0-9a-f]{32}|[0-9a-f]{16})")
"""The prefixes are those of OpenTelemetry's console exporter and of MLflow."""
_MLFLOW_SPAN_ID = re.compile(r"[A-Za-z0-9+/]{11}=")


@dataclass(frozen=True, slots=True)
class Score:
    id: str
    """The same for every version of the metric, since a receiver would average them."""
    trace_id: str
    span_id: str | None
    metric: str
    version: str
    outcome: str
    value: float | None
    reason: str | None
    timestamp: str
    """The exchange's."""
    environment: str | None
    arrived_at: float
    """When the exchange was first stored."""
    may_replace: bool
    """The receiver may have an earlier score of this id."""
    change: tuple[int, int]
    """What the backlog knows it by."""

    @property
    def stands(self) -> bool:
        """If not, it was withdrawn, or became a skip or an error, and the earlier one must go."""
        return self.outcome in ("pass", "fail")


def scores_of(
    connection: Connection,
    new: Sequence[Any],
    changed: Sequence[tuple[Any, int]],
    *,
    with_reasons: bool,
) -> list[Score]:
    """For the rows of a page that have a trace."""
    rows = {row.number: row for row in (*new, *(row for row, _ in changed))}
    details = {number: unpacked_details(row.details) for number, row in rows.items() if row.details}
    traced = {number: each for number, each in details.items() if each.trace_id}
    changed = [(row, id) for row, id in changed if row.number in traced]
    new_numbers, changes = {row.number for row in new}, {(row.number, id) for row, id in changed}
    versions: dict[tuple[int, str], dict[int, Line]] = defaultdict(dict)
    for row, id, line in placed_lines(connection, [rows[number] for number in traced], changed):
        versions[row.number, line["metric"]][id] = line
    scores = []
    for (number, metric), lines in versions.items():
        latest = max(lines, key=lambda id: (lines[id]["outcome"] != WITHDRAWN, id))
        line, known = lines[latest], traced[number]
        score = Score(
            id=digest("score", rows[number].key.hex(), metric).hex(),
            trace_id=known.trace_id or "",
            span_id=known.span_id,
            metric=metric,
            version=line["version"],
            outcome=line["outcome"],
            value=line["score"],
            reason=line["reason"] if with_reasons else None,
            timestamp=line["timestamp"],
            environment=known.labels.get("environment"),
            arrived_at=rows[number].arrived_at,
            may_replace=any((number, id) in changes for id in lines),
            change=(number, latest),
        )
        if score.may_replace or (score.stands and number in new_numbers):
            scores.append(score)
    return scores


def as_otel_id(logged: str | None, size: int) -> str | None:
    """Plain hex, if it spells an id of so many bytes. A UUID spells a trace's."""
    text = logged or ""
    text = b64decode(text).hex() if _MLFLOW_SPAN_ID.fullmatch(text) else text.lower()
    found = _OTEL_ID.fullmatch(text) or _OTEL_ID.fullmatch(text.replace("-", ""))
    return found[1] if found and len(found[1]) == 2 * size else None
