"""Find in a table's schema the columns to read, and those that date and sample its rows."""

import re
from collections.abc import Sequence

from google.cloud.bigquery import SchemaField, Table

from evaltap.errors import EvaltapError, suggest
from evaltap.formats.details import DETAILS
from evaltap.formats.paths import plain_name
from evaltap.formats.registry import FORMATS
from evaltap.formats.usual_names import GUESSED_COLUMNS
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.base.config.sources.outcomes import OUTCOME_FIELDS, OutcomeKeys

_TIME_NAMES = ("timestamp", "logging_time", "starttime")
_CONVERSATION_NAMES = ("conversation_id", "session_id", "trace", "trace_id")


class Columns:
    def __init__(self, config: BigQuerySource, table: Table) -> None:
        self._config, self._table = config, table
        self._schema = {field.name.lower(): field for field in table.schema}
        self.time, self.time_type = self._time_column()
        self.zone = config.timezone if self.time_type == "DATETIME" else None
        self.needed = self._needed_columns()
        self.guessed = set(self.needed) - set(self._needed_columns(with_usual_names=False))
        """The columns that are fetched only because an id may be in them."""

    @property
    def instant(self) -> str:
        """The SQL for a row's time as a TIMESTAMP."""
        if self.time_type != "DATETIME":
            return self.time
        # The zone's name has been found in the time zone database, so it is safe as a literal.
        return f"TIMESTAMP({self.time}, '{self.zone}')" if self.zone else f"TIMESTAMP({self.time})"

    def _time_column(self) -> tuple[str, str]:
        partitioning = self._table.time_partitioning
        times = [f.name for f in self._schema.values() if f.field_type in ("TIMESTAMP", "DATETIME")]
        guesses = [name for name in times if partitioning and name == partitioning.field]
        guesses += [name for name in times if name.lower() in _TIME_NAMES or len(times) == 1]
        guesses += [name for name in _TIME_NAMES if name in self._schema]
        path = (
            self._config.time_column
            or self._config.fields.get("timestamp")
            or next(iter(guesses), None)
        )
        if path is None:
            raise EvaltapError(
                f"{self._config.table}: set `time_column` to the column that says when a row "
                f"was written; of the type TIMESTAMP or DATETIME it has {', '.join(times) or 'none'}"
            )
        sql, kind = self._expression(path)
        if kind in ("TIMESTAMP", "DATETIME"):
            return sql, kind
        if kind == "STRING":
            # A TIMESTAMP has microseconds, and a text with more digits casts to NULL.
            in_microseconds = rf"REGEXP_REPLACE({sql}, r'(\.\d{{6}})\d+', r'\1')"
            return f"SAFE_CAST({in_microseconds} AS TIMESTAMP)", "TIMESTAMP"
        if kind in ("INTEGER", "INT64", "FLOAT", "FLOAT64"):
            units = (f"WHEN {sql} < 1e{11 + 3 * n} THEN 1e{6 - 3 * n}" for n in range(3))
            scale = f"CASE {' '.join(units)} ELSE 1e-3 END"  # from seconds down to nanoseconds
            return f"TIMESTAMP_MICROS(CAST({sql} * {scale} AS INT64))", "TIMESTAMP"
        raise EvaltapError(
            f"{self._config.table}: `{path}` is a {kind}, not a time; set `time_column`"
        )

    def sampled_unit(self) -> str:
        """What is hashed: the conversation, so that each is read whole or not at all."""
        fields = self._config.fields
        names = (name for name in _CONVERSATION_NAMES if name in self._schema)
        if not (conversation := fields.get("conversation_id") or next(names, None)):
            raise EvaltapError(
                f"{self._config.table}: `sample_rate` keeps whole conversations, so it needs "
                "`fields.conversation_id`; if each row stands alone, point that at the row's id"
            )
        unit = f"NULLIF(CAST({self._expression(conversation)[0]} AS STRING), '')"
        return f"COALESCE({unit}, CAST({self.time} AS STRING))"

    def _expression(self, path: str) -> tuple[str, str]:
        """The SQL for a dotted path through STRUCT and JSON columns, and its type."""
        head, *rest = path.split(".")
        field = self._column(head, list(self._schema.values()))
        sql = quoted(field.name)
        while rest and field.fields:
            field = self._column(rest.pop(0), field.fields)
            sql += f".{quoted(field.name)}"
        if not rest:
            return sql, field.field_type
        if not all(re.fullmatch(r"[A-Za-z_]\w*", key) for key in rest):
            raise EvaltapError(f"`{path}` goes into SQL, so its keys must be letters, digits and _")
        return f"JSON_VALUE({sql}, '$.{'.'.join(rest)}')", "STRING"

    def _column(self, name: str, among: Sequence[SchemaField]) -> SchemaField:
        for field in among:
            if plain_name(field.name) == plain_name(name):
                return field
        fix = suggest(name, [field.name for field in among])
        raise EvaltapError(f"{self._config.table} has no column `{name}`; {fix}")

    def _needed_columns(self, *, with_usual_names: bool = True) -> list[str]:
        """BigQuery charges for each column that is read."""
        config, everything = self._config, list(self._schema.values())
        needed = {self._column(key, everything).name.lower() for key in config.keys_read}
        if isinstance(config, OutcomeKeys):
            needed |= set(OUTCOME_FIELDS) - config.fields.keys()
            return [field.name for name, field in self._schema.items() if name in needed]
        if config.fields.get("message") == ".":
            return [field.name for field in everything]
        if config.maps_events:
            needed |= {*DETAILS, *GUESSED_COLUMNS} - config.fields.keys()
            return [field.name for name, field in self._schema.items() if name in needed]
        shapes = config.fields.keys() & {"prompt", "messages", "request"} or self._schema.keys()
        formats = [
            format
            for format in FORMATS.values()
            if config.format == format.name
            or (config.format == "auto" and format.columns[0].lower() in shapes)
        ]
        if "record" not in config.fields:
            if not formats:
                return [field.name for field in everything]
            unmapped = {name.lower() for format in formats for name in format.columns}
            if with_usual_names and any(set(DETAILS) <= set(each.columns) for each in formats):
                unmapped.update(GUESSED_COLUMNS)
            needed |= unmapped - config.fields.keys()
        return [field.name for name, field in self._schema.items() if name in needed]


def quoted(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
