"""Write and read the drift detectors' input: conversations summed by five minutes."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from evaltap.drift.history import BUCKET, Sums
from evaltap.drift.signals import COVERAGE, PASS_RATE, SCORE, Signal
from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection, upsert
from evaltap_service.drift.stored_alarms import Series
from evaltap_service.drift.tables import drift_sums
from evaltap_service.judges.screens import stored_screens
from evaltap_service.record.rows import Slices
from evaltap_service.record.slices import OTHER
from evaltap_service.record.tables import rollups, traffic

SUMS = ("conversations", "failed", "verdicts", "scored", "shortfall")

_TURNS_TOGETHER = 4
"""Coverage is counted in exchanges, and this many are taken for one independent conversation."""


def add(
    connection: Connection, source: str, changes: Mapping[tuple[int, int, Slices], list[float]]
) -> None:
    """The keys of `changes` are (metric id, bucket, the slices that the sums count for)."""
    merged: dict[tuple[int, int, str, str], list[float]] = {}
    for (metric_id, start, slices), sums in changes.items():
        for label, value in slices:
            before = merged.get(key := (metric_id, start, label, value))
            merged[key] = [x + y for x, y in zip(before, sums, strict=True)] if before else sums
    names = ("metric_id", "start", "label", "value", *SUMS)
    rows = [
        dict(zip(names, (*key, *sums), strict=True), source=source) for key, sums in merged.items()
    ]
    upsert(connection, drift_sums, rows, add=SUMS)


def totals(connection: Connection, series: Series, since: float, until: float) -> Sums:
    sums = drift_sums.c
    query = sa.select(sa.func.sum(sums.conversations), sa.func.sum(sums.failed))
    query = query.where(sums.label == "", sums.start >= int(since), sums.start < int(until))
    count, failed = connection.execute(query.where(series.within(drift_sums))).one()
    return Sums(since, int(count or 0), failed or 0)


def buckets(
    connection: Connection, series: Series, since: float, until: float
) -> tuple[dict[int, dict[Signal, tuple[float, float]]], dict[int, int]]:
    """Return each bucket's count and loss for each signal, and its number of verdicts."""
    seen: dict[int, dict[Signal, tuple[float, float]]] = defaultdict(dict)
    verdicts: dict[int, int] = defaultdict(int)
    sums = drift_sums.c
    query = sa.select(sums.start, sums.label, sums.value, *sums[SUMS])
    query = query.where(series.within(drift_sums), sums.conversations > 0, sums.value != OTHER)
    query = query.where(sums.start >= int(since), sums.start < int(until))
    query = query.order_by(sums.start, sums.label, sums.value)
    for start, label, value, count, failed, graded, scored, shortfall in connection.execute(query):
        seen[start][Signal("slice", label, value) if label else PASS_RATE] = count, max(0, failed)
        if not label:
            verdicts[start] = graded
            if scored:
                seen[start][SCORE] = scored, max(0, shortfall)
    return seen, verdicts


def coverage(
    connection: Connection, series: Series, since: float, until: float, *, sampled: bool
) -> dict[int, dict[Signal, tuple[float, float]]]:
    """Each bucket's number of exchanges, and how many of them the metric skipped."""
    each = rollups.c
    exchanges = each.passed + each.failed + each.errors + each.skipped
    query = sa.select(each.start, exchanges, each.skipped)
    if sampled:  # most exchanges that it applies to get no verdict
        same = traffic.c.start == each.start, traffic.c.source == each.source
        query = sa.select(each.start, traffic.c.exchanges, each.skipped)
        # 0.1.0 counted a whole hour's exchanges at its start.
        query = query.join_from(rollups, traffic, sa.and_(*same)).where(each.start % HOUR != 0)
    query = query.where(each.span == BUCKET, each.start >= int(since), each.start < int(until))
    return {
        start: {COVERAGE: (count / _TURNS_TOGETHER, min(count, skipped) / _TURNS_TOGETHER)}
        for start, count, skipped in connection.execute(query.where(series.within(rollups)))
        if count
    }


def suspects(
    connection: Connection, series: Series, since: float, until: float
) -> dict[int, tuple[int, float, float]]:
    """For each bucket: the newest screen's generation, and its trials and failures as `SUSPECTS`.

    Trials shrink by the share of the drawn that got no answer. Both shrink as if the turns of a
    conversation always failed together.
    """
    found, answered = {}, 1.0
    for start, generation, sums in stored_screens.sums_between(connection, *series, since, until):
        if sums.drawn > 0:
            answered = sums.answered / sums.drawn
        if sums.screened > 0 and answered:
            apart = sums.exposure / sums.clustered_exposure
            failures = max(0, sums.failed_suspects)
            found[start] = generation, sums.exposure * answered * apart, failures * apart
    return found
