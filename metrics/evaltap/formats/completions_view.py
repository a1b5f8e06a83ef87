"""agents-cli's `completions_view`: a row for each part of a message, and a trace for each turn."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.formats.base import Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.chat import read_message
from evaltap.formats.details import filled, first
from evaltap.formats.times import read_time
from evaltap.formats.usage import read_usage, total_usage
from evaltap.messages import Message, tool_calls_in


class Part(msgspec.Struct):
    call: str
    is_output: bool
    place: tuple[int, int]
    role: str
    body: Record
    usage: Record | None
    labels: Record


def _read(record: Record) -> Iterator[Piece]:
    if not record.get("trace"):
        raise PassedOver("it has no `trace`, which is what joins the rows of a turn")
    if first(record, "api_call_id", "span_id") is None:
        raise PassedOver("it has no `span_id`, which is what tells the calls of a turn apart")
    if record.get("tool_name") and not record.get("part_type"):
        raise PassedOver("it names a tool, and has no `part_type`")
    labels = jsontext.parsed(record.get("labels")) or {}  # agent-starter-pack's view has these
    part = Part(
        call=str(first(record, "api_call_id", "span_id")),
        is_output=record["message_type"] == "output",
        place=(int(record.get("message_idx") or 0), int(record.get("part_idx") or 0)),
        role=record.get("role") or "user",
        body={
            "type": record.get("part_type") or "text",
            "content": record.get("content") or None,
            "name": record.get("tool_name"),
            "arguments": jsontext.parsed(record.get("tool_args")),
        },
        usage=read_usage({n: record.get(f"usage_{n}") for n in ("input_tokens", "output_tokens")}),
        labels=filled(
            agent=record.get("agent_name"), service_version=record.get("service_version")
        ),
    )
    if part.body["type"] == "tool_call_response":
        del part.body["content"]
        part.body["response"] = jsontext.parsed(record.get("tool_response"))
    yield Piece(
        turn=record["trace"].rpartition("/")[2],
        id=f"{part.call} {record['message_type']} {part.place}",
        data=msgspec.to_builtins(part),
        timestamp=read_time(record.get("timestamp")),
        conversation_id=record.get("conversation_id") or labels.get("gen_ai.conversation.id"),
    )


def _assemble(pieces: list[Piece]) -> list[Transcript]:
    by_call: dict[str, list[Part]] = defaultdict(list)
    times: dict[str, Any] = {}
    for piece in pieces:
        part = msgspec.convert(piece.data, Part)
        by_call[part.call].append(part)
        times.setdefault(part.call, piece.timestamp)
    calls = sorted(
        (
            sorted(parts, key=lambda part: (part.is_output, part.place))
            for parts in by_call.values()
        ),
        key=lambda parts: (times[parts[0].call], parts[0].place),
    )
    parts = [part for call in calls for part in call]
    # agent-starter-pack's view keeps the assistant's earlier messages among the inputs.
    if any(not part.is_output and part.role == "assistant" for part in parts):
        inputs = {part.place: part for part in parts if not part.is_output}
        parts = [inputs[place] for place in sorted(inputs)] + [p for p in calls[-1] if p.is_output]
    messages = _messages(parts)
    conversation = next((piece.conversation_id for piece in pieces if piece.conversation_id), None)
    details = filled(
        conversation_id=conversation,
        trace_id=pieces[0].turn,
        timestamp=pieces[0].timestamp,
        labels=calls[0][0].labels,
        usage=total_usage(call[-1].usage for call in calls),
    )
    asked = any(message.role == "user" for message in messages)
    paired = len(tool_calls_in(messages)) == sum(message.role == "tool" for message in messages)
    return [Transcript(messages, details, asked and paired, may_continue=False)]


def _messages(parts: list[Part]) -> list[Message]:
    messages: list[Message] = []
    for (_, role, _), grouped in groupby(parts, lambda p: (p.is_output, p.role, p.place[0])):
        messages += read_message({"role": role, "parts": [part.body for part in grouped]})
    return messages


COMPLETIONS_VIEW = Format(
    "completions_view",
    recognises=lambda record: "message_type" in record and "message_idx" in record,
    read=_read,
    columns=(
        *(
            "message_idx",
            "timestamp",
            "trace",
            "span_id",
            "api_call_id",
            "conversation_id",
            "labels",
        ),
        *("message_type", "role", "part_idx", "part_type", "content", "tool_name", "tool_args"),
        *("tool_response", "usage_input_tokens", "usage_output_tokens", "agent_name"),
        "service_version",
    ),
    assemble=_assemble,
)
