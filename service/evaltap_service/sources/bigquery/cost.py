"""Estimate from dry runs what a source will be billed, by BigQuery's rules for on-demand queries."""

import math
from typing import NamedTuple

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.base.config.times import runs_per_month
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import size
from evaltap_service.sources.bigquery.client import Client
from evaltap_service.sources.bigquery.position import LATE_SECONDS, OVERLAP_SECONDS
from evaltap_service.sources.bigquery.sql import CELL_SECONDS, Queries

USD_PER_TIB = 6.25
"""The list price in the US."""
_MIB = 2**20
_MONTH = 30 * DAY


class _Partitions(NamedTuple):
    """In bytes of the columns that are read."""

    now: int
    """What fetching the newest row scans."""
    full: float
    """What that will have grown to when the partition ends."""
    seconds: int | None
    """How long a partition lasts; None if a bound on time prunes nothing from day to day."""


def billed(scanned: float) -> int:
    return max(10, math.ceil(scanned / _MIB)) * _MIB


class Estimate:
    def __init__(self, config: BigQuerySource, client: Client, queries: Queries) -> None:
        self._config, self._client, self._queries = config, client, queries
        self._now, self._sweeps = clock.now(), runs_per_month(config.every) or 1
        self._cap = f"`maximum_bytes_billed` ({size(config.maximum_bytes_billed)})"

    def of_appends(self) -> str:
        day = self._client.dry_run(self._queries.appended(self._now - DAY, None))
        self._require_affordable("even the smallest query is billed", billed(0))
        sweep = billed(day / DAY * (_MONTH / self._sweeps + OVERLAP_SECONDS))
        text = f"only new rows, with APPENDS; {self._totals(sweep)}"
        if (full := self._partitions().full) > self._config.maximum_bytes_billed:
            text += f"; warning: a backfill would scan {size(full)} at a time, over {self._cap}"
        return text

    def of_scans(self, reason: str) -> str:
        """Raises Unavailable if a sweep would be refused today."""
        gap, partitions = _MONTH / self._sweeps, self._partitions()
        self._require_affordable(f"{reason}, and a sweep would scan", billed(partitions.now))
        start = self._now - gap - self._config.look_back
        counts, weekly = (
            billed(self._client.dry_run(self._queries.counts(start - reach, self._now)))
            for reach in (DAY, LATE_SECONDS)
        )
        if partitions.seconds:
            # A sweep pays from the start of the partition in which the one before it ran.
            rows = partitions.full * (0.5 + gap / partitions.seconds)
            what = f"whole {'hourly' if partitions.seconds == HOUR else 'daily'} partitions"
        else:
            rows, what = partitions.full, "the same rows again each time, and more as they grow"
        recounts = min(30, self._sweeps) * (weekly - counts)
        totals = self._totals(counts + billed(rows), recounts)
        return f"{what}, because {reason}; {totals}{self._warning(partitions)}"

    def require_affordable(self, start: float, end: float) -> None:
        """Refuse a reading whose cost as a whole is past the cap."""
        both = self._queries.counts(start, end), self._queries.rows(start, end)
        self._require_affordable("it would scan", sum(map(self._client.dry_run, both)))

    def _require_affordable(self, what: str, scanned: int) -> None:
        if scanned > self._config.maximum_bytes_billed:
            raise Unavailable(f"{what} {size(scanned)}, over {self._cap}; raise that to read it")

    def _partitions(self) -> _Partitions:
        """From dry runs alone, which see through a view to the tables behind it."""
        midnight = self._queries.midnight(self._now)
        yesterday, today = self._rows(midnight - DAY, midnight), self._rows(midnight, self._now)
        now = self._rows(self._now - 1, self._now)
        if yesterday == today > 0:
            return _Partitions(now, today, None)
        # The first hours of a day say too little of the rest.
        day = max(yesterday, today * DAY / max(self._now - midnight, DAY / 4))
        if partitioning := self._queries.table.time_partitioning:
            is_hourly = partitioning.type_ == "HOUR"
        else:
            noon = midnight - DAY / 2
            is_hourly = self._rows(noon, noon + CELL_SECONDS) < yesterday / 2
        return _Partitions(now, day / 24, HOUR) if is_hourly else _Partitions(now, day, DAY)

    def _rows(self, start: float, end: float) -> int:
        extents = self._queries.usual_extents(start, end)
        return self._client.dry_run(self._queries.rows(start, end, extents))

    def _totals(self, sweep: int, monthly_extra: int = 0) -> str:
        month = sweep * self._sweeps + monthly_extra
        return (
            f"at today's size it scans {size(sweep)} per sweep and {size(month)} per month, "
            f"or ${month / 2**40 * USD_PER_TIB:,.2f} at ${USD_PER_TIB} a TiB"
        )

    def _warning(self, partitions: _Partitions) -> str:
        if partitions.full > self._config.maximum_bytes_billed:
            return (
                f"; warning: a partition will grow to about {size(partitions.full)}, over "
                f"{self._cap}, and reading will stop there; raise that, or use smaller partitions"
            )
        if not partitions.full:
            return (
                "; warning: the dry runs found no bytes, as they also do for an external table or "
                "one with row access policies, so it may cost far more"
            )
        return ""
