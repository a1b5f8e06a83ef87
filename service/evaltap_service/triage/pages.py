"""Triage's pages: the inbox, a theme, a failing exchange and the history of decisions."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response

from evaltap_service.record import slices
from evaltap_service.triage import candidates, decision_log, inbox, stored_cases
from evaltap_service.triage.context import TriageContext, TriageRequest
from evaltap_service.triage.lists import list_themes, with_cases_that_exist
from evaltap_service.triage.query_parameters import Filters, Shown, Start, catch_up_for, shown_in
from evaltap_service.triage.themes.stored_themes import latest_grouping

pages = APIRouter()

THEMES_SHOWN, MEMBERS_SHOWN, KINDS_SHOWN = 50, 20, 20


@pages.get("/inbox")
def inbox_page(
    context: TriageContext, filters: Filters, closed: bool = False, start: Start = 0
) -> Response:
    project, unindexed = context.project, catch_up_for(filters.q, context)
    themes, total, view, grouping = list_themes(
        project, context.store, filters, THEMES_SHOWN, open_only=not closed, start=start
    )
    with context.store.reading() as connection:
        values = {
            "ungrouped": inbox.ungrouped_count(connection),
            "labels": list(map("=".join, slices.known_values(connection, project.source_names()))),
            "shown": shown_in(view, filters.source, grouping),
        }
    return context.page(
        "inbox",
        200,
        themes=themes,
        total=total,
        start=start,
        size=THEMES_SHOWN,
        unindexed=unindexed,
        filters=filters,
        view=view,
        closed=closed,
        sources=project.source_names(),
        metrics=list(project.metrics),
        **values,
    )


@pages.get("/themes/{id}")
def theme_page(context: TriageContext, id: str, filters: Filters, start: Start = 0) -> Response:
    project = context.project
    catch_up_for(filters.q, context)
    with context.store.reading() as connection:
        number, asked = inbox.find(connection, id).id, filters.view(connection, project)
        theme, view = inbox.as_seen(connection, number, asked, project.critical_metrics)
        (theme,) = with_cases_that_exist(project, connection, [theme])
        members = inbox.members(connection, number, view, MEMBERS_SHOWN, start)
        source = filters.source if view is asked else ""
        values = {
            "members": [(candidates.short_id(member.key), member) for member in members],
            "start": start,
            "size": MEMBERS_SHOWN,
            "x": candidates.exchange_of(connection, candidates.find(connection, theme.example)),
            "history": decision_log.listed(connection, 10, theme.id),
            "shown": shown_in(view, source, latest_grouping(connection)),
        }
    return context.page(
        "theme", 200, theme=theme, view=view, source=source, filters=filters, **values
    )


@pages.get("/themes/{id}/edit")
def edit_theme_page(context: TriageContext, id: str) -> Response:
    return theme_editor(context, id)


def theme_editor(context: TriageRequest, id: str, status: int = 200, **form: Any) -> Response:
    with context.store.reading() as connection:
        number = inbox.find(connection, id).id
        always = inbox.week(connection, context.project.source_names(), None)
        theme = inbox.as_seen(connection, number, always)[0]
        siblings = replace(always, metric=theme.metric)
        others = inbox.ranked(connection, siblings, (), limit=THEMES_SHOWN, open_only=False)[0]
        kinds = inbox.kinds(connection, number, KINDS_SHOWN)
    values = {"typed": {}, "mistakes": {}, "kinds": kinds} | form
    others = [other for other in others if other.id != theme.id]
    return context.page("theme_editor", status, theme=theme, others=others, **values)


@pages.get("/candidates/{id}")
def candidate_page(context: TriageContext, id: str, shown: Shown, theme: str = "") -> Response:
    """Given one of its themes, the page decides for what was shown of that."""
    return candidate_form(context, id, theme, vars(shown))


def candidate_form(
    context: TriageRequest,
    id: str,
    theme: str,
    shown: dict[str, Any],
    status: int = 200,
    **form: Any,
) -> Response:
    with context.store.reading() as connection:
        candidate = candidates.find(connection, id)
        themes = inbox.themes_of(connection, candidate.key)
        subject = theme if theme in themes.values() else candidate.id
        if subject == candidate.id:
            shown = {"open": None}
        values = {
            "x": candidates.exchange_of(connection, candidate),
            "conversation": candidates.conversation_of(connection, candidate).hex(),
            "verdicts": candidates.verdicts_on(connection, candidate.key),
            "history": decision_log.listed(connection, 10, subject),
            "typed": {},
            "mistakes": {},
        }
    case, warning = context.triage.case_text(subject, candidate.id)[1:]
    values |= {"themes": themes, "subject": subject, "shown": shown, "case": case, **form}
    return context.page("candidate", status, candidate=candidate, warning=warning, **values)


@pages.get("/history")
def history(context: TriageContext) -> Response:
    with context.store.reading() as connection:
        found, held = (
            decision_log.listed(connection, 200),
            context.triage.delivery.holdings(connection),
        )
        left = stored_cases.left_in_git(connection)
    git = context.project.settings.promotion.git
    return context.page("history", history=found, held=held, left=left, git=git)
