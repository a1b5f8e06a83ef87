"""A person's mark on a conversation, good or bad, which is stored as the outcome `review`."""

from evaltap.jsontext import storable
from evaltap_service.base import clock
from evaltap_service.conversations.transcript import KeptConversation
from evaltap_service.db.store import Store
from evaltap_service.outcomes.outcome import LONGEST_COMMENT, REVIEW, Outcome
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.outcomes.outcome_reader import record_outcomes
from evaltap_service.project import Project
from evaltap_service.shell.lookup import find_conversation


def mark(
    project: Project, store: Store, id: str, is_bad: bool, who: str, comment: str = ""
) -> KeptConversation:
    found = find_conversation(project, store, id)[0]
    outcome = Outcome(
        id=found.id,
        is_exchange=found.is_lone_exchange,
        name=REVIEW,
        is_bad=is_bad,
        time=clock.now(),
        is_dated=False,  # or the time that a reviewer took would be learned as the usual delay
        comment=storable(comment[:LONGEST_COMMENT]),
        origin=who,
    )
    record_outcomes(store, [outcome])
    join_outcomes(project, store)
    return find_conversation(project, store, found.key.hex())[0]
