"""Tell `notify.webhook` of each alarm, problem and critical failure, as it begins and as it ends."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.problems import Problem
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.db.store import Store
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.impersonal_wording import impersonal_change, impersonal_explanation
from evaltap_service.health.digest.text import Line, for_slack
from evaltap_service.health.report import Report
from evaltap_service.health.status import report_with_problems
from evaltap_service.health.webhook import NoAnswer, post
from evaltap_service.project import Project
from evaltap_service.record import faults

_STORED_AS = "notices"
_PROBLEM_HOLD = 300
"""A problem must last, or stay away, for so many seconds, so that a blip is no news."""
_MOST_LINES = 20


class _Condition(NamedTuple):
    key: str
    news: str
    ending: str
    """It is stored until then, so it holds no label's value."""
    path: str
    hold: float = 0


class _Notice(Struct):
    ending: str
    path: str
    hold: float
    first_seen: float
    last_seen: float
    is_told: bool = False


class _Memory(Struct):
    notices: dict[str, _Notice] = field(default_factory=dict)
    failures: dict[str, tuple[int, float]] = field(default_factory=dict)
    """For each critical metric on each source: its count of failures, and when that last rose."""


def notify(project: Project, store: Store) -> None:
    """News is marked as told after the webhook has it, so a crash may repeat news but never lose it."""
    if not (webhook := project.settings.notify.webhook):
        return
    now, (report, problems) = clock.now(), report_with_problems(project, store)
    with store.reading() as connection:
        memory = msgspec.json.decode(recall(connection, _STORED_AS) or "{}", type=_Memory)
        conditions = [
            *_alarms(project, connection),
            *_critical_failures(project, report, memory, now),
            *(_of_a_problem(each) for each in problems if each.kind != "notify_failing"),
        ]
    present = {each.key: each for each in conditions}
    news = _news(present, memory.notices, now)[:_MOST_LINES]
    failure = None
    try:
        if news:
            lines = [Line("title", project.settings.project), *(line for _, line in news)]
            with suppress(NoAnswer):
                post(webhook, "notify.webhook", for_slack(lines, project.external_url))
        for key, _ in news:
            memory.notices[key].is_told = key in present
    except Unavailable as error:
        failure = error
    with store.writing(_STORED_AS) as connection:
        remember(connection, _STORED_AS, msgspec.json.encode(memory).decode())
        faults.set_notes(connection, faults.OF_THE_SERVICE, {"notify_failing": str(failure or "")})
    if failure:
        raise failure


def _news(
    present: dict[str, _Condition], notices: dict[str, _Notice], now: float
) -> list[tuple[str, Line]]:
    """Bring the notices up to date, and return the key and the line of each that is to be told."""
    news = []
    for key, each in present.items():
        notice = notices.setdefault(key, _Notice(each.ending, each.path, each.hold, now, now))
        notice.last_seen = now
        if not notice.is_told and now - notice.first_seen >= notice.hold:
            news.append((key, Line("item", each.news, each.path)))
    for key, notice in [(key, notice) for key, notice in notices.items() if key not in present]:
        if not notice.is_told:
            del notices[key]
        elif now - notice.last_seen >= notice.hold:
            news.append((key, Line("item", notice.ending, notice.path)))
    return news


def _alarms(project: Project, connection: Connection) -> Iterator[_Condition]:
    for alarm in alarms_of(project, connection, since=clock.now()):
        if alarm.state == "firing":
            subject, fired_at = f"{alarm.metric} on {alarm.source}", int(alarm.fired_at)
            change, why = (
                impersonal_change(connection, alarm),
                impersonal_explanation(connection, alarm),
            )
            yield _Condition(
                f"alarm {alarm.source} {alarm.metric_id} {fired_at}",
                f"Alarm: {subject} {change}. {why}",
                f"Over: the alarm of {subject} has resolved, was accepted, or is no longer watched.",
                "/drift?"
                + urlencode({"source": alarm.source, "metric": alarm.metric, "fired_at": fired_at}),
            )


def _critical_failures(
    project: Project, report: Report, memory: _Memory, now: float
) -> Iterator[_Condition]:
    """By when they were graded, so that a log that comes late is news too; but not one of past days."""
    for name in project.critical_metrics:
        for source in project.sources_running(name):
            known, subject = report.sources[source], f"{name} on {source}"
            count, today = known.verdicts_given[name, "fail"], known.windows.get((name, "1d"))
            before, rose_at = memory.failures.get(subject, (0, 0.0))
            if count > before and today and today.failed:
                rose_at = now
            memory.failures[subject] = count, rose_at
            if now - rose_at < HOUR:
                yield _Condition(
                    f"critical {subject}",
                    f"Critical: an exchange failed {subject}.",
                    f"Over: {subject} has had no new failure for an hour.",
                    "/inbox?" + urlencode({"source": source, "metric": name}),
                )


def _of_a_problem(problem: Problem) -> _Condition:
    """Without its quotation, which may hold logged text."""
    return _Condition(
        f"problem {problem.kind} {problem.subject}",
        f"Problem with {problem.subject}: {replace(problem, quote='').message}",
        f"Over: the problem `{problem.kind}` with {problem.subject}.",
        "/",
        _PROBLEM_HOLD,
    )
