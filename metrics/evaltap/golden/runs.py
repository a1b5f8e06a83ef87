"""A run: the verdicts of one pass of an agent over the golden set."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from evaltap import escapes, jsontext
from evaltap.case import Case
from evaltap.errors import EvaltapError, dotted
from evaltap.exchange import Exchange, TurnDetails
from evaltap.hashing import digest
from evaltap.stats import Tally
from evaltap.verdict import Outcome

FORMAT_VERSION = 1
_CONTEXT = ("system", "history", "timestamp", "labels", "metadata", "expected")


class RunVerdict(BaseModel):
    outcome: Outcome
    score: float | None = None
    reason: str = ""


class Trial(BaseModel):
    turn: Exchange | None = None
    """What the agent did, without the case's context."""
    next_turns: list[Exchange] = Field(default_factory=list)
    system: str | None = None
    """The system prompt that it was given, where that was not the case's."""
    unrecorded: list[str] = Field(default_factory=list)
    """What to add for each call that got an error in place of a recorded result."""
    crash: str | None = None
    """The agent raised or timed out, which fails the case."""
    undecided: str | None = None
    """The case could not be run, which is an error and not a failure."""
    recorded_turns: int | None = None
    """How many of the user's turns came from the case, if a model played the rest."""
    is_waiting: bool = False
    """It ended on a question to the case's `user`, whom there was no model to play."""
    unmet: str | None = None
    """Why the user's goal was not met, whatever the agent said."""
    unproven: str | None = None
    """Why it cannot be told whether that goal was met."""
    verdicts: dict[str, RunVerdict] = Field(default_factory=dict)

    @property
    def outcome(self) -> Literal["pass", "fail", "error"]:
        outcomes = {verdict.outcome for verdict in self.verdicts.values()}
        return "fail" if "fail" in outcomes else "error" if "error" in outcomes else "pass"

    @property
    def turns(self) -> list[Exchange]:
        return [self.turn, *self.next_turns] if self.turn else []

    @property
    def behaviour(self) -> str:
        """Equal for trials in which the agent said and did the same."""
        turns = [(x.reply, [(c.name, c.arguments) for c in x.tool_calls]) for x in self.turns]
        return jsontext.dumps([turns, self.crash], sort_keys=True)

    def ungraded(self) -> "Trial":
        return self.model_copy(update={"verdicts": {}})

    def has(self, metric: str, *outcomes: Outcome) -> bool:
        return metric in self.verdicts and self.verdicts[metric].outcome in outcomes


class CaseResult(BaseModel):
    id: str
    hash: str
    category: str | None = None
    split: Literal["dev", "holdout"] = "dev"
    status: Literal["active", "known_failing"] = "active"
    promoted_for: list[str] = Field(default_factory=list)
    """The metrics that its exchange failed in production."""
    source: str | None = None
    """The one that it was promoted from, whose agent and metrics it has."""
    turns_with_tools: list[int] = Field(default_factory=list)
    """The turns, counted from 0, in which production called a tool."""
    context: dict[str, Any] = Field(default_factory=dict)
    """What its trials share, so that the run can be graded again on its own."""
    next_expected: list[dict[str, Any]] = Field(default_factory=list)
    """The expectations of each turn after the first."""
    trials: list[Trial] = Field(default_factory=list)
    flaky_judges: list[str] = Field(default_factory=list)
    """Metrics that gave one and the same reply different verdicts."""

    @classmethod
    def of(cls, case: Case) -> "CaseResult":
        return cls(
            **case.model_dump(include={"id", "category", "split", "status"}),
            hash=case_hash(case),
            promoted_for=[failed.metric for failed in case.origin.failed] if case.origin else [],
            source=case.origin.source if case.origin else None,
            turns_with_tools=[
                n for n, t in enumerate(case.turns) if case.origin and t.recorded_tools
            ],
            context=case.model_dump(mode="json", include=set(_CONTEXT), exclude_defaults=True),
            next_expected=[
                turn.expected.model_dump(mode="json", exclude_defaults=True)
                for turn in case.next_turns
            ],
        )

    def exchange(self, trial: Trial) -> Exchange | None:
        """The last turn, which has the others as its history."""
        return next(reversed(self.exchanges(trial)), None)

    def exchanges(self, trial: Trial) -> list[Exchange]:
        found: list[Exchange] = []
        context = {"expected": {}, **self.context}
        if trial.system is not None:
            context["system"] = trial.system
        for turn in trial.turns:
            if found:
                context["history"] = found[-1].history + found[-1].messages
                is_recorded = len(found) < (trial.recorded_turns or len(trial.turns))
                context["expected"] = self.next_expected[len(found) - 1] if is_recorded else {}
                context["earlier_turns"] = [
                    TurnDetails(error=x.error, latency_seconds=x.latency_seconds, usage=x.usage)
                    for x in found
                ]
            found.append(Exchange.model_validate(context | turn.model_dump(exclude_unset=True)))
        return found

    @property
    def outcome(self) -> Literal["pass", "fail", "flaky", "error"]:
        outcomes = {trial.outcome for trial in self.trials}
        if "fail" in outcomes:
            return "flaky" if "pass" in outcomes else "fail"
        return "error" if "error" in outcomes else "pass"

    @property
    def pass_share(self) -> float | None:
        outcomes = [trial.outcome for trial in self.trials if trial.outcome != "error"]
        return outcomes.count("pass") / len(outcomes) if outcomes else None

    @property
    def always_passed(self) -> set[str]:
        """The metrics that passed in every trial."""
        names = self.trials[0].verdicts if self.trials else {}
        return {name for name in names if all(t.has(name, "pass") for t in self.trials)}

    def mean_score(self, metric: str, trials: int | None = None) -> float | None:
        verdicts = [
            t.verdicts[metric] for t in self.trials[:trials] if t.has(metric, "pass", "fail")
        ]
        return sum(verdict.score or 0 for verdict in verdicts) / len(verdicts) if verdicts else None

    def reasons(self) -> list[str]:
        """Why it failed or could not be graded, each once, after the metrics that gave it."""
        by_reason: dict[str, dict[str, None]] = defaultdict(dict)
        for trial in self.trials:
            for name, verdict in trial.verdicts.items():
                if verdict.outcome in ("fail", "error"):
                    by_reason[escapes.unescaped(verdict.reason) or verdict.outcome][name] = None
        missed = (line for t in self.trials if t.outcome != "pass" for line in t.unrecorded)
        return [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()] + [
            f"a call was not recorded: {line}" for line in dict.fromkeys(missed)
        ]


class Run(BaseModel):
    format_version: int = FORMAT_VERSION
    started_at: datetime
    agent: str | None = None
    git_commit: str | None = None
    uncommitted_changes: bool = False
    trials: int = Field(default=1, ge=1)
    """The trials of every case. A case that a gate reran has more, which stay out of the rates."""
    metric_versions: dict[str, str]
    cases: list[CaseResult]

    @property
    def dev_cases(self) -> list[CaseResult]:
        """Holdout cases count in every total, and are never shown one by one."""
        return [case for case in self.cases if case.split == "dev"]

    def tally(self, metric: str, cases: Iterable[CaseResult] | None = None) -> Tally:
        tally = Tally()
        for case in self.cases if cases is None else cases:
            # Trials of one case are not independent, any more than turns of one conversation.
            sums = [0.0, 0.0]
            for trial in case.trials[: self.trials]:
                if verdict := trial.verdicts.get(metric):
                    tally.add(verdict.outcome, verdict.score, 1.0, sums)
        return tally

    def summary(self) -> dict[str, Any]:
        by_category: dict[str, list[CaseResult]] = defaultdict(list)
        for case in self.cases:
            by_category[case.category or "uncategorised"].append(case)
        return {
            "exchanges": len(self.cases) * self.trials,
            "rejected": 0,
            "metrics": {
                name: self.tally(name).summary(version) | {"pass_hat_k": self._pass_hat_k(name)}
                for name, version in self.metric_versions.items()
            },
            "categories": {name: _totals(cases) for name, cases in sorted(by_category.items())},
            "holdout": _totals([case for case in self.cases if case.split == "holdout"]),
            "cases": {case.id: case.outcome for case in self.dev_cases},
            "flaky": [case.id for case in self.dev_cases if case.outcome == "flaky"],
            "flaky_judges": {c.id: c.flaky_judges for c in self.dev_cases if c.flaky_judges},
        }

    def _pass_hat_k(self, metric: str) -> dict[str, float]:
        """The chance that k trials all pass (Yao et al., arXiv:2406.12045)."""
        chances: dict[int, list[float]] = defaultdict(list)
        for tally in (self.tally(metric, [case]) for case in self.cases):
            graded = tally.passed + tally.failed
            for k in range(1, graded + 1):
                chances[k].append(math.comb(tally.passed, k) / math.comb(graded, k))
        return {str(k): round(sum(each) / len(each), 10) for k, each in chances.items()}

    def to_json(self) -> str:
        dumped = self.model_dump(mode="json", exclude_defaults=True, fallback=str)
        # `Exchange` derives its prompt, reply and tool calls from the messages.
        for case, saved in zip(self.cases, dumped["cases"], strict=True):
            for trial, entry in zip(case.trials, saved.get("trials", []), strict=True):
                turns = [
                    x.model_dump(mode="json", exclude_unset=True, fallback=str) for x in trial.turns
                ]
                if turns:
                    entry["turn"] = turns[0]
                if turns[1:]:
                    entry["next_turns"] = turns[1:]
        # Grading it again must see the very text that was graded, so `read_run` undoes this.
        dumped = escapes.marked(dumped)
        return (
            json.dumps(
                {"format_version": self.format_version} | dumped, indent=1, ensure_ascii=False
            )
            + "\n"
        )


def without_context(x: Exchange) -> Exchange:
    kept = ("id", "conversation_id", "messages", "latency_seconds", "usage", "error", "omitted")
    return Exchange(**{name: getattr(x, name) for name in kept if getattr(x, name) is not None})


def case_hash(case: Case) -> str:
    """A hash of what the case asks and expects, ignoring its status and split."""
    content = case.model_dump(mode="json", exclude_defaults=True, exclude={"status", "split"})
    return digest("case", jsontext.dumps(content, sort_keys=True)).hex()[:16]


def read_run(path: Path) -> Run:
    try:
        data = jsontext.loads(path.read_text(encoding="utf-8-sig"))
        if (version := data["format_version"]) > FORMAT_VERSION:
            raise EvaltapError(f"{path} has the format {version}, from a newer evaltap; upgrade")
        return Run.model_validate(escapes.restored(data))
    except OSError as error:
        raise EvaltapError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise EvaltapError(f"{path}: `{dotted(problem['loc'])}`: {problem['msg']}") from None
    except (ValueError, KeyError, TypeError):
        raise EvaltapError(f"{path} is not a run; `evaltap eval --out FILE` writes one") from None


def _totals(cases: list[CaseResult]) -> dict[str, int]:
    return {"cases": len(cases), "passed": sum(case.outcome == "pass" for case in cases)}
