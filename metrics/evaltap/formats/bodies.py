"""The bodies of one model call, as OpenAI, Anthropic, Gemini and Bedrock have them."""

import re
from dataclasses import dataclass, field
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.chat import are_read, is_message, read_message, read_messages
from evaltap.formats.details import first, read_error
from evaltap.formats.failure_flags import failure_flagged_in, failure_in
from evaltap.formats.leftovers import content_of
from evaltap.formats.placeholders import omission_in
from evaltap.formats.streams import whole_body
from evaltap.formats.usage import read_usage
from evaltap.messages import Message

INPUT_KEYS = ("messages", "contents", "input")

_GEMINI_REASONS = (
    "unspecified stop max_tokens safety recitation other blocklist prohibited_content spii "
    "malformed_function_call"
)
_OPTION_KEYS = ("message", "delta", "content", "finish_reason", "finishReason")
_OUT_OF_ROOM = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")


@dataclass
class Answer:
    messages: list[Message] = field(default_factory=list)
    finish_reason: str | None = None
    error: str | None = None
    usage: Record | None = None
    body: Record = field(default_factory=dict)

    @property
    def model(self) -> Any:
        return first(self.body, "model", "modelVersion", "model_version")

    @property
    def time(self) -> Any:
        return first(self.body, "created", "created_at", "createTime", "create_time") or None


def unwrapped(logged: Any) -> Any:
    """A body, also where it was logged with its HTTP status or headers around it."""
    logged = jsontext.parsed(logged)
    return (
        jsontext.parsed(logged["body"]) if isinstance(logged, dict) and "body" in logged else logged
    )


def read_request(body: Record) -> list[Message]:
    """The system prompt and the conversation."""
    settings = (body.get("config") or {}) | body
    system = first(settings, "system", "instructions", "systemInstruction", "system_instruction")
    sent = jsontext.parsed(first(body, *INPUT_KEYS))
    items = [] if sent is None else sent if isinstance(sent, list) else [sent]
    if not (are_read(items) or all(isinstance(item, dict) for item in items)):
        items = [{"role": "user", "content": first(body, *INPUT_KEYS)}]
    if system is None:
        return read_messages(items)
    system = system if isinstance(system, dict) and "parts" in system else {"content": system}
    opening = read_message(system | {"role": "system"})
    return [message for message in opening if message.content] + read_messages(items)


def is_response(logged: Any) -> bool:
    """Whether it is a provider's body or stream, as opposed to a reply that happens to be JSON."""
    if _failure_around(logged):
        return True
    body = unwrapped(logged)
    if isinstance(body, str):
        return re.match(r"\s*(data: ?\{|event: ?\w+\s+data:)", body) is not None
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return False
    options = body.get("choices") or body.get("candidates")
    option = options[0] if isinstance(options, list) and options else None
    return (
        (isinstance(option, dict) and not option.keys().isdisjoint(_OPTION_KEYS))
        or body.get("object") in ("response", "chat.completion", "chat.completion.chunk")
        or body.get("type") in ("message_start", "response.created")
        or not body.keys().isdisjoint(
            ("stop_reason", "stopReason", "promptFeedback", "done_reason")
        )
    )


def read_response(logged: Any) -> Answer:
    if failure := _failure_around(logged):
        return Answer(error=failure)
    if isinstance(text := unwrapped(logged), str) and omission_in(text):
        return Answer([Message("assistant", text)])  # half a body is not a stream that broke off
    body = whole_body(unwrapped(logged))
    if not body:
        return Answer()
    if isinstance(body, str):
        return Answer([Message("assistant", body)])
    if not isinstance(body, dict):
        raise PassedOver("the response is neither a body nor a stream")
    items, reason = _output(body)
    messages = [message for item in items for message in read_message(item, "assistant")]
    if isinstance(reason, int):  # Vertex's REST transport gives enums by number
        reason = dict(enumerate(_GEMINI_REASONS.split())).get(reason, "other")
    answer = Answer(
        [m for m in messages if m.content or m.tool_calls or m.role == "tool"],
        str(reason).lower() if reason else None,
        usage=read_usage(first(body, "usage", "usageMetadata", "usage_metadata")),
        body=body,
    )
    failure = read_error(first(body, "error", "error_message"))
    answer.error = failure or trouble_in(answer.finish_reason, answer.messages)
    return answer


def _failure_around(logged: Any) -> str | None:
    """What the HTTP status that was logged around a body says, with the body's own error."""
    logged = jsontext.parsed(logged)
    if not (
        isinstance(logged, dict) and "body" in logged and (failure := failure_flagged_in(logged))
    ):
        return None
    body = unwrapped(logged)
    return (isinstance(body, dict) and read_error(body.get("error"))) or failure


def _output(body: Record) -> tuple[list[Record], Any]:
    """The response's messages, in its own dialect, and why it ended."""
    if "choices" in body:
        choice: Record = next(iter(body["choices"] or ()), {})
        said = content_of(choice, "message", "text")
        return [said if isinstance(said, dict) else {"content": said}], choice.get("finish_reason")
    if isinstance(output := body.get("output"), dict):  # Bedrock's Converse
        return [content_of(output, "message") or {}], body.get("stopReason")
    if is_message(body.get("message")):  # Ollama and Cohere
        return [body["message"]], first(body, "done_reason", "finish_reason")
    if isinstance(output := body.get("output"), list):
        return output, (body.get("incomplete_details") or {}).get("reason") or body.get("status")
    feedback = first(body, "promptFeedback", "prompt_feedback") or {}
    if blocked := first(feedback, "blockReason", "block_reason"):
        return [], f"blocked prompt, {blocked}"
    candidate = next(iter(body.get("candidates") or ()), body)
    reason = first(candidate, "finishReason", "finish_reason", "stop_reason")
    is_refusal = not body.keys().isdisjoint(("error", "error_message"))
    content = candidate.get("content") if is_refusal else content_of(candidate, "content")
    if isinstance(content, dict) and not candidate.get("role"):
        return [{"parts": content_of(content, "parts") or []}], reason
    if content is not None:
        return [candidate], reason
    if reason or body.keys() & {"candidates", "usageMetadata", "error", "error_message"}:
        return [], reason
    raise PassedOver(f"the response is no provider's body; its fields are {', '.join(body)}")


def trouble_in(finish_reason: str | None, said: list[Message]) -> str | None:
    """A reply that the token limit cut short is still the reply that the user saw."""
    reason = finish_reason or ""
    if failure := failure_in(reason):
        return failure
    if reason in _OUT_OF_ROOM and not (said and said[-1].content and not said[-1].tool_calls):
        return f"the model ran out of tokens before it replied ({reason})"
    return None
