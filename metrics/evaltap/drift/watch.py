"""Watch one signal against its baseline, with a mixture of CUSUM e-detectors over conversations.

A conversation's evidence cannot grow in expectation while the rate stays under the limit, however
its turns are correlated (Shin, Ramdas and Rinaldo, arXiv:2203.03532). Where the baseline shows
that they fail apart, a conversation counts for more than one verdict, as in a quasi-likelihood.
"""

import math
from functools import lru_cache
from itertools import pairwise
from statistics import median

from msgspec import Struct, field

from evaltap.drift.baseline import Baseline
from evaltap.drift.history import (
    BUCKET,
    DAY,
    HOUR,
    LONG_MEMORY_DAYS,
    MEMORY_DAYS,
    History,
    Period,
    Sums,
)

_RECOVERED = 7.0
_LEAST_DECLINE = 0.015
_BORROWED_MARGIN = 0.05
_FAR_WORSE, _ENOUGH_FOR_A_LEVEL = 0.1, 50
_MENDED_FOR = 6 * HOUR
_ANOTHER_LEVEL, _LEVEL_EVIDENCE = 0.03, 9.0
"""Two stretches are at different levels if their rates are so far apart, by this log-likelihood ratio."""

Rises = tuple[tuple[float, float], ...]
"""For each CUSUM, the rise past the limit that it looks for, and its weight."""


class Breach(Struct):
    """A signal that has risen beyond doubt, until it has come back."""

    baseline: Baseline
    worse: Sums
    """From when the change began until recovery began."""
    recovering: Sums
    excess: Sums
    """The sums of the loss beyond what was usual at the time."""
    recovery: float = 0
    last_seen: float = 0

    def observe(self, time: float, count: float, loss: float, widest_gap: float) -> bool:
        """Whether it has recovered: the same test turned round, against a rise of most of the gap.

        Without `widest_gap`, to come halfway back from a large fall would pass for that.
        """
        (usual, _), level = self.baseline.at(time), self.baseline.rate
        gap = max(self.worse.rate - level, self.excess.rate, 1e-3)
        # A short stretch that fired an alarm looks worse than it is, and would be easy to improve on.
        error = math.sqrt(self.worse.rate * max(0, 1 - self.worse.rate) / self.worse.count)
        gap = min(max(gap - 2 * error, gap / 4), widest_gap)
        good = min(usual + min(self.baseline.margin, gap / 8), 1 - 1e-4) + 1e-5
        bad = min(min(usual, level) + 0.7 * gap, 1 - 1e-5)
        # An hour that is usually about as bad cannot show whether it is over.
        if bad - good > gap / 8:
            self.recovery = max(self.recovery, 0) + log_ratio(count, loss, good, bad)
        self.recovering.add(count, loss)
        self.last_seen = time
        if self.recovery <= 0:
            self.worse.add(self.recovering.count, self.recovering.loss)
            self.excess.add(
                self.recovering.count, self.recovering.loss - self.recovering.count * usual
            )
            self.recovering = Sums(time + BUCKET)
        # The longer it has lasted, the more chances it has had to look well by luck.
        return self.recovery > _RECOVERED + math.log1p((time - self.worse.start) / DAY)

    def wait(self, time: float) -> None:
        """While a further fall has an alarm of its own, and says nothing of this one."""
        self.last_seen, self.recovery, self.recovering = time, 0, Sums(time + BUCKET)


class _Cusum(Struct, array_like=True):
    total: float
    start: float
    """When it last rose from zero. The sums are since then."""
    count: float = 0
    loss: float = 0
    usual: float = 0
    """The loss that was to be expected of those."""


class Watch(Struct):
    history: History = field(default_factory=History)
    baseline: Baseline | None = None
    is_borrowed: bool = False
    """The baseline is the whole traffic's, for a slice that has no past."""
    accepted_at: float = 0
    """All that it saw before this has been accepted as normal."""
    cusums: list[_Cusum] = field(default_factory=list)
    breach: Breach | None = None

    def borrow(self, of_the_whole: Baseline | None) -> None:
        self.baseline = of_the_whole and of_the_whole.with_margin(
            of_the_whole.margin + _BORROWED_MARGIN
        )
        self.is_borrowed = True

    def settle_on_its_level(self, of_the_breach: Baseline, since: float) -> None:
        """For the watch of a further fall, whose history began with the alarm before it."""
        days = self.history.days.values()
        count, loss = sum(day.count for day in days), sum(day.loss for day in days)
        if count >= _ENOUGH_FOR_A_LEVEL:
            level = of_the_breach.moved(since, loss / count)
            self.baseline = level.with_margin(level.margin + _FAR_WORSE + 1 / math.sqrt(count))

    def follow_a_recovery(self, now: float) -> bool:
        """Whether an accepted fall has just proved to be mended.

        Its rate is then taken out of the past, where it would stay on as a baseline or a pattern.
        """
        if not (self.accepted_at and _MENDED_FOR < now - self.accepted_at < MEMORY_DAYS * DAY):
            return False
        history = self.history
        days = [day.rate for day in history.days.values() if day.count >= _ENOUGH_FOR_A_LEVEL]
        is_busy = history.between(now - _MENDED_FOR, now).count >= 2 * _ENOUGH_FOR_A_LEVEL
        buckets = history.buckets_between(now - (_MENDED_FOR if is_busy else DAY), now)
        if not days or not buckets:
            return False
        # Hours from before and after the mending give a rate that it never had.
        lately, *changes = _split(buckets)
        if changes or lately.count < _ENOUGH_FOR_A_LEVEL:
            return False
        if lately.rate >= median(days) - _FAR_WORSE:
            return False
        levels = _split(history.buckets_between(0, lately.start) or [lately])
        # A few good hours may be luck, and would make the usual rate look like a fall.
        at_worst = lately.rate + 2 * math.sqrt(lately.loss + 1) / lately.count
        for level, later in pairwise([*levels, lately]):
            history.shift((level.start, later.start), level.rate, min(level.rate, at_worst))
        return True

    def levels(self, since: float, until: float) -> list[Sums]:
        """That time in stretches, split wherever the rate has changed, with its pattern taken out."""
        base = self.baseline
        buckets = self.history.buckets_between(since, until)
        for each in buckets:
            seasonal = base.at(each.start)[0] - base.rate if base else 0
            each.loss = min(each.count, max(0, each.loss - each.count * seasonal))
        return _split(buckets) if buckets else []

    def test(
        self,
        time: float,
        count: float,
        loss: float,
        rises: Rises,
        threshold: float,
        turns: float = 1,
    ) -> Breach | None:
        """`turns` is the mean number of verdicts in these conversations."""
        if not self.baseline:
            return None
        worth = min(turns, 1 / self.baseline.dispersion)
        usual, limit = self.baseline.at(time)
        self.cusums = self.cusums or [_Cusum(0, time) for _ in rises]
        mixture = 0.0
        for cusum, (on_loss, on_none, weight) in zip(
            self.cusums, _steps(limit, rises), strict=True
        ):
            gained = worth * (loss * on_loss + (count - loss) * on_none)
            if cusum.total > 0:
                cusum.total += gained
                cusum.count += count
                cusum.loss += loss
                cusum.usual += count * usual
            elif gained > 0:
                cusum.total, cusum.start = gained, time
                cusum.count, cusum.loss, cusum.usual = count, loss, count * usual
            if cusum.total > 0:
                mixture += weight * math.exp(min(cusum.total, 99))
        if mixture <= math.exp(threshold):
            return None
        best = max(self.cusums, key=lambda cusum: cusum.total)
        return self.open_breach(
            self.baseline, Sums(best.start, best.count, best.loss), best.usual, time + BUCKET
        )

    def test_decline(self, now: float, alarms: list[Period]) -> Breach | None:
        """Compare the past week with the best earlier one, for a decline that the baseline follows."""
        today, days = int(now // DAY), self.history.days
        skipped_days = {day for a, b in alarms for day in range(int(a // DAY), int(b // DAY) + 1)}

        def against(weeks: int) -> tuple[float, Sums, Sums]:
            """How surely it has declined since so many weeks ago, on the weekdays that both have."""
            recent, earlier = Sums((today - 7) * DAY), Sums((today - 7 - 7 * weeks) * DAY)
            pairs = [(day, day - 7 * weeks) for day in range(today - 7, today)]
            pairs = [pair for pair in pairs if {*pair} <= days.keys() - skipped_days]
            if len(pairs) < 5:
                return 0, recent, earlier
            for pair in pairs:
                for total, day in zip((recent, earlier), pair, strict=True):
                    total.add(days[day].count, days[day].loss)
            variance = sum(
                (s.loss + 1) * (s.count - s.loss + 1) / s.count**3 for s in (recent, earlier)
            )
            return recent.rate - earlier.rate - 4 * math.sqrt(variance), recent, earlier

        weeks = range(1, LONG_MEMORY_DAYS // 7)
        decline, recent, best = max(map(against, weeks), key=lambda each: each[0])
        if not self.baseline or decline <= _LEAST_DECLINE + min(self.baseline.margin, 0.01):
            return None
        reference = self.baseline.moved(best.start, best.rate)
        return self.open_breach(reference, recent, recent.count * best.rate, now)

    def open_breach(self, baseline: Baseline, worse: Sums, usual_loss: float, now: float) -> Breach:
        excess = Sums(worse.start, worse.count, worse.loss - usual_loss)
        self.breach, self.cusums = Breach(baseline, worse, Sums(now), excess, last_seen=now), []
        return self.breach


def _split(buckets: list[Sums]) -> list[Sums]:
    """By binary segmentation."""
    whole, head = Sums(buckets[0].start), Sums(buckets[0].start)
    for each in buckets:
        whole.add(each.count, each.loss)
    best, at = _LEVEL_EVIDENCE, 0
    for place, each in enumerate(buckets[:-1], start=1):
        head.add(each.count, each.loss)
        tail = Sums(0, whole.count - head.count, whole.loss - head.loss)
        if abs(head.rate - tail.rate) >= _ANOTHER_LEVEL:
            evidence = sum(
                log_ratio(s.count, s.loss, min(max(s.rate, 1e-9), 1 - 1e-9), whole.rate)
                for s in (head, tail)
            )
            best, at = max((best, at), (evidence, place))
    return [*_split(buckets[:at]), *_split(buckets[at:])] if at else [whole]


def log_ratio(count: float, loss: float, rate: float, against: float) -> float:
    return loss * math.log(rate / against) + (count - loss) * math.log((1 - rate) / (1 - against))


@lru_cache(4096)
def _steps(limit: float, rises: Rises) -> list[tuple[float, float, float]]:
    """For each CUSUM, what a whole loss adds, what none adds, and its weight."""
    if (limit := max(limit, 1e-4)) > 0.999:  # it cannot get worse than that
        return [(0, 0, 0)] * len(rises)
    worse = [(min(limit + rise, 1 - (1 - limit) / 7), weight) for rise, weight in rises]
    return [(log_ratio(1, 1, x, limit), log_ratio(1, 0, x, limit), weight) for x, weight in worse]
