"""Where each convention keeps the text of a span."""

import re
from collections import defaultdict
from typing import Any

from evaltap import jsontext
from evaltap.formats import bodies, notes
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.chat import are_read, read_message
from evaltap.formats.details import first
from evaltap.formats.parts import read_result
from evaltap.formats.shortcut import usual_messages
from evaltap.formats.traces import payloads
from evaltap.messages import Message, as_text

CAPTURE_SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
FAILED = "it failed"
"""The error of a span that gives no cause."""
_ADK = "gcp.vertex.agent"
_INPUTS, _OUTPUTS = "gen_ai.input.messages", "gen_ai.output.messages"
JSON_KEYS = (
    _INPUTS,
    _OUTPUTS,
    f"{_ADK}.llm_request",
    f"{_ADK}.llm_response",
)

Events = list[tuple[str, Record]]
Sides = tuple[list[Message], list[Message]]

_OTHER_ROLES = {"tool-call": "assistant", "tool-response": "tool", "agent": "assistant"}
_BLOCK_KEYS = {"text", "type", "toolUse", "toolResult", "json", "reasoningContent", "image"}
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.message",
    "input.value",
    f"{_ADK}.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
)
_RESULT_KEYS = (
    "gen_ai.tool.call.result",
    "gen_ai.choice",
    "output.value",
    f"{_ADK}.tool_response",
    "tool_response",
    "traceloop.entity.output",
)


def decoded(attributes: Record) -> Record:
    """The attributes that hold JSON, decoded. One that is still text has been cut short."""
    # ADK's outputs may hold thoughts that are not marked as such.
    direct = (_INPUTS,) if f"{_ADK}.event_id" in attributes else (_INPUTS, _OUTPUTS)
    return {
        key: (key in direct and usual_messages(attributes[key])) or jsontext.parsed(attributes[key])
        for key in attributes.keys() & JSON_KEYS
    }


def of_conversation(attributes: Record, events: Events, is_model: bool) -> Sides:
    """The messages in and out, from the first convention that has any."""
    for read in (_current, _indexed, _span_events, _adk):
        inputs, outputs = read(attributes, events)
        if inputs or outputs:
            break
    if not inputs:
        given = first(attributes, "input.value", "traceloop.entity.input")
        inputs = payloads.heard(given, by_model=is_model)
    if not outputs:
        returned = first(attributes, "output.value", "final_result", "traceloop.entity.output")
        outputs = payloads.said(returned, by_model=is_model)
    instructions = first(attributes, "gen_ai.system_instructions", "system_prompt")
    if instructions and inputs and inputs[0].role != "system":
        inputs = _read([{"role": "system", "content": _blocks(instructions)}]) + inputs
    return inputs, [m for m in outputs if m.content or m.tool_calls or m.role == "tool"]


def _read(logged: Any, default_role: str = "user") -> list[Message]:
    if isinstance(logged, list) and are_read(logged):
        return logged
    messages: list[Message] = []
    for each in jsontext.parsed(logged) or ():
        if not (role := each.get("role")) or role in _OTHER_ROLES:
            each = each | {"role": _OTHER_ROLES.get(role, default_role)}
        messages += read_message(each)
    return messages


def _current(attributes: Record, events: Events) -> Sides:
    outputs = jsontext.parsed(attributes.get(_OUTPUTS)) or ()
    if attributes.get("gen_ai.usage.reasoning.output_tokens") and f"{_ADK}.event_id" in attributes:
        outputs = [_without_unmarked_thoughts(message) for message in outputs]
    return _read(attributes.get(_INPUTS)), _read(outputs, "assistant")


def _without_unmarked_thoughts(message: Record) -> Record:
    """By default ADK logs thoughts as text parts, before the one that the user saw."""
    parts = message.get("parts") or []
    if any(part.get("type") == "reasoning" for part in parts):
        return message
    thoughts = [place for place, part in enumerate(parts) if part.get("type") == "text"][:-1]
    return message | {"parts": [p for place, p in enumerate(parts) if place not in thoughts]}


def _indexed(attributes: Record, events: Events) -> Sides:
    """Older OpenLLMetry and OpenInference both flatten lists into numbered keys."""

    def side(*prefixes: str) -> list[Record]:
        messages = next(filter(None, (_numbered(attributes, prefix) for prefix in prefixes)), [])
        return list(map(_unflattened, messages))

    inputs = _read(side("gen_ai.prompt", "llm.input_messages"))
    return inputs, _read(side("gen_ai.completion", "llm.output_messages"), "assistant")


def _unflattened(flat: Record) -> Record:
    lists = ("contents.", "content.", "tool_calls.", "function_call")
    message = {key: value for key, value in flat.items() if not key.startswith(lists)}
    # The Claude Agent SDK's instrumentation numbers bare texts.
    texts = {f"{key}.text" if key[-1].isdigit() else key: text for key, text in flat.items()}
    if parts := _numbered(flat, "contents") or _numbered(texts, "content"):
        message["content"] = parts
    elif "content" in message:
        message["content"] = _blocks(message["content"])
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _numbered(flat, "tool_calls")
    ]
    if name := first(flat, "function_call_name", "function_call.name"):
        arguments = first(flat, "function_call_arguments_json", "function_call.arguments")
        calls = calls or [{"name": name, "arguments": arguments}]
    if message.keys() == {"role"} and message["role"] == "user":
        raise PassedOver("a message from the user has a role and no content")
    for key in message:
        if re.search(r"\.\d", key):  # some other list
            notes.unread("key", key)
    return message | {"tool_calls": calls} if calls else message


def _numbered(attributes: Record, prefix: str) -> list[Record]:
    pattern = re.compile(
        rf"{re.escape(prefix)}\.(\d+)\.(?:(?:message(?:_content)?|tool_call)\.)?(.+)"
    )
    items: dict[int, Record] = defaultdict(dict)
    for key, value in attributes.items():
        if found := pattern.fullmatch(key):
            items[int(found[1])][found[2]] = value
    return [items[number] for number in sorted(items)]


def _span_events(attributes: Record, events: Events) -> Sides:
    """The conventions before 1.37: Strands' default, and log records."""
    inputs, outputs = [], []
    for name, body in events:
        if found := re.fullmatch(r"gen_ai\.(system|user|assistant|tool)\.message", name):
            known = {"role": found[1], "content": _blocks(body.get("content"))}
            inputs.append({"tool_call_id": body.get("id")} | body | known)
        elif name == "gen_ai.choice":
            said = body.get("message")
            outputs.append(said if isinstance(said, dict) else {"content": _blocks(said)})
    return _read(inputs), _read(outputs, "assistant")


def _adk(attributes: Record, events: Events) -> Sides:
    request = jsontext.parsed(attributes.get(f"{_ADK}.llm_request")) or {}
    answer = bodies.read_response(attributes.get(f"{_ADK}.llm_response"))
    return bodies.read_request(request), answer.messages


def _blocks(content: Any) -> Any:
    """A JSON string of content blocks as those blocks. Other JSON is somebody's text."""
    blocks = jsontext.parsed(content)
    if isinstance(blocks, list) and all(
        isinstance(b, dict) and b.keys() & _BLOCK_KEYS for b in blocks
    ):
        return blocks
    return content


def of_tool(attributes: Record, events: Events, error: str | None) -> tuple[Any, list[Message]]:
    """A tool's arguments, and its result if that was logged."""
    by_event = {name: first(body, "content", "message") for name, body in events}
    known = attributes | by_event
    if (arguments := first(known, *_ARGUMENT_KEYS)) is None:
        calls = [call for m in _current(attributes, events)[0] for call in m.tool_calls]
        arguments = calls[0].function.arguments if calls else None
    arguments = payloads.arguments_in(arguments)
    result = first(known, *_RESULT_KEYS) or _numbered(attributes, "retrieval.documents") or None
    if result is None or (result == "{}" and f"{_ADK}.tool_response" in attributes):
        results = [m for m in _current(attributes, events)[1] if m.role == "tool"]
        result = results[0].content if results else None
    if result is None and not error:
        return arguments, []
    flagged = error == FAILED and as_text(result)
    result, failed = payloads.result_in(result)
    return arguments, [read_result(result, None, None, flagged or error or failed)]
