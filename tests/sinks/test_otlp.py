"""Verdicts as log events, read with OpenTelemetry's own protobuf and names."""

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names

from servers.agent_spans import as_record, root_id, trace_id, turn
from servers.scripted_model import in_background
from servers.tracing_tool import TracingTool
from support.team import chat

UNGRADED = """
from evaltap import Verdict, metric

@metric
def skips(x):
    return Verdict.skip()

@metric
def breaks(x):
    raise ValueError
"""


@pytest.fixture
def collector(team):
    with in_background(TracingTool(lambda _: (200, b""))) as server:
        server.sink = {"name": "out", "kind": "otlp", "endpoint": server.url}
        team.configure(sinks=[server.sink])
        yield server


def events_of(collector):
    requests = (ExportLogsServiceRequest.FromString(each.body) for each in collector.requests)
    scopes = (
        scope for each in requests for logs in each.resource_logs for scope in logs.scope_logs
    )
    return [event for scope in scopes for event in scope.log_records]


def attributes_of(event):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in event.attributes}


@pytest.mark.parametrize("reasons", [False, True])
def test_a_verdict_is_an_evaluation_event_of_the_root_span(team, collector, reasons):
    keys = {"reasons": reasons, "headers": {"x-key": "k"}, "endpoint": f"{collector.url}/v1/logs"}
    team.configure(sinks=[collector.sink | keys])
    team.log([as_record(turn(1, "rude")), chat("untraced")])
    assert "takes logs" in " ".join(team.run("validate").stdout.split())
    assert events_of(collector) == []

    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"]) == (1, 0)
    request = collector.requests[-1]
    assert (request.path, request.headers["x-key"]) == ("/v1/logs", "k")
    assert request.headers["content-type"] == "application/x-protobuf"
    (event,) = events_of(collector)
    assert event.event_name == "gen_ai.evaluation.result"
    assert (event.trace_id.hex(), event.span_id.hex()) == (trace_id(1), root_id(1))
    assert {k: v for k, v in attributes_of(event).items() if not k.startswith("evaltap.")} == {
        names.GEN_AI_EVALUATION_NAME: "polite",
        names.GEN_AI_EVALUATION_SCORE_VALUE: 0.0,
        names.GEN_AI_EVALUATION_SCORE_LABEL: "fail",
        **({names.GEN_AI_EVALUATION_EXPLANATION: "it said rude"} if reasons else {}),
    }


def test_errors_and_skips_are_not_sent(team, collector):
    team.write("metrics.py", UNGRADED)
    team.log([as_record(turn(1))])
    assert team.json("sweep", code=(0, 3))["sinks"]["out"]["delivered"] == 0
    assert collector.requests == []


def test_ids_are_respelt_and_what_cannot_go_is_reported(team, collector, caplog):
    partly = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1})
    collector.script = lambda _: (200, partly.SerializeToString())
    team.log(
        [
            chat(1, trace_id=f"0x{trace_id(1).upper()}", span_id=f"0x{root_id(1)}"),
            chat(2, trace_id="a0000000-0000-0000-0000-000000000002", span_id="step-1"),
            chat(3, trace_id=f"tr-{trace_id(3)}", span_id="sAAAAAAAAAM="),
            chat(4, trace_id="request-4"),
        ]
    )
    said = team.run("sweep").stderr + caplog.text
    assert "1 verdict: the trace's id is not one of OpenTelemetry's" in said
    assert f"1 verdict: OTLP at {collector.url} rejected the event" in said
    assert team.json("sweep")["sinks"]["out"]["delivered"] == 2
    sent = sorted((event.trace_id.hex(), event.span_id.hex()) for event in events_of(collector))
    assert sent == [(trace_id(1), root_id(1)), (trace_id(2), ""), (trace_id(3), root_id(3))]


@pytest.mark.parametrize("answer", [(429, b""), (503, b""), (401, b""), (200, "<p>Sign in")])
def test_verdicts_wait_while_the_receiver_takes_none(team, collector, answer):
    collector.script = lambda _: answer
    team.log([as_record(turn(1))])
    status = team.json("sweep", code=3)["sinks"]["out"]
    assert (status["delivered"], status["backlog"], len(collector.requests)) == (0, 1, 1)
    collector.script = lambda _: (200, {})
    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"], status["error"]) == (1, 0, None)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"headers": {"x-login": "hunter2\n"}}, "a character that HTTP forbids"),
        ({"headers": {"x-login": "hunter2é"}}, "a character that HTTP forbids"),
        ({"headers": {"x-login": ["hunter2"]}}, "should be text"),
        ({"headers": "x-login=hunter2"}, "keys with values"),
        ({"endpoint": "http://me:hunter2@127.0.0.1"}, "without a login"),
        ({"endpoint": "http://127.0.0.1/?key=hunter2"}, "without a login or a query"),
        ({"endpoint": "127.0.0.1:4318"}, "https://host:port"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(team, collector, given, says):
    team.log([chat(1)])
    team.configure(sinks=[collector.sink | given])
    result = team.run("validate", code=2)
    said = " ".join((result.stdout + result.stderr).split())
    assert says in said and "hunter2" not in said
