"""The geometry of a trend, which a template draws as SVG."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from evaltap.stats import Tally
from evaltap_service.base.wording import percent, when

LEFT, RIGHT, TOP, BOTTOM = 38, 554, 8, 128
_DAY = 86400


class Incident(Protocol):
    """A stretch of time that the chart shades, such as an alarm's."""

    @property
    def began_at(self) -> float: ...
    @property
    def ended_at(self) -> float | None: ...


def step_for(since: float, until: float, points: int = 64) -> int:
    """The seconds that each point covers, so that there are at most so many."""
    return 3600 * next(
        n for n in (1, 3, 6, 12, 24, 168, 8760) if (until - since) / 3600 / n <= points
    )


@dataclass
class Chart:
    tallies: Mapping[int, Tally]
    since: float
    until: float
    step: float
    floor: float | None = None
    alarms: Iterable[Incident] = ()
    edits: Iterable[float] = ()

    def __post_init__(self) -> None:
        self._points = [
            (start + self.step / 2, tally.pass_rate, tally.interval, tally)
            for start, tally in self.tallies.items()
            if tally.pass_rate is not None and tally.interval
        ]
        lowest = min([0.97, self.floor or 1, *(rate for _, rate, _, _ in self._points)])
        self._low = max(0, math.floor((lowest - 0.03) * 10) / 10)

    def x(self, time: float) -> float:
        along = (time - self.since) / (self.until - self.since)
        return round(LEFT + (RIGHT - LEFT) * min(1, max(0, along)), 1)

    def y(self, rate: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * max(0, rate - self._low) / (1 - self._low), 1)

    @property
    def line(self) -> str:
        return " ".join(f"{self.x(time)},{self.y(rate)}" for time, rate, _, _ in self._points)

    @property
    def band(self) -> str:
        lower = [(time, interval[0]) for time, _, interval, _ in self._points]
        upper = [(time, interval[1]) for time, _, interval, _ in reversed(self._points)]
        return " ".join(f"{self.x(time)},{self.y(rate)}" for time, rate in lower + upper)

    @property
    def dots(self) -> list[tuple[float, float, str]]:
        return [
            (
                self.x(time),
                self.y(rate),
                f"{when(time - self.step / 2)}: {percent(rate)} of {t.passed + t.failed:,}",
            )
            for time, rate, _, t in self._points
        ]

    @property
    def alarm_spans(self) -> list[tuple[float, float]]:
        """Each as its left edge and its width."""
        edges = ((self.x(a.began_at), self.x(a.ended_at or self.until)) for a in self.alarms)
        return [(left, round(right - left, 1)) for left, right in edges if right > left]

    @property
    def rate_ticks(self) -> list[tuple[float, str]]:
        return [(self.y(rate), f"{rate:.0%}") for rate in (self._low, (self._low + 1) / 2, 1)]

    @property
    def time_ticks(self) -> list[tuple[float, str]]:
        days = range(math.ceil(self.since / _DAY), math.ceil(self.until / _DAY))
        return [
            (self.x(day * _DAY), f"{datetime.fromtimestamp(day * _DAY, UTC):%b %d}")
            for day in days[:: math.ceil(len(days) / 8) or 1]
            if self.x(day * _DAY) < RIGHT - 18
        ]
