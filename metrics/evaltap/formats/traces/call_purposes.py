"""Tell from their content which model calls answer the user, and which prompt each one answers."""

from collections.abc import Iterable
from itertools import pairwise

from evaltap.formats.traces.side_tasks import is_a_verdict, sets_a_side_task
from evaltap.formats.traces.spans import Span

_TELLING = 12
"""A text of fewer characters may be in another by chance."""


def answering_calls(calls: list[Span], agents: list[Span]) -> list[Span]:
    """Without the calls before the first answer, and after the last, that only do a side task."""
    shown = replies_of(agents)
    answering = [
        at
        for at, call in enumerate(calls)
        if _reply(call) in shown or not _is_set_a_side_task(call, calls)
    ]
    calls = calls[answering[0] : answering[-1] + 1] if answering else list(calls)
    while len(calls) > 1 and _checks_the_reply(calls[-1], calls[-2], shown):
        calls.pop()
    while len(calls) > 1 and _is_verdict(calls[0]) and _system(calls[0]) != _system(calls[1]):
        if _reply(calls[0]) in shown:
            break
        calls.pop(0)
    return calls


def replies_of(spans: Iterable[Span]) -> set[str]:
    return set(map(_reply, spans)) - {""}


def is_a_side_call(call: Span, calls: list[Span], shown: set[str]) -> bool:
    """Whether it only checks, names or sums up what another of the calls heard or said."""
    if _reply(call) not in shown and _is_set_a_side_task(call, calls):
        return True
    return _is_verdict(call) and any(
        _system(call) != _system(other)
        and (_ends_on_the_reply(call, other) or _judges_the_text(call, other, calls))
        for other in calls
    )


def _is_set_a_side_task(call: Span, calls: list[Span]) -> bool:
    """Its instructions say so. On its own, such a call is the product, and is graded."""
    if any(message.tool_calls for message in call.outputs):
        return False
    by_system, by_prompt = sets_a_side_task(_system(call)), sets_a_side_task(_prompt(call))
    return (by_system or by_prompt) and any(
        _is_about(call, other)
        and not sets_a_side_task(_system(other))
        and (by_system or _is_prompted_by_code(call, other))
        for other in calls
        if other is not call
    )


def _is_about(call: Span, other: Span) -> bool:
    texts = [text for text in (_prompt(other), _reply(other)) if text]
    return any(text in message.content for text in texts for message in call.inputs)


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


def _judges_the_text(call: Span, other: Span, calls: list[Span]) -> bool:
    """A real reply may be as short as a verdict, so the other call must be one that answers."""
    return (
        _prompt(call) in (_prompt(other), _reply(other))
        and not _is_verdict(other)
        and not _ends_on_the_reply(other, call)
        and not _is_set_a_side_task(other, calls)
    )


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
    return _is_verdict(call) and (reply in _prompt(call) or _ends_on_the_reply(call, earlier))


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
