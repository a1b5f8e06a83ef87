"""Grade kept traffic with a metric as it is now, and store nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evaltap.errors import EvaltapError, suggest
from evaltap.exchange import Exchange
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import USUAL_ANSWER_TOKENS, usual_tokens
from evaltap.stats import Tally
from evaltap.verdict import Outcome, Verdict
from evaltap_service.base.errors import Unavailable
from evaltap_service.conversations import kept_conversations, lookup
from evaltap_service.conversations import ratings as conversations_ratings
from evaltap_service.conversations.ratings import Flag
from evaltap_service.conversations.transcript import KeptConversation, Turn
from evaltap_service.db.store import Store
from evaltap_service.judges.grading_run import Grading, run_checks, run_judges
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.judges.sampled_runner import SampledRunner
from evaltap_service.outcomes.scores import Prediction
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.transcripts import listing

_CONVERSATIONS = 1000
_JUDGED_CONVERSATIONS = 50


class Change(NamedTuple):
    exchange_id: str
    conversation_id: str
    before: Outcome
    after: Outcome
    reason: str


class Failure(NamedTuple):
    exchange_id: str
    conversation_id: str
    reason: str


@dataclass
class TrialResult:
    version: str
    conversations: int
    exchanges: int
    in_sample: Tally = field(default_factory=Tally)
    """The rate is of the uniform sample alone, since the others were picked for how they went."""
    compared: int = 0
    changed: list[Change] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    outcomes: dict[str, Prediction] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return self.in_sample.summary(self.version) | {
            **{name: getattr(self, name) for name in ("conversations", "exchanges", "compared")},
            "changed": [each._asdict() for each in self.changed],
            "failures": [each._asdict() for each in self.failures],
            "outcomes": {name: each.as_json() for name, each in self.outcomes.items()},
        }


class _Task(NamedTuple):
    conversation: KeptConversation
    turn: Turn
    is_whole: bool

    @property
    def exchange(self) -> Exchange:
        x = self.turn.whole if self.is_whole else self.turn.exchange
        assert x is not None
        return x


class Trial:
    def __init__(
        self, project: Project, store: Store, name: str, since: float, limit: int | None
    ) -> None:
        """Take the latest `limit` conversations of each kind: sampled, failing and rated."""
        if name not in project.metrics:
            raise EvaltapError(f"there is no metric `{name}`; {suggest(name, project.metrics)}")
        self._project = project
        self.metric = project.metrics[name]
        limit = limit or (_JUDGED_CONVERSATIONS if self.metric.sampled else _CONVERSATIONS)
        sources = project.sources_running(name) or project.source_names()
        with store.reading() as connection:
            self._sample = kept_conversations.latest_sampled(connection, sources, limit, since)
            self._ratings = {
                n: conversations_ratings.latest(connection, n, sources, since, limit)
                for n in outcome_ids(connection)
            }
            failing = listing.Filter(sources, [name], since, metric=name, verdict="fail")
            keys = [*self._sample, *listing.listed_keys(connection, failing, limit)]
            keys += [each.conversation for ratings in self._ratings.values() for each in ratings]
            self._conversations = lookup.load(connection, list(dict.fromkeys(keys)), [name])
        self._work = [task for each in self._conversations for task in self._tasks_of(each)]
        if not self._work:
            raise Unavailable(
                "no conversation of that time has its text kept; `evaltap sweep` keeps a sample, "
                "and `evaltap grade FILE` grades a log without one"
            )
        self._gradings = [Grading(task.exchange, [self.metric]) for task in self._work]
        with project.pool() as pool:
            run_checks(pool, self._gradings)

    def estimate(self) -> tuple[int, float]:
        """The calls to a judge that are to come, and about what they will cost."""
        waiting = [each.exchange for each in self._gradings if each.waiting]
        if not isinstance(judge := self.metric, Judge):
            return len(waiting), 0
        tokens = sum(usual_tokens(judge.function.question(x)) for x in waiting)
        return len(waiting), self._project.price_of(judge.model).of(
            tokens, USUAL_ANSWER_TOKENS * len(waiting)
        )

    def run(self, budget: RunBudget, progress: Callable[[str], None]) -> TrialResult:
        if any(each.waiting for each in self._gradings):
            self._project.require_judges()
            with closing(SampledRunner(self._project, budget=budget)) as runner:
                run_judges(runner, self._gradings, progress)
        tried = TrialResult(self.metric.version, len(self._conversations), len(self._work))
        sums: dict[bytes, list[float]] = {}
        for conversation, turn, verdict in self._verdicts():
            if conversation.key in self._sample:
                its_sums = sums.setdefault(conversation.key, [0, 0])
                tried.in_sample.add(verdict.outcome, verdict.score, 1, its_sums)
            if verdict.outcome == "error":
                tried.errors.append(f"{turn.id}: {verdict.reason}")
            if verdict.outcome == "fail":
                tried.failures.append(Failure(turn.id, conversation.id, verdict.reason))
            tried.compared += len(turn.verdicts)
            tried.changed += [
                Change(turn.id, conversation.id, before.outcome, verdict.outcome, verdict.reason)
                for before in turn.verdicts
                if before.outcome != verdict.outcome
            ]
        tried.outcomes = self._predictions()
        return tried

    def _verdicts(self) -> Iterator[tuple[KeptConversation, Turn, Verdict]]:
        for task, grading in zip(self._work, self._gradings, strict=True):
            yield task.conversation, task.turn, grading.verdicts[self.metric.name]

    def _predictions(self) -> dict[str, Prediction]:
        """How well the new verdicts predict each outcome, in conversations that are kept whole."""
        failed: dict[bytes, bool] = {}
        for conversation, _, verdict in self._verdicts():
            outcome = verdict.outcome
            if outcome != "error" and not conversation.missing:
                failed[conversation.key] = failed.get(conversation.key, False) or outcome == "fail"
        predictions = {}
        for name, ratings in self._ratings.items():
            graded = [each for each in ratings if each.conversation in failed]
            if graded:
                predictions[name] = Prediction.of(
                    (each.is_bad, Flag(1, failed[each.conversation]), 1) for each in graded
                )
        return predictions

    def _tasks_of(self, conversation: KeptConversation) -> list[_Task]:
        if self.metric.scope == "conversation":
            return [
                _Task(conversation, turn, True) for turn in conversation.turns[-1:] if turn.node
            ]
        return [_Task(conversation, turn, False) for turn in conversation.readable]
