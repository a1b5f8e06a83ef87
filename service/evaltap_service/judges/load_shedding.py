"""Drop work from the judge queue at random, and raise the weights of the rest to match."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap_service.conversations import text_retention
from evaltap_service.db.queries import Connection, delete_with, rows_with
from evaltap_service.judges import judge_spend
from evaltap_service.judges.judge_queue import Priority
from evaltap_service.judges.tables import judge_queue as queue
from evaltap_service.record.tables import kept_exchanges, verdicts

_IS_LIVE = queue.c.priority == sa.literal_column(str(Priority.LIVE.value))


class Group(NamedTuple):
    """Rows of the queue that are treated alike."""

    metric_id: int
    live: bool
    admitted: bool
    size: int
    first_queued: float
    last_queued: float

    @property
    def rows(self) -> Any:
        same = queue.c.metric_id == self.metric_id, queue.c.admitted == self.admitted
        return sa.and_(*same, _IS_LIVE if self.live else ~_IS_LIVE)


class LoadShedder:
    def __init__(self, connection: Connection, names: Mapping[int, str], now: float) -> None:
        """`names` has each sampled metric by its id."""
        self._connection = connection
        self._names = names
        self._now = now

    def groups(self) -> list[Group]:
        kinds = (queue.c.metric_id, _IS_LIVE, queue.c.admitted)
        queued = queue.c.queued_at
        query = sa.select(*kinds, sa.func.count(), sa.func.min(queued), sa.func.max(queued))
        query = query.where(queue.c.metric_id.in_(self._names)).group_by(*kinds)
        return [Group(*row) for row in self._connection.execute(query)]

    def admit(self, group: Group, keep: float = 1.0, *, only: int | None = None) -> None:
        """Keep a share of the group, or of `only` so many of its rows, for the judges."""
        rows = group.rows
        if only is not None:
            # Keys are hashes that have nothing to do with ranks, so this is a fair draw.
            chosen = sa.select(queue.c.key).where(rows).order_by(queue.c.key).limit(only)
            rows = sa.and_(rows, queue.c.key.in_(chosen))
        kept = sa.case((queue.c.kept < keep, queue.c.kept), else_=keep)
        self._connection.execute(sa.update(queue).where(rows).values(kept=kept, admitted=True))
        if keep < 1:
            self._shed(group)

    def bound(self, group: Group, limit: int) -> None:
        """Keep the `limit` lowest ranks, and any work that is under way."""
        idle = sa.and_(group.rows, queue.c.not_before <= self._now)
        ranks = sa.select(queue.c.rank).where(idle).order_by(queue.c.rank)
        if (cut := self._connection.scalar(ranks.offset(limit).limit(1))) is not None:
            lower = sa.update(queue).where(idle, queue.c.kept > cut).values(kept=cut)
            self._connection.execute(lower)
            self._shed(group)

    def _shed(self, group: Group) -> None:
        connection = self._connection
        out = queue.c.metric_id == group.metric_id, queue.c.rank >= queue.c.kept
        keys = set(connection.scalars(sa.delete(queue).where(*out).returning(queue.c.key)))
        shed = judge_spend.Spend(shed=len(keys))
        judge_spend.record(connection, self._names[group.metric_id], self._now, shed)
        worth_keeping = sa.or_(verdicts.c.outcome == "fail", verdicts.c.metric_id.in_(self._names))
        needed = (
            *rows_with(connection, queue.c.key, keys),
            *rows_with(connection, verdicts.c.key, keys, worth_keeping),
        )
        unneeded = keys - {row.key for row in needed}
        kept = rows_with(connection, kept_exchanges.c.key, unneeded, columns=["conversation"])
        text_retention.release(connection, {row.conversation for row in kept})
        for table in (kept_exchanges, verdicts):
            delete_with(connection, table.c.key, unneeded)
