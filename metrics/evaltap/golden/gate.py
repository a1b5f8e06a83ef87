"""Decide whether a run may ship. One failure of a noisy agent is not enough to say that it may not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from evaltap.golden.comparison import (
    fall_by_chance,
    lost_passes,
    mostly_passed,
    paired,
    score_difference,
)
from evaltap.golden.expectations import EXPECTATIONS
from evaltap.golden.runs import CaseResult, Run

Standing = Literal[
    "regressed",
    "unmet",
    "error",
    "unconfirmed",
    "flaky",
    "failing",
    "known failing",
    "fixed",
    "pass",
]
"""`unmet` is a case with no baseline that fails its own expectations. `failing` failed before too."""

BLOCKING: tuple[Standing, ...] = ("regressed", "unmet")
UNDECIDED: tuple[Standing, ...] = ("error", "unconfirmed")

DROP_SIGNIFICANCE = 0.005
"""One-sided, and shared among the metrics. It adds to the gate's false rejections."""
COLLAPSE_SIGNIFICANCE = 0.003
"""For each case that was flaky in the baseline."""
SUSPECT_RERUNS = 4
"""A suspect case may have so many times the usual reruns."""
_FEWEST_PAIRS = 5
_TRIALS_TO_BE_SURE = 3


@dataclass(frozen=True)
class Finding:
    kind: Literal["threshold", "regression", "drop", "bar", "production", "undecided"]
    text: str
    metric: str = ""


class Gate:
    def __init__(self, run: Run, baseline: Run | None, reruns: int) -> None:
        self.run = run
        self.baseline = baseline
        self._reruns = reruns
        self._before = {new.id: old for old, new in paired(baseline, run)} if baseline else {}
        earlier = baseline.cases if baseline else []
        self._was_known_to_fail = {old.id for old in earlier if old.status == "known_failing"}

    def to_rerun(self) -> list[CaseResult]:
        """The cases that another trial could settle."""
        return [case for case in self.run.cases if self._is_open(case) or self._is_suspect(case)]

    def standing(self, case: CaseResult) -> Standing:
        good, bad = self._counts(case)
        if case.status == "known_failing":
            return "fixed" if good == len(case.trials) else "known failing"
        if not bad:
            return "pass" if case.outcome != "error" else "error"
        if not (guard := self._guard(case)):
            if self._has_collapsed(case, good, bad):
                return "regressed"
            return "flaky" if good else "failing"
        if bad > good and bad >= min(_TRIALS_TO_BE_SURE, self._majority + 1):
            return guard
        return "flaky" if good >= bad else "unconfirmed"

    def reasons(self, case: CaseResult) -> list[str]:
        lost = {name for t in case.trials for name in lost_passes(t, self._before.get(case.id))}
        return case.reasons() + [
            f"{name}: passed in the baseline, and skips now that the agent is idle"
            for name in sorted(lost)
        ]

    def findings(self, thresholds: Mapping[str, float]) -> list[Finding]:
        return [*self._under_threshold(thresholds), *self._by_case(), *self._drops()]

    @property
    def _majority(self) -> int:
        return self._reruns // 2 + 1 if self._reruns else 0

    def _counts(self, case: CaseResult) -> tuple[int, int]:
        before = self._before.get(case.id)
        decided = [trial for trial in case.trials if trial.outcome != "error"]
        good = sum(trial.outcome == "pass" and not lost_passes(trial, before) for trial in decided)
        return good, len(decided) - good

    def _guard(self, case: CaseResult) -> Standing | None:
        """What the case would be if it failed most of its reruns."""
        before = self._before.get(case.id)
        was_activated = case.id in self._was_known_to_fail or (
            case.promoted_for and not (before and before.pass_share)
        )
        if was_activated:  # which says that it was fixed, whatever the baseline has
            return "regressed"
        if before:
            return "regressed" if before.outcome == "pass" else None
        return "unmet" if any(t.has(EXPECTATIONS.name, "fail") for t in case.trials) else None

    def _is_open(self, case: CaseResult) -> bool:
        good, bad = self._counts(case)
        if len(case.trials) >= self.run.trials + self._reruns:
            return False
        if case.status == "known_failing":
            return good == len(case.trials) < _TRIALS_TO_BE_SURE
        # The failure that raised the doubt is not one of the reruns.
        settled = good >= max(self._majority, bad) or (bad > good and bad > self._majority)
        return bool(bad and self._guard(case)) and not settled

    def _is_suspect(self, case: CaseResult) -> bool:
        """A case that was flaky before gets more trials while they could still show a collapse."""
        good, bad = self._counts(case)
        left = self.run.trials + SUSPECT_RERUNS * self._reruns - len(case.trials)
        could_fail_all = case.status == "active" and bad > good and not self._guard(case)
        return (
            could_fail_all
            and not self._has_collapsed(case, good, bad)
            and self._has_collapsed(case, good, bad + left)
        )

    def _has_collapsed(self, case: CaseResult, good: int, bad: int) -> bool:
        if (before := self._before.get(case.id)) is None or not mostly_passed(before):
            return False
        outcomes = [trial.outcome for trial in before.trials]
        chance = fall_by_chance(outcomes.count("pass"), outcomes.count("fail"), good, bad)
        return bad > good and chance <= COLLAPSE_SIGNIFICANCE

    def _under_threshold(self, thresholds: Mapping[str, float]) -> Iterator[Finding]:
        active = [case for case in self.run.cases if case.status == "active"]
        for name, threshold in thresholds.items():
            rate = self.run.tally(name, active).pass_rate
            if rate is not None and rate < threshold - 1e-9:
                failing = [case for case in active if self.run.tally(name, [case]).failed]
                text = f"{name} passes {rate:.1%}, under its threshold of {100 * threshold:g}%"
                yield Finding("threshold", f"{text}: {named(failing)}", name)

    def _by_case(self) -> Iterator[Finding]:
        def having(standing: Standing) -> str:
            return named([case for case in self.run.cases if self.standing(case) == standing])

        if cases := having("regressed"):
            yield Finding("regression", f"these passed before, and have regressed: {cases}")
        if cases := having("unmet"):
            yield Finding("regression", f"expectations are not met: {cases}")
        if cases := having("error"):
            yield Finding("undecided", f"errors kept these from a verdict: {cases}")
        if cases := having("unconfirmed"):
            yield Finding("undecided", f"failed, but in too few trials to tell from noise: {cases}")
        if not any(self.run.tally(name).weight for name in self.run.metric_versions):
            yield Finding("undecided", "no metric gave a pass or a fail on any selected case")

    def _drops(self) -> Iterator[Finding]:
        if self.baseline:
            for name, drop in significant_drops(self.baseline, self.run).items():
                yield Finding(
                    "drop",
                    f"the mean score of {name} fell by {drop:.3f}, more than noise would explain",
                    name,
                )


def significant_drops(before: Run, after: Run) -> dict[str, float]:
    names = [name for name in after.metric_versions if name in before.metric_versions]
    differences = {name: score_difference(before, after, name) for name in names}
    return {
        name: -found.mean
        for name, found in differences.items()
        if found and found.cases >= _FEWEST_PAIRS and found.mean < -1e-9
        if found.interval(DROP_SIGNIFICANCE / len(names))[1] < 0
    }


def named(cases: list[CaseResult]) -> str:
    hidden = sum(case.split == "holdout" for case in cases)
    names = [case.id for case in cases if case.split == "dev"]
    return ", ".join([*names, f"{hidden} of the holdout cases"] if hidden else names)
