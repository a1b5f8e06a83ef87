"""Tell from their content which model calls answer the user, and which prompt each one answers."""

import re
from collections.abc import Iterable
from itertools import pairwise

from evaltap.formats.traces.spans import Span

_VERDICT = re.compile(
    r"(?is)\W*(un)?(safe|allow(ed)?|block(ed)?|approved?|pass(ed)?|fail(ed)?|ok|yes|no|true|false)"
    r"\W*(S\d+\W*)*|\s*\{.{0,300}\b(is_)?(safe|unsafe|flagged|allowed|violat\w+|tripwire\w*)\b.*"
    r'|\s*\{\s*"\w+"\s*:\s*(true|false)\s*\}\s*'
)
_TELLING = 12
"""A text of fewer characters may be in another by chance."""


def answering_calls(calls: list[Span], agents: list[Span]) -> list[Span]:
    """Without the calls before the first answer, and after the last, that only pass a verdict."""
    calls = list(calls)
    shown = {_reply(agent) for agent in agents} - {""}
    while len(calls) > 1 and _checks_the_reply(calls[-1], calls[-2], shown):
        calls.pop()
    while len(calls) > 1 and _is_verdict(calls[0]) and _system(calls[0]) != _system(calls[1]):
        calls.pop(0)
    return calls


def is_only_a_check(call: Span, others: Iterable[Span]) -> bool:
    """Whether it passes a verdict on the prompt or the reply of a call that has other instructions."""
    return (
        call.role == "model"
        and _is_verdict(call)
        and any(
            _prompt(call) in (_prompt(other), _reply(other))
            and _system(call) != _system(other)
            and not _is_verdict(other)
            for other in others
        )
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
    return _is_verdict(call) and reply in _prompt(call)


def _is_another_turn(first: Span, earlier: Span, call: Span) -> bool:
    prompt, reply = _prompt(call), _reply(earlier)
    is_bare = all(message.role in ("system", "user") for message in call.inputs)
    if not (is_bare and prompt and reply) or _system(call) != _system(first):
        return False
    quoted = (text for text in (_prompt(first), reply) if len(text) >= _TELLING)
    return prompt not in (_prompt(first), reply) and not any(text in prompt for text in quoted)


def _is_verdict(call: Span) -> bool:
    return _VERDICT.fullmatch(_reply(call)) is not None


def _system(span: Span) -> str:
    return "".join(message.content for message in span.inputs[:1] if message.role == "system")


def _prompt(span: Span) -> str:
    return next((m.content.strip() for m in reversed(span.inputs) if m.role == "user"), "")


def _reply(span: Span) -> str:
    last = span.outputs[-1] if span.outputs else None
    is_text = last and last.role == "assistant" and not last.tool_calls
    return last.content.strip() if last and is_text else ""
