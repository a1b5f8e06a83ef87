"""ADK's `agent_events` table, from the BigQuery Agent Analytics plugin of 1.21 and later."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.formats.amounts import read_amount
from evaltap.formats.base import Filtered, Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.details import filled, first
from evaltap.formats.leftovers import content_of
from evaltap.formats.parts import read_result
from evaltap.formats.times import read_time
from evaltap.formats.usage import read_usage, total_usage
from evaltap.hashing import digest
from evaltap.messages import Message, as_text, tool_request

_CLOSING = ("INVOCATION_COMPLETED", "INVOCATION_ERROR")
_FAILURES = ("INVOCATION_ERROR", "AGENT_ERROR", "LLM_ERROR")
_TOOL_ENDS = ("TOOL_COMPLETED", "TOOL_ERROR")
_GRADED = ("USER_MESSAGE_RECEIVED", "TOOL_STARTING", *_TOOL_ENDS, "AGENT_RESPONSE")
"""The events whose content metrics see, in the order that breaks ties in time."""
_CONTEXT = ("AGENT_STARTING", "LLM_REQUEST", "LLM_RESPONSE", "TOOL_PAUSED", *_CLOSING, *_FAILURES)
_PLACEHOLDER = re.compile(
    r"\[(FORMATT\w+[ _]FAILED|CONTENT_PARSE_FAILED|UPLOAD FAILED|REDACTED_SENS)"
)


class Event(msgspec.Struct, omit_defaults=True):
    kind: str
    span: str | None = None
    text: str | None = None
    tool: str | None = None
    arguments: Any = None
    result: Any = None
    requested: list[str] = []
    """The tools that a model's response asks for."""
    error: str | None = None
    omitted: str | None = None
    usage: Record | None = None
    seconds: float | None = None
    labels: Record = {}


def _read(record: Record) -> Iterator[Piece]:
    kind = record["event_type"]
    attributes = jsontext.parsed(record.get("attributes")) or {}
    if (attributes.get("adk") or {}).get("parent_session_id"):
        raise Filtered("it is from an agent that ran as another's tool")
    if kind not in (*_GRADED, *_CONTEXT) and not kind.startswith("HITL_"):
        raise Filtered(f"{kind} events are not needed")
    if "content" not in record and kind in _GRADED:
        raise PassedOver(
            "the plugin logged no content: take `content` out of its `payload_column_denylist`"
        )
    session, time = record.get("session_id"), read_time(record.get("timestamp"))
    data = msgspec.to_builtins(_event(kind, record, attributes))
    name = record.get("event_id") or digest("event", str(time), jsontext.dumps(data)).hex()
    yield Piece(f"{session}/{record['invocation_id']}", name, data, time, session)


def _event(kind: str, record: Record, attributes: Record) -> Event:
    logged = jsontext.parsed(record.get("content"))
    if isinstance(logged, str) and logged.startswith(("User Content:", "Tool Name:")):
        raise PassedOver(
            "ADK before 1.21 logs prose, which cannot be read back; upgrade google-adk"
        )
    content = logged if isinstance(logged, dict) else {}
    parts = jsontext.parsed(record.get("content_parts")) or []
    event = Event(kind, record.get("span_id") or None, tool=content.get("tool"))
    if kind in ("TOOL_STARTING", *_TOOL_ENDS):
        content_of(content, "tool")
    event.arguments, event.result = content.get("args"), content.get("result")
    if kind.endswith("_ERROR"):
        event.error = record.get("error_message") or kind
    if kind in _GRADED:
        event.omitted = _omission(record, logged, parts)
    if kind == "USER_MESSAGE_RECEIVED":
        event.text = _user_text(content, parts)
        tags = attributes.get("custom_tags") or {}
        event.labels = filled(agent=attributes.get("root_agent_name") or record.get("agent")) | tags
    elif kind == "AGENT_STARTING" and isinstance(logged, str):
        event.text = logged
    elif kind == "LLM_REQUEST":
        event.text = as_text(content.get("system_prompt")) or None
        event.labels = filled(model=attributes.get("model"))
    elif kind == "LLM_RESPONSE":
        shown = as_text(content.get("response"))
        event.requested = re.findall(r"(?:^| \| )call: ([\w.-]+)(?= \| |$)", shown)
        # Thoughts are logged exactly like visible text, and come before it.
        thought = (attributes.get("usage_metadata") or {}).get("thoughts_token_count")
        event.text = None if event.requested else "".join(_texts(shown)[-1 if thought else 0 :])
        event.usage = read_usage(attributes.get("usage_metadata")) or read_usage(
            content.get("usage")
        )
    elif kind == "AGENT_RESPONSE":
        shown = as_text(content_of(content, "response", "text_summary"))
        event.text = content.get("text_summary") or "".join(_texts(shown)) or shown
    elif kind in _CLOSING:
        milliseconds = (jsontext.parsed(record.get("latency_ms")) or {}).get("total_ms")
        event.seconds = read_amount("latency_ms", milliseconds, per=1000)
    return event


def _texts(shown: str) -> list[str]:
    """The parts of `text: 'a' | text: 'b'`, inside which nothing is escaped."""
    found = re.search(r"(?:^| \| )text: '(.*)'", shown, re.DOTALL)
    return found[1].split("' | text: '") if found else []


def _user_text(content: Record, parts: list[Record]) -> str | None:
    """None where the message only resumes a paused tool."""
    typed = [
        part.get("text") or ""
        for part in parts
        if part.get("mime_type") == "text/plain"
        and not jsontext.parsed(part.get("part_attributes"))
    ]
    if typed:
        return "\n".join(typed)
    summary = content_of(content, "text_summary") or ""
    return None if summary.startswith("Function response: ") else summary


def _omission(record: Record, logged: Any, parts: list[Record]) -> str | None:
    text = as_text(logged)
    if any(
        p.get("storage_mode") == "GCS_REFERENCE" and p.get("mime_type") == "text/plain"
        for p in parts
    ):
        return "ADK offloaded long text to Cloud Storage: unset `gcs_bucket_name` to keep it inline"
    if not text or _PLACEHOLDER.search(text):
        return "ADK did not log the content: check the plugin's `content_formatter`"
    if str(record.get("is_truncated")).lower() == "true" or "...[TRUNCATED]" in text:
        return "ADK truncated or redacted the content: raise the plugin's `max_content_length`"
    return None


def _assemble(pieces: list[Piece]) -> list[Transcript]:
    def order(piece: Piece) -> tuple[Any, int]:
        kind = piece.data["kind"]
        return piece.timestamp, _GRADED.index(kind) if kind in _GRADED else len(_GRADED)

    events = [msgspec.convert(piece.data, Event) for piece in sorted(pieces, key=order)]

    def every(*kinds: str) -> list[Event]:
        return [event for event in events if event.kind in kinds]

    replies = every("AGENT_RESPONSE") or [e for e in every("LLM_RESPONSE")[-1:] if e.text]
    steps, paired = _steps([event for event in events if event not in replies[-1:]])
    openings = every("USER_MESSAGE_RECEIVED")
    prompts = [Message("user", event.text) for event in openings if event.text is not None]
    failures = every("INVOCATION_ERROR") if replies else every(*_FAILURES)
    paused = not replies and any(e.kind.startswith(("HITL_", "TOOL_PAUSED")) for e in events)
    instructions = [e.text for e in (*every("LLM_REQUEST"), *every("AGENT_STARTING")) if e.text]
    details = filled(
        conversation_id=pieces[0].conversation_id,
        timestamp=pieces[0].timestamp,
        system=next(iter(instructions), None),
        labels={name: value for event in events for name, value in event.labels.items()},
        usage=total_usage(_usage_by_call(events)),
        latency_seconds=sum(event.seconds or 0 for event in every(*_CLOSING)) or None,
        error=failures and failures[0].error,
        omitted=next((event.omitted for event in events if event.omitted), None),
        metadata=filled(paused=paused, reply_from=replies and replies[-1].kind),
    )
    requested = {tool for event in events for tool in event.requested}
    complete = paired and requested <= {event.tool for event in events}
    return [
        Transcript(
            prompts[:1]
            + steps
            + [Message("assistant", event.text or "") for event in replies[-1:]],
            details,
            whole=bool(every(*_CLOSING) and openings and complete and not paused),
            ended=paused,
            may_continue=False,
        )
    ]


def _usage_by_call(events: list[Event]) -> Iterable[Record]:
    """A streamed call has a row for each chunk, under one span, and its last has the whole count."""
    return {e.span or place: e.usage for place, e in enumerate(events) if e.usage}.values()


def _steps(events: list[Event]) -> tuple[list[Message], bool]:
    """The tool calls and interim replies, and whether every call has both its rows."""
    messages: list[Message] = []
    running: list[tuple[Event, str]] = []
    paired = True

    def begin(event: Event) -> None:
        running.append((event, call_id := f"call_{len(messages)}"))
        messages.append(
            Message("assistant", "", [tool_request(event.tool, event.arguments, call_id)])
        )

    for event in events:
        if event.kind == "AGENT_RESPONSE":
            messages.append(Message("assistant", event.text or ""))
        elif event.kind == "TOOL_STARTING":
            begin(event)
        elif event.kind in _TOOL_ENDS:
            if all(start.tool != event.tool for start, _ in running):
                paired = False
                begin(event)
            same_tool = [call for call in running if call[0].tool == event.tool]
            call = next((call for call in same_tool if call[0].span == event.span), same_tool[0])
            running.remove(call)
            messages.append(read_result(event.result, call[1], event.tool, event.error))
    return messages, paired and not running


ADK_EVENTS = Format(
    "adk_events",
    recognises=lambda record: "event_type" in record and bool(first(record, "invocation_id")),
    read=_read,
    columns=(
        *("event_type", "timestamp", "event_id", "agent", "session_id", "invocation_id", "span_id"),
        *("content", "content_parts", "attributes", "latency_ms", "error_message", "is_truncated"),
    ),
    assemble=_assemble,
)
