"""Append verdicts to a BigQuery table, with streaming inserts."""

import json
from collections.abc import Iterator

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from evaltap_service.base.config.sinks import BigQuerySink
from evaltap_service.base.errors import Unavailable
from evaltap_service.record.rows import Line
from evaltap_service.sinks.verdict_lines import COLUMNS
from evaltap_service.sources.bigquery.client import REQUEST_SECONDS, RETRY, Client

_TYPES = {"text": "STRING", "time": "TIMESTAMP", "json": "JSON", "number": "FLOAT"}
_SCHEMA = {name: _TYPES[kind] for name, kind in (COLUMNS | {"as_of": "time"}).items()}
_REQUEST_ROWS, _REQUEST_BYTES = 500, 5_000_000
"""BigQuery recommends as many rows, and refuses a request of 10 MB."""


class TableSink:
    def __init__(self, config: BigQuerySink) -> None:
        self._name, self._client = config.table, Client(config.as_source())
        self._is_ready = False

    def check(self) -> str:
        with self._client.explaining_errors():
            if self._exists():
                return f"table {self._name}"
            dataset = self._name.rpartition(".")[0]
            self._client.google.get_dataset(dataset, retry=RETRY, timeout=REQUEST_SECONDS)
        return f"table {self._name}, which the first delivery will create"

    def send(self, lines: list[Line]) -> None:
        with self._client.explaining_errors():
            if not (self._is_ready or self._exists()):
                self._create()
            self._is_ready = True
            for rows in _requests(lines):
                # Not the key alone: BigQuery would take a quick change for a repeat, and drop it.
                ids = [f"{row['key']} {row['as_of']}" for row in rows]
                refused = self._client.google.insert_rows_json(
                    self._name, rows, ids, retry=RETRY, timeout=REQUEST_SECONDS
                )
                if refused:
                    causes = (e.get("message") for row in refused for e in row["errors"])
                    cause = next(filter(None, causes), "it gave no cause")
                    raise Unavailable(f"BigQuery, {self._name}: it refused rows: {cause[:300]}")

    def close(self) -> None:
        self._client.close()

    def _exists(self) -> bool:
        try:
            table = self._client.google.get_table(self._name, retry=RETRY, timeout=REQUEST_SECONDS)
        except NotFound:
            return False
        if missing := sorted(_SCHEMA.keys() - {column.name for column in table.schema}):
            columns = ", ".join(f"{name} {_SCHEMA[name]}" for name in missing)
            raise Unavailable(
                f"BigQuery, {self._name}: it lacks the columns {columns}; add them, or name a "
                "table that does not exist yet"
            )
        return True

    def _create(self) -> None:
        table = bigquery.Table(self._name, [bigquery.SchemaField(*c) for c in _SCHEMA.items()])
        # Not by `timestamp`: one exchange dated outside the partitions' range would block the rest.
        table.time_partitioning = bigquery.TimePartitioning(field="as_of")
        table.clustering_fields = ["metric", "key"]
        self._client.google.create_table(
            table, exists_ok=True, retry=RETRY, timeout=REQUEST_SECONDS
        )


def _requests(lines: list[Line]) -> Iterator[list[Line]]:
    rows: list[Line] = []
    size = 0
    for line in lines:
        row = line | {"labels": json.dumps(line["labels"])}
        length = len(json.dumps(row))
        if rows and (len(rows) == _REQUEST_ROWS or size + length > _REQUEST_BYTES):
            yield rows
            rows, size = [], 0
        rows.append(row)
        size += length
    if rows:
        yield rows
