"""Triage's JSON API. An id is a candidate's, or a theme's such as `t12`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from evaltap_service.shell.strict_requests import StrictBody
from evaltap_service.triage import candidates, decision_log, inbox, lists
from evaltap_service.triage.actions import MOST_PASSING, NOT_WORTH_A_CASE, Promotion
from evaltap_service.triage.case_drafts import Edits
from evaltap_service.triage.context import TriageContext
from evaltap_service.triage.decision_log import Decision
from evaltap_service.triage.query_parameters import Filters, Shown, catch_up_for

api = APIRouter(prefix="/api")

Limit = Annotated[int, Query(ge=0, le=10**6, description="0 for all.")]
Example = Annotated[str | None, Query(description="The candidate that stands for a theme.")]


@dataclass
class ThemeList:
    themes: list[inbox.Theme]
    grouping: int
    """For a promotion or a dismissal to name, so that it leaves later failures open."""
    unindexed: int
    """Candidates whose whole text `q` cannot search yet."""


class NewTitle(StrictBody):
    title: str


class MergeTarget(StrictBody):
    into: str


class SplitExamples(StrictBody):
    like: list[str]


class PassingCount(StrictBody):
    count: int = Field(ge=1, le=MOST_PASSING)
    source: str | None = None


class Dismissal(StrictBody):
    reason: str = NOT_WORTH_A_CASE


@api.get("/themes")
def list_themes(context: TriageContext, filters: Filters, limit: Limit = 50) -> ThemeList:
    """The themes with open failures: critical ones first, then by share of traffic."""
    unindexed = catch_up_for(filters.q, context)
    listed = lists.list_themes(context.project, context.store, filters, limit)
    return ThemeList(listed.themes, listed.grouping, unindexed)


@api.post("/themes/{id}/rename")
def rename(context: TriageContext, id: str, body: NewTitle) -> Decision:
    return context.triage.rename(id, body.title, context.who)


@api.post("/themes/{id}/merge")
def merge(context: TriageContext, id: str, body: MergeTarget) -> Decision:
    """The theme's failures, and later ones of their kinds, go to the other theme."""
    return context.triage.merge(id, body.into, context.who)


@api.post("/themes/{id}/split")
def split(context: TriageContext, id: str, body: SplitExamples) -> Decision:
    """The failures that are like these candidates get a new theme, which `note` names."""
    return context.triage.split(id, context.who, like=body.like)


@api.get("/candidates")
def list_candidates(
    context: TriageContext,
    state: lists.StateOrAll = "open",
    source: str | None = None,
    metric: str | None = None,
    theme: str | None = None,
    q: Annotated[str, Query(max_length=200, description="Words anywhere in it.")] = "",
    limit: Limit = 50,
) -> dict[str, Any]:
    """Failing exchanges, the newest first."""
    catch_up_for(q, context)
    query = lists.CandidateQuery(state, source, metric, theme, q)
    return lists.list_candidates(context.project, context.store, query, limit).as_json()


@api.get("/candidates/{id}")
def get_candidate(context: TriageContext, id: str) -> dict[str, Any]:
    """With its exchange as it was logged, unredacted."""
    with context.store.reading() as connection:
        candidate = candidates.find(connection, id)
        return candidate.as_json() | {
            "exchange": candidates.exchange_of(connection, candidate).model_dump(mode="json")
        }


@api.get("/candidates/{id}/case", response_class=Response)
@api.get("/themes/{id}/case", response_class=Response)
def download_case(context: TriageContext, id: str, example: Example = None) -> Response:
    """The case file, as it was written or would be."""
    name, text, _ = context.triage.case_text(id, example)
    return Response(
        text,
        media_type="application/yaml",
        headers={"Content-Disposition": f'attachment; filename="{name}.yaml"'},
    )


@api.post("/candidates/{id}/promote")
@api.post("/themes/{id}/promote")
def promote(
    context: TriageContext,
    id: str,
    shown: Shown,
    edits: Edits | None = None,
    example: Example = None,
) -> Promotion:
    """Make one case. Asking again gives the same one."""
    return context.triage.promote(id, context.who, edits, example, shown.seen(context))


@api.post("/promote-passing")
def promote_passing(
    context: TriageContext, body: PassingCount
) -> dict[Literal["promotions"], list[Promotion]]:
    """Make so many active cases from varied traffic that passed."""
    return {"promotions": context.triage.promote_passing(body.count, context.who, body.source)}


@api.post("/candidates/{id}/dismiss")
@api.post("/themes/{id}/dismiss")
def dismiss(
    context: TriageContext, id: str, shown: Shown, body: Dismissal | None = None
) -> Decision:
    """The usual reasons are `judge was wrong` and `not worth a case`."""
    return context.triage.dismiss(
        id, context.who, (body or Dismissal()).reason, shown.seen(context)
    )


@api.get("/decisions")
def list_decisions(
    context: TriageContext, limit: Limit = 50
) -> dict[Literal["decisions"], list[Decision]]:
    """Who did what when, the newest first."""
    with context.store.reading() as connection:
        return {"decisions": decision_log.listed(connection, limit or None)}


@api.post("/decisions/{id}/undo")
def undo(context: TriageContext, id: int) -> Decision:
    """Reopen what it closed, and remove the case that it made."""
    return context.triage.undo(id, context.who)
