"""Find the conversation that a person named, for any command or page."""

from evaltap.jsontext import storable
from evaltap_service.conversations import lookup
from evaltap_service.conversations.transcript import KeptConversation, Turn
from evaltap_service.db.store import Store
from evaltap_service.project import Project


def find_conversation(
    project: Project, store: Store, id: str
) -> tuple[KeptConversation, Turn | None]:
    with store.reading() as connection:
        return lookup.find(connection, storable(id), project.source_names(), list(project.metrics))
