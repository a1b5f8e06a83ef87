"""Cut the last turn from a transcript, and decide how it ended."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.exchange import Exchange, details_adapter
from evaltap.formats.base import PassedOver, Transcript
from evaltap.formats.meaning import with_meaning
from evaltap.formats.trace_ids import TraceIds, take_trace_ids
from evaltap.hashing import digest
from evaltap.messages import Message

NEVER_FINISHED = "the turn never finished: no reply was logged"
_TELLING_ID = 10
"""A tool call's id of fewer characters, such as `call_1`, may be that of every conversation."""


@dataclass(frozen=True)
class TurnRules:
    is_dump: bool = False
    """Each record is a whole conversation."""
    final_tools: frozenset[str] = frozenset()
    tool_error_patterns: tuple[re.Pattern[str], ...] = ()


class Turn(msgspec.Struct, gc=False):
    """A record's own turn, with whatever history the record carries."""

    history: list[Message]
    messages: list[Message]
    """With no prompt, they carry on the turn of the record that this one `follows`."""
    details: dict[str, Any]
    """The other fields of its exchange, validated."""
    call_key: str | None = None
    """Shared by the records of one turn in a log of model calls. None where it used no tool."""
    call_ids: tuple[str, ...] = ()
    """The ids of its tool calls and results in order, where they tell one turn from every other."""
    pending: bool = False
    """The turn has no reply yet, and a later record should carry on from here."""
    follows: str | None = None
    known_as: tuple[str, ...] = ()
    reliable_conversation_id: bool = True
    place: str = ""
    """Where it lies in its source, which is its id unless it `has_id`."""
    has_id: bool = True
    is_dated: bool = True
    echoes_history: bool = False
    is_first_turn: bool = False
    """See `Transcript` for both."""
    may_be_retried: bool = False
    """A call to a model failed, and a later record of the conversation may repeat it."""
    is_one_call: bool = False
    """The record's latency and tokens are those of one call to a model, and not of the whole turn."""
    trace: TraceIds | None = None

    @property
    def exchange(self) -> Exchange:
        """As far as this record tells it. Other records may add to its history."""
        return Exchange(history=self.history, messages=self.messages, **self.details)


def started_as(exchange_id: object) -> str:
    """The name by which an end record refers to the start record with the same id."""
    return f"started {exchange_id}"


def last_turn(transcript: Transcript, rules: TurnRules) -> Turn:
    transcript.messages = with_meaning(transcript.messages, transcript.details)
    messages, details = _without_system(transcript)
    for pattern in rules.tool_error_patterns:
        messages = _with_tool_errors(messages, pattern)
    start = _last_prompt(messages, len(messages))
    if start < 0 and (transcript.follows or _call_ids(messages, transcript)):
        return _turn(messages, 0, details, transcript, rules)
    if start < 0 and _is_instructed(transcript, messages):
        messages, start = [Message("user", details["system"]), *messages], 0
        details["system"] = None
    if start < 0:
        raise PassedOver(details.get("omitted") or "it holds no message from the user")
    if rules.is_dump:
        if not details.get("error"):
            messages, start = _without_farewell(messages, start)
        number = sum(message.role == "user" for message in messages)
        details.setdefault("conversation_id", details["id"])
        details["id"] = f"{details['id']}:{number}"
    return _turn(messages, start, details, transcript, rules)


def _last_prompt(messages: list[Message], end: int) -> int:
    """The place of the last prompt before `end`, or -1."""
    place = end - 1
    while place >= 0 and messages[place].role != "user":
        place -= 1
    return place


def _without_farewell(messages: list[Message], start: int) -> tuple[list[Message], int]:
    """In a dump, a last message that nothing answers ("Thanks, bye") is not a turn."""
    end = len(messages)
    while end and messages[end - 1].role == "user":
        end -= 1
    answered = _last_prompt(messages, end)
    return (messages, start) if answered < 0 else (messages[:end], answered)


def _is_instructed(transcript: Transcript, rest: list[Message]) -> bool:
    """In a call with only a system message, that message is the prompt."""
    opening = transcript.messages[: len(transcript.messages) - len(rest)]
    answered = rest[0].role == "assistant" if rest else transcript.details.get("error")
    return bool(answered) and any(message.content for message in opening)


def _without_system(transcript: Transcript) -> tuple[list[Message], dict[str, Any]]:
    """The messages and details, with the opening system messages moved to the details."""
    messages, opening = transcript.messages, 0
    while opening < len(messages) and messages[opening].role == "system":
        opening += 1
    system = "\n\n".join([message.content for message in messages[:opening]])
    return messages[opening:], {"system": system or None, **transcript.details}


def _with_tool_errors(messages: list[Message], pattern: re.Pattern[str]) -> list[Message]:
    return [
        msgspec.structs.replace(message, error=message.content)
        if message.role == "tool" and not message.error and pattern.search(message.content)
        else message
        for message in messages
    ]


def is_over(
    turn: list[Message], details: dict[str, Any], transcript: Transcript, rules: TurnRules
) -> bool:
    """Whether it has a reply, or some other end: an error, a pause or one of the final tools."""
    if transcript.ended or details.get("error"):
        return True
    if turn and turn[-1].role == "assistant" and not turn[-1].tool_calls:
        return not transcript.interrupted
    return ends_on_one_of(rules.final_tools, turn)


def ends_on_one_of(tools: Container[str], turn: list[Message]) -> bool:
    last = next((message for message in reversed(turn) if message.role != "tool"), None)
    if last is None or last.role != "assistant":
        return False
    return any(call.function.name in tools for call in last.tool_calls)


def _turn(
    messages: list[Message],
    start: int,
    details: dict[str, Any],
    transcript: Transcript,
    rules: TurnRules,
) -> Turn:
    own, trace = messages[start:], take_trace_ids(details)
    if unfinished := not is_over(own, details, transcript, rules):
        details["error"] = NEVER_FINISHED
    turn = Turn(
        messages[:start],
        own,
        details_adapter().validate_python(details),
        trace=trace,
        follows=transcript.follows,
        known_as=transcript.known_as,
        echoes_history=transcript.echoes_history,
        is_first_turn=transcript.is_first_turn,
        is_one_call=transcript.is_one_call,
        reliable_conversation_id=transcript.reliable_conversation_id,
        call_ids=_call_ids(own, transcript) if len(own) > 1 and not transcript.follows else (),
    )
    if transcript.is_one_call and details.get("error") and not unfinished:
        turn.may_be_retried = bool(details.get("conversation_id"))
    if not (own and own[0].role == "user"):
        turn.pending = unfinished
        return turn

    first_step = next((m for m in own if m.tool_calls), None) if len(own) > 1 else None
    if not (own[0].content or first_step or _says_anything(turn, unfinished)):
        raise PassedOver("its prompt and its reply are both empty")
    if first_step and transcript.may_continue:
        turn.call_key, turn.pending = _call_key(turn, first_step, transcript), unfinished
    elif unfinished and transcript.may_get_an_end:
        turn.pending = True
        turn.known_as += (started_as(details["id"]),)
    return turn


def _call_ids(messages: list[Message], transcript: Transcript) -> tuple[str, ...]:
    """A long turn's model calls may each keep only its latest steps, and are joined by these."""
    is_reliable = transcript.reliable_call_ids and transcript.reliable_conversation_id
    if not (is_reliable and transcript.may_continue and transcript.details.get("conversation_id")):
        return ()
    ids = [m.tool_calls[0].id if m.tool_calls else m.tool_call_id for m in messages]
    return tuple([id for id in ids if id and len(id) >= _TELLING_ID])


def _says_anything(turn: Turn, unfinished: bool) -> bool:
    x = turn.exchange
    return bool(x.prompt or x.reply or x.omitted or (x.error and not unfinished))


def _call_key(turn: Turn, first_step: Message, transcript: Transcript) -> str:
    """What every model call of the turn repeats: all up to its first tool call."""
    call = first_step.tool_calls[0]
    conversation = transcript.reliable_conversation_id and turn.details.get("conversation_id")
    call_id = (call.id or "") if transcript.reliable_call_ids else ""
    # Only the end of the history, since its start may be trimmed between two calls.
    before = [message.content for message in turn.history[-1:]]
    if not conversation and len(call_id) < _TELLING_ID:  # many say "Yes" to the same question
        before += [message.content for message in turn.history if message.role == "user"][-3:]
    arguments = jsontext.parsed(call.function.arguments or "{}")
    return digest(
        "turn of model calls",
        conversation or "",
        "\0".join(before),
        turn.messages[0].content,
        call.function.name,
        msgspec.json.encode(arguments, order="sorted").decode(),
        call_id,
    ).hex()
