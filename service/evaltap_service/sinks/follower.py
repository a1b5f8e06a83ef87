"""Add to each sink's backlog the verdicts that change after their rows were written."""

from evaltap_service.base.config.settings import Settings
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.record.followers import Follower, RowChanges
from evaltap_service.sinks import backlog


class _SinkFollower(Follower):
    def before_writing(self, store: Store, settings: Settings) -> None:
        backlog.register(store, [sink.id for sink in settings.sinks])

    def rows_changed(self, connection: Connection, changes: RowChanges) -> None:
        backlog.note_changes(connection, changes.verdicts)


FOLLOWER = _SinkFollower()
