"""Have a conversation's outcomes joined to it again when its rows change."""

from collections.abc import Iterator

from evaltap_service.db.queries import Connection
from evaltap_service.outcomes import links
from evaltap_service.record.followers import Follower, RowChanges
from evaltap_service.record.keys import plain_key
from evaltap_service.record.rows import unpacked_details


class _OutcomeFollower(Follower):
    def rows_changed(self, connection: Connection, changes: RowChanges) -> None:
        links.note_changes(connection, _keys_that_outcomes_may_name(changes))
        links.link_unlisted(connection, changes.source, (r.conversation for r in changes.rows))
        erased = [row.id_hash for row in changes.rows if not row.details and row.id_hash]
        links.note_changes(connection, links.keys_of_ids(connection, erased))


def _keys_that_outcomes_may_name(changes: RowChanges) -> Iterator[bytes]:
    for row in changes.rows:
        yield row.conversation
        if row.details:
            yield plain_key(changes.source.namespace, unpacked_details(row.details).id)


FOLLOWER = _OutcomeFollower()
