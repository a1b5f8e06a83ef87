"""Take an exchange out of the search index when its text is no longer kept."""

from collections.abc import Collection

from evaltap_service.conversations import search
from evaltap_service.db.queries import Connection
from evaltap_service.record.followers import Follower


class _SearchFollower(Follower):
    def exchanges_dropped(self, connection: Connection, keys: Collection[bytes]) -> None:
        search.drop(connection, keys)


FOLLOWER = _SearchFollower()
