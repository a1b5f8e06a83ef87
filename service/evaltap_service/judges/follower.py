"""Keep the screens' sums, and count queued work as shed when its exchange is no longer kept."""

from collections.abc import Collection

from evaltap_service.base import clock
from evaltap_service.db.queries import Connection
from evaltap_service.judges import judge_queue, judge_spend
from evaltap_service.judges.screens import stored_screens
from evaltap_service.record.followers import Follower, RowChanges


class _JudgesFollower(Follower):
    def rows_changed(self, connection: Connection, changes: RowChanges) -> None:
        stored_screens.add_sums(connection, changes.source.name, changes.sums.screened)

    def exchanges_dropped(self, connection: Connection, keys: Collection[bytes]) -> None:
        for metric, count in judge_queue.waiting_for_texts(connection, keys).items():
            judge_spend.record(connection, metric, clock.now(), judge_spend.Spend(shed=count))


FOLLOWER = _JudgesFollower()
