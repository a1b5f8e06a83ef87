"""The baseline of the failures that a judge confirms among its screen's suspects.

Judging the suspects at some chance is as good as looking at all traffic at that chance, and asking
of each exchange whether it is a suspect that fails. So this signal has many more trials for a call
than the pass rate has. But its level is the screen's own: each generation of a screen must show
that level anew, and inherits only the pattern of the day and the week.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from evaltap.drift.alarm import Alarm
from evaltap.drift.baseline import Baseline
from evaltap.drift.history import DAY, HOUR, History, Period, Sums
from evaltap.drift.signals import RISES
from evaltap.drift.watch import Rises, Watch

_ENOUGH_FAILURES = 25
_LEAST_MARGIN = 0.1
"""As a share of the level."""


class Generation(Struct):
    number: int = 0
    began: float = 0
    refit_at: float = 0

    def refit(
        self,
        watch: Watch,
        whole: Baseline | None,
        ended: Sequence[Alarm],
        now: float,
        tolerance: float | None,
    ) -> None:
        from evaltap.drift.fitting import fit  # numpy is slow to load
        from evaltap.drift.refitting import past_of

        age, history = now - self.began, watch.history
        self.refit_at = now + min(DAY, max(HOUR, age / 5))
        past, incidents = past_of(ended, now, age), [alarm.period for alarm in ended]
        own = _calm(history, [(self.began, past.until)], incidents)
        earlier = self._at_the_same_times(history, past.until, incidents)
        if not whole or own.loss < _ENOUGH_FAILURES:
            watch.baseline = None
        elif earlier or past.until - self.began >= DAY:  # else it may have missed a daily peak
            if earlier:
                history.scale(self.began, own.rate / earlier.rate)
            part = min(1.0, own.rate / max(whole.rate, 1e-4))
            found = fit(history, past, _ENOUGH_FAILURES / own.rate, tolerance, part=part)
            margin = own.rate * max(_LEAST_MARGIN, 1.5 / math.sqrt(own.loss))
            watch.baseline = found and found.with_margin(max(found.margin, margin))

    def _at_the_same_times(
        self, history: History, until: float, incidents: list[Period]
    ) -> Sums | None:
        """What earlier generations saw at these times of the week, or else of the day, if enough."""
        for days in ((7, 14), range(1, 8)):
            periods = [(self.began - n * DAY, min(self.began, until - n * DAY)) for n in days]
            if (total := _calm(history, periods, incidents)).loss >= _ENOUGH_FAILURES:
                return total
        return None


def rises_over(baseline: Baseline | None) -> Rises:
    """Half as many failures again, and three times as many; but never under a point or so of traffic."""
    level = baseline.rate if baseline else 0
    (small, of_small), (large, of_large) = RISES["suspects"]
    return (max(small, 0.6 * level), of_small), (max(large, 2 * level), of_large)


def _calm(history: History, periods: Iterable[Period], incidents: list[Period]) -> Sums:
    total = Sums(0)
    for period in periods:
        for bucket in history.buckets_between(*period):
            if not any(start <= bucket.start < end for start, end in incidents):
                total.add(bucket.count, bucket.loss)
    return total
