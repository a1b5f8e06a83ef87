"""How often the gate rejects an unchanged noisy agent, and how often it catches a broken case.

Run it from the project's root: python -m benchmarks.gate
"""

import random
from collections.abc import Sequence
from datetime import UTC, datetime

from evaltap.golden.gate import Gate
from evaltap.golden.runs import CaseResult, Run, RunVerdict, Trial
from evaltap_service.base.config.settings import EvalSettings

RECORDED = [1.0] * 4 + [0.75] + [0.5] * 2 + [0.25] * 8 + [0.0] * 10
"""GPT-4o's share of passes in four trials of each of the first 25 airline tasks of tau-bench."""

AGENTS = {
    "recorded": RECORDED,
    # Four trials cannot show that a task always passes: these are the means under Jeffreys' prior.
    "recorded, smoothed": [(4 * rate + 0.5) / 5 for rate in RECORDED],
    "25 cases at 0.9": [0.9] * 25,
    "100 cases at 0.95": [0.95] * 100,
}

_DEFAULTS = EvalSettings()
_TRIALS = {
    True: Trial(verdicts={"reward": RunVerdict(outcome="pass", score=1)}),
    False: Trial(verdicts={"reward": RunVerdict(outcome="fail", score=0)}),
}


def _run(rates: Sequence[float], trials: int, chance: random.Random) -> Run:
    cases = [
        CaseResult(
            id=str(n), hash="", trials=[_TRIALS[chance.random() < rate] for _ in range(trials)]
        )
        for n, rate in enumerate(rates)
    ]
    return Run(
        started_at=datetime.now(UTC), trials=trials, metric_versions={"reward": ""}, cases=cases
    )


def rejected(before: Sequence[float], after: Sequence[float], repeats: int) -> float:
    """The share of repeats that the gate fails, each with a new baseline. No threshold is set."""
    chance, count = random.Random(0), 0
    for _ in range(repeats):
        baseline = _run(before, _DEFAULTS.baseline_trials, chance)
        gate = Gate(_run(after, _DEFAULTS.trials, chance), baseline, _DEFAULTS.reruns)
        while doubtful := gate.to_rerun():
            for case in doubtful:
                case.trials.append(_TRIALS[chance.random() < after[int(case.id)]])
        count += bool(gate.findings({}))
    return count / repeats


if __name__ == "__main__":
    for name, rates in AGENTS.items():
        unchanged, broken, hurt = (
            rejected(rates, [best, *rates[1:]], 2000) for best in (rates[0], 0.0, 0.25)
        )
        print(f"{name}: unchanged {unchanged:.1%}; best case to 0 {broken:.1%}, to 0.25 {hurt:.1%}")
