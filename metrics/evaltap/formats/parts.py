"""The parts of a message: text, a tool request or a tool result, as each provider spells it."""

from typing import Any

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import PassedOver
from evaltap.formats.details import failure_of_a_tool, first, read_error
from evaltap.formats.leftovers import content_of, note_calls
from evaltap.messages import Message, ToolRequest, tool_request, tool_result

Read = str | ToolRequest | Message

HIDDEN = (
    *(
        "think",
        "ghost_snapshot",
        "thinking",
        "redacted_thinking",
        "reasoning",
        "reasoning_text",
        "reasoning_content",
    ),
    *("item_reference", "mcp_list_tools", "compaction", "container_upload"),
)
_TEXTS = ("text", "input_text", "output_text", "refusal")
_MEDIA = (
    *("image", "image_url", "image_file", "input_image", "output_image", "video", "video_url"),
    *("audio", "audio_url", "input_audio", "output_audio", "file", "file_url", "input_file"),
    *("document", "search_result", "text-plain", "blob", "uri", "binary", "media", "attachment"),
)
_MEDIA_KEYS = (
    *("inlineData", "inline_data", "fileData", "file_data", "searchResult"),
    *("image", "document", "video", "audio"),
)
_CLIENT_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "_call_output", "_call_response")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")


def read_part(part: Any) -> list[Read]:
    if isinstance(part, list):
        return [read for inner in part for read in read_part(inner)]
    if not isinstance(part, dict):
        return [] if part is None else [part if isinstance(part, str) else jsontext.dumps(part)]
    kind = part.get("type")
    return _typed(kind, part) if isinstance(kind, str) else _keyed(part)


def is_part(value: dict[str, Any]) -> bool:
    """As opposed to some JSON that was the whole of a prompt or a reply."""
    with notes.Notes(()) as noted:
        read_part(value)
    return not noted.unread


def is_result(part: Any) -> bool:
    return isinstance(part, dict) and (
        str(part.get("type")).endswith(_RESULTS) or any(map(part.get, _RESULT_KEYS))
    )


def _typed(kind: str, part: dict[str, Any]) -> list[Read]:
    """OpenAI, Anthropic and OpenTelemetry name a part's kind in `type`."""
    if kind in HIDDEN or notes.is_ignored(kind):
        return []
    if kind in _TEXTS:
        note_calls(part, ("type", "text", "content"))
        text = content_of(part, "text", "content", "refusal") or ""
        return read_part(text.get("value", text) if isinstance(text, dict) else text)
    call_id = first(part, "call_id", "tool_use_id", "tool_call_id", "approval_request_id", "id")
    if kind == "mcp_approval_request":
        return [tool_request(kind, {key: part.get(key) for key in ("name", "arguments")}, call_id)]
    if kind == "mcp_approval_response":
        return [read_result({"approve": part.get("approve")}, call_id, None)]
    if kind.endswith(_RESULTS):
        key = next((k for k in ("content", "output", "response", "result", kind) if k in part), "")
        result = part[key] if key else content_of(part)
        failed = failure_of_a_tool(part) or (
            isinstance(result, dict) and str(result.get("type")).endswith("_error")
        )
        return [read_result(result, call_id, part.get("name"), failed)]
    if isinstance(both := part.get("tool_call"), dict) and "output" in both:  # LibreChat's
        return [*read_call(both), read_result(both["output"], both.get("id"), None)]
    if kind in _CLIENT_CALLS and not isinstance(part.get(kind), dict):
        return read_call(part, call_id)
    if kind.endswith(("tool_use", "_call")):
        arguments = first(part, "input", "arguments", "args", "action", "queries", "code", kind)
        request = tool_request(part.get("name") or kind.removesuffix("_call"), arguments, call_id)
        if "call_id" in part or kind.endswith(_CLIENT_CALLS):
            return [request]
        # The Responses API ran this tool itself, and logs call and result as one item.
        result = first(part, "output", "outputs", "results", "result")
        error = read_error(part.get("error")) or part.get("status") == "failed"
        return [request, read_result(result, call_id, None, error)]
    audio = part.get(kind) if isinstance(part.get(kind), dict) else part
    if "audio" in kind and isinstance(audio, dict) and (spoken := audio.get("transcript")):
        return read_part(spoken)
    if kind not in _MEDIA:
        notes.unread("part type", kind)
    return [f"[{kind}]"]


def read_call(call: Any, call_id: Any = None) -> list[Read]:
    """A call's name and arguments, side by side or under `function`."""
    if not isinstance(call, dict):
        return [tool_request(call)]
    inner = call.get("function") or call.get("custom")
    body = inner if isinstance(inner, dict) else call
    name = first(body, "name", "tool", "tool_name", "toolName", "function_name", "function")
    if not isinstance(name, str):
        if not notes.are_taken():
            raise PassedOver("a tool call has no name")
        notes.unread("key", next((key for key in body if key not in ("id", "type")), "name"))
        return []
    beside_name = {key: value for key, value in body.items() if value is not name}
    arguments = content_of(
        beside_name,
        *("arguments", "args", "input", "tool_input", "parameters", "params"),
        *("input_parameters", "inputParameters"),
    )
    return [
        tool_request(name, arguments, call_id or first(call, "id", "toolUseId", "tool_call_id"))
    ]


def _keyed(part: dict[str, Any]) -> list[Read]:
    """Gemini and Bedrock put a part's content under a key that names its kind."""
    if call := first(part, "functionCall", "function_call", "toolUse"):
        return read_call(call)
    if answer := first(part, "functionResponse", "function_response"):
        result = content_of(answer, "response", "parts")
        return [read_result(result, answer.get("id"), answer.get("name"))]
    if answer := part.get("toolResult"):
        failed = answer.get("status") == "error"
        return [read_result(content_of(answer, "content"), answer.get("toolUseId"), None, failed)]
    if code := first(part, "executableCode", "executable_code"):
        return [tool_request("code_execution", code)]
    if ran := first(part, "codeExecutionResult", "code_execution_result"):
        failed = ran.get("outcome") not in (None, "OUTCOME_OK")
        return [read_result(ran.get("output"), None, "code_execution", failed)]
    if part.get("thought") or "reasoningContent" in part:
        return []
    if part.get("text") is not None:
        note_calls(part, ("text",))
        return read_part(part["text"])
    if wrapped := first(part, "guardContent", "citationsContent"):
        return read_part(wrapped.get("content") or wrapped)
    if any(part.get(key) for key in _MEDIA_KEYS):
        return ["[attachment]"]
    bookkeeping = {"thoughtSignature", "thought_signature", "cachePoint"}
    left = [k for k in part if part[k] and k not in bookkeeping and not notes.is_ignored(k)]
    for key in left:
        notes.unread("key", key)
    return [jsontext.dumps(part)] if left else []


def read_result(result: Any, call_id: Any, name: Any, error: str | bool | None = None) -> Message:
    """A tool's message. `error` may be just a flag, in which case the result says what failed."""
    result = _unwrapped(result)
    if not error and isinstance(result, dict) and result.keys() == {"error"}:
        error = read_error(result["error"])  # how Gemini asks for a failure to be reported
    if error is True:
        error = (result if isinstance(result, str) else jsontext.dumps(result)) or "the tool failed"
    return tool_result(result, id=call_id, name=name, error=error or None)


def _unwrapped(result: Any) -> Any:
    """A result that is only content blocks, as the text or the JSON in them."""
    if not (isinstance(result, list) and result and all(isinstance(b, dict) for b in result)):
        return result
    if len(result) == 1 and result[0].keys() == {"json"}:
        return result[0]["json"]
    if all(block.keys() == {"text"} or block.get("type") in _TEXTS for block in result):
        return "\n".join(str(first(block, "text", "content") or "") for block in result)
    return result
