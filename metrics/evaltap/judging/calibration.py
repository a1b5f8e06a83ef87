"""How right a judge is, and the pass rate without its errors, from a random sample of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evaltap.stats import Tally, score_interval

FEWEST_LABELS = 30


class Labelled(NamedTuple):
    person_passed: bool
    judge_passed: bool
    weight: float = 1.0
    """1 / the probability that the exchange was judged."""


class Estimate(NamedTuple):
    rate: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Accuracy:
    agreement: Estimate | None
    sensitivity: Estimate | None
    """The share that the judge passed, of the exchanges that the person passed."""
    specificity: Estimate | None
    """The share that the judge failed, of the exchanges that the person failed."""


def estimate_of(tally: Tally) -> Estimate | None:
    rate, interval = tally.pass_rate, tally.interval
    return None if rate is None or interval is None else Estimate(rate, interval)


def accuracy(labels: Sequence[Labelled]) -> Accuracy:
    def agreement_where(*person_said: bool) -> Estimate | None:
        tally = Tally()
        for person, judge, weight in labels:
            if person in person_said:
                tally.add("pass" if person == judge else "fail", weight=weight)
        return estimate_of(tally)

    return Accuracy(agreement_where(True, False), agreement_where(True), agreement_where(False))


def corrected_rate(judged: Tally, labels: Sequence[Labelled]) -> Estimate | None:
    """Prediction-powered inference, for labels drawn evenly from the exchanges in `judged`.

    The labels' pass rate is moved by how far their draw was from the whole, as the judge sees
    both, times how much the judge's word says about the person's. A useless judge moves nothing.
    """
    if len(labels) < FEWEST_LABELS or judged.pass_rate is None:
        return None
    total = sum(label.weight for label in labels)
    person = sum(label.weight * label.person_passed for label in labels) / total
    judge = sum(label.weight * label.judge_passed for label in labels) / total
    both = sum(weight for y, f, weight in labels if y and f) / total
    trust = _within_0_and_1((both - person * judge) / (judge * (1 - judge) or 1))
    rate = _within_0_and_1(person + trust * (judged.pass_rate - judge))
    residual = sum((w * (y - person - trust * (f - judge))) ** 2 for y, f, w in labels) / total**2
    unlabelled = max(0.0, 1 - len(labels) / (judged.passed + judged.failed))
    # Two draws add up: the judged exchanges from the traffic, then the labels from those.
    variance = rate * (1 - rate) / judged.effective_size + unlabelled * residual
    size = total**2 / sum(label.weight**2 for label in labels)
    low, high = score_interval(rate, variance, size)
    # With only a few labels on one side, the estimate moves in steps too coarse for that formula.
    step = 0.5 / size if size * min(rate, 1 - rate) < 10 else 0
    return Estimate(rate, (_within_0_and_1(low - step), _within_0_and_1(high + step)))


def _within_0_and_1(value: float) -> float:
    return min(1.0, max(0.0, value))
