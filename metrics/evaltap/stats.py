"""Weighted pass rates with honest intervals, from sums that can be added up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from evaltap.verdict import Outcome

Z95 = 1.959964

ConversationSums = list[float]
"""Starts with a conversation's running weight of passes, and of passes and failures."""


@dataclass(slots=True)
class Tally:
    """Verdicts of one metric. A verdict weighs 1 / its inclusion probability."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    errors: int = 0
    weight: float = 0.0
    weight_passed: float = 0.0
    weight_score: float = 0.0
    weight_squared: float = 0.0
    # Sums over conversations of a², a·n and n², for their passing weight a and total weight n.
    # Turns of one conversation fail together, so conversations are the independent units.
    cluster_aa: float = 0.0
    cluster_an: float = 0.0
    cluster_nn: float = 0.0
    traffic: float = 0.0
    """The weight of all four outcomes, which estimates the number of exchanges."""

    def add(
        self,
        outcome: Outcome,
        score: float | None = None,
        weight: float = 1.0,
        conversation: ConversationSums | None = None,
    ) -> None:
        """Count a verdict, and bring its conversation's running sums up to date."""
        self.traffic += weight
        if outcome == "pass":
            self.passed += 1
            gained = weight
        elif outcome == "fail":
            self.failed += 1
            gained = 0.0
        else:
            self.skipped += outcome == "skip"
            self.errors += outcome == "error"
            return
        self.weight += weight
        self.weight_passed += gained
        self.weight_score += gained if score is None else weight * score
        self.weight_squared += weight * weight
        a, n = (conversation[0], conversation[1]) if conversation else (0.0, 0.0)
        self.cluster_aa += gained * (2 * a + gained)
        self.cluster_an += gained * n + weight * (a + gained)
        self.cluster_nn += weight * (2 * n + weight)
        if conversation:
            conversation[0], conversation[1] = a + gained, n + weight

    def merge(self, other: "Tally", times: int = 1) -> None:
        for name in TALLY_FIELDS:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))

    @property
    def pass_rate(self) -> float | None:
        """Hájek's estimator. Skips and errors take no part."""
        return min(1.0, self.weight_passed / self.weight) if self.passed + self.failed else None

    @property
    def mean_score(self) -> float | None:
        return min(1.0, self.weight_score / self.weight) if self.passed + self.failed else None

    @property
    def kish_size(self) -> float:
        """The number of equally weighted verdicts that these are worth."""
        return self.weight**2 / self.weight_squared

    @property
    def effective_size(self) -> float:
        """The number of independent verdicts that would give the same variance."""
        rate = self.pass_rate or 0.0
        spread = self.cluster_aa - 2 * rate * self.cluster_an + rate * rate * self.cluster_nn
        if not (self.passed and self.failed and spread > 1e-9):
            return self.kish_size  # no variance can be seen
        return rate * (1 - rate) * self.weight**2 / spread

    @property
    def interval(self) -> tuple[float, float] | None:
        """95%, allowing for weights and conversations."""
        if (rate := self.pass_rate) is None:
            return None
        size = self.effective_size
        return score_interval(rate, rate * (1 - rate) / size, min(size, self.kish_size))

    def counts(self) -> dict[Outcome, int]:
        return {
            "pass": self.passed,
            "fail": self.failed,
            "skip": self.skipped,
            "error": self.errors,
        }

    def summary(self, version: str) -> dict[str, Any]:
        """A metric's entry in the JSON summary that `grade`, `status` and `eval` share."""
        interval = self.interval
        return {
            "version": version,
            **{str(outcome): count for outcome, count in self.counts().items()},
            "pass_rate": _rounded(self.pass_rate),
            "interval": [_rounded(bound) for bound in interval] if interval else None,
            "mean_score": _rounded(self.mean_score),
        }


TALLY_FIELDS = tuple(field.name for field in fields(Tally))


def score_interval(rate: float, variance: float, size: float) -> tuple[float, float]:
    """A 95% interval that is Wilson's (1927) where the variance is that of `size` coin flips.

    A sample's own variance misleads near 0 and 1: oversampling finds many failures of small
    weight, and may miss the few of large weight. So the variance at each other rate is taken as
    the sample's, plus what `size` typical verdicts would add by moving the rate there.
    """
    pull = Z95**2 / size
    centre = rate + pull * (0.5 - rate) / (1 + pull)
    half = math.sqrt((pull * (0.5 - rate)) ** 2 + (1 + pull) * Z95**2 * variance) / (1 + pull)
    return min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half))


class Estimate(NamedTuple):
    rate: float
    interval: tuple[float, float]


def weighted_share(groups: Iterable[tuple[float, float, float]]) -> Estimate | None:
    """Each is a unit's weight, the part of that which counts, and the number of such units."""
    groups = list(groups)
    if not (total := sum(weight * n for weight, _, n in groups)):
        return None
    rate = min(1.0, sum(part * n for _, part, n in groups) / total)
    variance = sum(n * (part - rate * weight) ** 2 for weight, part, n in groups) / total**2
    size = total**2 / sum(n * weight**2 for weight, _, n in groups)
    return Estimate(rate, score_interval(rate, variance, size))


def sign_test(one_way: int, other_way: int) -> float:
    """The chance of at least `one_way` heads in as many fair flips as there are changes."""
    flips = one_way + other_way
    return sum(math.comb(flips, heads) for heads in range(one_way, flips + 1)) / (1 << flips)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 10)
