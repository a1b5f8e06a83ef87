"""The store's number for each version of a metric. An outcome is numbered as if it were one."""

from collections.abc import Collection

import sqlalchemy as sa

from evaltap.definition import Metric
from evaltap_service.base import clock
from evaltap_service.db.queries import Connection, insert_new
from evaltap_service.db.store import Store
from evaltap_service.record import tables

OUTCOME_PREFIX = "outcome:"
"""Rates and alarms treat an outcome as a metric with this prefix. A good outcome is a pass."""


def metric_names(connection: Connection) -> dict[int, str]:
    """By the id of each version."""
    return dict(connection.execute(sa.select(*tables.metric_versions.c["id", "name"])).all())


def outcome_ids(connection: Connection) -> dict[str, int]:
    """By the name of each outcome that there has been."""
    names = sorted(metric_names(connection).items(), key=lambda item: item[1])
    return {
        name.removeprefix(OUTCOME_PREFIX): id
        for id, name in names
        if name.startswith(OUTCOME_PREFIX) and name != OUTCOME_PREFIX
    }


def retire_outcome(connection: Connection, name: str) -> None:
    """It loses its name and keeps its number, which rows of erased conversations may still have."""
    versions = tables.metric_versions
    nameless = {"name": OUTCOME_PREFIX, "version": sa.cast(versions.c.id, sa.Text)}
    its = versions.c.name == OUTCOME_PREFIX + name
    connection.execute(sa.update(versions).where(its).values(nameless))


def ids_of_metrics(store: Store, metrics: Collection[Metric]) -> dict[str, int]:
    """The store's number for each metric's version, by name; negative if it has none yet."""
    with store.reading() as connection:
        rows = connection.execute(sa.select(tables.metric_versions))
        known = {(row.name, row.version): row.id for row in rows}
    return {m.name: known.get((m.name, m.version), -n) for n, m in enumerate(metrics, 1)}


def watched_ids(store: Store, metrics: Collection[Metric]) -> dict[str, int]:
    """The numbers of the metrics and of the outcomes, whose rates and alarms are kept alike."""
    with store.reading() as connection:
        outcomes = {OUTCOME_PREFIX + name: id for name, id in outcome_ids(connection).items()}
    return ids_of_metrics(store, metrics) | outcomes


def register_metrics(store: Store, metrics: Collection[Metric]) -> dict[str, int]:
    """The metrics' numbers, for a caller that is about to store verdicts and so needs real ones."""
    ids, now = ids_of_metrics(store, metrics), clock.now()
    if not (new := [metric for metric in metrics if ids[metric.name] < 0]):
        return ids
    with store.writing() as connection:
        rows = [{"name": m.name, "version": m.version, "first_seen": now} for m in new]
        insert_new(connection, tables.metric_versions, rows)
    return ids_of_metrics(store, metrics)


def outcome_as_metric(name: str) -> Metric:
    """A placeholder that gives the outcome a metric id. It never grades anything."""
    metric = Metric(lambda _: None, recipe=("outcome", 1))
    object.__setattr__(
        metric, "name", OUTCOME_PREFIX + name
    )  # bypasses validation, which forbids a colon
    return metric
