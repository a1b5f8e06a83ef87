"""Search for a better prompt with GEPA (Agrawal et al., arXiv:2507.19457), on dev cases alone."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from evaltap.case import Case
from evaltap.golden.comparison import good_share, lost_passes
from evaltap.golden.runs import CaseResult, Trial
from evaltap_service.base.errors import Unavailable
from evaltap_service.release.optimize.rewriter import Rewriter, Unusable, evidence_of

CASES_SHOWN = 3
_PROMPT = "prompt"


class Search:
    """gepa's adapter, logger and stopper. No prompt is run twice on one case."""

    def __init__(
        self,
        prompt: str,
        start: Sequence[CaseResult],
        run: Callable[[str, list[Case]], list[CaseResult]],
        rewriter: Rewriter,
        rounds: int,
    ) -> None:
        self._prompt = prompt
        self._run = run
        self._rewriter = rewriter
        self._rounds = rounds
        self._start = {result.id: result for result in start}
        self._results = {prompt: dict(self._start)}
        self.rounds_used = 0
        self.unusable: list[str] = []
        self.outage: str | None = None

    def best(self, cases: list[Case], to_learn_from: list[Case]) -> str:
        """The prompt that passes most of `cases`, which is the first one if none beats it."""
        from gepa.api import optimize  # slow, and an estimate has no use for it

        adapter: Any = self
        found: Any = optimize(
            {_PROMPT: self._prompt},
            trainset=to_learn_from,
            valset=cases,
            adapter=adapter,
            reflection_minibatch_size=min(CASES_SHOWN, len(to_learn_from)),
            stop_callbacks=lambda gepa_state: self._is_over(to_learn_from, gepa_state),
            logger=self,
            use_wandb=False,
            use_mlflow=False,
        )
        prompts: list[str] = [each[_PROMPT] for each in found.candidates]
        return max(prompts, key=self._passes)

    @property
    def tried(self) -> list[CaseResult]:
        """What the agent did under each rewrite."""
        rewrites = (results for text, results in self._results.items() if text != self._prompt)
        return [result for results in rewrites for result in results.values()]

    @property
    def had_no_effect(self) -> bool:
        def said(result: CaseResult) -> list[object]:
            return [[(x.reply, x.tool_calls) for x in trial.turns] for trial in result.trials]

        return bool(self.tried) and all(said(r)[0] in said(self._start[r.id]) for r in self.tried)

    def evaluate(
        self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        from gepa.core.adapter import EvaluationBatch

        known = self._results.setdefault(prompt := candidate[_PROMPT], {})
        if new := {case.id: case for case in batch if case.id not in known}:
            known |= {result.id: result for result in self._run(prompt, list(new.values()))}
        results = [known[case.id] for case in batch]
        return EvaluationBatch(results, [self._score(each) for each in results], batch)

    def make_reflective_dataset(
        self, candidate: dict[str, str], evaluated: Any, components: list[str]
    ) -> dict[str, list[dict[str, Any]]]:
        records = [
            {"evidence": list(evidence_of(case, result, self._start[case.id]))}
            for case, result in zip(evaluated.trajectories, evaluated.outputs, strict=True)
        ]
        return {_PROMPT: records}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components: list[str],
    ) -> dict[str, str]:
        """gepa would swallow an exception and ask again, so failures are noted here."""
        evidence = [part for record in dataset[_PROMPT] for part in record["evidence"]]
        self.rounds_used += 1
        try:
            return {_PROMPT: self._rewriter.rewrite(candidate[_PROMPT], evidence)}
        except Unusable as cause:
            self.unusable.append(str(cause))
        except Unavailable as error:
            self.outage = str(error)
        return {}

    def log(self, message: str) -> None:
        """Dropped, as gepa would print every prompt that it tries."""

    def _is_over(self, to_learn_from: list[Case], state: Any) -> bool:
        solved = any(
            all(self._score(self._results[each[_PROMPT]][case.id]) == 1 for case in to_learn_from)
            for each in state.program_candidates
        )
        # A step that draws only passing cases uses no round, so steps need a limit of their own.
        stuck = state.i > 10 * self._rounds * len(to_learn_from)
        return bool(solved or stuck or self.outage or self.rounds_used >= self._rounds)

    def _passes(self, prompt: str) -> float:
        return sum(good_share(r, self._start[r.id]) or 0 for r in self._results[prompt].values())

    def _score(self, result: CaseResult) -> float:
        decided = [trial for trial in result.trials if trial.outcome != "error"]
        return fmean([_credit(trial, self._start[result.id]) for trial in decided] or [0])


def _credit(trial: Trial, start: CaseResult) -> float:
    """A failing trial gets up to a half, so that mending one of two faults is a step forward."""
    outcomes = [verdict.outcome for verdict in trial.verdicts.values()]
    passed = outcomes.count("pass")
    failed = outcomes.count("fail") + len(lost_passes(trial, start))
    return passed / (passed + failed) / 2 if failed else 1.0
