"""Keep the inbox in step with the verdicts, as exchanges fail and are graded again."""

from collections.abc import Collection, Sequence

from evaltap_service.db.queries import Connection, values_among
from evaltap_service.record.followers import Failure, Follower
from evaltap_service.triage import failures
from evaltap_service.triage.tables import candidates


class _InboxFollower(Follower):
    def failures_changed(
        self,
        connection: Connection,
        source: str,
        failed: Sequence[Failure],
        cleared: Collection[tuple[bytes, str]],
    ) -> None:
        failures.add(connection, source, failed)
        failures.withdraw(connection, cleared)

    def still_needs(self, connection: Connection, keys: Collection[bytes]) -> set[bytes]:
        """An exchange that a person has decided on stays, as a record of the decision."""
        return values_among(connection, candidates.c.key, keys)


FOLLOWER = _InboxFollower()
