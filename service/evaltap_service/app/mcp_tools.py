"""The tools that `/mcp` offers a coding agent: the API's queries, with customers' values taken out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from pydantic import Field

from evaltap_service.base.errors import NotFound
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.explanation import explain
from evaltap_service.drift.impersonal_wording import impersonal_explanation
from evaltap_service.health.status import report_with_problems
from evaltap_service.redaction.masked_reasons import masked_reasons
from evaltap_service.shell.lookup import find_conversation
from evaltap_service.shell.strict_requests import StrictBody
from evaltap_service.triage import candidates, lists
from evaltap_service.triage.case_drafts import Edits
from evaltap_service.triage.context import TriageRequest

_ALARMS = 20
_ABOUT_AN_ALARM = ("kind", "state", "source", "metric", "rate_before", "rate_after", "fired_at")
_ABOUT_A_THEME = ("id", "metric", "open", "share", "marks", "example")


class Nothing(StrictBody):
    pass


class ThemeFilter(StrictBody):
    metric: str = ""
    source: str = ""
    week: str = Field("0", pattern="^([0-9]{1,3}|all)$", description="Weeks before the latest.")
    limit: int = Field(20, ge=1, le=100)


class Subject(StrictBody):
    id: str = Field(description="A theme's, such as t12, or a candidate's or an exchange's.")


class CaseRequest(Subject, Edits):
    @property
    def edits(self) -> Edits:
        return Edits(expected=self.expected, category=self.category)


def health(context: TriageRequest, _: Nothing) -> dict[str, Any]:
    """Where evaltap cannot see, and the drift alarms, the newest first."""
    project, store = context.project, context.store
    problems = report_with_problems(project, store)[1]
    with store.reading() as connection:
        alarms = []
        for alarm in alarms_of(project, connection)[:_ALARMS]:
            about = explain(connection, alarm).as_json()
            alarms.append(
                {name: about[name] for name in _ABOUT_AN_ALARM}
                | {"explanation": impersonal_explanation(connection, alarm)}
                | {"candidates": [each["id"] for each in about["examples"]]}
            )
    return {"problems": [replace(p, quote="").as_json() for p in problems], "alarms": alarms}


def themes(context: TriageRequest, asked: ThemeFilter) -> dict[str, Any]:
    """The kinds of open failure, the most important first, each with a candidate as its example."""
    query = lists.ThemeQuery(asked.week, asked.source, asked.metric)
    listed = lists.list_themes(context.project, context.store, query, asked.limit)
    with context.store.reading() as connection:
        titles = [(candidates.find(connection, t.example).key, t.title) for t in listed.themes]
        masked = masked_reasons(context.project, connection, titles)
    return {
        "themes": [
            {name: getattr(theme, name) for name in _ABOUT_A_THEME} | {"title": title}
            for theme, title in zip(listed.themes, masked, strict=True)
        ],
        "total": listed.total,
    }


def conversation(context: TriageRequest, subject: Subject) -> dict[str, Any]:
    """A conversation with its failures, redacted. It also takes a conversation's id."""
    id = subject.id
    with suppress(NotFound):
        id = context.triage.conversation_of(id).hex()
    found = find_conversation(context.project, context.store, id)[0]
    if not (found.readable and (last := found.readable[-1].exchange)):
        return {"messages": [], "missing": "Its text is not kept."}
    redactor = context.triage.drafts.redactor(last, always=True)
    x = redactor.exchange()
    return {
        "source": found.source,
        "labels": x.labels,
        "system": x.system,
        "messages": [message.to_openai() for message in x.history + x.messages],
        "failures": [
            {"turn": number, "metric": verdict.metric, "reason": redactor.value(verdict.reason)}
            for number, turn in enumerate(found.turns, start=1)
            for verdict in turn.failed
        ],
    }


def draft_case(context: TriageRequest, asked: CaseRequest) -> dict[str, Any]:
    """The redacted golden case that a failure would become, to save in `golden/`. It changes nothing."""
    draft = context.triage.draft(asked.id, asked.edits)
    return {"file": f"{draft.case.id}.yaml", "yaml": draft.case.to_yaml(), "warning": draft.warning}


def promote(context: TriageRequest, asked: CaseRequest) -> dict[str, Any]:
    """Make that case, in the service's golden folder or on its review branch, and close the failures."""
    return asdict(context.triage.promote(asked.id, context.who, asked.edits))


class Tool(NamedTuple):
    run: Callable[[TriageRequest, Any], dict[str, Any]]
    arguments: type[StrictBody]
    only_reads: bool = True


TOOLS = {
    "health": Tool(health, Nothing),
    "themes": Tool(themes, ThemeFilter),
    "conversation": Tool(conversation, Subject),
    "draft_case": Tool(draft_case, CaseRequest),
    "promote": Tool(promote, CaseRequest, only_reads=False),
}
