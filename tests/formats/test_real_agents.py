"""Real frameworks with a scripted model, each in its own environment, and their own telemetry."""

import base64
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from evaltap.judging.model import OFFLINE
from support.processes import python_with
from support.reading import previewed
from support.team import counts, outcomes

pytestmark = pytest.mark.slow

AGENTS = Path(__file__).parents[1] / "agents"
CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}
METRICS = """
import json
from evaltap import Verdict, checks, metric

finished = checks.no_error()
tools_worked = checks.no_tool_errors()
offer_first = checks.tool_order("get_offer", "cancel_plan")

@metric
def echo(x):
    seen = [x.reply, [call.name for call in x.tool_calls], sum(m.role == "user" for m in x.history)]
    return Verdict(passed=False, reason=json.dumps([x.prompt, *seen]))
"""
ANSWERED = [
    ["Cancel my plan", "Before you go, here's 20% off.", ["get_offer"], 0],
    ["No thanks, é 中 | 'cancel' it", "Sorry, that failed.", ["cancel_plan"], 1],
    ["Ask billing", "Billing says that you owe nothing.", ["billing"], 2],
]


def emitted(framework, folder, **environment):
    python = python_with(framework)
    command = [python, AGENTS / f"with_{framework}.py", folder / "emitted.json"]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=150)
    written = json.loads((folder / "emitted.json").read_text())
    return [base64.b64decode(span) for span in written["spans"]], written["rows"]


def check_through_kafka(team, broker, records):
    repeated = records + records[::3]
    random.Random(7).shuffle(repeated)
    broker.send(topic := broker.topic(), repeated)
    team.write("metrics.py", METRICS)
    team.configure(broker.source(topic, grace=0))
    summary = team.json("sweep")
    listed = team.json("candidates")["candidates"]
    *answered, crashed = [json.loads(each["reasons"]["echo"]) for each in reversed(listed)]
    assert answered == ANSWERED
    assert crashed[1:3] == ["", []] and "the model is down" in listed[0]["reasons"]["finished"]
    assert "the plan is locked" in listed[2]["reasons"]["tools_worked"]
    assert counts(summary, "finished") == counts(summary, "tools_worked") == (3, 1, 0, 0)
    assert counts(summary, "offer_first") == (1, 0, 3, 0)
    assert outcomes(summary).keys() <= {"used", "duplicate", "filtered"}
    assert sum(outcomes(summary).values()) == len(repeated)


@pytest.mark.parametrize(
    ("framework", "environment"),
    [
        ("strands", {}),
        ("strands", {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}),
        ("adk", CAPTURE),
    ],
)
def test_spans_are_graded_after_kafka_shuffles_and_repeats_them(
    team, broker, framework, environment
):
    spans, _ = emitted(framework, team.folder, **environment)
    check_through_kafka(team, broker, spans)


def test_adk_with_capture_off_has_text_in_its_table_but_not_its_spans(team, broker):
    spans, rows = emitted("adk", team.folder)
    check_through_kafka(team, broker, rows)
    team.write("spans.pb", b"".join(len(span).to_bytes(4) + span for span in spans))
    (crashed,) = previewed(team, "spans.pb")  # an error is logged even so
    assert "CAPTURE_MESSAGE_CONTENT" in crashed["omitted"]
    assert "and 2 more: content capture is off" in team.run("preview", "spans.pb").stderr


def test_adks_older_spans(team):
    spans, _ = emitted("adk", team.folder, ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN="1")
    team.write("spans.pb", b"".join(len(span).to_bytes(4) + span for span in spans))
    *answered, crashed = previewed(team, "spans.pb")
    assert [[x["prompt"], x["reply"]] for x in answered] == [turn[:2] for turn in ANSWERED]
    assert "the model is down" in crashed["error"]


def test_what_litellm_really_logs(team):
    command = [sys.executable, AGENTS / "with_litellm.py", team.folder / "calls.jsonl"]
    subprocess.run(command, env=os.environ | OFFLINE, check=True, timeout=150)
    offer, streamed, crashed, masked = previewed(team, "calls.jsonl")
    assert "turn_off_message_logging" in masked["omitted"]
    assert (offer["reply"], offer["tool_calls"][0]["result"]) == ("Here's 20% off.", "20")
    assert (streamed["prompt"], streamed["reply"]) == ("Stream", "In pieces.")
    assert crashed["prompt"] == "Crash" and "InternalServerError" in crashed["error"]
    assert "turn_off_message_logging" in team.run("preview", "calls.jsonl").stderr
