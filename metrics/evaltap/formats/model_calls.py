"""Logs with a record for each model call: bare pairs, LiteLLM's payload and Vertex AI's table."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evaltap import jsontext
from evaltap.formats import bodies
from evaltap.formats.amounts import read_amount
from evaltap.formats.base import Filtered, Format, PassedOver, Record, Transcript
from evaltap.formats.definitions import tools_offered
from evaltap.formats.details import DETAILS, filled, first, read_details
from evaltap.formats.leftovers import note_calls
from evaltap.formats.placeholders import omission_in
from evaltap.formats.plain import with_calls
from evaltap.formats.times import read_time
from evaltap.formats.usage import read_usage
from evaltap.messages import Message, as_text

_CHAT_CALL_TYPES = (
    "completion",
    "responses",
    "anthropic_messages",
    "generate_content",
    "pass_through",
)


def without_conversation(request: Any, call: str = "a call") -> PassedOver:
    """Embeddings and the like are not for grading. Messages that were not found are a loss."""
    if re.search(r'"role\\*":', jsontext.dumps(request)):
        return PassedOver("its request has messages, but not under `messages` or `contents`")
    return Filtered(f"it logs {call} with no conversation in it")


def model_call(
    request: Record, response: Any, details: Record, *, own_conversation_id: bool = True
) -> Transcript:
    """`details` are those that the wrapper gives, which win over the bodies' own."""
    answer = bodies.read_response(response)
    messages = _after_a_prefill(bodies.read_request(request), answer.messages)
    labels = request.get("labels") or {}
    details = (
        filled(
            timestamp=None if "timestamp" in details else read_time(answer.time),
            conversation_id=first(labels, "conversation_id", "session_id"),
            usage=answer.usage,
            tools=tools_offered(request),
            error=answer.error,
            metadata=filled(finish_reason=answer.finish_reason),
        )
        | details
    )
    model = filled(model=answer.model or request.get("model"))
    details["labels"] = model | labels | details.get("labels", {})
    transcript = Transcript(
        messages,
        details,
        # Gemini's calls have no ids until a framework makes some up for the next request.
        reliable_call_ids="contents" not in request,
        interrupted=answer.finish_reason == "pause_turn",
        reliable_conversation_id=own_conversation_id,
        is_one_call=True,
    )
    if "input" in request or answer.body.get("object") == "response":
        asked = {name: value for name, value in request.items() if value is not None}
        return _stateful(transcript, answer.body | asked, answer)
    return transcript


def _stateful(transcript: Transcript, settings: Record, answer: bodies.Answer) -> Transcript:
    """The Responses API keeps the history itself, so a call may need the calls before it."""
    conversation = settings.get("conversation")
    thread = conversation.get("id") if isinstance(conversation, dict) else conversation
    follows = settings.get("previous_response_id")
    if settings.get("store") is False and not (thread or follows):
        return transcript
    opening = next((m for m in transcript.messages if m.role != "system"), None)
    if thread and opening and opening.tool_call_id:
        follows = opening.tool_call_id  # surer than the order of times in whole seconds
    requested = [call.id for message in answer.messages for call in message.tool_calls if thread]
    transcript.known_as = tuple(
        as_text(name) for name in (answer.body.get("id"), *requested) if name
    )
    transcript.follows = as_text(follows) or None
    transcript.details = filled(conversation_id=thread) | transcript.details
    return transcript


def _is_pair(record: Record) -> bool:
    request = record.get("request") and bodies.unwrapped(record["request"])
    answered = "response" in record or bool(record.get("error"))
    return (
        answered and isinstance(request, dict) and not request.keys().isdisjoint(bodies.INPUT_KEYS)
    )


def _read_pair(record: Record) -> Iterator[Transcript]:
    request, details = bodies.unwrapped(record["request"]), read_details(record)
    call = model_call(request, record.get("response"), details)
    call.may_get_an_end = "id" in details
    if record.get("tool_calls"):
        call.messages = with_calls(call.messages, record["tool_calls"])
    called = {each.function.name for message in call.messages for each in message.tool_calls}
    note_calls(record, ("request", "response", "tool_calls"), called)
    yield call


def _read_litellm(record: Record) -> Iterator[Transcript]:
    if not any(kind in str(record["call_type"]) for kind in _CHAT_CALL_TYPES):
        raise Filtered(f"its call_type is {record['call_type']}, which is not a chat")
    start, end = read_time(record.get("startTime")), read_time(record.get("endTime"))
    parameters = jsontext.parsed(record.get("model_parameters")) or {}
    caller = jsontext.parsed(record.get("metadata")) or {}
    call_id = str(record.get("litellm_call_id") or "")[:8]
    details = filled(
        # Neither is unique alone: a retry keeps the call's id, and some servers have one for all.
        id="@".join(filter(None, (str(record.get("id") or ""), call_id))),
        conversation_id=first(record, "session_id", "trace_id"),
        timestamp=start,
        latency_seconds=start and end and (end - start).total_seconds(),
        labels=filled(
            model=record.get("model"),
            model_group=record.get("model_group"),
            team=caller.get("user_api_key_team_alias"),
        ),
        error=record.get("status") == "failure" and (record.get("error_str") or "the call failed"),
    )
    sent = record["messages"]
    if isinstance(sent, str) and (omission := omission_in(sent)):
        raise PassedOver(omission)
    request = parameters | {"messages": sent}
    call = model_call(request, record.get("response"), details, own_conversation_id=False)
    if "usage" not in call.details:  # the response's own has the cached tokens too
        counts = {name: record.get(name) for name in ("prompt_tokens", "completion_tokens")}
        call.details |= filled(usage=read_usage(counts))
    yield call


def _read_vertex(record: Record) -> Iterator[Transcript]:
    def body(side: str) -> Any:
        return jsontext.parsed(record.get(f"full_{side}")) or record.get(f"{side}_payload")

    request = jsontext.parsed(body("request"))
    request = jsontext.parsed(request[0]) if request and isinstance(request, list) else request
    counts_tokens = "count" in str(record.get("api_method")).lower()
    if counts_tokens or not (
        isinstance(request, dict) and request.keys() & {"contents", "messages"}
    ):
        call = record.get("api_method") or "a call"
        raise without_conversation(None if counts_tokens else request, call)
    milliseconds = (jsontext.parsed(record.get("metadata")) or {}).get("request_latency")
    details = filled(
        id=record.get("request_id"),
        timestamp=read_time(record.get("logging_time")),
        latency_seconds=read_amount("request_latency", milliseconds, per=1000),
        labels=filled(model=str(record.get("model") or "").rpartition("/")[2]),
    )
    yield model_call(request, body("response"), details)


PAIR = Format("pair", _is_pair, _read_pair, ("request", "response", "tool_calls", *DETAILS))
LITELLM = Format(
    "litellm",
    recognises=lambda record: (
        "call_type" in record and "messages" in record and "response" in record
    ),
    read=_read_litellm,
    columns=(
        *("call_type", "id", "litellm_call_id", "session_id", "trace_id", "startTime", "endTime"),
        *("messages", "response", "model_parameters", "status", "error_str", "metadata"),
        *("model", "model_group", "prompt_tokens", "completion_tokens"),
    ),
)
VERTEX = Format(
    "vertex",
    recognises=lambda record: "full_request" in record or "request_payload" in record,
    read=_read_vertex,
    columns=(
        *("logging_time", "request_id", "api_method", "model", "metadata"),
        *("full_request", "full_response", "request_payload", "response_payload"),
    ),
)


def _after_a_prefill(asked: list[Message], answered: list[Message]) -> list[Message]:
    """A request may end with the start of the reply, which the model then carries on."""
    if len(asked) < 2 or not answered or (asked[-2].role, asked[-1].role) != ("user", "assistant"):
        return asked + answered
    start, rest = asked[-1], answered[0]
    if start.tool_calls or rest.role != "assistant" or start.content == rest.content:
        return asked + answered
    return [*asked[:-1], replace(rest, content=start.content + rest.content), *answered[1:]]
