"""The exchanges that people labelled, and what each version of the judge said of the same."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from evaltap.judging.calibration import Labelled
from evaltap.verdict import Outcome
from evaltap_service.audit.tables import audit_labels as labels
from evaltap_service.audit.tables import label_log, regrades
from evaltap_service.base import clock
from evaltap_service.db.queries import Connection, insert_new, rows_with
from evaltap_service.judges import judge_spend
from evaltap_service.record.exchanges import with_plain_keys
from evaltap_service.record.keys import plain_key
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import kept_exchanges, metric_versions, verdicts

LOCK = judge_spend.LOCK
"""Erasure holds this one too, so a label cannot keep text that is being erased or pruned."""


def _judged(metric_id: int, *columns: Any) -> sa.Select[Any]:
    graded = verdicts.c.metric_id == metric_id, verdicts.c.outcome.in_(("pass", "fail"))
    return (
        sa.select(*columns)
        .join_from(kept_exchanges, verdicts, kept_exchanges.c.key == verdicts.c.key)
        .where(*graded)
    )


def newest_judged(connection: Connection, metric_id: int) -> float | None:
    newest: float | None = connection.scalar(_judged(metric_id, sa.func.max(kept_exchanges.c.time)))
    return newest


def _has_label(key: Any, metric: str, *conditions: Any) -> Any:
    log = label_log.c
    return sa.exists().where(
        log.key == key, log.metric == metric, log.undone_by.is_(None), *conditions
    )


def unlabelled(
    connection: Connection, metric: str, metric_id: int, since: float, limit: int, start: bytes
) -> list[Any]:
    """In the order of their keys from `start` on. Keys are hashes, so any few are a random sample.

    Those that were picked by hand can still be drawn, or the sample would lack their kind.
    """
    drawn = sa.exists().where(
        labels.c.key == kept_exchanges.c.key,
        labels.c.metric == metric,
        labels.c.random,
        _has_label(labels.c.key, metric),
    )
    query = _judged(metric_id, kept_exchanges).where(kept_exchanges.c.time >= since, ~drawn)
    return list(
        connection.execute(
            query.order_by(kept_exchanges.c.key < start, kept_exchanges.c.key).limit(limit)
        )
    )


def labelled_by_others(connection: Connection, metric: str, who: str, limit: int) -> list[Any]:
    query = sa.select(labels).where(
        labels.c.metric == metric,
        _has_label(labels.c.key, metric),
        ~_has_label(labels.c.key, metric, label_log.c.who == who),
    )
    return list(connection.execute(query.order_by(labels.c.key).limit(limit)))


def exchanges(connection: Connection, metric: str, keys: Collection[bytes]) -> dict[bytes, Any]:
    found = rows_with(connection, labels.c.key, keys, labels.c.metric == metric)
    return {row.key: row for row in found}


def keys_with_id(connection: Connection, source: StoredSource, id: str) -> set[bytes]:
    """The keys of the source's exchanges that have this id, and may be kept or labelled."""
    same = labels.c.source == source.name, labels.c.exchange_id == id
    plain = plain_key(source.namespace, id)
    rows = with_plain_keys(connection, source.namespace, {plain})[plain]
    return {
        plain,
        *(row.key for row in rows),
        *connection.scalars(sa.select(labels.c.key).where(*same)),
    }


def can_label(connection: Connection, key: bytes, metric: str, metric_id: int) -> bool:
    kept = sa.select(labels.c.key).where(labels.c.key == key, labels.c.metric == metric)
    judged = _judged(metric_id, kept_exchanges.c.key).where(kept_exchanges.c.key == key)
    return bool(connection.scalar(kept) or connection.scalar(judged))


def keep(connection: Connection, key: bytes, metric: str, metric_id: int) -> None:
    """Note an exchange and its verdict, unless that is done. Its text then lasts as long as labels."""
    said = verdicts.c.outcome, verdicts.c.reason, verdicts.c.probability
    if row := connection.execute(
        _judged(metric_id, kept_exchanges, *said).where(kept_exchanges.c.key == key)
    ).first():
        copied = {
            name: getattr(row, name) for name in ("source", "exchange_id", "conversation", "time")
        }
        own = {"weight": 1 / row.probability, "random": False, "kept_from": clock.now()}
        insert_new(connection, labels, [{"key": key, "metric": metric, **copied, **own}])
        graded = _grade(key, metric_id, row.outcome, row.reason)
        insert_new(connection, regrades, [graded | {"first": row.outcome}])


def update(connection: Connection, key: bytes, metric: str, **values: Any) -> None:
    same = labels.c.key == key, labels.c.metric == metric
    connection.execute(sa.update(labels).where(*same).values(values))


def _grade(key: bytes, metric_id: int, outcome: Outcome, reason: str) -> dict[str, Any]:
    said = {"latest": outcome, "reason": reason, "graded_at": clock.now()}
    return {"key": key, "metric_id": metric_id, **said}


def note_regrade(
    connection: Connection, key: bytes, metric_id: int, outcome: Outcome, reason: str
) -> None:
    """Not if the exchange was erased while the judge thought: the reason may quote it."""
    if not connection.scalar(sa.select(sa.exists().where(labels.c.key == key))):
        return
    row = _grade(key, metric_id, outcome, reason)
    insert_new(connection, regrades, [row | {"first": outcome}])
    same = regrades.c.key == key, regrades.c.metric_id == metric_id
    connection.execute(sa.update(regrades).where(*same).values(row))


def judge_said(
    connection: Connection, metric: str, metric_id: int, key: bytes | None = None
) -> dict[bytes, Any]:
    """Each labelled exchange's verdict from this version, or else from the newest that gave one."""
    query = (
        sa.select(regrades.c.key, regrades.c.latest, regrades.c.reason, metric_versions.c.version)
        .join_from(regrades, metric_versions, metric_versions.c.id == regrades.c.metric_id)
        .where(metric_versions.c.name == metric, regrades.c.latest.in_(("pass", "fail")))
        .where(sa.true() if key is None else regrades.c.key == key)
        .order_by(regrades.c.metric_id == metric_id, regrades.c.metric_id)
    )
    return {row.key: row for row in connection.execute(query)}


def due_for_regrading(
    connection: Connection, metric: str, metric_id: int, graded_before: float, limit: int
) -> list[Any]:
    ours = labels.c.metric == metric, labels.c.passed.is_not(None)
    newest = sa.select(labels.c.key).where(*ours).order_by(labels.c.kept_from.desc()).limit(limit)
    recent = sa.select(regrades.c.key).where(
        regrades.c.metric_id == metric_id, regrades.c.graded_at >= graded_before
    )
    query = sa.select(labels.c.key, labels.c.conversation).where(*ours, labels.c.key.in_(newest))
    return list(connection.execute(query.where(labels.c.key.not_in(recent))))


def with_regrades(connection: Connection, metric: str) -> list[Any]:
    """A row for each label and each version of the judge that has graded it, oldest first."""
    query = (
        sa.select(labels, regrades.c.first, regrades.c.latest, metric_versions.c.version)
        .join_from(labels, regrades, labels.c.key == regrades.c.key)
        .join(metric_versions, metric_versions.c.id == regrades.c.metric_id)
        .where(labels.c.metric == metric, metric_versions.c.name == metric)
        .where(labels.c.passed.is_not(None))
    )
    return list(connection.execute(query.order_by(metric_versions.c.id)))


def of_production(
    connection: Connection, sources: Collection[str], metric: str, metric_id: int, since: float
) -> list[Labelled]:
    """Labels beside the very verdicts that went into this version's production rate."""
    query = (
        sa.select(labels.c.passed, verdicts.c.outcome, verdicts.c.probability)
        .join_from(labels, verdicts, labels.c.key == verdicts.c.key)
        .where(labels.c.metric == metric, labels.c.passed.is_not(None), labels.c.time >= since)
        .where(verdicts.c.metric_id == metric_id, verdicts.c.outcome.in_(("pass", "fail")))
        .where(labels.c.source.in_(sources), labels.c.random)
    )
    return [
        Labelled(passed, outcome == "pass", 1 / probability)
        for passed, outcome, probability in connection.execute(query)
    ]


def prune(connection: Connection) -> None:
    """An exchange's labels go together, once the newest of them has expired."""
    kept = sa.exists().where(labels.c.key == label_log.c.key, labels.c.metric == label_log.c.metric)
    connection.execute(sa.delete(label_log).where(~kept))
    connection.execute(sa.delete(regrades).where(regrades.c.key.not_in(sa.select(labels.c.key))))
