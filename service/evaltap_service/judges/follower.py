"""Count a judge's queued work as shed when the exchange that it needs is no longer kept."""

from collections.abc import Collection

from evaltap_service.base import clock
from evaltap_service.db.queries import Connection
from evaltap_service.judges import judge_queue, judge_spend
from evaltap_service.record.followers import Follower


class _QueueFollower(Follower):
    def exchanges_dropped(self, connection: Connection, keys: Collection[bytes]) -> None:
        for metric, count in judge_queue.waiting_for_texts(connection, keys).items():
            judge_spend.record(connection, metric, clock.now(), judge_spend.Spend(shed=count))


FOLLOWER = _QueueFollower()
