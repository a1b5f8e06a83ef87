"""Join a streamed response into the body that the same call would have given unstreamed."""

from collections import defaultdict
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import PassedOver, Record

CUT_OFF = {"message": "the stream ended before the reply was finished"}


def whole_body(logged: Any) -> Any:
    """From an object, its JSON, a list of chunks, or the text of server-sent events."""
    logged = jsontext.parsed(logged)
    is_events = isinstance(logged, str) and logged.lstrip().startswith(
        ("data:", "event:", ":", "{")
    )
    if not (is_events or isinstance(logged, list)):
        return logged
    chunks = [chunk for item in ([logged] if is_events else logged) for chunk in _chunks(item)]
    if not chunks:
        return None
    if len(chunks) == 1 and not _is_chunk(chunks[0]):
        return chunks[0]
    body = _joiner(chunks)(chunks)
    for chunk in chunks:
        if chunk.get("error") or chunk.get("type") == "error":
            body["error"] = chunk.get("error") or chunk
    return body


def _chunks(item: Any) -> list[Record]:
    item = jsontext.parsed(item)
    if isinstance(item, str):
        # Not splitlines: it also splits on characters that JSON leaves unescaped.
        found = [jsontext.parsed(line.removeprefix("data:")) for line in item.split("\n")]
    else:
        found = item if isinstance(item, list) else [item]
    return [chunk for chunk in found if isinstance(chunk, dict)]


def _is_chunk(chunk: Record) -> bool:
    kind = str(chunk.get("type"))
    has_delta = any("delta" in choice for choice in chunk.get("choices") or ())
    return has_delta or kind.startswith(("response.", "message_"))


def _joiner(chunks: list[Record]) -> Any:
    for chunk in chunks:
        kind = str(chunk.get("type"))
        if "choices" in chunk:
            return _chat
        if kind.startswith("response."):
            return _responses
        if kind.startswith(("message_", "content_block_")):
            return _anthropic
        if chunk.keys() & {"messageStart", "contentBlockStart", "contentBlockDelta"}:
            return _bedrock
        if chunk.keys() & {"candidates", "promptFeedback", "prompt_feedback"}:
            return _gemini
    raise PassedOver("the response is a list, but not of any provider's chunks")


def _filled(values: Record) -> Record:
    return {name: value for name, value in values.items() if value}


def _chat(chunks: list[Record]) -> Record:
    body: Record = {}
    texts: list[str] = []
    calls: list[Record] = []
    latest: dict[int | None, Record] = {}
    finish = None
    for chunk in chunks:
        body |= _filled(chunk)
        for choice in (c for c in chunk.get("choices") or () if not c.get("index")):
            delta = choice.get("delta") or {}
            finish = choice.get("finish_reason") or finish
            texts.append(delta.get("content") or delta.get("refusal") or "")
            legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
            for call in delta.get("tool_calls") or legacy:
                function = call.get("function") or {}
                joined = latest.get(call.get("index"))
                if joined is None or _begins_another(joined, call.get("id"), function):
                    joined = next((c for c in calls if c.get("id", "") == call.get("id")), None)
                    if joined is None or _begins_another(joined, None, function):
                        calls.append(joined := {"name": "", "arguments": ""})
                    latest[call.get("index")] = joined
                joined |= _filled({"id": call.get("id"), "name": function.get("name")})
                joined["arguments"] += function.get("arguments") or ""
    message = {"role": "assistant", "content": texts, "tool_calls": calls}
    body["choices"] = [{"message": message, "finish_reason": finish}]
    return body if finish else body | {"error": CUT_OFF}


def _begins_another(call: Record, id: Any, function: Record) -> bool:
    """Some servers give parallel calls no index, or the same one, and some give them no id."""
    if id and call.get("id") and id != call["id"]:
        return bool(function.get("name"))
    is_complete = isinstance(jsontext.parsed(call["arguments"]), dict)
    return bool(function.get("name") and function.get("arguments") and is_complete)


def _responses(chunks: list[Record]) -> Record:
    body: Record = next((c["response"] for c in reversed(chunks) if c.get("response")), {})
    items = [c["item"] for c in chunks if c.get("type") == "response.output_item.done"]
    text = "".join(c["delta"] for c in chunks if c.get("type") == "response.output_text.delta")
    output = body.get("output") or items or [{"role": "assistant", "content": text}]
    running = body.get("status") in (None, "queued", "in_progress")
    return {**body, "output": output, **({"error": CUT_OFF} if running else {})}


def _anthropic(chunks: list[Record]) -> Record:
    body: Record = {}
    blocks: dict[int, Record] = defaultdict(lambda: {"type": "text"})
    for chunk in chunks:
        delta = chunk.get("delta") or {}
        match chunk.get("type"):
            case "message_start":
                body = dict(chunk["message"])
            case "content_block_start":
                blocks[chunk["index"]] = dict(chunk["content_block"])
            case "content_block_delta" if delta.get("text") or delta.get("partial_json"):
                key, more = ("text", "text") if delta.get("text") else ("input", "partial_json")
                block = blocks[chunk["index"]]
                block[key] = (block.get(key) or "") + delta[more]
            case "message_delta":
                body |= delta | {"usage": body.get("usage", {}) | _filled(chunk.get("usage") or {})}
    body["content"] = list(blocks.values())
    return body if body.get("stop_reason") else body | {"error": CUT_OFF}


def _gemini(chunks: list[Record]) -> Record:
    body: Record = {}
    candidate: Record = {}
    parts: list[Record] = []
    for chunk in chunks:
        body |= _filled(chunk)
        for each in (c for c in chunk.get("candidates") or () if not c.get("index")):
            candidate |= _filled(each)
            parts += (each.get("content") or {}).get("parts") or []
    body["candidates"] = [candidate | {"content": {"role": "model", "parts": parts}}]
    finished = not candidate or candidate.keys() & {"finishReason", "finish_reason"}
    return body if finished else body | {"error": CUT_OFF}


def _bedrock(chunks: list[Record]) -> Record:
    body: Record = {}
    blocks: dict[int, Record] = defaultdict(dict)
    for chunk in chunks:
        body |= chunk.get("messageStop") or chunk.get("metadata") or {}
        event = chunk.get("contentBlockStart") or chunk.get("contentBlockDelta") or {}
        for kind, more in (event.get("start") or event.get("delta") or {}).items():
            block = blocks[event.get("contentBlockIndex", 0)]
            if kind == "toolUse":
                so_far = block.get(kind, {})
                more = so_far | more | {"input": so_far.get("input", "") + more.get("input", "")}
            block[kind] = block.get(kind, "") + more if kind == "text" else more
    body["output"] = {"message": {"role": "assistant", "content": list(blocks.values())}}
    return body if body.get("stopReason") else body | {"error": CUT_OFF}
