"""Remember the slices' sums between scrapes: a week has a million rows, which seldom change.

Every write to the slices is counted in its own transaction, so a sum that is reused is never stale.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection
from evaltap_service.record import slices
from evaltap_service.record.rollups import FINE
from evaltap_service.record.slices import Parts


class _Stretch(NamedTuple):
    span: int
    since: float
    until: float


class SliceCache:
    """The sums of one window, as it moves on."""

    def __init__(self, span: int) -> None:
        self._span = span
        self._sums: dict[object, Parts] = {}

    def between(
        self, connection: Connection, since: float, until: float, metric_ids: Collection[int]
    ) -> Parts:
        """As `slices.between`, but a stretch is read again only if it has been written to."""
        sums: dict[object, Parts] = {}
        for stretch in self._stretches(since, until):
            # The changes are read first: a write in between then only makes the sums look old.
            changes = slices.change_counts(connection, stretch.since, stretch.until)
            key = stretch, frozenset(metric_ids), *changes
            sums[key] = self._sums.get(key) or slices.between(connection, *stretch, metric_ids)
        self._sums = sums
        return slices.combined(sums.values())

    def _stretches(self, since: float, until: float) -> list[_Stretch]:
        """The whole hours that are over, and the parts of an hour at either end."""
        last_hour = max(since, (until - 2 * FINE) // HOUR * HOUR)
        first_hour = min(math.ceil(since / HOUR) * HOUR, last_hour)
        stretches = (
            _Stretch(self._span, since, first_hour),
            _Stretch(HOUR, first_hour, last_hour),
            _Stretch(self._span, last_hour, math.ceil(until / self._span) * self._span),
        )
        return [each for each in stretches if each.since < each.until]
