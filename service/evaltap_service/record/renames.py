"""Keep a metric's past, alarms and failures when only its name changes."""

from collections.abc import Collection

import sqlalchemy as sa

from evaltap.definition import Metric
from evaltap_service.db.columns import metadata
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.record import counts, tables

_LOCK = "renames"


def renamed(connection: Connection, metrics: Collection[Metric]) -> dict[str, str]:
    """By each name that the store lacks, the one that the same code had. `metrics` is all of them."""
    rows = connection.execute(sa.select(tables.metric_versions)).all()
    gone = {row.name for row in rows} - {metric.name for metric in metrics}
    # A version that a person set, such as "2", says nothing of which metric it is.
    new = [m for m in metrics if not m.pinned_version and all(r.name != m.name for r in rows)]
    found: dict[str, str] = {}
    for metric in new:
        earlier = [row.name for row in rows if row.version == metric.version and row.name in gone]
        if earlier:
            found[metric.name] = earlier[-1]
            gone.remove(earlier[-1])
    return found


def follow_renames(store: Store, metrics: Collection[Metric]) -> None:
    """Only what sweeps does this, since a gate may read the store with another branch's metrics."""
    with store.reading() as connection:
        if not renamed(connection, metrics):
            return
    with store.writing(_LOCK) as connection:
        for name, earlier in renamed(connection, metrics).items():
            versions, counted = tables.metric_versions.c, tables.counts.c
            of_verdicts = counted.measure.startswith(counts.VERDICT)
            columns = [(versions.name, sa.true()), (counted.name, of_verdicts)]
            columns += [(t.c.metric, sa.true()) for t in metadata.sorted_tables if "metric" in t.c]
            for column, which in columns:
                # A gate may have recorded its runs under the new name already.
                if connection.scalar(sa.select(column).where(column == name, which).limit(1)):
                    continue
                update = sa.update(column.table).where(column == earlier, which)
                connection.execute(update.values({column.name: name}))
