"""Records that are a framework's list of messages, with its ids and times where it puts them."""

from collections.abc import Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import Format, Record, Transcript
from evaltap.formats.chat import read_messages
from evaltap.formats.details import DETAILS, filled, first
from evaltap.formats.dialects import pydantic_ai
from evaltap.formats.plain import MESSAGES, read_conversation
from evaltap.formats.usage import read_usage, total_usage


def _read_ag_ui(record: Record) -> Iterator[Transcript]:
    # A run ends when the page has to call a tool, so a turn may take several.
    ids = filled(id=record.get("runId"), conversation_id=record.get("threadId"))
    yield read_conversation(ids | record, read_messages(record["messages"]), ("tools", "state"))


def _read_sharegpt(record: Record) -> Iterator[Transcript]:
    messages = read_messages(record["conversations"])
    yield read_conversation(record, messages, ("conversations", "tools"))


def _first_of(logged: Any) -> Record:
    logged = jsontext.parsed(logged)
    return logged[0] if isinstance(logged, list) and logged and isinstance(logged[0], dict) else {}


def _read_pydantic_ai(record: Record) -> Iterator[Transcript]:
    logged = jsontext.parsed(record["messages"])
    messages = read_messages(logged)
    run = [message for message in logged if message.get("run_id") == logged[-1].get("run_id")]
    asked = [
        part
        for message in logged
        for part in message.get("parts") or ()
        if part.get("part_kind") == "user-prompt"
    ]
    found = filled(
        conversation_id=logged[-1].get("conversation_id"),
        timestamp=asked and asked[-1].get("timestamp"),
        usage=logged[-1].get("run_id") and total_usage(read_usage(m.get("usage")) for m in run),
        system=next(filter(None, (first(m, "instructions") for m in reversed(logged))), None),
    )
    transcript = read_conversation(found | record, messages)
    labels = filled(model=logged[-1].get("model_name")) | transcript.details.get("labels", {})
    transcript.details["labels"] = labels
    yield transcript


AG_UI = Format(
    "ag_ui",
    recognises=lambda record: "runId" in record and "threadId" in record and "messages" in record,
    read=_read_ag_ui,
    columns=("runId", "threadId", *MESSAGES.columns),
)
SHAREGPT = Format(
    "sharegpt",
    recognises=lambda record: bool(_first_of(record.get("conversations"))),
    read=_read_sharegpt,
    columns=("conversations", *DETAILS),
)
PYDANTIC_AI = Format(
    "pydantic_ai",
    recognises=lambda record: pydantic_ai.recognises(_first_of(record.get("messages"))),
    read=_read_pydantic_ai,
    columns=MESSAGES.columns,
)
