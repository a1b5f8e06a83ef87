"""Erase the values of sliced labels that only erased exchanges have had, since one may be a name."""

import zlib
from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from evaltap import jsontext
from evaltap_service.db.queries import Connection, contains, rows_with, update_with, upsert
from evaltap_service.drift import tables as drift_tables
from evaltap_service.drift.tables import drift_series, drift_sums
from evaltap_service.health.tables import digests
from evaltap_service.record.rows import ExchangeRow, Grading
from evaltap_service.record.slices import OTHER, note_rewritten
from evaltap_service.record.tables import exchanges, slice_values, slices, sources, usage


def erase_values(connection: Connection, erased: Iterable[ExchangeRow]) -> None:
    """After the rows have lost their details. Their verdicts then count under `(other)`."""
    by_row = {pair: row.number for row in erased for pair in row.grading.slices if pair[1] != OTHER}
    for (label, value), number in by_row.items():
        its_source = sa.select(exchanges.c.source_id).where(exchanges.c.number == number)
        source = connection.execute(sa.select(sources).where(sources.c.id.in_(its_source))).one()
        has_it = (
            exchanges.c.source_id == source.id,
            contains(connection, exchanges.c.grading, msgspec.msgpack.encode((label, value))),
        )
        if connection.scalar(
            sa.select(exchanges.c.number).where(*has_it, exchanges.c.details.is_not(None)).limit(1)
        ):
            continue
        for row in connection.execute(
            sa.select(exchanges.c.number, exchanges.c.grading).where(*has_it)
        ).all():
            grading = Grading.unpack(row.grading)
            grading.slices = tuple(
                (label, OTHER) if e == (label, value) else e for e in grading.slices
            )
            update_with(connection, exchanges.c.number, [row.number], grading=grading.pack())
        _move_sums(connection, source.name, label, value)
        _erase_mentions(connection, source.name, label, value)


def _move_sums(connection: Connection, source: str, label: str, value: str) -> None:
    for table in (slices, drift_sums, usage):
        _add_to_other(connection, table, source, "value", value, table.c.label == label)
    note_rewritten(connection, source)
    if label == "model":
        _add_to_other(connection, usage, source, "model", value)


def _add_to_other(
    connection: Connection,
    table: sa.Table,
    source: str,
    column: str,
    value: str,
    *conditions: sa.ColumnElement[bool],
) -> None:
    ours = sa.delete(table).where(table.c.source == source, table.c[column] == value, *conditions)
    rows = [
        dict(row) | {column: OTHER} for row in connection.execute(ours.returning(table)).mappings()
    ]
    upsert(connection, table, rows, add=[each.name for each in table.c if not each.primary_key])


def _erase_mentions(connection: Connection, source: str, label: str, value: str) -> None:
    known, alarms = slice_values, drift_tables.alarms
    connection.execute(
        sa.delete(known).where(
            *(known.c[n] == v for n, v in (("source", source), ("label", label), ("value", value)))
        )
    )
    update_with(
        connection,
        alarms.c.value,
        [value],
        alarms.c.source == source,
        alarms.c.label == label,
        value=OTHER,
    )
    series = drift_series.c
    for row in list(rows_with(connection, series.source, [source])):
        if row.checkpoint and msgspec.msgpack.encode(value) in zlib.decompress(row.checkpoint):
            # With no checkpoint, the detector is built again from the sums.
            update_with(
                connection,
                series.metric_id,
                [row.metric_id],
                series.source == source,
                checkpoint=b"",
            )
    said, other = (jsontext.dumps(f"{label}={each}")[1:-1] for each in (value, OTHER))
    connection.execute(sa.update(digests).values(body=sa.func.replace(digests.c.body, said, other)))
