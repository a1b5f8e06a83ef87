"""How often the canary blames an equal release, and how soon it decides, when asked every five minutes.

Usage: python -m benchmarks.canary [runs]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np

from evaltap.canary import Moments, compare, overall

STEPS, STEPS_AN_HOUR, MARGIN = 576, 12, 0.03


@dataclass(frozen=True)
class Rollout:
    rates: tuple[float, ...] = (0.9,)
    """The baseline's pass rate, on each metric."""
    drop: float = 0
    """Of the first metric."""
    conversations: int = 50
    """In five minutes. A tenth are the candidate's."""
    ramp: bool = False
    """After six hours the candidate goes from 2% to half, and both releases lose ten points."""
    to_the_end: bool = False
    """It is watched for two days, even after it has been found no worse."""


FIVE = (0.9, 0.8, 0.95, 0.99, 0.999)
ROLLOUTS = {
    "equal, watched to the end": Rollout(to_the_end=True),
    "the same, on five metrics": Rollout(FIVE, to_the_end=True),
    "the same, and both dip as it ramps up": Rollout(FIVE, ramp=True, to_the_end=True),
    "the same, at a tenth of the traffic": Rollout(
        FIVE, conversations=5, ramp=True, to_the_end=True
    ),
    "equal": Rollout(),
    "equal, on five metrics": Rollout(FIVE),
    "3 points lower": Rollout(drop=0.03),
    "3 points lower, from 0.995": Rollout((0.995,), drop=0.03),
    "5 points lower": Rollout(drop=0.05),
    "10 points lower": Rollout(drop=0.1),
    "10 points lower, on one of five": Rollout(FIVE, drop=0.1),
}


def first_verdict(rollout: Rollout, seed: int) -> tuple[str, int]:
    """With the candidate's conversations until then. Any sure drop counts as blame."""
    chance, late = np.random.default_rng(seed), np.arange(STEPS) >= 6 * STEPS_AN_HOUR
    new = chance.binomial(rollout.conversations, 0.02 + 0.48 * late if rollout.ramp else 0.1, STEPS)
    counts = np.stack([rollout.conversations - new, new], axis=1)
    rates = np.array(rollout.rates)[:, None, None] - 0.1 * rollout.ramp * late[:, None] + [0.0, 0.0]
    rates[0, :, 1] -= rollout.drop
    passes, seen = chance.binomial(counts, rates).tolist(), 0
    hours: list[list[tuple[Moments, Moments]]] = [[] for _ in rollout.rates]
    for step, arms in enumerate(counts.tolist()):
        seen += arms[1]
        decisions = []
        for ours, passed in zip(hours, passes, strict=True):
            if step % STEPS_AN_HOUR == 0:
                ours.append((Moments(), Moments()))
            for moments, count, total in zip(ours[-1], arms, passed[step], strict=True):
                moments.add(1, times=total)
                moments.add(0, times=count - total)
            found = compare(ours, among=len(hours))
            decisions.append(found.decide(MARGIN, strict=True) if found else "undecided")
        verdict = overall(decisions)
        if verdict == "worse" or (verdict == "no_worse" and not rollout.to_the_end):
            return verdict, seen
    return "undecided", seen


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print(f"{'':40}{'worse':>7}{'no worse':>10}{'median conversations':>22}")
    with ProcessPoolExecutor() as pool:
        for name, each in ROLLOUTS.items():
            results = list(pool.map(partial(first_verdict, each), range(runs), chunksize=20))
            said = Counter(verdict for verdict, _ in results)
            shares = f"{said['worse'] / runs:7.1%}{said['no_worse'] / runs:10.1%}"
            print(f"{name:40}{shares}{median(seen for _, seen in results):22,.0f}", flush=True)
