"""However a conversation is logged, what went wrong or went on beside it is read the same."""

import json
from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from support.conversation import LOGGERS, Talk, logs_of
from support.reading import through_the_pipeline

FAILED = {"content": [{"type": "text", "text": "locked"}], "isError": True}
TURNS = st.lists(
    st.tuples(st.lists(st.booleans(), max_size=2), st.booleans()), min_size=1, max_size=3
)
"""For each turn: whether each of its calls fails, and whether its reply has reasoning."""

CACHED = {
    "openai-chat": ("usage", {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 80}}),
    "litellm": ("usage", {"prompt_tokens": 90, "cache_read_input_tokens": 80, "total_tokens": 90}),
    "anthropic": ("usage", {"input_tokens": 10, "cache_read_input_tokens": 80}),
    "gemini": ("usageMetadata", {"promptTokenCount": 90, "cachedContentTokenCount": 80}),
}


def talk_of(turns, extra_call=()):
    return Talk(
        turns=[
            (
                f"Question {n}",
                [
                    *extra_call,
                    *(
                        (f"tool{k}", {"n": n}, FAILED if f else {"ok": 1})
                        for k, f in enumerate(fails)
                    ),
                ],
                "<think>Hm.</think>\n" * thinks + f"Answer {n}",
            )
            for n, (fails, thinks) in enumerate(turns)
        ]
    )


def after_a_failed_try(name, record):
    """A router's record of the same request, which failed."""
    if name == "litellm":
        failure = {"status": "failure", "error_str": "busy", "response": {}}
    elif "request" in record and "responses" not in name:
        failure = {"response": {"status": 503, "body": "busy"}}
    else:
        return [record]
    return [record | failure | {"id": f"{record['id']}-failed"}, record]


def with_a_guardrail(name, record):
    """Beside each root span, a guardrail whose own model says SAFE."""
    if not name.startswith("otlp") or (root := span_in(record))["parentSpanId"]:
        return [record]

    def child(id, parent, attributes):
        copy = deepcopy(record)
        listed = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
        start = int(root["endTimeUnixNano"]) - 10**6
        span_in(copy).update(
            spanId=id, parentSpanId=parent, attributes=listed, startTimeUnixNano=str(start)
        )
        return copy

    kind = "openinference.span.kind"
    guard = child("a" * 16, root["spanId"], {kind: "GUARDRAIL"})
    return [
        record,
        guard,
        child(
            "b" * 16,
            "a" * 16,
            {kind: "LLM", "input.value": "Safe?", "output.value": "Looks fine to me"},
        ),
    ]


def span_in(record):
    return record["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def as_retold_by_adk(record):
    """The hand-off and its result, as the next agent is told of them."""
    for content in record["full_request"]["contents"]:
        part = content["parts"][0]
        if (call := part.get("functionCall")) and call["name"] == "transfer_to_agent":
            told = f"[front] called tool `transfer_to_agent` with parameters:\n{call['args']}"
        elif (result := part.get("functionResponse")) and result["name"] == "transfer_to_agent":
            told = f"[front] `transfer_to_agent` tool returned result:\n{result['response']}"
        else:
            continue
        content.update(role="user", parts=[{"text": "For context: a transcript."}, {"text": told}])


@settings(max_examples=150)
@given(TURNS, st.sampled_from(sorted(LOGGERS)), st.booleans(), st.randoms(use_true_random=False))
def test_every_logger_gives_the_same_turns(turns, name, hands_off, random):
    hand_off = [("transfer_to_agent", {"agent_name": "billing"}, {"result": None})] * hands_off
    records = json.loads(json.dumps(logs_of(talk_of(turns, hand_off))[name]))
    for record in records:
        if name in CACHED:
            record["response"].update([CACHED[name]])
        if name == "vertex":
            as_retold_by_adk(record)
    for add in (after_a_failed_try, with_a_guardrail):
        records = [
            r for each in records for r in (add(name, each) if random.random() < 0.5 else [each])
        ]
    random.shuffle(records)

    exchanges, results = through_the_pipeline(records)

    assert results.total() == len(records)
    assert sorted((x.prompt, x.reply, x.error) for x in exchanges) == [
        (f"Question {n}", f"Answer {n}", None) for n in range(len(turns))
    ]
    for x in exchanges:
        fails, _ = turns[int(x.prompt[-1])]
        assert [bool(call.error) for call in x.tool_calls] == [False] * hands_off + fails
        if name in CACHED:
            model_calls = 1 + len(x.tool_calls)
            assert x.usage.input_tokens == 90 * model_calls
            assert x.usage.cached_tokens == 80 * model_calls
