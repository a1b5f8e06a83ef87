"""Remember the slices' sums over past buckets: a week has a million rows, which seldom change."""

import math
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from evaltap_service.model.clock import HOUR
from evaltap_service.store import slices
from evaltap_service.store.database import Connection, recall
from evaltap_service.store.erasure import ERASURES
from evaltap_service.store.rollups import FINE
from evaltap_service.store.slices import Parts
from evaltap_service.store.tables import rollups


class _Stretch(NamedTuple):
    span: int
    since: float
    until: float


class SliceCache:
    """For one window, as it moves on."""

    def __init__(self, span: int) -> None:
        self._span = span
        self._known: dict[tuple[_Stretch, int], Parts] = {}
        self._erasures: str | None = None

    def between(
        self, connection: Connection, since: float, until: float, metric_ids: Collection[int]
    ) -> Parts:
        """As `slices.between`. A stretch is read again when its rollups have changed."""
        if (erasures := recall(connection, ERASURES)) != self._erasures:
            self._known, self._erasures = {}, erasures
        known = {}
        for stretch in self._stretches(since, until):
            key = stretch, _digest_of_rollups(connection, stretch, metric_ids)
            known[key] = self._known.get(key) or slices.between(connection, *stretch, metric_ids)
        self._known = known
        return slices.combined(known.values())

    def _stretches(self, since: float, until: float) -> list[_Stretch]:
        """Whole hours where they will do, and apart from the rest the latest, which keep changing."""
        latest = max(since, (until - 2 * FINE) // self._span * self._span)
        first_hour = min(math.ceil(since / HOUR) * HOUR, latest)
        last_hour = max(latest // HOUR * HOUR, first_hour)
        stretches = (
            _Stretch(self._span, since, first_hour),
            _Stretch(HOUR, first_hour, last_hour),
            _Stretch(self._span, last_hour, latest),
            _Stretch(self._span, latest, math.ceil(until / self._span) * self._span),
        )
        return [each for each in stretches if each.since < each.until]


def _digest_of_rollups(
    connection: Connection, stretch: _Stretch, metric_ids: Collection[int]
) -> int:
    """They change along with the slices, and are far fewer."""
    columns = rollups.c
    query = sa.select(*columns["start", "source", "metric_id", "weight", "weight_passed"]).where(
        columns.span == stretch.span,
        columns.start >= int(stretch.since),
        columns.start < int(stretch.until),
        columns.metric_id.in_(metric_ids),
    )
    return hash(frozenset(map(tuple, connection.execute(query).all())))
