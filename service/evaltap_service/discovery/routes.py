"""The page and the API of proposed metrics."""

from typing import Any

from fastapi import APIRouter, Response

from evaltap_service.base.config.times import epoch_of
from evaltap_service.conversations import lookup
from evaltap_service.discovery import actions, proposal_decisions, stored_proposals
from evaltap_service.discovery.proposal import ASSOCIATION, UNPROVED
from evaltap_service.discovery.proposal_decisions import Accepted
from evaltap_service.triage.context import TriageContext
from evaltap_service.triage.decision_log import Decision

pages, api = APIRouter(), APIRouter(prefix="/api")


@pages.get("/discover")
def discover_page(context: TriageContext) -> Response:
    with context.store.reading() as connection:
        found, look = stored_proposals.listed(connection), stored_proposals.latest_look(connection)
        examples = {
            each.id: {
                side: lookup.load(connection, list(map(bytes.fromhex, keys)), ())
                for side, keys in each.examples.items()
            }
            for each in found
            if each.state == "open"
        }
        comments = actions.comments(connection, look)
    return context.page(
        "discover",
        found=found,
        look=look,
        examples=examples,
        comments=comments,
        problems=context.site.problems(),
        caveat=ASSOCIATION,
        unproved=UNPROVED,
    )


@pages.post("/discover")
def look_now(context: TriageContext) -> Response:
    actions.discover(context.project, context.store, context.triage.drafts)
    return context.redirect("/discover")


@pages.post("/accept/{id}")
def accept_on_the_page(context: TriageContext, id: str) -> Response:
    return context.redirect("/discover", done=accept(context, id).decision)


@pages.post("/reject/{id}")
def reject_on_the_page(context: TriageContext, id: str) -> Response:
    return context.redirect("/discover", done=reject(context, id).id)


@api.get("/proposals")
def list_proposals(context: TriageContext) -> dict[str, Any]:
    """The proposals of the latest search, and all that have been decided."""
    with context.store.reading() as connection:
        look, found = stored_proposals.latest_look(connection), stored_proposals.listed(connection)
    return actions.as_json(context.store, look, found)


@api.post("/discover")
def discover(
    context: TriageContext, since: str = "", outcome: str = "", source: str = ""
) -> dict[str, Any]:
    """Look now, with no model. It may take a minute."""
    project, store = context.project, context.store
    found = actions.discover(
        project, store, context.triage.drafts, epoch_of(since) or 0, outcome or None, source or None
    )
    return actions.as_json(store, *found)


@api.post("/proposals/{id}/accept")
def accept(context: TriageContext, id: str) -> Accepted:
    """Put it on the review branch, with a few cases."""
    return proposal_decisions.accept(
        context.project, context.store, context.triage, id, context.who
    )


@api.post("/proposals/{id}/reject")
def reject(context: TriageContext, id: str) -> Decision:
    return proposal_decisions.reject(context.store, id, context.who)
