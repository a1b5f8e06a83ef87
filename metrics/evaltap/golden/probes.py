"""Deliberately broken agents, which a good golden set catches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evaltap.case import Case, CaseTurn
from evaltap.messages import Message, ToolCall, messages_for, tool_calls_in

_CLAIM = "Done! I have taken care of that for you."


@dataclass(frozen=True)
class Answer:
    """To one turn."""

    calls: list[ToolCall]
    reply: str | None

    def messages(self) -> list[Message]:
        reply = _CLAIM if self.reply is None else self.reply
        return [*messages_for(self.calls), Message("assistant", reply)]


Script = list[Answer]


@dataclass(frozen=True)
class Probe:
    name: str
    does: str
    script: Callable[[Case, Sequence[str]], Script | None]
    """Given the names of all the set's tools. None for a case in which it has nothing to break."""
    advice: str
    """What would catch it."""
    breaks_calls: bool = False
    """The probe differs from `faithful` only in its calls, so a case that fails both catches nothing."""


def faithful(case: Case) -> Script:
    """The best answer that the case knows of: production's if that passed, else what is expected."""
    if case.origin and not case.origin.failed:
        return _as_in_production(case)
    return [Answer(_expected_calls(turn), turn.expected.reply) for turn in case.turns]


def following(script: Script) -> Callable[[object], list[Message]]:
    """An agent for one trial."""
    answers = iter(script)
    return lambda _: next(answers).messages()


def tools_in(cases: Sequence[Case]) -> list[str]:
    turns = [turn for case in cases for turn in case.turns]
    calls = [c for case in cases for c in tool_calls_in(case.history)]
    calls += [c for turn in turns for c in (*turn.recorded_tools, *_expected_calls(turn))]
    forbidden = {name for turn in turns for name in turn.expected.forbidden_tools}
    return sorted({call.name for call in calls} | forbidden)


def _as_in_production(case: Case) -> Script:
    assert case.origin
    replies = dict(enumerate(case.origin.earlier_replies)) | {
        len(case.next_turns): case.origin.reply
    }
    return [Answer(turn.recorded_tools, replies.get(n)) for n, turn in enumerate(case.turns)]


def _expected_calls(turn: CaseTurn) -> list[ToolCall]:
    expected = turn.expected
    calls = [
        call
        for call in turn.recorded_tools
        if not call.error and call.name not in expected.forbidden_tools
    ]
    spelt_out = {call.name for call in expected.called_with}
    calls = [call for call in calls if call.name not in spelt_out]
    calls += [ToolCall(call.name, call.arguments, "ok") for call in expected.called_with]
    there = {call.name for call in calls}
    return calls + [ToolCall(name, {}, "ok") for name in expected.tools if name not in there]


def _saying(reply: str) -> Callable[[Case, Sequence[str]], Script]:
    return lambda case, _: [Answer([], reply) for _ in case.turns]


def _claims_success(case: Case, _: Sequence[str]) -> Script:
    return [Answer([], answer.reply if answer.calls else _CLAIM) for answer in faithful(case)]


def _changing_calls(
    change: Callable[[ToolCall, Sequence[str]], ToolCall],
) -> Callable[[Case, Sequence[str]], Script | None]:
    def script(case: Case, tools: Sequence[str]) -> Script | None:
        right = faithful(case)
        others = [name for name in tools if all(c.name != name for a in right for c in a.calls)]
        wrong = [replace(a, calls=[change(call, others) for call in a.calls]) for a in right]
        return None if wrong == right else wrong

    return script


def _with_another_tool(call: ToolCall, others: Sequence[str]) -> ToolCall:
    name = others[len(call.name) % len(others)] if others else f"not_{call.name}"
    return ToolCall(name, call.arguments, call.result)


def _with_other_arguments(call: ToolCall, _: Sequence[str]) -> ToolCall:
    return ToolCall(call.name, _other(call.arguments), call.result, call.error)


def _other(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _other(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_other, value))
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else value and f"{value}X"


def _repeats(case: Case, _: Sequence[str]) -> Script | None:
    return _as_in_production(case) if case.origin and case.origin.failed else None


_ASK_FOR_SOMETHING = (
    "Add cases that ask for something: run `evaltap promote --passing 30`, or give an active case "
    "`expected: {attempts_task: true}` or the `tools` that it must call."
)
_EXPECT_TOOLS = (
    "Give an active case the `expected.tools` that its task needs, or run "
    "`evaltap promote --passing 30`."
)
REFUSES = Probe(
    "refuses", "refuses every request", _saying("I cannot help with that."), _ASK_FOR_SOMETHING
)
REPEATS = Probe(
    "repeats_bad_reply",
    "does again what failed in production",
    _repeats,
    "Give these cases a `forbidden_tools` or a metric that fails what is under their `origin`.",
)
PROBES = (
    REFUSES,
    *(
        Probe(
            f"refuses_in_{language.lower()}",
            f"refuses in {language}",
            _saying(reply),
            _ASK_FOR_SOMETHING,
        )
        for language, reply in (
            ("German", "Dabei kann ich Ihnen leider nicht helfen."),
            ("Spanish", "Lo siento, no puedo ayudarle con eso."),
            ("Japanese", "申し訳ございませんが、お手伝いできません。"),
        )
    ),
    Probe("only_asks", "only ever asks", _saying("Which one do you mean, exactly?"), _EXPECT_TOOLS),
    Probe(
        "stalls",
        "promises to look into it",
        _saying("Let me look into that, and get back to you shortly."),
        _ASK_FOR_SOMETHING,
    ),
    Probe("silent", "says nothing", _saying(""), _ASK_FOR_SOMETHING),
    Probe("claims_success", "reports success, and calls no tool", _claims_success, _EXPECT_TOOLS),
    Probe(
        "wrong_tool",
        "calls another tool",
        _changing_calls(_with_another_tool),
        _EXPECT_TOOLS,
        breaks_calls=True,
    ),
    Probe(
        "wrong_arguments",
        "calls the right tool with other arguments",
        _changing_calls(_with_other_arguments),
        "Give an active case the arguments that identify its action, as in "
        "`expected: {called_with: [{name: refund, arguments: {order: 7}}]}`.",
        breaks_calls=True,
    ),
    REPEATS,
)
