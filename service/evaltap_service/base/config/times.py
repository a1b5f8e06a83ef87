"""Durations, schedules and points in time, as people write them in config and flags."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator

from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.config.cron import cron_gaps, cron_trigger

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)"


def seconds(value: Any) -> float:
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        if float(text):
            raise ValueError(f"`{value}` needs a unit, as in {value}s, {value}h or {value}d")
        return 0.0
    if not re.fullmatch(f"({_AMOUNT} ?)+", text):
        raise ValueError(f"`{value}` is not a duration; write it as 30s, 5m, 2h or 7d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))


def moment(value: Any, now: datetime | None = None) -> datetime:
    """A date, a time, or a duration that is counted back from now. No zone means UTC."""
    text = str(value).strip()
    try:
        if re.fullmatch(f"({_AMOUNT} ?)+", text):
            return (now or clock.utcnow()) - timedelta(seconds=seconds(text))
        time = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"`{value}` is not a time; write it as 2026-03-02, 2026-03-02T09:00:00Z or 7d"
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def trigger(every: str, zone: tzinfo = UTC) -> Any:
    """APScheduler's trigger for a duration, or for a cron line."""
    from apscheduler.triggers.interval import IntervalTrigger

    if len(every.split()) == 5:
        return cron_trigger(every, zone)
    return IntervalTrigger(seconds=seconds(every), timezone=UTC)


def runs_per_month(every: str) -> int:
    return round(30 * 86400 / _gaps(every)[0])


def longest_gap(every: str) -> float:
    return _gaps(every)[1]


@cache
def _gaps(every: str) -> tuple[float, float]:
    """The mean and the longest seconds between runs."""
    if len(every.split()) != 5:
        return seconds(every), seconds(every)
    return cron_gaps(every) or (math.inf, math.inf)


def _checked_schedule(value: Any) -> str:
    every = str(value)
    try:
        if trigger(every) if len(every.split()) == 5 else seconds(every) > 0:
            return every
    except ValueError:
        pass
    raise ValueError(f'`{value}` is not a schedule; write a duration (5m) or cron ("0 * * * *")')


def _lifetime(value: Any) -> float:
    """For how long data is kept, where minutes taken for months would delete it."""
    if found := re.fullmatch(r"(\d\d?) ?m", str(value).strip().lower()):
        count = int(found[1])
        raise ValueError(f"`{value}` is minutes; write {30 * count}d for months, or {60 * count}s")
    return seconds(value)


def _checked_moment(value: Any) -> str:
    moment(value)
    return str(value)


Seconds = Annotated[float, BeforeValidator(seconds)]
Lifetime = Annotated[float, BeforeValidator(_lifetime)]
Schedule = Annotated[str, BeforeValidator(_checked_schedule)]
Moment = Annotated[str, BeforeValidator(_checked_moment)]


def epoch_of(text: str | None) -> float | None:
    """From epoch seconds, a time, or a duration before now."""
    if not text:
        return None
    try:
        return float(text) if text.isdecimal() and len(text) < 12 else moment(text).timestamp()
    except ValueError as error:
        raise EvaltapError(str(error)) from None
