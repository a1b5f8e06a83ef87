"""The queue of exchanges that wait for a judge or for sampled code."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap import jsontext
from evaltap.verdict import Verdict
from evaltap_service.base import clock
from evaltap_service.db.queries import Connection, delete_with, rows_with, upsert
from evaltap_service.judges.tables import judge_queue as queue
from evaltap_service.record.graded import GradedExchange, Sample, verdict_of
from evaltap_service.record.tables import kept_exchanges, metric_versions, verdicts

LEASE_SECONDS = 10
"""Claimed work is renewed while it runs, so after a crash it is free again this soon."""


class Priority(IntEnum):
    LIVE = 0
    CATCHING_UP = 1
    BACKFILL = 2


@dataclass(frozen=True, eq=False)
class Job:
    exchange: GradedExchange
    source: str
    metric_id: int
    attempts: int
    strikes: int
    failed_at: float | None
    answer: Verdict | None
    """The verdict that it has already, if only its weight is to change."""
    queued_at: float
    """Tells it from the work that takes its place if the exchange changes while a judge has it."""


def enqueue(
    connection: Connection,
    source: str,
    samples: Collection[tuple[bytes, int, Sample, bool]],
    source_probability: float,
    priority: Priority,
) -> None:
    """`samples` holds (key, metric id, the draw, whether it has been answered before)."""
    stored = rows_with(connection, queue.c.key, {key for key, *_ in samples})
    waiting = {(row.key, row.metric_id): row.probability * row.kept for row in stored}
    common = {"source": source, "priority": int(priority), "queued_at": clock.now(), "kept": 1.0}
    untried = {"admitted": False, "not_before": 0.0, "attempts": 0, "strikes": 0}
    rows = [
        {
            "key": key,
            "metric_id": metric_id,
            "probability": probability,
            "rank": sample.rank,
            "base_rank": sample.base_rank,
            "answered": answered,
            **common,
            **untried,
        }
        for key, metric_id, sample, answered in samples
        if (probability := sample.probability * source_probability)
        > waiting.get((key, metric_id), 0)
    ]
    upsert(connection, queue, rows, only=["probability", "rank", "base_rank", "kept", "admitted"])


def claim(connection: Connection, metric_ids: Collection[int], limit: int) -> list[Job]:
    """Lease work of these metric versions: live work first, and then the oldest."""
    now = clock.now()
    its_answer = verdicts.c.key == queue.c.key, verdicts.c.metric_id == queue.c.metric_id
    query = (
        sa.select(queue, *kept_exchanges.c["exchange_id", "time", "conversation", "slices"])
        .add_columns(*verdicts.c["outcome", "score", "reason"])
        .join_from(queue, kept_exchanges, kept_exchanges.c.key == queue.c.key)
        .outerjoin(verdicts, sa.and_(queue.c.answered, *its_answer))
        .where(queue.c.metric_id.in_(metric_ids), queue.c.not_before <= now)
        .where(queue.c.admitted)
        .order_by(queue.c.priority, queue.c.queued_at, queue.c.key)
        .limit(limit)
        .with_for_update(skip_locked=True, of=queue)
    )
    jobs = list(map(_job, connection.execute(query)))
    reschedule(connection, jobs, now + LEASE_SECONDS)
    return jobs


def some_waiting(connection: Connection, metric_id: int, limit: int) -> dict[bytes, bytes]:
    """Keys are hashes, so the lowest are a fair sample. Each comes with its conversation's."""
    query = sa.select(queue.c.key, kept_exchanges.c.conversation).where(
        queue.c.metric_id == metric_id, kept_exchanges.c.key == queue.c.key
    )
    return dict(connection.execute(query.order_by(queue.c.key).limit(limit)).all())


def _job(row: Any) -> Job:
    x = GradedExchange(row.key, row.conversation, row.exchange_id, row.time, [], had_a_row=True)
    x.slices = tuple(jsontext.loads(row.slices).items())
    answer = verdict_of(("", row.outcome, row.score, row.reason)) if row.outcome else None
    return Job(
        x,
        row.source,
        row.metric_id,
        row.attempts,
        row.strikes,
        row.failed_at,
        answer,
        row.queued_at,
    )


def reschedule(
    connection: Connection, jobs: Collection[Job], not_before: float, **changes: Any
) -> None:
    if jobs:
        connection.execute(
            sa.update(queue).where(_among(jobs)).values(not_before=not_before, **changes)
        )


class FinishedJob(NamedTuple):
    job: Job
    source: str
    probability: float
    base: bool


def finish(connection: Connection, jobs: Collection[Job]) -> list[FinishedJob]:
    """Take jobs off the queue. Those that have left it by other means are not returned."""
    by_key = {(job.exchange.key, job.metric_id): job for job in jobs}
    rows = connection.execute(sa.delete(queue).where(_among(jobs)).returning(queue)) if jobs else ()
    return [
        FinishedJob(
            by_key[r.key, r.metric_id], r.source, r.probability * r.kept, r.base_rank < r.kept
        )
        for r in rows
    ]


def cancel(connection: Connection, work: Collection[tuple[bytes, int]]) -> None:
    """`work` holds (exchange key, metric id)."""
    for metric_id in {metric_id for _, metric_id in work}:
        keys = [key for key, id in work if id == metric_id]
        delete_with(connection, queue.c.key, keys, queue.c.metric_id == metric_id)


def cancel_all(connection: Connection, keys: Collection[bytes]) -> None:
    delete_with(connection, queue.c.key, keys)


def waiting(connection: Connection, metric_ids: Collection[int]) -> dict[int, int]:
    query = sa.select(queue.c.metric_id, sa.func.count()).where(queue.c.metric_id.in_(metric_ids))
    return dict(connection.execute(query.group_by(queue.c.metric_id)).all())


def has_work_before(connection: Connection, metric_ids: Collection[int], time: float) -> bool:
    """Whether any exchange from before that time is waiting."""
    query = sa.select(queue.c.key).join_from(
        queue, kept_exchanges, kept_exchanges.c.key == queue.c.key
    )
    query = query.where(queue.c.metric_id.in_(metric_ids), kept_exchanges.c.time < time)
    return connection.scalar(query.limit(1)) is not None


def stranded(connection: Connection, metric_ids: Collection[int]) -> dict[str, int]:
    """Count, by metric name, the work for other versions. Only a replica with one can do it."""
    query = _count_by_metric().where(queue.c.metric_id.not_in(metric_ids))
    return dict(connection.execute(query).all())


def waiting_for_texts(connection: Connection, keys: Collection[bytes]) -> dict[str, int]:
    """Count, by metric name, the queued work that needs these exchanges."""
    return dict(connection.execute(_count_by_metric().where(queue.c.key.in_(keys))).all())


def _count_by_metric() -> sa.Select[str, int]:
    name = metric_versions.c.name
    same = metric_versions.c.id == queue.c.metric_id
    return sa.select(name, sa.func.count()).join_from(queue, metric_versions, same).group_by(name)


def _among(jobs: Collection[Job]) -> sa.ColumnElement[bool]:
    ours = [(job.exchange.key, job.metric_id, job.queued_at) for job in jobs]
    # SQLite uses no index for the tuples alone.
    return sa.and_(
        queue.c.key.in_({key for key, *_ in ours}),
        sa.tuple_(queue.c.key, queue.c.metric_id, queue.c.queued_at).in_(ours),
    )
