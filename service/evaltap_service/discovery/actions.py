"""Run a search for missing metrics and store its proposals, for the command, page and schedule."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from evaltap_service.base.errors import ReadOnlyStore
from evaltap_service.base.wording import iso
from evaltap_service.conversations import lookup
from evaltap_service.conversations.transcript import KeptConversation
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.proposal import Look, Proposal
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.project import Project
from evaltap_service.triage.case_drafts import Drafts


class Comments(NamedTuple):
    """Bad conversations that no metric caught, and on which much the same was written."""

    typical: str
    size: int
    examples: list[KeptConversation]


def discover(
    project: Project,
    store: Store,
    drafts: Drafts,
    since: float = 0,
    outcome: str | None = None,
    source: str | None = None,
    budget: RunBudget | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Look, list[Proposal]]:
    from evaltap_service.discovery.proposer import MetricFinder  # numpy is slow to load

    with suppress(ReadOnlyStore):
        join_outcomes(project, store)
    redactor = partial(drafts.redactor, surroundings=drafts.surroundings(), always=True)
    finder = MetricFinder(project, store, redactor, since, outcome, source, budget, progress)
    look, found = finder.look()
    with suppress(ReadOnlyStore), store.writing(stored_proposals.LOCK) as connection:
        stored_proposals.save(connection, look, found, with_judges=budget is not None)
    return look, found


def comments(connection: Connection, look: Look | None) -> list[Comments]:
    """Without the groups whose comments have since been erased."""
    found = []
    for group in look.comments if look else []:
        examples = lookup.load(connection, list(map(bytes.fromhex, group.examples)), ())
        said = (o.comment for each in examples for o in each.outcomes if o.is_bad and o.comment)
        if typical := next(said, None):
            found.append(Comments(typical, group.size, examples))
    return found


def as_json(store: Store, look: Look | None, found: list[Proposal]) -> dict[str, Any]:
    """Segments and leads stand apart from the proposals, and examples go by their own ids."""
    lists: dict[str, list[Any]] = {"proposals": [], "segments": [], "leads": []}
    with store.reading() as connection:
        for each in found:
            ids = {
                side: [c.id for c in lookup.load(connection, list(map(bytes.fromhex, keys)), ())]
                for side, keys in each.examples.items()
            }
            name = "leads" if each.lead else "segments" if each.kind == "segment" else "proposals"
            lists[name].append(each.model_copy(update={"examples": ids}).as_json())
        grouped = [
            {"comment": each.typical, "size": each.size, "examples": [c.id for c in each.examples]}
            for each in comments(connection, look)
        ]
    return lists | (look.model_dump() | {"at": iso(look.at), "comments": grouped} if look else {})
