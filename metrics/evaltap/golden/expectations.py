"""The check that a case's own expectations hold."""

from collections.abc import Iterator, Sequence
from functools import partial

from evaltap import jsontext
from evaltap.definition import Metric
from evaltap.exchange import Exchange, Expected
from evaltap.golden.arguments import paired
from evaltap.golden.attempts import REFUSED, idleness_of
from evaltap.golden.runs import CaseResult, Trial
from evaltap.grading import grade
from evaltap.messages import ToolCall
from evaltap.verdict import Verdict

NO_USER = (
    "its recording ends on a question; set `judge.model` or `eval.user_model` to have that answered"
)
_IF_IT_IS_RIGHT = "If that is the right answer here, take `attempts_task` out of the case"
_SETTLE_IT = (
    "Give the case the `tools` that it needs; or leave it to a judge, with no `attempts_task`"
)


def is_checked(expected: Expected) -> bool:
    asked = expected.tools or expected.called_with or expected.attempts_task
    return bool(asked or expected.forbidden_tools or expected.max_steps is not None)


def broken_so_far(expected: Expected, calls: Sequence[ToolCall]) -> Iterator[str]:
    """What is wrong with these calls, as opposed to what is yet to come."""
    called = {call.name for call in calls}
    yield from (f"called {name}" for name in expected.forbidden_tools if name in called)
    if expected.max_steps is not None and len(calls) > expected.max_steps:
        yield f"{len(calls)} tool calls; the limit is {expected.max_steps}"


def wrong_arguments(expected: Expected, calls: Sequence[ToolCall]) -> Iterator[str]:
    """For the expected calls whose tool was called, but never as they say."""
    for name in dict.fromkeys(each.name for each in expected.called_with):
        given = [call.arguments for call in calls if call.name == name]
        wanted = [each.arguments for each in expected.called_with if each.name == name]
        met = paired(given, wanted)
        for arguments in (each for n, each in enumerate(wanted) if given and n not in met):
            instead = ", ".join(map(jsontext.dumps, given))
            yield f"did not call {name} with {jsontext.dumps(arguments)}, only with {instead:.300}"


def _check(x: Exchange, *, needs_tools: bool = False, is_waiting: bool = False) -> Verdict:
    """`is_waiting` says that the agent has asked something that no user was there to answer."""
    if (expected := x.expected) is None or not is_checked(expected):
        return Verdict.skip()
    names = dict.fromkeys([*expected.tools, *(each.name for each in expected.called_with)])
    missing = [f"did not call {name}" for name in names if not x.called(name)]
    problems = [*wrong_arguments(expected, x.tool_calls), *broken_so_far(expected, x.tool_calls)]
    idleness = idleness_of(x, needs_tools=needs_tools) if expected.attempts_task else None
    if idleness and idleness.is_certain:
        is_refusal = idleness.reason == REFUSED
        problems.append(f"{REFUSED}. {_IF_IT_IS_RIGHT}" if is_refusal else idleness.reason)
    if missing and is_waiting and not problems:
        return Verdict.error(f"{'; '.join(missing)} yet, and {NO_USER}")
    if idleness and not (missing or problems):
        return Verdict.error(f"{idleness.reason}. {_SETTLE_IT}")
    return Verdict(passed=not (missing or problems), reason="; ".join(missing + problems))


EXPECTATIONS = Metric(_check, name="case:expectations", recipe=("expectations", 1))


def has_expectations(case: CaseResult) -> bool:
    of_each_turn = [case.context.get("expected", {}), *case.next_expected]
    return any(is_checked(Expected.model_validate(each)) for each in of_each_turn)


def expectation_verdicts(case: CaseResult, trial: Trial) -> list[Verdict]:
    """One for each turn. What a recorded turn expects may be done in the simulated turns after it."""
    turns = case.exchanges(trial)
    last = (trial.recorded_turns or len(turns)) - 1
    if trial.recorded_turns:
        unused = [Expected.model_validate(each) for each in case.next_expected[last:]]
        turns[last] = _as_one(turns[last:], unused)
    verdicts = []
    for at, x in enumerate(turns):
        is_waiting = trial.is_waiting and at == last
        check = partial(_check, needs_tools=at in case.turns_with_tools, is_waiting=is_waiting)
        verdicts.append(grade(Metric(check, name=EXPECTATIONS.name), x))
    if trial.unmet:
        verdicts[last] = Verdict(False, 0.0, trial.unmet)
    elif trial.unproven and verdicts[last].passed:
        verdicts[last] = Verdict.error(trial.unproven)
    return verdicts


def _as_one(turns: list[Exchange], unused: list[Expected]) -> Exchange:
    own = turns[0].expected or Expected()
    lists = ("tools", "called_with", "forbidden_tools")
    merged = {name: [v for each in (own, *unused) for v in getattr(each, name)] for name in lists}
    calls = [call for x in turns for call in x.tool_calls]
    if unused:  # a limit on one turn's steps says nothing of several
        own = own.model_copy(update={"max_steps": None})
    return turns[0].model_copy(
        update={"tool_calls": calls, "expected": own.model_copy(update=merged)}
    )
