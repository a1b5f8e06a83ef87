"""Pair two runs by case (Miller, "Adding Error Bars to Evals", arXiv:2411.00640)."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evaltap.golden.attempts import idleness_of
from evaltap.golden.expectations import has_expectations
from evaltap.golden.runs import CaseResult, Run, Trial

Change = Literal["fixed", "regressed", "unchanged", "undecided"]


@dataclass(frozen=True)
class Difference:
    """The mean over cases of after less before. Trials are averaged first: they are not cases."""

    cases: int
    mean: float
    error: float | None

    @classmethod
    def of(cls, pairs: Iterable[tuple[float | None, float | None]]) -> "Difference | None":
        gaps = [
            after - before for before, after in pairs if before is not None and after is not None
        ]
        if not gaps:
            return None
        error = statistics.stdev(gaps) / math.sqrt(len(gaps)) if len(gaps) > 1 else None
        return cls(len(gaps), statistics.fmean(gaps), error)

    def interval(self, tail: float = 0.025) -> tuple[float, float]:
        from scipy.special import stdtrit

        if self.error is None:
            return -1.0, 1.0
        half = self.error * float(stdtrit(self.cases - 1, 1 - tail))
        return max(-1.0, self.mean - half), min(1.0, self.mean + half)


def paired(before: Run, after: Run) -> list[tuple[CaseResult, CaseResult]]:
    """The cases that both runs have, unedited."""
    earlier = {(case.id, case.hash): case for case in before.cases}
    return [(earlier[c.id, c.hash], c) for c in after.cases if (c.id, c.hash) in earlier]


def changed_metrics(before: Run, after: Run) -> list[str]:
    versions = before.metric_versions.items()
    return [name for name, old in versions if after.metric_versions.get(name, old) != old]


def lost_passes(trial: Trial, before: CaseResult | None) -> list[str]:
    """For a case with no expectations to say so: the metrics that an idle agent has made skip."""
    if not before or has_expectations(before) or trial.outcome == "fail":
        return []
    expected = before.always_passed - set(before.promoted_for)
    skipped = sorted(name for name in expected if trial.has(name, "skip"))
    return skipped if skipped and any(map(idleness_of, trial.turns)) else []


def good_share(case: CaseResult, before: CaseResult | None) -> float | None:
    decided = [trial for trial in case.trials if trial.outcome != "error"]
    good = sum(trial.outcome == "pass" and not lost_passes(trial, before) for trial in decided)
    return good / len(decided) if decided else None


def change(before: CaseResult, after: CaseResult) -> Change:
    """How a case changed, going by the majority of each run's trials."""
    was, now = before.pass_share, good_share(after, before)
    if was is None or now is None:
        return "undecided"
    if (was > 0.5) == (now > 0.5):
        return "unchanged"
    return "fixed" if now > was else "regressed"


def score_difference(before: Run, after: Run, metric: str) -> Difference | None:
    return Difference.of(
        (old.mean_score(metric, before.trials), new.mean_score(metric, after.trials))
        for old, new in paired(before, after)
    )


def mostly_passed(case: CaseResult) -> bool:
    return (case.pass_share or 0) > 0.5


def fall_by_chance(passed: int, failed: int, passes_now: int, fails_now: int) -> float:
    """The chance of so few passes now if nothing has changed: Fisher's exact test, one-sided."""
    before = passed + failed
    now = passes_now + fails_now
    passes = passed + passes_now
    ways = (math.comb(now, k) * math.comb(before, passes - k) for k in range(passes_now + 1))
    return sum(ways) / math.comb(before + now, passes)
