"""The JSON API. An id is a candidate's, or a theme's such as `t12`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response

from evaltap.canary import Decision as Verdict
from evaltap.jsontext import storable
from evaltap_service.drift.canary import MARGIN, Question, ask
from evaltap_service.reports.releases import Releases
from evaltap_service.reports.status import status
from evaltap_service.store import candidates, decisions, inbox, runs, themes
from evaltap_service.store.decisions import Decision
from evaltap_service.store.erasure import Erased
from evaltap_service.triage import erasing
from evaltap_service.triage.decisions import MOST_PASSING, NOT_WORTH_A_CASE, Promotion
from evaltap_service.triage.drafts import Edits
from evaltap_service.web.filters import Filters, Shown, catch_up_for
from evaltap_service.web.site import Context

router = APIRouter(prefix="/api")

Limit = Annotated[int, Query(ge=0, le=10**6, description="0 for all.")]
Example = Annotated[str | None, Query(description="The candidate that stands for a theme.")]


@dataclass
class ThemeList:
    themes: list[inbox.Theme]
    grouping: int
    """For a promotion or a dismissal to name, so that it leaves later failures open."""
    unindexed: int
    """Candidates whose whole text `q` cannot search yet."""


@router.get("/status")
def get_status(context: Context, source: str | None = None) -> dict[str, Any]:
    """What `evaltap status --json` prints."""
    return status(context.project, *context.report_with_problems(), source)


@router.get("/canary")
def get_canary(
    context: Context,
    response: Response,
    label: str,
    baseline: str,
    candidate: str,
    margin: float = MARGIN,
    source: str | None = None,
    metric: Annotated[tuple[str, ...], Query(description="Only these; repeatable.")] = (),
    require: Annotated[
        Verdict | None, Query(description="Answer 412 for any other verdict.")
    ] = None,
) -> dict[str, Any]:
    """What `evaltap canary --json` prints."""
    question = Question(label, baseline, candidate, margin, source, metric)
    canary = ask(context.project, context.store, question, context.report_with_problems()[1])
    if require not in (None, canary.verdict):
        response.status_code = 412
    return canary.as_json()


@router.get("/releases")
def list_releases(
    context: Context,
    label: str | None = None,
    source: str | None = None,
    limit: Annotated[int, Query(ge=1, le=50)] = 3,
) -> dict[str, Any]:
    """Each of the latest releases against the one before, the newest first."""
    found = Releases(context.project, context.store, label, source)
    problems = context.report_with_problems()[1]
    canaries = [
        ask(context.project, context.store, each, problems) for each in found.questions[:limit]
    ]
    return {"label": found.label, "releases": [each.as_json() for each in canaries]}


@router.get("/themes")
def list_themes(context: Context, filters: Filters, limit: Limit = 50) -> ThemeList:
    """Those with open failures: critical ones first, then by share of traffic."""
    unindexed = catch_up_for(filters.q, context)
    with context.store.reading() as connection:
        view, critical = filters.view(connection, context.project), context.project.critical_metrics
        found = inbox.ranked(connection, view, critical, limit=limit or None)[0]
        return ThemeList(found, themes.latest_grouping(connection), unindexed)


@router.post("/themes/{id}/rename")
def rename(context: Context, id: str, title: Annotated[str, Body(embed=True)]) -> Decision:
    return context.triage.rename(id, title, context.who)


@router.post("/themes/{id}/merge")
def merge(context: Context, id: str, into: Annotated[str, Body(embed=True)]) -> Decision:
    """Its failures, and later ones of their kinds, go to the other theme."""
    return context.triage.merge(id, into, context.who)


@router.post("/themes/{id}/split")
def split(context: Context, id: str, like: Annotated[list[str], Body(embed=True)]) -> Decision:
    """The failures that are like these candidates get a new theme, which `note` names."""
    return context.triage.split(id, context.who, like=like)


@router.get("/candidates")
def list_candidates(
    context: Context,
    state: Literal["open", "promoted", "dismissed", "all"] = "open",
    source: str | None = None,
    metric: str | None = None,
    theme: str | None = None,
    q: Annotated[str, Query(max_length=200, description="Words anywhere in it.")] = "",
    limit: Limit = 50,
) -> dict[str, Any]:
    """Failing exchanges, the newest first."""
    catch_up_for(q, context)
    with context.store.reading() as connection:
        number = inbox.find(connection, theme).id if theme else None
        names = [name for name in context.project.source_names() if source in (None, "", name)]
        wanted = candidates.Filter(
            names, None if state == "all" else state, metric, theme=number, search=storable(q)
        )
        found = candidates.listed(connection, wanted, limit or None)
        return {
            "candidates": [each.as_json() for each in found],
            "total": candidates.count(connection, wanted),
        }


@router.get("/candidates/{id}")
def get_candidate(context: Context, id: str) -> dict[str, Any]:
    """With its exchange as it was logged, unredacted."""
    with context.store.reading() as connection:
        candidate = candidates.find(connection, id)
        return candidate.as_json() | {
            "exchange": candidates.exchange_of(connection, candidate).model_dump(mode="json")
        }


@router.get("/candidates/{id}/case", response_class=Response)
@router.get("/themes/{id}/case", response_class=Response)
def download_case(context: Context, id: str, example: Example = None) -> Response:
    """The case file, as it was written or would be."""
    name, text, _ = context.triage.case_text(id, example)
    return Response(
        text,
        media_type="application/yaml",
        headers={"Content-Disposition": f'attachment; filename="{name}.yaml"'},
    )


@router.post("/candidates/{id}/promote")
@router.post("/themes/{id}/promote")
def promote(
    context: Context, id: str, shown: Shown, edits: Edits | None = None, example: Example = None
) -> Promotion:
    """Make one case. Asking again gives the same one."""
    return context.triage.promote(id, context.who, edits, example, shown.seen(context))


@router.post("/promote-passing")
def promote_passing(
    context: Context,
    count: Annotated[int, Body(ge=1, le=MOST_PASSING)],
    source: Annotated[str | None, Body()] = None,
) -> dict[Literal["promotions"], list[Promotion]]:
    """Make so many active cases from varied traffic that passed."""
    return {"promotions": context.triage.promote_passing(count, context.who, source)}


@router.post("/candidates/{id}/dismiss")
@router.post("/themes/{id}/dismiss")
def dismiss(
    context: Context,
    id: str,
    shown: Shown,
    reason: Annotated[str, Body(embed=True)] = NOT_WORTH_A_CASE,
) -> Decision:
    """The usual reasons are `judge was wrong` and `not worth a case`."""
    return context.triage.dismiss(id, context.who, reason, shown.seen(context))


@router.get("/decisions")
def list_decisions(
    context: Context, limit: Limit = 50
) -> dict[Literal["decisions"], list[Decision]]:
    """Who did what when, the newest first."""
    with context.store.reading() as connection:
        return {"decisions": decisions.listed(connection, limit or None)}


@router.post("/decisions/{id}/undo")
def undo(context: Context, id: int) -> Decision:
    """Reopen what it closed, and remove the case that it made."""
    return context.triage.undo(id, context.who)


@router.delete("/conversations/{id:path}")
def erase(context: Context, id: str, source: str | None = None) -> Erased:
    """Remove a conversation's text from the store. `source` is needed where several have the id."""
    return erasing.erase(context.project, context.store, id, context.who, source)


@router.post("/runs", status_code=204)
def record_run(context: Context, run: runs.RunScores) -> None:
    """Record the scores of a run of the golden set, as `evaltap eval --record` does."""
    with context.store.writing() as connection:
        runs.record(connection, run)
