"""What people and programs do to outcomes: give some, mark a conversation, and remove an outcome."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from evaltap.errors import EvaltapError, suggest
from evaltap.jsontext import storable
from evaltap_service.base import clock
from evaltap_service.base.config.sources.outcomes import BadValues
from evaltap_service.conversations.transcript import KeptConversation
from evaltap_service.db.store import Store
from evaltap_service.outcomes import names, readings, stored_outcomes
from evaltap_service.outcomes.good_or_bad import depends_on_a_rule
from evaltap_service.outcomes.outcome import LONGEST_COMMENT, REVIEW, Outcome
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.shell.lookup import find_conversation

Mark = Literal["good", "bad", "none"]


def give(
    project: Project, store: Store, given: list[Outcome], rules: Mapping[str, BadValues]
) -> None:
    """Store all, or none if they would bring too many names. A name's rule settles earlier values too."""
    wanted, configs = {each.name for each in given}, project.settings.outcomes
    with store.reading() as connection:
        for name in {o.name for o in given if o.is_assumed and depends_on_a_rule(o.value)} - {
            *rules
        }:
            if stored_outcomes.has_any_by_a_rule(connection, name):
                raise EvaltapError(
                    f"nothing was taken: earlier values of `{name}` came with `bad`, `bad_below` "
                    "or `bad_above`, so these need it too"
                )
    by_giver = defaultdict(list)
    for each in given:
        by_giver[f"given for {each.source}"].append(each)
    is_admitted = wanted <= names.admit(store, wanted, configs)
    with store.writing(stored_outcomes.LOCK) as connection:
        if is_admitted:
            for giver, its in by_giver.items():
                stored_outcomes.add(connection, giver, its)
                for name, rule in rules.items():
                    stored_outcomes.settle(connection, name, giver, rule)
            names.review(connection, wanted, configs)
    join_outcomes(project, store)
    if not is_admitted:
        raise EvaltapError(names.TOO_MANY_NAMES)


def mark(
    project: Project, store: Store, id: str, value: Mark, who: str, comment: str | None = None
) -> KeptConversation:
    """A mark is the outcome `review`. With no `comment`, it keeps the one that it had."""
    found = find_conversation(project, store, id)[0]
    if comment is None:
        comment = next((each.comment for each in found.outcomes if each.name == REVIEW), "")
    outcome = Outcome(
        id=found.id,
        is_exchange=found.is_lone_exchange,
        name=REVIEW,
        is_bad=value == "bad",
        time=clock.now(),
        is_dated=False,  # or the time that a reviewer took would be learned as the usual delay
        comment=storable(comment[:LONGEST_COMMENT]),
        origin=who,
        source=found.source,
    )
    names.admit(store, [REVIEW] * (value != "none"), project.settings.outcomes)
    with store.writing(stored_outcomes.LOCK) as connection:
        stored_outcomes.withdraw_mark(connection, outcome.subject, REVIEW, found.source)
        if value != "none":
            stored_outcomes.add(connection, f"given for {found.source}", [outcome])
    join_outcomes(project, store)
    return find_conversation(project, store, found.key.hex())[0]


def remove(project: Project, store: Store, name: str) -> None:
    """Forget an outcome. What files still say of it is read again by the next sweep."""
    with store.writing(stored_outcomes.LOCK) as connection:
        if name not in (known := outcome_ids(connection)):
            raise EvaltapError(f"there is no outcome `{name}`; {suggest(name, known)}")
        stored_outcomes.withdraw_all(connection, name)
        readings.read_sheets_again(connection)
    join_outcomes(project, store)
    if not any(each.listed and each.name == name for each in project.settings.outcomes):
        with store.writing(stored_outcomes.LOCK) as connection:
            names.retire(connection, name)
