"""All that decides how hard the gate is to pass, and how to detect that it was weakened."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from evaltap.golden.comparison import changed_metrics, lost_passes, mostly_passed, paired
from evaltap.golden.gate import named, significant_drops
from evaltap.golden.runs import CaseResult, Run

_NO_USER_MODEL = "eval.user_model", None
"""Giving the simulated user a model only lets cases go further."""


class MetricPolicy(BaseModel):
    hash: str
    """The computed version, which `version=` cannot hold still."""
    version: str
    threshold: float


class GatePolicy(BaseModel):
    metrics: dict[str, MetricPolicy]
    cases: dict[str, CaseResult]
    """Without trials."""
    baseline: Run | None
    settings: dict[str, Any]
    """Any change to these changes what is run."""
    effort: dict[str, int]
    """Numbers of trials, which may only rise."""


def lowerings(old: GatePolicy, new: GatePolicy) -> Iterator[str]:
    """Adding cases and metrics and raising thresholds are free."""
    for name, metric in old.metrics.items():
        if (now := new.metrics.get(name)) is None:
            yield f"the metric {name} was removed"
            continue
        if now.hash != metric.hash:
            yield f"the metric {name} was changed"
        if now.threshold < metric.threshold:
            yield f"the threshold of {name} was lowered from {metric.threshold:g} to {now.threshold:g}"
    for id, case in old.cases.items():
        if (edited := new.cases.get(id)) is None:
            yield f"the case {id} was dropped"
            continue
        if edited.hash != case.hash:
            yield f"the case {id} was edited"
        if (case.status, edited.status) == ("active", "known_failing"):
            yield f"the case {id} was moved to known_failing"
        if (case.split, edited.split) == ("holdout", "dev"):
            yield f"the case {id} was moved out of holdout"
    for key in (
        key
        for key, value in old.settings.items()
        if new.settings.get(key) != value and (key, value) != _NO_USER_MODEL
    ):
        yield f"the config's {key} was changed"
    for key in (key for key, value in old.effort.items() if new.effort[key] < value):
        yield f"the config's {key} was lowered from {old.effort[key]} to {new.effort[key]}"
    if old.baseline and not new.baseline:
        yield "the baseline was removed"
    elif old.baseline and new.baseline:
        yield from _weakenings(old.baseline, new.baseline, new)


def _weakenings(old: Run, new: Run, policy: GatePolicy) -> Iterator[str]:
    now = {before.id: after for before, after in paired(old, new)}
    # A case that was edited or dropped has been reported as that.
    current = [
        case
        for case in old.cases
        if case.id in policy.cases and policy.cases[case.id].hash == case.hash
    ]

    def is_weaker(before: CaseResult, after: CaseResult | None) -> bool:
        if after is None:
            return True
        if mostly_passed(before) and not after.pass_share:
            return True
        lost = any(lost_passes(trial, before) for trial in after.trials)
        return before.outcome == "pass" and bool(
            after.outcome != "pass" or lost or after.promoted_for != before.promoted_for
        )

    if weaker := [case for case in current if is_weaker(case, now.get(case.id))]:
        yield f"the baseline is weaker on {named(weaker)}"
    for name in significant_drops(old, new).keys() - changed_metrics(old, new):
        yield f"the baseline is weaker on the mean score of {name}"
    # The gate grades a baseline of another version again, which could hide what its replies are.
    for name, metric in policy.metrics.items():
        if old.metric_versions.get(name) == metric.version != new.metric_versions.get(name):
            yield f"the baseline no longer has the current version of {name}"
