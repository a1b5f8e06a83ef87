"""One conversation, as each logger would write it."""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zlib import crc32

START = (datetime.now(UTC) - timedelta(hours=2)).replace(microsecond=0)
SYSTEM = "You are a support agent."
# Each turn: the prompt, its tool calls as (name, arguments, result), and the reply.
TURNS = [
    ("Cancel my plan", [("get_offer", {"plan": "pro"}, {"off": 20})], "Here's 20% off | é 中 🙂"),
    ("No thanks", [], "Are you sure?"),
    (
        "Yes",
        [("cancel_plan", {"plan": "pro"}, {"ok": True}), ("refund", {"cents": 5}, {"ok": False})],
        "Cancelled.",
    ),
]
THOUGHT = "Think first."


class Talk(NamedTuple):
    id: str = "s1"
    turns: list = TURNS
    number: int = 0
    """Keeps the ids that loggers make up apart from those of other conversations."""


def at(turn, step=0):
    return START + timedelta(minutes=turn, seconds=step)


def model_calls(talk):
    """Each call as (turn, step, what came before, what it said); an event is (kind, content)."""
    events = []
    for turn, (prompt, tools, reply) in enumerate(talk.turns):
        events.append(("user", prompt))
        for step, (name, arguments, result) in enumerate(tools):
            call = {
                "id": f"call_{talk.number or ''}{turn}{step}",
                "name": name,
                "arguments": arguments,
            }
            yield turn, step, list(events), ("call", call)
            events += [("call", call), ("result", call | {"result": result})]
        yield turn, len(tools), list(events), ("reply", reply)
        events.append(("reply", reply))


def chat_message(kind, content):
    if kind == "call":
        function = {"name": content["name"], "arguments": json.dumps(content["arguments"])}
        call = {"id": content["id"], "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if kind == "result":
        result = json.dumps(content["result"])
        return {"role": "tool", "tool_call_id": content["id"], "content": result}
    return {"role": "user" if kind == "user" else "assistant", "content": content}


def chat_bodies(before, said):
    messages = [{"role": "system", "content": SYSTEM}, *(chat_message(*e) for e in before)]
    finish = "tool_calls" if said[0] == "call" else "stop"
    choice = {"message": chat_message(*said), "finish_reason": finish}
    return {"messages": messages}, {"object": "chat.completion", "choices": [choice]}


def chat_stream(before, said):
    request, response = chat_bodies(before, said)
    (choice,) = response["choices"]
    if said[0] == "call":
        (call,) = choice["message"]["tool_calls"]
        opening = call | {"index": 0, "function": {"name": said[1]["name"], "arguments": ""}}
        parts = [{"index": 0, "function": {"arguments": c}} for c in call["function"]["arguments"]]
        deltas = [{"tool_calls": [part]} for part in (opening, *parts)]
    else:
        deltas = [{"reasoning_content": THOUGHT}, *({"content": letter} for letter in said[1])]
    choices = [{"index": 0, "delta": delta} for delta in ({"role": "assistant"}, *deltas)]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    chunks = [{"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return request, "".join(f"data: {json.dumps(c)}\n\n" for c in chunks) + "data: [DONE]\n\n"


def anthropic_message(kind, content):
    if kind == "call":
        block = {"type": "tool_use", "id": content["id"], "name": content["name"]}
        return {"role": "assistant", "content": [block | {"input": content["arguments"]}]}
    if kind == "result":
        block = {"type": "tool_result", "tool_use_id": content["id"]}
        return {"role": "user", "content": [block | {"content": json.dumps(content["result"])}]}
    if kind == "user":
        return {"role": "user", "content": content}
    blocks = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": content}]
    return {"role": "assistant", "content": blocks}


def anthropic_bodies(before, said):
    stop = "tool_use" if said[0] == "call" else "end_turn"
    request = {"system": SYSTEM, "messages": [anthropic_message(*event) for event in before]}
    return request, anthropic_message(*said) | {"type": "message", "stop_reason": stop}


def anthropic_stream(before, said):
    request, response = anthropic_bodies(before, said)
    empty = response | {"content": [], "stop_reason": None}
    events = [{"type": "message_start", "message": empty}]
    for index, block in enumerate(response["content"]):
        if block["type"] == "tool_use":
            start, text = block | {"input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": letter} for letter in text]
        else:
            kind = block["type"]
            start = block | {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: letter} for letter in block[kind]]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": response["stop_reason"]}})
    return request, [*events, {"type": "message_stop"}]


def gemini_content(kind, content):
    if kind == "call":
        call = {"name": content["name"], "args": content["arguments"]}
        return {"role": "model", "parts": [{"functionCall": call}]}
    if kind == "result":
        result = {"name": content["name"], "response": content["result"]}
        return {"role": "user", "parts": [{"functionResponse": result}]}
    if kind == "user":
        return {"role": "user", "parts": [{"text": content}]}
    return {"role": "model", "parts": [{"thought": True, "text": THOUGHT}, {"text": content}]}


def gemini_bodies(before, said):
    request = {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": [gemini_content(*event) for event in before],
    }
    return request, {"candidates": [{"content": gemini_content(*said), "finishReason": "STOP"}]}


def gemini_stream(before, said):
    request, response = gemini_bodies(before, said)
    if said[0] == "call":
        return request, [response]
    parts = [{"thought": True, "text": THOUGHT}, *({"text": letter} for letter in said[1])]
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    return request, chunks


def responses_item(kind, content):
    if kind == "call":
        arguments = json.dumps(content["arguments"])
        call = {"call_id": content["id"], "name": content["name"], "arguments": arguments}
        return {"type": "function_call", **call}
    if kind == "result":
        output = json.dumps(content["result"])
        return {"type": "function_call_output", "call_id": content["id"], "output": output}
    if kind == "user":
        return {"role": "user", "content": [{"type": "input_text", "text": content}]}
    text = {"type": "output_text", "text": content}
    return {"type": "message", "role": "assistant", "content": [text]}


def response_id(before):
    return f"resp_{len(before)}_{crc32(before[0][1].encode()):x}"


def responses_bodies(before, said):
    """The server keeps the history, so each request holds only what is new."""
    request = {"instructions": SYSTEM, "input": [responses_item(*before[-1])]}
    if len(before) > 1:
        request["previous_response_id"] = response_id(before[:-2])
    output = [{"type": "reasoning", "summary": [{"text": THOUGHT}]}, responses_item(*said)]
    response = {"object": "response", "id": response_id(before), "status": "completed"}
    return request, response | {"output": output}


def responses_stream(before, said):
    request, response = responses_bodies(before, said)
    created = response | {"status": "in_progress", "output": []}
    return request, [
        {"type": "response.created", "response": created},
        {"type": "response.completed", "response": response},
    ]


def pairs(talk, bodies, write=lambda body: body):
    return [
        {
            "id": f"{turn}-{step}",
            "conversation_id": talk.id,
            "timestamp": at(turn, step).isoformat(),
            **dict(zip(("request", "response"), map(write, bodies(before, said)), strict=True)),
        }
        for turn, step, before, said in model_calls(talk)
    ]


def messages(talk):
    return [
        {
            "id": str(turn),
            "conversation_id": talk.id,
            "timestamp": at(turn).isoformat(),
            "messages": [*chat_bodies(before, said)[0]["messages"], chat_message(*said)],
        }
        for turn, _, before, said in model_calls(talk)
        if said[0] == "reply"
    ]


def litellm(talk):
    return [
        {
            "id": pair["id"],
            "trace_id": talk.id,
            "call_type": "acompletion",
            "status": "success",
            "startTime": datetime.fromisoformat(pair["timestamp"]).timestamp(),
            "messages": pair["request"]["messages"],
            "response": pair["response"],
        }
        for pair in pairs(talk, chat_bodies)
    ]


def vertex(talk):
    return [
        {
            "logging_time": pair["timestamp"],
            "request_id": str(4100000000000000000 + number),
            "api_method": "GenerateContent",
            "full_request": pair["request"] | {"labels": {"session_id": talk.id}},
            "full_response": pair["response"],
        }
        for number, pair in enumerate(pairs(talk, gemini_bodies))
    ]


def adk_events(talk):
    rows = []
    for turn, (prompt, tools, reply) in enumerate(talk.turns):
        events = [("USER_MESSAGE_RECEIVED", None, {"text_summary": prompt})]
        for name, arguments, result in tools:
            events.append(("TOOL_STARTING", name, {"tool": name, "args": arguments}))
            events.append(("TOOL_COMPLETED", name, {"tool": name, "result": result}))
        events += [
            ("LLM_RESPONSE", None, {"response": f"text: '{THOUGHT}' | text: '{reply}'"}),
            ("AGENT_RESPONSE", None, {"response": f"text: '{reply}'"}),
            ("INVOCATION_COMPLETED", None, None),
        ]
        rows += [
            {
                "timestamp": at(turn, step).isoformat(),
                "event_id": f"{turn}-{step}",
                "event_type": kind,
                "agent": "support",
                "session_id": talk.id,
                "invocation_id": f"i{turn + 100 * talk.number}",
                "span_id": span,
                "content": content,
            }
            for step, (kind, span, content) in enumerate(events)
        ]
    return rows


def completions_view(talk):
    def part(kind, content):
        if kind == "call":
            named = {"tool_name": content["name"], "tool_args": content["arguments"]}
            return {"part_type": "tool_call", **named}
        if kind == "result":
            return {"part_type": "tool_call_response", "tool_response": content["result"]}
        return {"part_type": "text", "content": content}

    return [
        {
            "timestamp": at(turn, step).isoformat(),
            "trace": f"projects/p/traces/t{turn + 100 * talk.number}",
            "span_id": f"{turn}-{step}",
            "conversation_id": talk.id,
            "message_type": side,
            "role": role,
            "message_idx": place,
            "part_idx": 0,
            **part(*event),
        }
        for turn, step, before, said in model_calls(talk)
        for side, role, place, event in (
            ("input", "user", len(before) - 1, before[-1]),
            ("output", "assistant", 0, said),
        )
    ]


def genai_attributes(conversation, before, said):
    def message(kind, content):
        if kind == "call":
            return {"role": "assistant", "parts": [{"type": "tool_call", **content}]}
        if kind == "result":
            part = {"type": "tool_call_response", "id": content["id"]}
            return {"role": "tool", "parts": [part | {"response": content["result"]}]}
        thought = [{"type": "reasoning", "content": THOUGHT}] if kind == "reply" else []
        role = "user" if kind == "user" else "assistant"
        return {"role": role, "parts": [*thought, {"type": "text", "content": content}]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": conversation,
        "gen_ai.input.messages": json.dumps([message(*event) for event in before]),
        "gen_ai.output.messages": json.dumps([message(*said)]),
    }


def indexed_attributes(conversation, before, said):
    attributes = {"gen_ai.conversation.id": conversation, "gen_ai.request.model": "m"}
    for side, events in (("prompt", before), ("completion", [said])):
        for number, event in enumerate(events):
            message = chat_message(*event)
            for call in message.pop("tool_calls", []):
                fields = {"id": call["id"], **call["function"]}
                message |= {f"tool_calls.0.{key}": value for key, value in fields.items()}
            attributes |= {f"gen_ai.{side}.{number}.{k}": v for k, v in message.items() if v}
    return attributes


def openinference_attributes(conversation, before, said):
    attributes = {"openinference.span.kind": "LLM", "session.id": conversation}
    for side, events in (("input", before), ("output", [said])):
        for number, event in enumerate(events):
            message = chat_message(*event)
            for call in message.pop("tool_calls", []):
                message["tool_calls.0.tool_call.id"] = call["id"]
                for key, value in call["function"].items():
                    message[f"tool_calls.0.tool_call.function.{key}"] = value
            prefix = f"llm.{side}_messages.{number}.message"
            attributes |= {f"{prefix}.{key}": value for key, value in message.items() if value}
    return attributes


def spans(talk, attributes_of):
    """A record for each span: a root for each turn, with its model calls under it."""

    def record(turn, number, start, end, attributes):
        span = {
            "traceId": f"{turn + 1 + 100 * talk.number:032x}",
            "spanId": f"{number:016x}",
            "parentSpanId": f"{1:016x}" if number > 1 else "",
            "name": "chat" if attributes else "POST /chat",
            "startTimeUnixNano": f"{at(turn, start).timestamp():.0f}000000000",
            "endTimeUnixNano": f"{at(turn, end).timestamp():.0f}000000000",
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }
        batch = [{"scopeSpans": [{"spans": [span]}]}]
        return {"timestamp": at(turn, end).isoformat(), "resourceSpans": batch}

    return [
        *(
            record(turn, step + 2, step, step + 1, attributes_of(talk.id, before, said))
            for turn, step, before, said in model_calls(talk)
        ),
        *(record(turn, 1, 0, 9, {}) for turn in range(len(talk.turns))),
    ]


def logs_of(talk):
    """The conversation's records, by logger."""
    return {
        "messages": messages(talk),
        "openai-chat": pairs(talk, chat_bodies),
        "openai-chat-as-strings": pairs(talk, chat_bodies, json.dumps),
        "openai-chat-streamed": pairs(talk, chat_stream),
        "openai-responses": pairs(talk, responses_bodies),
        "openai-responses-streamed": pairs(talk, responses_stream),
        "anthropic": pairs(talk, anthropic_bodies),
        "anthropic-streamed": pairs(talk, anthropic_stream),
        "gemini": pairs(talk, gemini_bodies),
        "gemini-streamed": pairs(talk, gemini_stream),
        "litellm": litellm(talk),
        "vertex": vertex(talk),
        "adk-events": adk_events(talk),
        "completions-view": completions_view(talk),
        "otlp-genai": spans(talk, genai_attributes),
        "otlp-indexed": spans(talk, indexed_attributes),
        "otlp-openinference": spans(talk, openinference_attributes),
    }


LOGGERS = logs_of(Talk())

# A metric whose reason is all that it saw, and that fails so that the store keeps it.
ECHO = """
import json
from evaltap import Verdict, checks, metric

@metric
def echo(x):
    calls = [(call.name, call.arguments, call.data) for call in x.tool_calls]
    earlier = [call.name for call in x.all_tool_calls]
    return Verdict(passed=False, reason=json.dumps([x.prompt, calls, x.reply, earlier, x.error]))

offer_first = checks.tool_order("get_offer", "cancel_plan")
one_step = checks.max_steps(1)
whole = checks.required_tools("get_offer", "refund", scope="conversation")
"""
ECHOED = sorted(
    json.dumps([*turn, [call[0] for _, calls, _ in TURNS[: number + 1] for call in calls], None])
    for number, turn in enumerate(TURNS)
)
