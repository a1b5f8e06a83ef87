"""Draft the redacted golden case that a failing exchange would become."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import islice

from pydantic import BaseModel, ConfigDict, Field

from evaltap import jsontext
from evaltap.case import Case, CaseTurn, FailedMetric, Origin, readable_case
from evaltap.conversation import each_turn
from evaltap.errors import EvaltapError
from evaltap.exchange import Exchange, Expected
from evaltap.formats.definitions import as_functions, inferred_from
from evaltap.golden.attempts import idleness_of
from evaltap.golden.cases import read_cases
from evaltap.golden.expectations import EXPECTATIONS
from evaltap.golden.inference import expected_from
from evaltap.golden.misspellings import unknown_names
from evaltap.grading import grade
from evaltap.hashing import digest, unit_hash
from evaltap_service.base.errors import FieldError, Unavailable
from evaltap_service.conversations.transcript import MISSING_TEXT, KeptConversation, Turn
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record import activity_counts
from evaltap_service.record.metric_versions import OUTCOME_PREFIX
from evaltap_service.redaction.agent_words import Surroundings, surroundings_in
from evaltap_service.redaction.redactor import Redactor
from evaltap_service.triage import stored_cases
from evaltap_service.triage.candidates import Candidate, short_id
from evaltap_service.triage.first_mistake import turns_to_take_again, user_in
from evaltap_service.triage.passing_traffic import Passed, most_varied_first, passing_traffic
from evaltap_service.workers.tasks import Plan

_TRIES_FOR_A_CASE = 20
_NOTHING_FAILS_IT = (
    "No metric or expectation fails what the agent did here, so the case guards nothing yet. "
    "Add an expectation to its file, or a metric."
)


class Edits(BaseModel):
    """What a person may set before promoting."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    expected: Expected = Field(default_factory=Expected)
    category: str | None = None


@dataclass(frozen=True)
class CaseDraft:
    key: bytes
    """The key of the exchange that the case is made from."""
    case: Case
    warning: str | None

    @property
    def content(self) -> bytes:
        """Equal for exchanges that would make the same case."""
        asked = {"prompt", "history", "system", "recorded_tools"}
        case = readable_case(self.case)  # an older file may have escapes
        inputs = case.model_dump(mode="json", include=asked)
        failed = self.case.origin.failed if self.case.origin else []
        later = (turn.model_dump_json(include=asked) for turn in case.next_turns)
        return digest("case", jsontext.dumps(inputs), *sorted(f.metric for f in failed), *later)


class Drafts:
    def __init__(self, project: Project, store: Store) -> None:
        self._project = project
        self._store = store
        self._pool = project.pool()

    def close(self) -> None:
        self._pool.close()

    def surroundings(self) -> Surroundings:
        with self._store.reading() as connection:
            return surroundings_in(self._project, connection)

    def redactor(
        self, x: Exchange, surroundings: Surroundings | None = None, *, always: bool = False
    ) -> Redactor:
        """A caller that redacts many exchanges reads their `surroundings` once."""
        settings = self._project.settings.redaction
        settings = settings.model_copy(update={"enabled": True}) if always else settings
        function = self._project.code.function(settings.function) if settings.function else None
        return Redactor(x, settings, self._store.id, surroundings or self.surroundings(), function)

    def draft(self, candidate: Candidate, logged: Exchange, edits: Edits) -> CaseDraft:
        redactor = self.redactor(logged)
        x = redactor.exchange()
        metric = candidate.failed[0].metric
        if logged.reply and (edits.expected.reply or "").strip() in {
            logged.reply.strip(),
            x.reply.strip(),
        }:
            raise FieldError(
                "reply", "the expected reply is the one that failed; write what it should be"
            )
        unknown = self._check_typed(edits.expected, logged)
        failed = [
            f.model_copy(update={"reason": redactor.value(f.reason)}) for f in candidate.failed
        ]
        turns = self._turns_for(x, failed)
        attempt = Expected(attempts_task=True)
        own = attempt.model_dump(exclude_defaults=True) | edits.expected.model_dump(
            exclude_unset=True
        )
        expected = [attempt] * (len(turns) - 1) + [Expected(**own)]
        origin = Origin(source=candidate.source, exchange_id=x.id, failed=failed)
        # The file is named after the metric and our own id, never after logged text.
        slug = re.sub("[^a-z0-9]+", "-", metric.lower()).strip("-") or "case"
        case = self._case(f"{slug}-{candidate.id}", logged, x, turns, expected, origin).model_copy(
            # Known to fail, so that promoting breaks nobody's build.
            update={"category": edits.category or metric, "status": "known_failing"}
        )
        return CaseDraft(candidate.key, case, self._warning(candidate, x) or unknown)

    def from_passing_traffic(self, count: int, source: str | None) -> list[CaseDraft]:
        """Fewer if the sample has no more that differ."""
        project = self._project
        golden = read_cases(self._project.golden)
        with self._store.reading() as connection:
            passed, tools = passing_traffic(connection, project.source_names(source))
            contents = stored_cases.contents(connection)
        contents.update(CaseDraft(b"", case, None).content for case in golden)
        ids = {case.id for case in golden}
        drafts, surroundings = list[CaseDraft](), self.surroundings()
        varied = most_varied_first(passed, golden, self._store.id)
        for each in islice(varied, count * _TRIES_FOR_A_CASE):
            draft = self._draft_passing(each, tools, surroundings)
            if draft and draft.content not in contents and draft.case.id not in ids:
                contents.add(draft.content)
                drafts.append(draft)
            if len(drafts) == count:
                break
        if not drafts:
            raise Unavailable(
                "no passing exchange in the sample of conversations would make a new case. "
                + (
                    "`evaltap sweep` adds to the sample, and `evaltap backfill --since 7d` the past"
                    if project.settings.conversations.per_day
                    else "`conversations.per_day` is 0, so none is kept"
                )
            )
        return drafts

    def draft_turn(
        self, conversation: KeptConversation, turn: Turn | None, edits: Edits
    ) -> CaseDraft:
        """Draft the turn; or else the first that failed, or the last. A bad one is a known failure."""
        turn = turn or next((t for t in conversation.readable if t.failed), conversation.turns[-1])
        if (logged := turn.exchange) is None:
            raise EvaltapError(MISSING_TEXT[conversation.missing or "unkept"])
        unknown = self._check_typed(edits.expected, logged)
        typed = edits.expected.model_dump(exclude_defaults=True)
        redactor = self.redactor(logged)
        x = redactor.exchange()
        failed = [
            FailedMetric(metric=v.metric, version=v.version, reason=redactor.value(v.reason))
            for v in turn.failed
        ] + [
            FailedMetric(
                metric=OUTCOME_PREFIX + each.name, version="", reason=redactor.value(each.comment)
            )
            for each in conversation.outcomes
            if each.is_bad
        ]
        if failed and x.reply and edits.expected.reply in (logged.reply.strip(), x.reply.strip()):
            raise FieldError(
                "reply", "the expected reply is the one that failed; write what it should be"
            )
        turns = self._turns_for(x, failed)
        inferred = Expected(attempts_task=True) if failed or typed else expected_from(x)
        expected = Expected(**inferred.model_dump(exclude_defaults=True) | typed)
        origin = Origin(source=conversation.source, exchange_id=x.id, failed=failed)
        kind, status = ("went-badly", "known_failing") if failed else ("passing", "active")
        case = self._case(
            f"{kind}-{short_id(turn.key)}",
            logged,
            x,
            turns,
            [*[inferred] * (len(turns) - 1), expected],
            origin,
        )
        case = case.model_copy(update={"category": edits.category or kind, "status": status})
        is_hollow = (
            failed
            and not turn.failed
            and grade(EXPECTATIONS, x.model_copy(update={"expected": expected})).passed
        )
        return CaseDraft(turn.key, case, _NOTHING_FAILS_IT if is_hollow else unknown)

    def draft_whole(self, conversation: KeptConversation, failed: FailedMetric) -> CaseDraft:
        """An active case with all its turns, for a conversation metric that is to be added."""
        last = conversation.readable[-1]
        logged = last.exchange
        assert logged is not None
        turns = list(each_turn(x := self.redactor(logged).exchange()))
        expected = [Expected(attempts_task=idleness_of(each) is None) for each in turns]
        origin = Origin(source=conversation.source, exchange_id=x.id, failed=[failed])
        id = f"{failed.metric.replace('_', '-')}-{short_id(last.key)}"
        case = self._case(id, logged, x, turns, expected, origin)
        return CaseDraft(last.key, case.model_copy(update={"category": failed.metric}), None)

    def _draft_passing(
        self, passed: Passed, tools: Collection[str], surroundings: Surroundings
    ) -> CaseDraft | None:
        """None if, once it is redacted, today's checks do not pass it."""
        x = self.redactor(passed.exchange, surroundings).exchange()
        expected = expected_from(x, tools)
        outcomes = self._checked(x.model_copy(update={"expected": expected}), self._project.metrics)
        if not {"pass", "skip"}.issuperset(outcomes.values()):
            return None
        origin = Origin(source=passed.source, exchange_id=x.id)
        id = short_id(passed.key)
        case = self._case(f"passing-{id}", passed.exchange, x, [x], [expected], origin)
        return CaseDraft(passed.key, case.model_copy(update={"category": "passing"}), None)

    def _case(
        self,
        id: str,
        logged: Exchange,
        whole: Exchange,
        turns: list[Exchange],
        expected: list[Expected],
        origin: Origin,
    ) -> Case:
        first, *rest = (
            CaseTurn(prompt=x.prompt, expected=wanted, recorded_tools=x.tool_calls)
            for x, wanted in zip(turns, expected, strict=True)
        )
        share = self._project.settings.promotion.holdout
        held_out = unit_hash("holdout", logged.conversation_id or logged.id) < share
        replies = {"reply": turns[-1].reply, "earlier_replies": [x.reply for x in turns[:-1]]}
        case = Case(
            id=id,
            split="holdout" if held_out else "dev",
            **dict(first),
            origin=origin.model_copy(update=replies),
            timestamp=whole.timestamp,
            labels=whole.labels,
            metadata=whole.metadata,
            next_turns=rest,
            history=turns[0].history,
            user=user_in(whole, turns[0]) if origin.failed else None,
            tools=list(as_functions(whole.tools)) or inferred_from(whole.all_tool_calls),
            system=whole.system,
        )
        return readable_case(case)

    def _turns_for(self, x: Exchange, failed: list[FailedMetric]) -> list[Exchange]:
        metrics = [
            self._project.metrics[f.metric] for f in failed if f.metric in self._project.metrics
        ]
        if not (of_the_whole := [metric for metric in metrics if metric.scope == "conversation"]):
            return [x]
        turns = list(each_turn(x))
        if any(metric.sampled for metric in of_the_whole):  # asking a judge where would cost money
            return turns
        needed = [turns_to_take_again(turns, partial(self._fail, m.name)) for m in of_the_whole]
        # A failure of the last turn itself must stay in the case too.
        has_own_failure = len(metrics) > len(of_the_whole)
        end = len(turns) if has_own_failure else max(each.stop for each in needed)
        return turns[min(each.start for each in needed) : end]

    def _fail(self, check: str, ends: list[Exchange]) -> list[bool]:
        results = self._pool.run(Plan(run=(check,)), [*ends])
        return [any(v[1] == "fail" for x in each.exchanges for v in x.verdicts) for each in results]

    def _check_typed(self, expected: Expected, x: Exchange) -> str | None:
        """Refuses a slip in a name. Returns a warning of a tool that is like no known one."""
        _require_possible(expected)
        with self._store.reading() as connection:
            tools = {
                t for each in activity_counts.all_time(connection).values() for t in each.calls
            }
        tools.update(call.name for call in x.all_tool_calls)
        tools.update(tool["function"]["name"] for tool in as_functions(x.tools))
        unknown = list(unknown_names(expected, tools, self._project.source_with_the_agents()))
        if slip := next((each for each in unknown if each.is_a_slip), None):
            raise FieldError(slip.field, slip.message)
        return " ".join(f"In this case, {each.message}" for each in unknown) or None

    def _checked(self, x: Exchange, names: Collection[str]) -> dict[str, str]:
        """The outcome of each of these metrics that is a check."""
        metrics = self._project.metrics
        if not (checks := tuple(n for n in metrics if n in names and not metrics[n].sampled)):
            return {}
        (result,) = self._pool.run(Plan(run=checks), [x])
        return {name: outcome for each in result.exchanges for name, outcome, _, _ in each.verdicts}

    def _warning(self, candidate: Candidate, redacted: Exchange) -> str | None:
        outcomes = self._checked(redacted, {failure.metric for failure in candidate.failed})
        if lost := [name for name, outcome in outcomes.items() if outcome != "fail"]:
            return (
                f"Once redacted, this exchange no longer fails {', '.join(lost)}. The check may "
                "depend on a value that was replaced, or have changed since: edit the case."
            )
        return None


def _require_possible(expected: Expected) -> None:
    needed = {*expected.tools, *(call.name for call in expected.called_with)}
    name = min(needed.intersection(expected.forbidden_tools), default=None)
    if name is not None:
        raise FieldError("forbidden_tools", f"`{name}` cannot be both expected and forbidden")
    if expected.max_steps is not None and expected.max_steps < len(needed):
        raise FieldError("max_steps", f"the tools that must be called take {len(needed)} steps")


def says_the_opposite(case_id: str, draft: CaseDraft) -> bool:
    """Whether one of the two was made when the turn counted as good, and the other when as bad."""
    kinds = {id.rpartition("-")[0] for id in (case_id, draft.case.id)}
    return kinds == {"passing", "went-badly"}
