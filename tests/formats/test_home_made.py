"""Logs of a team's own making, and what is said of the parts that are not read."""

import json

import pytest
import yaml

from support.reading import previewed, tools
from support.team import LOGS, chat, counts, outcomes

ASKED = [{"role": "user", "content": "Refund me"}]
REFUND = [{"name": "refund", "arguments": {"order": 7}}]
NO_REFUNDS = "from evaltap import checks\npolite = checks.forbidden_tools('refund')"
UNKNOWN_PART = {
    "messages": [
        *ASKED,
        {"role": "assistant", "content": [{"type": "action", "do": "refund"}]},
        {"role": "assistant", "content": "Done."},
    ]
}


def test_calls_are_read_beside_messages_and_a_text_response(team):
    team.log([{"messages": ASKED, "response": "Done.", "tool_calls": REFUND}])
    (x,) = previewed(team, "logs")
    assert x["prompt"] == "Refund me"
    assert x["reply"] == "Done."
    assert tools(x) == ["refund"]


def test_calls_can_be_mapped(team):
    team.log([{"q": "Refund me", "a": "Done.", "steps": REFUND}])
    team.configure(LOGS | {"fields": {"prompt": "q", "reply": "a", "tool_calls": "steps"}})
    assert tools(*previewed(team, "logs")) == ["refund"]


def test_calls_that_a_mapping_leaves_out_are_reported(team):
    team.log([{"q": "Refund me", "a": "Done.", "steps": REFUND}])
    team.configure(LOGS | {"fields": {"prompt": "q", "reply": "a"}})
    assert "the key `steps`" in team.run("preview", "logs").stderr


def test_an_end_record_in_a_later_sweep_brings_the_reply(team):
    start = chat("r1")
    del start["reply"]
    team.log([start])
    assert team.json("sweep")["exchanges"] == 0
    team.log([chat("r1", "rude")])
    assert counts(team.json("sweep")) == (0, 1, 0, 0)


def test_a_call_with_only_a_system_message(team):
    messages = [
        {"role": "system", "content": "Sum up."},
        {"role": "assistant", "content": "Short."},
    ]
    (x,) = previewed(team, team.log([{"messages": messages}]))
    assert (x["prompt"], x["reply"]) == ("Sum up.", "Short.")


def test_unread_content_makes_checks_skip_and_is_a_problem(team):
    team.write("metrics.py", NO_REFUNDS)
    team.log([UNKNOWN_PART, *(chat(n) for n in range(20))])
    assert counts(team.json("sweep")) == (20, 0, 1, 0)
    (problem,) = team.json("status", "--check", code=3)["problems"]
    assert problem["kind"] == "content_unread"
    assert "the part type `action`" in team.run("preview", "logs").stderr


def test_a_team_can_say_that_no_metric_needs_it(team):
    team.log([UNKNOWN_PART])
    team.configure(LOGS | {"ignore": ["action"]})
    assert counts(team.json("sweep")) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    "odd", [{"latency_seconds": "n/a"}, {"usage": "many"}, {"feedback": 7}, {"labels": [1]}]
)
def test_a_bad_optional_value_does_not_cost_the_record(team, odd):
    team.log([chat(1) | odd])
    assert outcomes(team.json("sweep")) == {"used": 1}
    assert "was left out" in team.run("preview", "logs").stderr


def test_a_decimal_comma_is_read(team):
    (x,) = previewed(team, team.log([chat(1, latency_seconds="0,8")]))
    assert x["latency_seconds"] == 0.8


def test_a_wrapper_that_holds_many(team):
    team.log([{"records": [chat(1), chat(2, "rude"), {"prompt": "Hi", "reply": "No id."}]}])
    team.configure(LOGS | {"fields": {"record": "records.*"}})
    assert counts(team.json("sweep")) == (2, 1, 0, 0)


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Hi", "answer": "Ho"},
        {"payload": {"prompt": "Hi", "reply": "Ho"}},
        {"chats": [{"prompt": "Hi", "reply": "Ho"}]},
    ],
)
def test_a_suggested_mapping_gives_exchanges(team, record):
    team.log([record])
    advice = team.refusal("preview", "logs")
    team.configure(LOGS | yaml.safe_load(advice[advice.rindex("fields:\n") :]))
    (x,) = previewed(team, "logs")
    assert (x["prompt"], x["reply"]) == ("Hi", "Ho")


def test_no_mapping_is_suggested_that_gives_none(team):
    team.log([{"question": 1, "level": "info"}])
    assert "fields:\n" not in team.refusal("preview", "logs")


def test_numbered_texts_in_openinference(team):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hi",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content.0": "One, ",
        "llm.output_messages.0.message.content.1": "two.",
    }
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "query", "attributes": pairs}
    (x,) = previewed(team, team.log([{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}]))
    assert x["reply"] == "One, two."


def bedrock(request, response, **output):
    sides = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response, **output}}
    return {"schemaType": "ModelInvocationLog", "requestId": "q", "modelId": "m", **sides}


def test_bedrocks_bare_text_in_chunks(team):
    record = bedrock({"prompt": "Hi"}, [{"generation": "One, "}, {"generation": "two."}])
    (x,) = previewed(team, team.log([record]))
    assert (x["prompt"], x["reply"]) == ("Hi", "One, two.")


def test_a_body_that_bedrock_put_in_s3_is_reported(team):
    record = bedrock({"messages": ASKED}, None, outputBodyS3Path="s3://b/k")
    assert "S3" in previewed(team, team.log([record]))[0]["omitted"]


def test_a_body_that_api_management_cut_is_reported(team):
    bodies = {"backendRequestBody": json.dumps({"messages": ASKED})[:-9]}
    team.log([{"category": "GatewayLogs", "properties": bodies}])
    assert "8,192 bytes" in team.refusal("preview", "logs")
