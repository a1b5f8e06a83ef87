"""The page and the API of outcomes."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Form, Response
from pydantic import ConfigDict, StrictBool

from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sources.outcomes import BadValues
from evaltap_service.base.config.times import epoch_of
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.outcomes import actions
from evaltap_service.outcomes.outcome_records import outcome_from
from evaltap_service.outcomes.report import report_outcomes
from evaltap_service.outcomes.scores import NOT_A_RANDOM_SAMPLE
from evaltap_service.record.metric_versions import OUTCOME_PREFIX
from evaltap_service.shell.charts import Chart
from evaltap_service.shell.site import Context, Text
from evaltap_service.shell.strict_requests import StrictBody
from evaltap_service.transcripts import listing
from evaltap_service.transcripts.listing import list_conversations

pages, api = APIRouter(), APIRouter(prefix="/api")

_UNCAUGHT_SHOWN = 5


class GivenOutcome(BadValues, StrictBody):
    """With no `bad`, `bad_below` or `bad_above`, those of the source of outcomes with this name apply."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    conversation_id: str | None = None
    exchange_id: str | None = None
    value: StrictBool | str
    name: str = "feedback"
    timestamp: str | None = None
    comment: str | None = None
    source: str | None = None
    """The source of logs that has the conversation. By default the only one that has the id."""


@pages.get("/outcomes")
def outcomes_page(context: Context, source: str = "", since: str = "") -> Response:
    project = context.project
    store = context.store
    found = report_outcomes(project, store, source, epoch_of(since) or 0)
    with store.reading() as connection:
        alarms = alarms_of(project, connection, source)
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
    project = context.project
    configs = {each.name: each for each in project.settings.outcomes}
    read, rules = [], dict[str, BadValues]()
    for number, each in enumerate(given if isinstance(given, list) else [given], start=1):
        config = configs.get(each.name)
        rule = each if each.says_what_is_bad or not config else config
        source = each.source or (config and config.source)
        try:
            project.source_names(source)
            fields = vars(each) | {"source": source}
            read.append(outcome_from(fields, context.who, rule, clock.utcnow()))
        except EvaltapError as error:
            raise EvaltapError(f"nothing was taken, because of outcome {number}: {error}") from None
        if rule.says_what_is_bad:
            rules[read[-1].name] = rule
    actions.give(project, context.store, read, rules)
    return {"accepted": len(read)}


@pages.post("/mark/{id}")
def mark(
    context: Context,
    id: str,
    value: Annotated[actions.Mark, Form()],
    comment: Text = "",
    back: Text = "/conversations",
) -> Response:
    actions.mark(context.project, context.store, id, value, context.who, comment)
    return context.redirect(back)
