"""The page and the API of outcomes."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Form, Response
from pydantic import ConfigDict

from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.times import epoch_of
from evaltap_service.drift import stored_alarms
from evaltap_service.outcomes import marks
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.outcomes.outcome_reader import record_outcomes
from evaltap_service.outcomes.outcome_records import outcome_from
from evaltap_service.outcomes.report import report_outcomes
from evaltap_service.outcomes.scores import NOT_A_RANDOM_SAMPLE
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, outcome_ids
from evaltap_service.shell.charts import Chart
from evaltap_service.shell.site import Context, Text
from evaltap_service.shell.strict_requests import StrictBody
from evaltap_service.transcripts import listing
from evaltap_service.transcripts.listing import list_conversations

pages, api = APIRouter(), APIRouter(prefix="/api")

_UNCAUGHT_SHOWN = 5


class GivenOutcome(StrictBody):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    conversation_id: str | None = None
    exchange_id: str | None = None
    value: bool | str
    name: str = "feedback"
    timestamp: str | None = None
    comment: str | None = None
    bad_below: float | None = None
    """For a number. By default that of the source of outcomes that has this name."""


@pages.get("/outcomes")
def outcomes_page(context: Context, source: str = "", since: str = "") -> Response:
    project = context.project
    store = context.store
    found = report_outcomes(project, store, source, epoch_of(since) or 0)
    with store.reading() as connection:
        ids = outcome_ids(connection)
        alarms = stored_alarms.listed_alarms(connection, project.source_names(source), ids.values())
    charts, uncaught = {}, {}
    for report in (each for each in found.reports if each.by_day):
        name = report.score.name
        days = report.by_day
        its = [alarm for alarm in alarms if alarm.metric == OUTCOME_PREFIX + name]
        charts[name] = Chart(days, min(days), max(days) + DAY, DAY, None, its)
        query = listing.Query(source, since, outcome=name, rated="uncaught")
        uncaught[name] = list_conversations(project, store, query, _UNCAUGHT_SHOWN).conversations
    return context.page(
        "outcomes",
        found=found,
        charts=charts,
        uncaught=uncaught,
        scope={"source": source, "since": since},
        problems=context.site.problems(),
        caveat=NOT_A_RANDOM_SAMPLE,
    )


@api.get("/outcomes")
def get_outcomes(context: Context, source: str = "", since: str = "") -> dict[str, Any]:
    """What `evaltap outcomes --json` prints."""
    return report_outcomes(context.project, context.store, source, epoch_of(since) or 0).as_json()


@api.post("/outcomes")
def add_outcomes(
    context: Context, given: Annotated[GivenOutcome | list[GivenOutcome], Body()]
) -> dict[Literal["accepted"], int]:
    """One or a list, all or none. An id that no log has had yet is joined when it comes."""
    limits = {each.name: each.bad_below for each in context.project.settings.outcomes}
    read = []
    for number, each in enumerate(given if isinstance(given, list) else [given], start=1):
        bad_below = limits.get(each.name) if each.bad_below is None else each.bad_below
        try:
            read.append(outcome_from(vars(each), context.who, bad_below, clock.utcnow()))
        except EvaltapError as error:
            raise EvaltapError(f"nothing was taken, because of outcome {number}: {error}") from None
    record_outcomes(context.store, read)
    join_outcomes(context.project, context.store)
    return {"accepted": len(read)}


@pages.post("/mark/{id}")
def mark(
    context: Context,
    id: str,
    value: Annotated[Literal["good", "bad"], Form()],
    comment: Text = "",
    back: Text = "/conversations",
) -> Response:
    marks.mark(context.project, context.store, id, value == "bad", context.who, comment)
    return context.redirect(back)
