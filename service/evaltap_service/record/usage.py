"""The agent's latency and tokens, for the whole of a source and by the value of a label."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, upsert
from evaltap_service.record.rows import Slices
from evaltap_service.record.sums import WHOLE
from evaltap_service.record.tables import usage


class Usage(NamedTuple):
    timed: float = 0
    seconds: float = 0
    metered: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cached_tokens: float = 0
    cache_write_tokens: float = 0


def add(
    connection: Connection, source: str, change: Mapping[tuple[int, Slices], list[float]]
) -> None:
    """`change` has the fields of `Usage`, by bucket and labels."""
    rows = [
        {"start": start, "source": source, "label": label, "value": value}
        | {"model": dict(slices).get("model", ""), **Usage(*sums)._asdict()}
        for (start, slices), sums in change.items()
        for label, value in (WHOLE, *slices)
    ]
    upsert(connection, usage, rows, add=Usage._fields)


def between(
    connection: Connection, since: float, until: float
) -> Iterator[tuple[tuple[str, str, str], str, Usage]]:
    """Yield ((source, label, value), model, sums). Models are kept apart since prices differ."""
    which = usage.c["source", "label", "value", "model"]
    query = sa.select(*which, *(sa.func.sum(usage.c[name]) for name in Usage._fields))
    query = query.where(usage.c.start >= int(since), usage.c.start < int(until))
    for row in connection.execute(query.group_by(*which)):
        yield (row[0], row[1], row[2]), row[3], Usage(*row[4:])
