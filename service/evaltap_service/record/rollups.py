"""Add a change in the sums to the tables of rates, slices, usage and traffic."""

from collections import defaultdict

import sqlalchemy as sa

from evaltap.drift.history import BUCKET
from evaltap.stats import TALLY_FIELDS, Tally
from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection, upsert
from evaltap_service.record import activity_counts, slices, usage
from evaltap_service.record.counts import ALL_TIME
from evaltap_service.record.sums import Sums
from evaltap_service.record.tables import rollups, traffic

FINE = BUCKET
"""Rollups come in three spans: this, an hour, and all time."""


def add(connection: Connection, source: str, change: Sums) -> None:
    _add_tallies(connection, source, change)
    slices.add(connection, source, (FINE, HOUR), change.tallies)
    usage.add(connection, source, change.usage)
    activity_counts.add(connection, source, change.activity)
    buckets = [
        {"start": start, "source": source, "exchanges": n, "weight": n / probability}
        for (start, probability), n in change.traffic.items()
        if n
    ]
    upsert(connection, traffic, buckets, add=["exchanges", "weight"])


def _add_tallies(connection: Connection, source: str, change: Sums) -> None:
    fine: dict[tuple[int, int], Tally] = defaultdict(Tally)
    for (metric_id, start, _), tally in change.tallies.items():
        fine[metric_id, start].merge(tally)
    merged: dict[tuple[int, int, int], Tally] = defaultdict(Tally)
    for (metric_id, start), tally in fine.items():
        for span in (FINE, HOUR, ALL_TIME):
            merged[span, start // span * span if span else 0, metric_id].merge(tally)
    rows = [
        {"span": span, "start": start, "source": source, "metric_id": metric_id}
        | {name: getattr(tally, name) for name in TALLY_FIELDS}
        for (span, start, metric_id), tally in merged.items()
    ]
    upsert(connection, rollups, rows, add=TALLY_FIELDS)

    columns = rollups.c
    counts = columns["passed", "failed", "skipped", "errors"]
    # A count is negative where a verdict was taken from a bucket that had been pruned.
    empty = sa.or_(sa.and_(*(n == 0 for n in counts)), *(n < 0 for n in counts))
    lessened = (
        key
        for key, tally in merged.items()
        if min(tally.counts().values()) < 0 or not any(tally.counts().values())
    )
    for span, start in {key[:2] for key in lessened}:
        bucket = columns.span == span, columns.start == start, columns.source == source
        connection.execute(sa.delete(rollups).where(*bucket, empty))
