"""The workload's turns, written as other loggers would write them."""

import csv
import gzip
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from hashlib import md5
from pathlib import Path
from typing import Any

from arro3.io import infer_json_schema, read_json, write_parquet

Record = dict[str, Any]


def _last_turn(record: Record) -> list[Record]:
    messages: list[Record] = record["messages"]
    return messages[max(n for n, m in enumerate(messages) if m["role"] == "user") :]


def provider_bodies(record: Record) -> Iterator[Record]:
    """The turn's last call to Chat Completions."""
    *asked, answer = record["messages"]
    choice = {"index": 0, "message": answer, "finish_reason": "stop"}
    usage = {"prompt_tokens": 3000, "completion_tokens": 80}
    yield {name: record[name] for name in ("id", "conversation_id", "timestamp")} | {
        "request": {"model": "gpt-4o", "messages": asked},
        "response": {"object": "chat.completion", "choices": [choice], "usage": usage},
    }


def _genai_message(message: Record) -> Record:
    if message["role"] == "tool":
        result = {"id": message["tool_call_id"], "response": message["content"]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **result}]}
    calls = message.get("tool_calls") or ()
    parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
    parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in calls]
    return {"role": message["role"], "parts": parts}


def otlp_spans(record: Record) -> Iterator[Record]:
    """One export of a trace: a root, and under it each model call with all that it was sent."""
    start = int(datetime.fromisoformat(record["timestamp"]).timestamp() * 1e9)
    messages = list(map(_genai_message, record["messages"]))

    def span(number: int, attributes: dict[str, str]) -> Record:
        return {
            "traceId": md5(record["id"].encode()).hexdigest(),
            "spanId": f"{number + 1:016x}",
            "parentSpanId": f"{1:016x}" if number else "",
            "name": "chat" if number else "POST /chat",
            "startTimeUnixNano": str(start + number),
            "endTimeUnixNano": str(start + (number + 1 if number else 1000)),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    calls = [
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": record["conversation_id"],
            "gen_ai.input.messages": json.dumps(messages[:n]),
            "gen_ai.output.messages": json.dumps([messages[n]]),
        }
        for n in range(len(messages) - len(_last_turn(record)), len(messages))
        if messages[n]["role"] == "assistant"
    ]
    spans = [span(number, attributes) for number, attributes in enumerate([{}, *calls])]
    yield {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def adk_events(record: Record) -> Iterator[Record]:
    prompt, *steps, reply = _last_turn(record)
    events: list[tuple[str, Any]] = [("USER_MESSAGE_RECEIVED", {"text_summary": prompt["content"]})]
    for step in steps:
        for function in (call["function"] for call in step.get("tool_calls") or ()):
            arguments = json.loads(function["arguments"])
            events.append(("TOOL_STARTING", {"tool": function["name"], "args": arguments}))
        if step["role"] == "tool":
            events.append(("TOOL_COMPLETED", {"tool": step["name"], "result": step["content"]}))
    events.append(("AGENT_RESPONSE", {"response": f"text: '{reply['content']}'"}))
    events.append(("INVOCATION_COMPLETED", None))
    start = datetime.fromisoformat(record["timestamp"]).timestamp()
    for number, (kind, content) in enumerate(events):
        yield {
            "timestamp": start + number / 1e4,
            "event_id": f"{record['id']}-{number}",
            "event_type": kind,
            "agent": "airline",
            "session_id": record["conversation_id"],
            "invocation_id": record["id"],
            "content": content,
        }


def message_events(record: Record) -> Iterator[Record]:
    """A line for each message of the turn, for the mapping of events."""
    start = datetime.fromisoformat(record["timestamp"]).timestamp()
    for number, message in enumerate(_last_turn(record)):
        yield message | {
            "id": f"{record['id']}-{number}",
            "conversation_id": record["conversation_id"],
            "timestamp": start + number / 1e4,
        }


def _records(log: Path) -> Iterator[Record]:
    with log.open("rb") as lines:
        yield from map(json.loads, lines)


def _cells(record: Record) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()}


def as_lines(logger: Callable[[Record], Iterable[Record]]) -> Callable[[Path, Path], None]:
    def write(log: Path, to: Path) -> None:
        with to.open("w") as out:
            out.writelines(json.dumps(each) + "\n" for r in _records(log) for each in logger(r))

    return write


def as_csv(log: Path, to: Path) -> None:
    with to.open("w", newline="") as out:
        writer = csv.DictWriter(out, list(next(_records(log))))
        writer.writeheader()
        writer.writerows(map(_cells, _records(log)))


def as_gzip(log: Path, to: Path) -> None:
    with log.open("rb") as plain, gzip.open(to, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


def as_parquet(log: Path, to: Path) -> None:
    """With the messages as JSON text in one column."""
    as_lines(lambda record: [_cells(record)])(log, rows := to.with_suffix(".rows"))
    schema = infer_json_schema(str(rows), max_records=1)
    write_parquet(
        read_json(str(rows), schema), str(to), compression="snappy", max_row_group_size=1000
    )
    rows.unlink()
