"""Add new verdicts to the detectors' input, and tell each detector from when it must read again."""

from evaltap_service.db.queries import Connection
from evaltap_service.drift import stored_alarms, sums
from evaltap_service.record.followers import Follower, RowChanges


class _DriftFollower(Follower):
    def rows_changed(self, connection: Connection, changes: RowChanges) -> None:
        sums.add(connection, changes.source.name, changes.sums.ended)
        earliest: dict[int, int] = {}
        for (metric_id, bucket, _), tally in changes.sums.tallies.items():
            if max(tally.counts().values()) > 0:
                earliest[metric_id] = min(bucket, earliest.get(metric_id, bucket))
        stored_alarms.note_additions(connection, changes.source.name, earliest)


FOLLOWER = _DriftFollower()
