"""The page and the API that compare releases that ran side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from evaltap.canary import Decision as Verdict
from evaltap_service.drift.canary import MARGIN, Canary, Question, ask
from evaltap_service.drift.releases import Releases, cost_rows, rate_cells
from evaltap_service.shell.site import Context, RequestContext
from evaltap_service.triage import candidates
from evaltap_service.triage.candidates import Candidate

pages, api = APIRouter(), APIRouter(prefix="/api")

_SHOWN, _EXAMPLES = 3, 5


@pages.get("/releases")
def releases(
    context: Context, label: str = "", source: str = "", baseline: str = "", candidate: str = ""
) -> Response:
    chosen = baseline and candidate and Question(label, baseline, candidate, source=source or None)
    found = Releases(
        context.project, context.store, label, source or None, must_be_sliced=not chosen
    )
    questions = [chosen] if chosen else found.questions[:_SHOWN]
    problems = context.site.problems()
    canaries = [ask(context.project, context.store, question, problems) for question in questions]
    return context.page(
        "releases",
        label=found.label,
        found=found,
        chosen=chosen,
        sources=context.project.source_names(),
        source=source,
        canaries=[(canary, _failures(context, canary)) for canary in canaries],
        others=[question for question in found.questions if question not in questions],
        problems=[p for p in problems if p.touches(source or None)],
        rate_cells=rate_cells,
        cost_rows=cost_rows,
    )


def _failures(context: RequestContext, canary: Canary) -> dict[str, list[Candidate]]:
    """The candidate release's latest, for each metric on which it is worse."""
    asked, (since, until) = canary.question, canary.period or (0, 0)
    names, label = context.project.source_names(asked.source), (asked.label, asked.candidate)
    with context.store.reading() as connection:
        return {
            metric: candidates.listed(
                connection, candidates.Filter(names, None, metric, since, until, label), _EXAMPLES
            )
            for metric, each in canary.metrics.items()
            if each.verdict == "worse"
        }


@api.get("/canary")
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
    canary = ask(context.project, context.store, question, context.site.problems())
    if require not in (None, canary.verdict):
        response.status_code = 412
    return canary.as_json()


@api.get("/releases")
def list_releases(
    context: Context,
    label: str | None = None,
    source: str | None = None,
    limit: Annotated[int, Query(ge=1, le=50)] = 3,
) -> dict[str, Any]:
    """The latest releases that ran side by side. In an `unordered` pair, either may be the new one."""
    found = Releases(context.project, context.store, label, source)
    problems = context.site.problems()
    canaries = [
        ask(context.project, context.store, each, problems) for each in found.questions[:limit]
    ]
    return {
        "label": found.label,
        "releases": [each.as_json() for each in canaries],
        "unordered": [
            {"source": pair.source, "values": [pair.baseline, pair.candidate]}
            for pair in found.unordered
        ],
    }
