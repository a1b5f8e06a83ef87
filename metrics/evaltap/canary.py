"""Compare two releases on live traffic, with an interval that holds whenever it is read.

The releases are compared within each hour, and the hours are then weighted (Mantel and Haenszel,
1959), so that a rollout that grows during a bad afternoon is not blamed for it. The interval is an
asymptotic confidence sequence (Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas, arXiv:2103.06476).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Decision = Literal["worse", "no_worse", "undecided"]

ALPHA = 0.05
_TUNED_FOR = 0.05
"""The interval is tightest about when a difference of this size shows."""
_UNSEEN = 0.5
"""So many conversations that go wholly the other way are allowed for, since a few may all pass."""
_FEWEST = 20


@dataclass(slots=True)
class Moments:
    """The moments of one number for each conversation, such as the share of its verdicts that passed."""

    count: float = 0
    weight: float = 0
    total: float = 0
    # Sums of the squared weight times 1, the value and its square.
    spread: tuple[float, float, float] = (0, 0, 0)

    def add(self, value: float, weight: float = 1, times: int = 1) -> None:
        self.count += times
        self.weight += times * weight
        self.total += times * weight * value
        squared, (ones, values, squares) = times * weight * weight, self.spread
        self.spread = ones + squared, values + squared * value, squares + squared * value * value

    def squared_errors(self, mean: float) -> float:
        ones, values, squares = self.spread
        return max(0, squares - 2 * mean * values + mean * mean * ones)


@dataclass(frozen=True)
class Comparison:
    baseline: float
    candidate: float
    """Each release's mean, with the hours weighted alike."""
    counts: tuple[int, int]
    variance: float
    alpha: float
    scale: float
    candidate_size: float = math.inf
    """The independent conversations that the candidate's rate is worth; infinite if it is no rate."""

    @property
    def difference(self) -> float:
        return self.candidate - self.baseline

    @property
    def interval(self) -> tuple[float, float]:
        return self.difference - self._reach_down(), self.difference + self._half_width(
            self.variance
        )

    def decide(self, margin: float, *, strict: bool = False) -> Decision:
        """A sure drop that is within the margin is no worse, unless `strict`."""
        low, high = self.interval
        if min(self.counts) < _FEWEST:
            return "undecided"
        if high < 0 and (strict or low <= -margin):
            return "worse"
        return "no_worse" if low > -margin else "undecided"

    def conversations_needed(self, margin: float) -> int | None:
        """More of the candidate's for a decision, if the difference holds and both go on alike."""
        times = max(1, _FEWEST / min(self.counts))
        while (
            self._half_width(self.variance / times) >= -self.difference
            and self._reach_down(times) >= self.difference + margin
        ):
            if (times := times * 1.05) > 1e6:
                return None
        return math.ceil(self.counts[1] * (times - 1))

    def _reach_down(self, times: float = 1) -> float:
        """With the variance that the candidate would have at the lower end, as in Wilson's interval.

        Its own would be too small exactly when it has been lucky.
        """
        reach = self._half_width(self.variance / times)
        for _ in range(3):
            rate, lower = self.candidate, max(0.5, self.candidate - reach)
            more = (
                max(0, lower * (1 - lower) - rate * (1 - rate)) * (rate > 0.5) / self.candidate_size
            )
            reach = self._half_width((self.variance + more) / times)
        return reach

    def _half_width(self, variance: float) -> float:
        if not variance:
            return 0
        tuning = (_TUNED_FOR * self.scale) ** 2
        spread = tuning / variance + 1
        return variance * math.sqrt(spread / tuning * math.log(spread / self.alpha**2))


def compare(
    hours: Iterable[Sequence[Moments]], *, among: int = 1, is_rate: bool = True
) -> Comparison | None:
    """Each hour has the baseline's moments and the candidate's. None if no hour has both.

    The intervals of `among` such comparisons all hold together, at all times, 95% of the time.
    """
    shared = [
        (a.weight * b.weight / (a.weight + b.weight), a, b) for a, b in hours if a.count and b.count
    ]
    if not shared:
        return None
    weight = sum(w for w, _, _ in shared)
    means, counts, variance = [], [], 0.0
    for arm in ([(w / weight, a) for w, a, _ in shared], [(w / weight, b) for w, _, b in shared]):
        mean = round(sum(w * m.total / m.weight for w, m in arm), 12)  # or all passes may not be 1
        size = 1 / sum((w / m.weight) ** 2 * m.spread[0] for w, m in arm)
        variance += _UNSEEN * is_rate / size**2 + sum(
            (w / m.weight) ** 2 * m.squared_errors(mean) for w, m in arm
        )
        means.append(mean)
        counts.append(int(sum(m.count for _, m in arm)))
    scale = 1 if is_rate else max(means) or 1
    return Comparison(
        means[0],
        means[1],
        (counts[0], counts[1]),
        variance,
        ALPHA / among,
        scale,
        size if is_rate else math.inf,
    )


def overall(decisions: Sequence[Decision]) -> Decision:
    if "worse" in decisions:
        return "worse"
    return "no_worse" if set(decisions) == {"no_worse"} else "undecided"
