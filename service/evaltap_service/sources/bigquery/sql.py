"""The SQL for a table. Names come from its schema and values are parameters, never text."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from google.cloud.bigquery import Row, ScalarQueryParameter, Table

from evaltap.hashing import digest
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.sources.bigquery.columns import Columns, quoted
from evaltap_service.sources.bigquery.partitions import (
    Extent,
    PartitionKey,
    TableSuffix,
    partition_key,
)

CELL_SECONDS = 300
TIME, ARRIVAL = "evaltap_time", "evaltap_arrival"

_SAMPLE_BUCKETS = 1_000_000


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: list[ScalarQueryParameter]


class Queries:
    """Times are in epoch seconds, and a range leaves out its end."""

    def __init__(self, config: BigQuerySource, table: Table, matched: Sequence[str] = ()) -> None:
        """For a wildcard, `matched` names its tables, and `table` is the newest of them."""
        self._config, self.table = config, table
        self.columns = Columns(config, table)
        self._keys: list[PartitionKey] = []
        if key := partition_key(table, self.columns.time):
            self._keys.append(key)
        if matched:
            self._keys.append(TableSuffix(config.table.rpartition(".")[2][:-1], matched))

    @property
    def basis(self) -> str:
        """Counts can be compared only while this stays the same."""
        config = self._config
        return digest("counts", config.table, self.columns.instant, *self._sample()).hex()[:12]

    def counts(self, start: float, end: float) -> Query:
        """Rows in each cell of time. It costs little, and tells what is new and where it lies."""
        # Not UNIX_SECONDS, which an emulator may round up into the next cell.
        what = [f"DIV(UNIX_MICROS({self.columns.instant}), {CELL_SECONDS * 10**6}) AS cell"]
        what.append("COUNT(*) AS row_count")
        for n, key in enumerate(self._keys):
            what += [f"MIN({key.sql}) AS first_{n}", f"MAX({key.sql}) AS last_{n}"]
            what.append(f"COUNT({key.sql}) AS placed_{n}")
        return self._scan(what, start, end, self._possible(start), "GROUP BY cell")

    def rows(
        self,
        start: float,
        end: float,
        extents: list[Extent] | None = None,
        *,
        ordered: bool = False,
    ) -> Query:
        order = f"ORDER BY {TIME}" if ordered else ""
        return self._scan(self._selected, start, end, extents or self._possible(start), order)

    def appended(self, start: float, end: float | None) -> Query:
        """By when rows were written. With no `end`, up to the start of the query."""
        parameters = [_parameter("start_time", "TIMESTAMP", _at(start))]
        if end is not None:
            parameters.append(_parameter("end_time", "TIMESTAMP", _at(end)))
        last = "NULL" if end is None else "@end_time"
        source = f"APPENDS(TABLE {quoted(self._config.table)}, @start_time, {last})"
        what = [f"_CHANGE_TIMESTAMP AS {ARRIVAL}", *self._selected]
        return self._select(what, source, [], parameters)

    def counted_extents(self, start: float, cells: Sequence[Row]) -> list[Extent]:
        """The partitions in which `counts` found these cells."""
        extents = []
        for n, possible in enumerate(self._possible(start)):
            if all(cell[f"placed_{n}"] == cell["row_count"] for cell in cells):
                first = min(cell[f"first_{n}"] for cell in cells)
                extents.append(Extent(first, max(cell[f"last_{n}"] for cell in cells)))
            else:  # some were in the streaming buffer, and may have left it for any partition since
                extents.append(possible)
        return extents

    def usual_extents(self, start: float, end: float) -> list[Extent]:
        return [key.usual(_at(start), _at(end)) for key in self._keys]

    def midnight(self, time: float) -> float:
        """When the daily partition that holds this time began."""
        local = _at(time).astimezone(self.columns.zone or UTC)
        return local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()

    def step(self, time: float) -> float:
        """Times with the same step are read by one query, so that no partition is paid for twice."""
        table, partitioning = self.table, self.table.time_partitioning
        if partitioning and partitioning.type_ in ("MONTH", "YEAR"):
            return self.midnight(time - (_at(time).day - 1) * DAY)
        may_prune = partitioning or self._keys or table.clustering_fields
        return self.midnight(time) if may_prune or table.table_type != "TABLE" else 0

    @property
    def _selected(self) -> list[str]:
        return [f"{self.columns.instant} AS {TIME}", *map(quoted, self.columns.needed)]

    def _possible(self, start: float) -> list[Extent]:
        return [key.possible(_at(start)) for key in self._keys]

    def _scan(
        self, what: list[str], start: float, end: float, extents: list[Extent], rest: str
    ) -> Query:
        # A partition is pruned only if its bare column is compared with a value of its own type.
        time, kind, zone = self.columns.time, self.columns.time_type, self.columns.zone or UTC
        conditions = [f"{time} >= @start_time", f"{time} < @end_time"]
        parameters = [
            _parameter("start_time", kind, _at(start).astimezone(zone)),
            _parameter("end_time", kind, _at(end).astimezone(zone)),
        ]
        for n, (key, (first, last)) in enumerate(zip(self._keys, extents, strict=True)):
            conditions.append(key.condition(f"@first_{n}", None if last is None else f"@last_{n}"))
            parameters.append(_parameter(f"first_{n}", key.type, first))
            if last is not None:
                parameters.append(_parameter(f"last_{n}", key.type, last))
        return self._select(what, quoted(self._config.table), conditions, parameters, rest)

    def _select(
        self,
        what: list[str],
        source: str,
        conditions: list[str],
        parameters: list[ScalarQueryParameter],
        rest: str = "",
    ) -> Query:
        if self._config.sample_rate < 1:
            unit = self.columns.sampled_unit()
            hashed = f"FARM_FINGERPRINT(CONCAT('evaltap source sample', {unit}))"
            conditions = [*conditions, f"ABS(MOD({hashed}, {_SAMPLE_BUCKETS})) < @kept_buckets"]
            kept = round(self._config.sample_rate * _SAMPLE_BUCKETS)
            parameters = [*parameters, _parameter("kept_buckets", "INT64", kept)]
        where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
        return Query(f"SELECT {', '.join(what)} FROM {source} {where} {rest}".strip(), parameters)

    def _sample(self) -> tuple[str, ...]:
        rate = self._config.sample_rate
        return (str(rate), self.columns.sampled_unit()) if rate < 1 else ()


def _at(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def _parameter(name: str, kind: str, value: Any) -> ScalarQueryParameter:
    if isinstance(value, datetime):
        value = {"DATETIME": value.replace(tzinfo=None), "DATE": value.date()}.get(kind, value)
    return ScalarQueryParameter(name, kind, value)
