"""One incident, and whether it may have been only a daily or weekly pattern."""

import math
from collections.abc import Iterable

from msgspec import Struct, field

from evaltap.drift.history import DAY, HOUR, WEEK, History, Period, Sums
from evaltap.drift.signals import Signal

_LONGEST_PATTERN = {DAY: DAY, WEEK: 3 * DAY}
"""By how often it comes."""
_MOST_REPEATS = 3
_AFTERWARDS = 12 * HOUR


class Alarm(Struct):
    fired_at: float
    signals: list[Signal]
    """The signals that are in breach. The other fields describe the first."""
    baseline_from: float = 0
    began_at: float = 0
    rate_before: float = 0
    rate_after: float = 0
    """Both rates are the good side: pass rates, mean scores, or how often the metric applies."""
    ended_at: float | None = None
    resolved_at: float | None = None
    accepted_by: str | None = None
    rest: Sums = field(default_factory=lambda: Sums(0))
    """Since it fired, the excess loss that its slices do not account for."""
    repeats_every: float | None = None
    """Set if it may be a pattern that had not been learned yet, and so is expected again."""
    is_withdrawn: bool = False
    """The alarm has proved to be the first sight of a daily or weekly pattern."""

    @property
    def period(self) -> Period:
        return self.began_at, self.ended_at or math.inf

    def possible_pattern(self, earlier: Iterable["Alarm"], watched_since: float) -> float | None:
        """If it was the first sight of that time of day or week, or its second alarm in a row."""
        began, ended = self.period
        for every, longest in _LONGEST_PATTERN.items():
            before = began - every - HOUR, ended - every + HOUR
            again = any(a.period[0] < before[1] and before[0] < a.period[1] for a in earlier)
            if ended - began < longest and (self._is_first_sight(every, watched_since) or again):
                return every
        return None

    def has_proved_a_pattern(self, history: History, watched_since: float, now: float) -> bool:
        """A first sight was no incident, if the same time has since been bad again, and then got better."""
        (began, ended), every = self.period, self.repeats_every
        if not (every and self._is_first_sight(every, watched_since)):
            return False
        again, after, usual = Sums(began), Sums(ended), 1 - self.rate_before
        for times in range(1, min(int((now - ended - _AFTERWARDS) // every), _MOST_REPEATS) + 1):
            start, end = began + times * every, ended + times * every
            for total, period in ((again, (start, end)), (after, (end + HOUR, end + _AFTERWARDS))):
                each = history.between(*period)
                total.add(each.count, each.loss)
        # An alarm overstates its drop, since it was the worst stretch that fired it.
        a_third = (self.rate_before - self.rate_after) / 3
        chance = 3 * math.sqrt(max(usual, 0.01) / max(again.count, 1))
        return again.rate - usual > max(a_third, chance) and after.rate < (again.rate + usual) / 2

    def _is_first_sight(self, every: float, watched_since: float) -> bool:
        return self.began_at - every < watched_since + HOUR
