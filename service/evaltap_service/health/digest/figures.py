"""The weekly digest's figures. They hold ids and no customer's words, which may be erased."""

from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from evaltap.stats import Tally
from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.errors import NotFound
from evaltap_service.base.problems import kinds_touching
from evaltap_service.db.store import Store
from evaltap_service.discovery import stored_proposals
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.impersonal_wording import impersonal_change, impersonal_explanation
from evaltap_service.health import report as health_report
from evaltap_service.health.problems import find_problems
from evaltap_service.judges import judge_spend
from evaltap_service.project import Project
from evaltap_service.record import rates as record_rates
from evaltap_service.record.metric_versions import ids_of_metrics
from evaltap_service.record.rate_history import RateHistory, rate_histories
from evaltap_service.redaction.masked_reasons import masked_reasons
from evaltap_service.triage import candidates, inbox, stored_cases
from evaltap_service.triage.inbox import WEEK

TOP_THEMES = 5


class Rate(BaseModel):
    metric: str
    now: float | None
    before: float | None
    problems: str = ""
    """The kinds that touch it."""
    spans_an_edit: bool = False


class ProblemEntry(BaseModel):
    kind: str
    source: str | None
    metric: str | None
    message: str


class AlarmEntry(BaseModel):
    source: str
    metric: str
    before: float
    after: float
    resolved: bool
    """The alarm has ended, whether it recovered or was accepted."""
    accepted: bool = False
    is_unwatched: bool = False
    kind: str = "pass_rate"
    change: str = ""
    fired_at: float | None = None
    explanation: str


class ThemeEntry(BaseModel):
    id: str
    metric: str
    failures: int
    share: float
    estimated: bool = False
    marks: list[str]
    example: str


class Digest(BaseModel):
    project: str
    since: float
    until: float
    exchanges: int
    problems: list[ProblemEntry] = []
    """As they stood when it was made."""
    rates: list[Rate]
    alarms: list[AlarmEntry]
    themes: list[ThemeEntry]
    cases_added: list[str]
    dollars: float
    proposed: list[str] = []
    """The metrics that were first proposed in the week, and still wait for a decision."""


def compile_digest(project: Project, store: Store, until: float | None = None) -> Digest:
    """The digest of the week to that time; by default, to the newest exchange."""
    ids, sources = ids_of_metrics(store, project.metrics.values()), project.source_names()
    with store.reading() as connection:
        paid_until = until or clock.now()  # the latest exchanges may have been judged long after
        until = until or inbox.week(connection, sources, 0).until
        until = -(-until // HOUR) * HOUR  # rollups are hourly
        since = until - WEEK
        report = health_report.report(connection, ids, clock.now())
        problems = find_problems(project, connection, report, losses_within=WEEK)
        histories = rate_histories(connection, ids, since - WEEK, until, HOUR)
        rates = []
        for name in ids:
            running = project.sources_running(name)
            its = [histories[source, name] for source in sources]
            rates.append(_rate(name, its, since, kinds_touching(problems, running, name)))
        alarms = [
            AlarmEntry(
                source=alarm.source,
                metric=alarm.metric,
                before=alarm.rate_before,
                after=alarm.rate_after,
                resolved=alarm.resolved_at is not None,
                accepted=bool(alarm.accepted_by),
                is_unwatched=alarm.is_unwatched,
                kind=alarm.kind,
                change=impersonal_change(connection, alarm),
                fired_at=alarm.fired_at,
                explanation=impersonal_explanation(connection, alarm),
            )
            for alarm in alarms_of(project, connection, since=since)
            if alarm.fired_at <= until
        ]
        view = inbox.View(since, until, sources)
        top, _ = inbox.ranked(connection, view, project.critical_metrics, limit=TOP_THEMES)
        return Digest(
            project=project.settings.project,
            since=since,
            until=until,
            exchanges=record_rates.traffic(connection, sources, since, until).exchanges,
            problems=[
                ProblemEntry.model_validate(replace(p, quote="").as_json()) for p in problems
            ],
            rates=rates,
            alarms=alarms,
            themes=[ThemeEntry.model_validate(theme, from_attributes=True) for theme in top],
            cases_added=[case.id for case in stored_cases.added_since(connection, since)],
            proposed=[
                f"{each.name}: {each.summary}"
                for each in stored_proposals.listed(connection)
                if each.state == "open" and each.code and not each.lead and each.found_at >= since
            ],
            dollars=judge_spend.between(connection, since, max(until, paid_until) - 1).dollars,
        )


def _rate(name: str, histories: list[RateHistory], since: float, problems: str) -> Rate:
    now, before = Tally(), Tally()
    for start, tally in (item for each in histories for item in each.tallies.items()):
        (now if start >= since else before).merge(tally)
    return Rate(
        metric=name,
        now=now.pass_rate,
        before=before.pass_rate,
        problems=problems,
        spans_an_edit=any(each.edits for each in histories),
    )


def theme_templates(digest: Digest, project: Project, store: Store) -> dict[str, str]:
    """By theme, its example's reason with no value or quotation, while that is kept."""
    reasons = {}
    with store.reading() as connection:
        for theme in digest.themes:
            with suppress(NotFound):
                candidate = candidates.find(connection, theme.example)
                reason = next(f.reason for f in candidate.failed if f.metric == theme.metric)
                reasons[theme.id] = candidate.key, reason
        masked = masked_reasons(project, connection, list(reasons.values()))
    return dict(zip(reasons, masked, strict=True))
