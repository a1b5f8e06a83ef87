"""Run a search for missing metrics and store its proposals, for the command, page and schedule."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from evaltap_service.base.errors import ReadOnlyStore
from evaltap_service.base.wording import iso
from evaltap_service.conversations import lookup
from evaltap_service.db.store import Store
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.proposal import Look, Proposal
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.project import Project
from evaltap_service.triage.case_drafts import Drafts


def discover(
    project: Project,
    store: Store,
    drafts: Drafts,
    since: float = 0,
    outcome: str | None = None,
    budget: RunBudget | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Look, list[Proposal]]:
    from evaltap_service.discovery.proposer import MetricFinder  # numpy is slow to load

    with suppress(ReadOnlyStore):
        join_outcomes(project, store)
    redactor = partial(drafts.redactor, surroundings=drafts.surroundings(), always=True)
    look, found = MetricFinder(project, store, redactor, since, outcome, budget, progress).look()
    with suppress(ReadOnlyStore), store.writing(stored_proposals.LOCK) as connection:
        stored_proposals.save(connection, look, found, with_judges=budget is not None)
    return look, found


def as_json(store: Store, look: Look | None, found: list[Proposal]) -> dict[str, Any]:
    """Segments stand apart from the proposals, and examples go by their own ids."""
    entries = []
    with store.reading() as connection:
        for each in found:
            ids = {
                side: [c.id for c in lookup.load(connection, list(map(bytes.fromhex, keys)), ())]
                for side, keys in each.examples.items()
            }
            entries.append(each.model_copy(update={"examples": ids}).as_json())
    return {
        "proposals": [each for each in entries if each["kind"] != "segment"],
        "segments": [each for each in entries if each["kind"] == "segment"],
        **(look.model_dump() | {"at": iso(look.at)} if look else {}),
    }
