"""What `optimize` would spend if it used every round, worked out with no call."""

from dataclasses import dataclass

from evaltap.case import Case
from evaltap.exchange import Exchange
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import USUAL_ANSWER_TOKENS, usual_tokens
from evaltap.judging.prompt import Part, turn_parts
from evaltap_service.release.optimize.optimizer import Optimizer
from evaltap_service.release.optimize.prompt_search import CASES_SHOWN

_USUAL_REPLY = "word " * 150


@dataclass(frozen=True)
class Cost:
    agent_runs: int
    judge_calls: int
    rewrites: int
    dollars: float
    """For the judges and the rewrites. What the agent costs is not known."""


def cost_of(job: Optimizer) -> Cost:
    project = job.project
    prompt = job.file.text
    judges = [metric for metric in project.metrics.values() if isinstance(metric, Judge)]
    agent_runs = 0
    judge_calls = 0
    dollars = 0.0
    for case in job.cases:
        runs = 2 * job.trials + (job.rounds if case.split == "dev" else 0)
        agent_runs += runs
        for judge in judges:
            calls = runs * (1 if judge.scope == "conversation" else len(case.turns))
            tokens = usual_tokens(judge.function.question(_imagined(case, prompt)))
            judge_calls += calls
            dollars += calls * project.price_of(judge.model).of(tokens, USUAL_ANSWER_TOKENS)
    shown = [case for case in job.cases if case.split == "dev"][:CASES_SHOWN]
    evidence: list[Part] = [p for case in shown for p in turn_parts(_imagined(case, prompt), False)]
    read = usual_tokens(job.rewriter.question(prompt, evidence))
    dollars += job.rounds * job.rewriter.price.of(read, len(prompt) / 4 + 2 * USUAL_ANSWER_TOKENS)
    return Cost(agent_runs, judge_calls, job.rounds, dollars)


def _imagined(case: Case, system: str) -> Exchange:
    return Exchange(
        system=system,
        history=case.history,
        prompt=case.prompt,
        tool_calls=case.recorded_tools,
        reply=_USUAL_REPLY,
    )
