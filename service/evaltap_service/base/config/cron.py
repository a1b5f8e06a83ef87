"""Cron lines, read as cron reads them. APScheduler's own reading differs in the days."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RANGE = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?")


def cron_trigger(line: str, zone: tzinfo = UTC) -> Any:
    """Raises ValueError."""
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    minute, hour, day, month, weekday = line.lower().split()
    # APScheduler ignores a step that follows names.
    month = re.sub("[a-z]+", lambda name: str(_MONTHS.index(name[0]) + 1), month)
    shared = {"minute": minute, "hour": hour, "month": month, "timezone": zone}
    names = _weekday_names(weekday)
    # Cron looks only at the first character, so `*/2` also asks for both to match.
    if day.startswith("*") or weekday.startswith("*"):
        return CronTrigger(day=day, day_of_week=names, **shared)
    return OrTrigger([CronTrigger(day=day, **shared), CronTrigger(day_of_week=names, **shared)])


def cron_gaps(line: str) -> tuple[float, float] | None:
    """The mean and the longest seconds between runs in the coming year; None if it never runs."""
    minute, hour, *days_fields = line.split()
    today = clock.utcnow().replace(hour=0, minute=0, second=0, microsecond=0)
    # Days and times of day apart, since a year has half a million minutes.
    days = _runs(f"0 0 {' '.join(days_fields)}", today, 365 * DAY)
    if len(days) < 2:
        return None
    times = _runs(f"{minute} {hour} * * *", today, DAY)[:-1]
    overnight = max(b - a for a, b in pairwise(days)) - (times[-1] - times[0])
    longest = max([overnight, *(b - a for a, b in pairwise(times))])
    return (days[-1] - days[0]) / (len(days) - 1) / len(times), longest


def _runs(line: str, start: datetime, seconds: float) -> list[float]:
    """From the first run after `start` to the first that is at least so much later than it."""
    cron = cron_trigger(line)
    runs: list[float] = []
    while not runs or runs[-1] < runs[0] + seconds:
        if (run := cron.get_next_fire_time(None, start)) is None:
            break
        runs.append(run.timestamp())
        start = run + timedelta(minutes=1)
    return runs


def _weekday_names(field: str) -> str:
    """Cron counts from Sunday, which is both 0 and 7. APScheduler counts from Monday."""
    days: set[int] = set()
    for item in field.split(","):
        if not (match := _RANGE.fullmatch(item)):
            raise ValueError(f"`{item}` is not a range of weekdays")
        first = _weekday_number(match["first"] or "0")
        if match["last"]:
            last = _weekday_number(match["last"]) or (7 if first else 0)  # as in `fri-sun`
        else:
            last = max(first, 6) if match["step"] or not match["first"] else first
        if not first <= last <= 7:
            raise ValueError(f"`{item}` is not a range of weekdays")
        days.update(day % 7 for day in range(first, last + 1, int(match["step"] or 1)))
    return ",".join(_WEEKDAYS[day] for day in sorted(days))


def _weekday_number(text: str) -> int:
    return int(text) if text.isdigit() else _WEEKDAYS.index(text)
