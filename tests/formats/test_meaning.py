"""What a value means, in whichever format it comes."""

import json

import pytest

from evaltap import load_cases
from support.conversation import Talk, adk_events, at
from support.reading import previewed, through_the_pipeline
from support.shapes import said
from support.team import chat


def only(*records, **options):
    (x,), _ = through_the_pipeline(records, **options)
    return x


def with_result(result):
    return {
        "prompt": "Open it",
        "tool_calls": [{"name": "open", "result": result}],
        "reply": "Done",
    }


def pair(response, **more):
    return {"request": {"messages": said("Hi")}, "response": response, **more}


def completion(message, **choice):
    return {"choices": [{"message": {"role": "assistant"} | message, **choice}]}


def test_each_sample_gives_its_expected_reading(team, recordings):
    samples = recordings.parent / "logs/meaning"
    for name, expected in json.loads((samples / "expected.json").read_text()).items():
        found = previewed(team, samples / name, "--turns", "last", *expected.get("args", ()))
        assert len(found) == len(expected["all"]), name
        for x, right in zip(found, expected["all"], strict=True):
            reading = {
                "input": x["prompt"],
                "reply": x["reply"],
                "tools": [call["name"] for call in x["tool_calls"]],
                "failed_tools": [call["name"] for call in x["tool_calls"] if call["error"]],
                "usage": {key: x["usage"][key] for key in right.get("usage", ())},
                "feedback": "negative" if (x["feedback"] or 0) < 0 else None,
                "omitted": bool(x["omitted"]),
                "error": bool(x["error"]),
            }
            wanted = {"omitted": False, "error": False} | {
                k: v for k, v in right.items() if v is not None
            }
            assert {key: reading[key] for key in wanted} == wanted, name


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"content": [{"type": "text", "text": "locked"}], "is_error": True}, "locked"),
        ('{"jsonrpc": "2.0", "id": 1, "result": {"content": "locked", "isError": true}}', "locked"),
        ("{'content': [{'type': 'text', 'text': 'locked'}], 'isError': True}", "locked"),
        ("meta=None content=[TextContent(text='x')] isError=True", "meta=None"),
        ({"content": "fine", "isError": False}, None),
        ({"rows": [{"isError": True}]}, None),
        ("The flag isError=True means failure", None),
    ],
)
def test_an_mcp_result_that_flags_an_error_is_a_failed_call(result, error):
    (call,) = only(with_result(result)).tool_calls
    assert (call.error and call.error[: len(error or "")]) == error


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Hi", "reply": "<html><head><title>504 Gateway Time-out</title></head></html>"},
        {"prompt": "Hi", "reply": "upstream connect error or disconnect/reset before headers"},
        {"prompt": "Hi", "reply": '{"error": {"message": "Overloaded", "type": "server_error"}}'},
        {"prompt": "Hi", "reply": "Half an ans", "finish_reason": "SAFETY"},
        {
            "messages": [
                *said("Hi"),
                {"role": "assistant", "content": "Half", "finish_reason": "content_filter"},
            ]
        },
        {
            "messages": [
                *said("Hi"),
                {"type": "ai", "content": "Half", "response_metadata": {"finish_reason": "SAFETY"}},
            ]
        },
        pair(
            {"candidates": [{"content": {"parts": [{"text": "Half"}]}, "finishReason": "SAFETY"}]}
        ),
        pair({"status_code": 429, "body": "Slow down"}),
    ],
)
def test_a_blocked_or_failed_call_is_an_error_and_no_reply(record):
    x = only(record)
    assert x.error and "never finished" not in x.error
    assert x.reply == ""


@pytest.mark.parametrize(
    "flag", [{"status": 500}, {"status": "error"}, {"is_error": True}, {"exception": "Timeout"}]
)
def test_a_records_own_error_flag_is_used_unless_it_is_ignored(flag):
    record = {"prompt": "Hi", "reply": "Something went wrong.", **flag}
    assert only(record).error
    assert only(record, ignore=list(flag)).error is None


@pytest.mark.parametrize(
    "reply",
    [
        "A 502 Bad Gateway means that the proxy failed.",
        "```html\n<html><title>502 Bad Gateway</title></html>\n```",
        "<html><body><h1>Our 500 best recipes</h1></body></html>",
        "Put it between `<think>` and `</think>`\nlike so.",
        '{"error": "no such order"}',
        "The name is [REDACTED] in the report.",
    ],
)
def test_a_reply_that_only_speaks_of_such_things_stands(reply):
    x = only({"prompt": "Hi", "reply": reply, "status": 200})
    assert x.reply == reply
    assert x.error is None
    assert x.omitted is None


@pytest.mark.parametrize(
    "logged",
    [
        "<thinking>Hm.</thinking>\nYes.",
        "Hm.\n</think>\n\nYes.",
        "[THINK]Hm.[/THINK]Yes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
    ],
)
def test_reasoning_is_neither_the_reply_nor_history(logged):
    exchanges, _ = through_the_pipeline([{"messages": said("One?", logged, "Two?", logged)}])
    assert [x.agent_said for x in exchanges] == [["Yes."], ["Yes.", "Yes."]]


def test_reasoning_that_never_ends_is_no_reply():
    x = only({"prompt": "Hi", "reply": "<think>First I"})
    assert x.reply == ""
    assert x.error


def test_spoken_words_are_the_text():
    spoken = [{"type": "input_audio", "input_audio": {"data": "AA", "transcript": "Hi"}}]
    x = only({"messages": [{"role": "user", "content": spoken}, *said("", "Hello")[1:]]})
    assert x.prompt == "Hi"


@pytest.mark.parametrize(
    "text",
    [
        "[REDACTED]",
        "[Scrubbed due to 'password']",
        "<truncated due to size exceeding limit>",
        "The first stop is... [truncated]",
        "One... (litellm_truncated skipped 900 chars) ...last",
    ],
)
def test_a_placeholder_marks_its_turn_as_omitted(text):
    first, second = through_the_pipeline([{"messages": said("One?", text, "Two?", "Two.")}])[0]
    assert first.omitted
    assert second.omitted is None
    assert second.history_omitted


def test_a_tool_may_shorten_its_own_result():
    assert only(with_result("line 1\n[truncated]")).omitted is None


def langfuse_trace(**more):
    return {
        "id": "t",
        "timestamp": "2026-03-02T09:00:00Z",
        "input": "Hi",
        "output": "Ho",
        "observations": [],
    } | more


@pytest.mark.parametrize(
    ("score", "feedback"),
    [
        ({"name": "user-feedback", "value": 0, "source": "API", "dataType": "BOOLEAN"}, -1),
        ({"name": "thumbs", "value": 0, "stringValue": "up", "dataType": "CATEGORICAL"}, 1),
        ({"name": "user-feedback", "value": 0, "stringValue": "Lovely", "dataType": "TEXT"}, None),
        ({"name": "helpfulness", "value": 0, "source": "EVAL"}, None),
        ({"name": "is_toxic", "value": 1, "source": "ANNOTATION"}, None),
    ],
)
def test_only_a_persons_thumb_is_feedback(score, feedback):
    assert only(langfuse_trace(scores=[score])).feedback == feedback


def test_a_text_score_is_no_outcome(team):
    team.configure(
        outcomes=[
            {
                "name": "scores",
                "kind": "file",
                "path": "s.jsonl",
                "fields": {"exchange_id": "traceId"},
            }
        ]
    )
    team.log([{"id": id, "prompt": "Hi", "reply": id} for id in "ab"])
    scores = [
        {"traceId": "a", "value": 0, "dataType": "TEXT", "stringValue": "Lovely"},
        {"traceId": "b", "value": 0, "dataType": "CATEGORICAL", "stringValue": "good"},
    ]
    team.log(scores, "s.jsonl")
    team.run("sweep")
    assert team.sql("SELECT id, is_bad FROM outcome_values") == [("b", False)]


def test_a_data_sets_expected_output_is_the_reference(team):
    cases = team.write("items.jsonl", json.dumps({"input": "How deep?", "expectedOutput": "Four."}))
    assert [case.expected.reply for case in load_cases(cases)] == ["Four."]


@pytest.mark.parametrize(
    ("usage", "right"),
    [
        (
            {"input_tokens": 100, "cache_read_input_tokens": 9000, "output_tokens": 5},
            (9100, 5, 9000, None),
        ),
        (
            {
                "inputTokens": 100,
                "cacheReadInputTokens": 9000,
                "outputTokens": 5,
                "totalTokens": 9105,
            },
            (9100, 5, 9000, None),
        ),
        (
            {
                "inputTokens": 9100,
                "cacheReadInputTokens": 9000,
                "outputTokens": 5,
                "totalTokens": 9105,
            },
            (9100, 5, 9000, None),
        ),
        (
            {"prompt_tokens": 9100, "cache_creation_input_tokens": 9000, "completion_tokens": 5},
            (9100, 5, None, 9000),
        ),
        (
            {"input_tokens": 90, "input_token_details": {"cache_read": 80}, "output_tokens": 5},
            (90, 5, 80, None),
        ),
        (
            {
                "promptTokenCount": 90,
                "cachedContentTokenCount": 80,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 7,
            },
            (90, 12, 80, None),
        ),
        ({"prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 102}, (90, 12, None, None)),
        (
            {
                "prompt_tokens": 90,
                "completion_tokens": 12,
                "completion_tokens_details": {"reasoning_tokens": 7},
                "total_tokens": 102,
            },
            (90, 12, None, None),
        ),
    ],
)
def test_tokens_agree_with_the_total_and_keep_the_cache_apart(usage, right):
    read = only({"prompt": "Hi", "reply": "Ho", "usage": usage}).usage
    assert tuple(read.model_dump().values()) == right
    assert only({"prompt": "Hi", "reply": "Ho", "usage": read.model_dump()}).usage == read


def test_cached_tokens_cost_less(team):
    team.configure(prices={"m": {"input": 1, "output": 5, "cached_input": 0.1}})
    usage = {"input_tokens": 100, "cache_read_input_tokens": 9000, "output_tokens": 20}
    team.log([chat(1, usage=usage, labels={"model": "m"})])
    team.run("sweep")
    with team.serving() as served:
        assert served.value("mean_cost_usd", label="model", window="1d") == pytest.approx(0.0011)


def test_adks_streamed_chunks_count_once_with_their_thinking():
    rows = adk_events(Talk(turns=[("Hi", [], "Ho")]))
    (response,) = (row for row in rows if row["event_type"] == "LLM_RESPONSE")
    chunks = [
        response
        | {"event_id": f"chunk{n}", "span_id": "call", "timestamp": at(0, 1 + n / 10).isoformat()}
        | {"content": {"usage": {"prompt": 50, "completion": n, "total": 80 + n}}}
        for n in (1, 2, 3)
    ]
    usage = only(*rows, *chunks).usage
    assert (usage.input_tokens, usage.output_tokens) == (50, 33)


def test_streamed_calls_with_one_index_and_no_ids_stay_apart():
    calls = [{"index": 0, "function": {"name": name, "arguments": "{}"}} for name in ("a", "b")]
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    x = only(pair([*chunks, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}]))
    assert [call.name for call in x.tool_calls] == ["a", "b"]


@pytest.mark.parametrize(("seconds_later", "errors"), [(5, [False]), (600, [True, False])])
def test_a_failed_call_belongs_to_the_turn_that_repeats_it_soon(team, seconds_later, errors):
    failed = pair({"status": 503, "body": ""}, conversation_id="c", timestamp=at(0).isoformat())
    team.log([failed])
    assert team.json("sweep")["exchanges"] == 1
    team.log(
        [failed | pair(completion({"content": "Ho"}), timestamp=at(0, seconds_later).isoformat())]
    )
    assert team.json("sweep")["exchanges"] == len(errors)
    assert [bool(x["error"]) for x in previewed(team, "logs")] == errors


def generation(number, prompt, reply, system=None):
    given = [{"role": "system", "content": system}] * bool(system) + said(prompt)
    times = {
        "startTime": at(0, 2 * number).isoformat(),
        "endTime": at(0, 2 * number + 1).isoformat(),
    }
    return {
        "id": f"g{number}",
        "traceId": "t",
        "type": "GENERATION",
        "input": given,
        "output": reply,
    } | times


@pytest.mark.parametrize(
    ("calls", "turns"),
    [
        (
            [
                ("Is it open?", "safe", "Screen it."),
                ("Is it open?", "From seven.", "Help."),
                ("Check: From seven.", "SAFE", "Screen it."),
            ],
            [("Is it open?", "From seven.")],
        ),
        (
            [("Is it open?", "From seven.", "Help."), ("And on Sunday?", "Yes", "Help.")],
            [("Is it open?", "From seven."), ("And on Sunday?", "Yes")],
        ),
        (
            [
                ("When does it open?", "opening hours lido"),
                ("Answer from the page on opening hours lido", "From seven."),
            ],
            [("When does it open?", "From seven.")],
        ),
    ],
    ids=["guardrails", "a session", "a chain"],
)
def test_a_reply_answers_its_own_prompt(calls, turns):
    observations = [generation(n, *call) for n, call in enumerate(calls)]
    trace = langfuse_trace(input=None, output=None, observations=observations)
    assert [(x.prompt, x.reply) for x in through_the_pipeline([trace])[0]] == turns


@pytest.mark.parametrize("prompt", ["Hi", "q envoy", "Is upstream down?", "My orders, as JSON"])
@pytest.mark.parametrize(
    "body",
    [
        "upstream connect error or disconnect/reset before headers. reset reason: overflow",
        "upstream connect error or disconnect/reset before headers. retried and the latest reset "
        "reason: remote connection failure, transport failure reason: delayed connect error: 111",
        "no healthy upstream\n",
        "upstream request timeout",
        "stream timeout",
        "local_rate_limited",
        "RBAC: access denied",
        "429 Too Many Requests",
        "<html><body><h1>503 Service Unavailable</h1></body></html>",
        '{"error": {"message": "Overloaded", "type": "server_error"}}',
    ],
)
def test_a_gateways_body_is_an_error_whatever_the_prompts_subject(prompt, body):
    x = only({"request": {"messages": said(prompt)}, "response": body})
    assert x.error and "never finished" not in x.error
    assert x.reply == ""


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("What is this?", "upstream connect error means that Envoy could not reach your service."),
        ("What is this?", "no healthy upstream is what Envoy says when every host is down."),
        ("What is Envoy's 503 body?", "no healthy upstream"),
        ("HTML for a 503, please", "<html><h1>503 Service Unavailable</h1></html>"),
    ],
)
def test_an_error_that_is_explained_or_asked_for_is_a_reply(prompt, reply):
    x = only({"prompt": prompt, "reply": reply})
    assert (x.reply, x.error) == (reply, None)
