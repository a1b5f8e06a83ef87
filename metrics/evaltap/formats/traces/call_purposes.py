"""Tell from their content which model calls answer the user, and which prompt each one answers."""

from collections.abc import Iterable
from itertools import pairwise

from evaltap.formats.traces.side_tasks import (
    is_a_label,
    is_a_safety_verdict,
    is_a_verdict,
    is_prose,
    sets_a_preparation,
    sets_a_side_task,
)
from evaltap.formats.traces.spans import Span

_TELLING = 12
"""A text of fewer characters may be in another by chance."""


def answering_calls(calls: list[Span], agents: list[Span]) -> list[Span]:
    """Without the calls before an answer, and after the last, that only do a side task."""
    shown = replies_of(agents)
    answering = [at for at, call in enumerate(calls) if not is_a_side_call(call, calls, shown)]
    calls = calls[answering[0] : answering[-1] + 1] if answering else list(calls)
    while len(calls) > 1 and _checks_the_reply(calls[-1], calls[-2], shown):
        calls.pop()
    while len(calls) > 1 and _is_verdict(calls[0]) and _system(calls[0]) != _system(calls[1]):
        if _reply(calls[0]) in shown:
            break
        calls.pop(0)
    return [call for call, then in pairwise(calls) if not _only_precedes(call, then)] + calls[-1:]


def replies_of(spans: Iterable[Span]) -> set[str]:
    return set(map(_reply, spans)) - {""}


def is_a_side_call(call: Span, calls: list[Span], shown: set[str]) -> bool:
    """Whether it only routes, checks, names or sums up what another of the calls heard or said."""
    if _reply(call) in shown or _alone_continues_the_agent(call, calls):
        return False
    return _is_set_a_side_task(call, calls) or any(
        _system(call) != _system(other) and _remarks_on(call, other, calls) for other in calls
    )


def takes_up_the_prompt(call: Span, earlier: list[Span]) -> bool:
    """Whether it is one more stage for the prompt of the earlier calls, as after a router.

    A user who says the same again meets the same instructions again.
    """
    last = earlier[-1]
    if _system(call) in map(_system, earlier) or not _prompt(last):
        return False
    if len({call.conversation, last.conversation} - {None}) > 1:
        return False
    passed_on = [text for text in (_prompt(last), _reply(last)) if text and text in _prompt(call)]
    return _prompt(call) == _prompt(last) or (bool(passed_on) and _prepares(last))


def is_about(call: Span, other: Span) -> bool:
    return _has_heard(call, _prompt(other)) or _has_heard(call, _reply(other))


def _has_heard(call: Span, text: str) -> bool:
    return bool(text) and any(text in message.content for message in call.inputs)


def _alone_continues_the_agent(call: Span, calls: list[Span]) -> bool:
    """It goes on from a tool's result, as after a hand-off, and no other agent's call does."""
    return (
        bool(call.inputs)
        and call.inputs[-1].role == "tool"
        and not any(
            _system(other) != _system(call)
            and other.inputs[-1:] == call.inputs[-1:]
            and not sets_a_side_task(_system(other))
            for other in calls
        )
    )


def _only_precedes(call: Span, following: Span) -> bool:
    """The following call has the prompt itself, and the system prompt and history that count."""
    starts_afresh = bool(following.inputs) and following.inputs[-1].role == "user"
    return (
        starts_afresh
        and _system(call) != _system(following)
        and _prompt(call) == _prompt(following)
        and bool(_reply(call))
    )


def _prepares_for(call: Span, other: Span) -> bool:
    """Where the other call is given only the rewritten prompt, this one holds the user's words."""
    is_rewritten = _prompt(other) == _reply(call) != _prompt(call)
    return _has_heard(call, _prompt(other)) and not (
        is_rewritten or _is_plainly_a_check(other, call)
    )


def _prepares(call: Span) -> bool:
    return sets_a_preparation(_system(call) or _prompt(call))


def _is_set_a_side_task(call: Span, calls: list[Span]) -> bool:
    """The call's instructions name a side task. A lone such call is the product, and is graded."""
    if any(message.tool_calls for message in call.outputs):
        return False
    by_system, by_prompt = sets_a_side_task(_system(call)), sets_a_side_task(_prompt(call))
    return (by_system or by_prompt) and any(
        (_prepares_for(call, other) if _prepares(call) else is_about(call, other))
        and not sets_a_side_task(_system(other))
        and (by_system or _is_prompted_by_code(call, other))
        for other in calls
        if other is not call
    )


def _is_prompted_by_code(call: Span, other: Span) -> bool:
    """A user may ask for a title too, but does so in the conversation and under its instructions."""
    if sets_a_side_task(_prompt(other)):
        return False
    has_history = any(message.role == "assistant" for message in call.inputs)
    return _system(call) != _system(other) or not (has_history or _system(call))


def _ends_on_the_reply(call: Span, other: Span) -> bool:
    last = call.inputs[-1] if call.inputs else None
    return (
        last is not None
        and last.role == "assistant"
        and last.content.strip() == _reply(other) != ""
    )


def _is_plainly_a_check(call: Span, other: Span) -> bool:
    """Whatever the other call was told to do: a router, too, may answer a greeting itself."""
    if _ends_on_the_reply(call, other):
        return _is_verdict(call)
    return is_a_safety_verdict(_reply(call)) and _prompt(call) == _reply(other)


def _remarks_on(call: Span, other: Span, calls: list[Span]) -> bool:
    """A real reply may be as short as a verdict, so the other call must be one that answers."""
    if _is_plainly_a_check(call, other):
        return True
    if _prompt(call) == _prompt(other):
        is_remark = _remarks_on_the_prompt(call, other)
    else:
        is_remark = _prompt(call) == _reply(other) and _is_verdict(call)
    return is_remark and not (
        _is_verdict(other)
        or _prepares(other)
        or _ends_on_the_reply(other, call)
        or _is_set_a_side_task(other, calls)
    )


def _remarks_on_the_prompt(call: Span, other: Span) -> bool:
    """A prompt is checked before or while it is answered. What comes after is usually the answer."""
    said = _reply(call)
    if _is_verdict(call) and (call.start < other.end or is_a_safety_verdict(said)):
        return True
    is_answered = is_prose(_reply(other)) and not _has_heard(call, _reply(other))
    return is_answered and (_is_verdict(call) or is_a_label(said))


def calls_by_prompt(calls: list[Span], agents: list[Span]) -> list[list[Span]]:
    """Steps of one turn quote each other, and the prompt. Turns of one session do not."""
    if len(calls) < 2:
        return [calls]
    prompts = set(map(_prompt, calls))
    if any(agent.inputs and _prompt(agent) not in prompts for agent in agents):
        return [calls]  # the calls have prompts that the agent wrote
    groups = [calls[:1]]
    for earlier, call in pairwise(calls):
        if _is_another_turn(groups[-1][0], earlier, call):
            groups.append([])
        groups[-1].append(call)
    return groups


def _checks_the_reply(call: Span, earlier: Span, shown: set[str]) -> bool:
    reply = _reply(earlier)
    if not reply or _reply(call) in shown or _system(call) == _system(earlier) != "":
        return False
    if reply in shown:
        return bool(_reply(call))
    # A route such as "refund" may well be a word of the user's own prompt.
    is_quoted = (
        reply in _prompt(call) and _prompt(call) != _prompt(earlier) and not _prepares(earlier)
    )
    return _is_verdict(call) and (is_quoted or _ends_on_the_reply(call, earlier))


def _is_another_turn(first: Span, earlier: Span, call: Span) -> bool:
    prompt, reply = _prompt(call), _reply(earlier)
    is_bare = all(message.role in ("system", "user") for message in call.inputs)
    if not (is_bare and prompt and reply) or _system(call) != _system(first):
        return False
    quoted = (text for text in (_prompt(first), reply) if len(text) >= _TELLING)
    return prompt not in (_prompt(first), reply) and not any(text in prompt for text in quoted)


def _is_verdict(call: Span) -> bool:
    return is_a_verdict(_reply(call))


def _system(span: Span) -> str:
    return "".join(message.content for message in span.inputs[:1] if message.role == "system")


def _prompt(span: Span) -> str:
    return next((m.content.strip() for m in reversed(span.inputs) if m.role == "user"), "")


def _reply(span: Span) -> str:
    last = span.outputs[-1] if span.outputs else None
    is_text = last and last.role == "assistant" and not last.tool_calls
    return last.content.strip() if last and is_text else ""
