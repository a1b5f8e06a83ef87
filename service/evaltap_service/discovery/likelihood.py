"""Score a rule by how much it explains of the bad outcomes that earlier rules have left."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaltap_service.discovery.features import Bits
from evaltap_service.discovery.rules import Rule

FEWEST_BAD = 3
"""A rule that flags fewer bad conversations has no score."""
_COST_OF_AN_OVERLAP = 0.02

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Finding:
    rule: Rule
    is_segment: bool
    bits: Bits
    """The conversations that the rule flags."""
    cost: float
    """The penalty for its complexity, in nats."""


def count(bits: Bits) -> Any:
    """The number of conversations in a row, or in each row of a matrix."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


class Unexplained:
    """The conversations that no check flags yet, in strata that each have their own bad rate."""

    def __init__(self, sources: Sequence[Bits], bad: Bits, found: Sequence[Finding]) -> None:
        self.left: Bits = np.bitwise_or.reduce(sources)
        for check in (each for each in found if not each.is_segment):
            self.left = self.left & ~check.bits
        self.bad = bad & self.left
        self._size = count(self.left)
        self._all_bad = count(self.bad)
        segments = [each.bits for each in found if each.is_segment]
        self._strata = []
        for source in sources:
            rest = source & self.left
            for segment in segments:
                self._strata.append(rest & segment)
                rest = rest & ~segment
            self._strata.append(rest)
        self._strata = [each for each in self._strata if each.any()] or [self.left]
        self._rates = [count(each & bad) / max(1, count(each)) for each in self._strata]

    def counts(self, rows: Bits) -> Floats:
        """For each row: its conversations, the bad ones, and the bad ones expected by chance."""
        sizes = [count(rows & each) for each in self._strata]
        expected = sum(size * rate for size, rate in zip(sizes, self._rates, strict=True))
        return np.array([sum(sizes), count(rows & self.bad), expected], float)

    def evidence(self, counts: Floats) -> Floats:
        """The log-likelihood ratio; minus infinity for a row that is no worse than the rest."""
        size, bad, expected = counts
        all_good = self._size - self._all_bad
        observed_and_expected = (
            (bad, expected),
            (size - bad, size - expected),
            (self._all_bad - bad, self._all_bad - expected),
            (all_good - size + bad, all_good - size + expected),
        )
        total = sum(
            seen * np.log(np.maximum(seen, 1e-9) / np.maximum(usual, 1e-9))
            for seen, usual in observed_and_expected
        )
        return np.where((bad > expected) & (bad >= FEWEST_BAD), total, -np.inf)

    def score(self, finding: Finding) -> float:
        overlap = 0 if finding.is_segment else self.overlap(finding.bits)
        return float(self.evidence(self.counts(finding.bits)) - overlap) - finding.cost

    def overlap(self, rows: Bits) -> Any:
        """A small penalty for flagging what other checks already do, which breaks ties."""
        return _COST_OF_AN_OVERLAP * count(rows & ~self.left)

    def is_news(self, finding: Finding) -> bool:
        """Whether it is worse than the rest, and most of what it flags is not yet explained."""
        is_mostly_left = 2 * count(finding.bits & self.left) > count(finding.bits)
        return bool(is_mostly_left and self.score(finding) > -np.inf)

    def margin(self, finding: Finding, bar: float) -> int:
        """How many of its bad conversations could have gone well, and its score still be above `bar`."""
        size, bad, expected = self.counts(finding.bits)
        fewer = np.arange(bad - 1, -1, -1)
        lost = self._gain(finding, np.array(np.broadcast_arrays(size, fewer, expected)))
        return int(np.sum(self.score(finding) + lost > bar))

    def ratings_to_reach(self, finding: Finding, bar: float, most: int) -> int:
        """How many more that it flags would take its score above `bar`, if they went as its own did."""
        counts = self.counts(finding.bits)
        each_adds = self.evidence(counts) / max(1, counts[0])
        short_by = max(bar, 0) - self.score(finding)
        return (
            int(np.clip(np.ceil(short_by / each_adds), FEWEST_BAD, most)) if each_adds > 0 else most
        )

    def _gain(self, finding: Finding, counts: Floats) -> Floats:
        return self.evidence(counts) - self.evidence(self.counts(finding.bits))
