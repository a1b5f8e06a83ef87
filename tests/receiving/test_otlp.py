"""`serve` receives OTLP over HTTP, and grades every turn once."""

import base64
import gzip
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from evaltap.formats.reader import MAX_RECORD_BYTES
from evaltap_service.app import otlp_endpoint
from evaltap_service.base.clock import DAY
from support.conversation import Talk, genai_attributes, spans
from support.processes import eventually, free_port, python_with
from support.shapes import turn_of
from support.stored import copies_of
from support.team import POLITE, counts, outcomes

pytestmark = pytest.mark.usefixtures("on_each_database")

TRACES = {"name": "traces", "kind": "otlp", "every": "1s", "grace": 0}
NEVER = TRACES | {"every": "1d"}
JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
TOKEN = "a-long-enough-token"


def request_of(number=1, said="offer"):
    """All the spans of a conversation of one turn."""
    records = spans(
        Talk(f"c{number}", [turn_of(said, f"secret{number}")], number), genai_attributes
    )
    return {"resourceSpans": [group for record in records for group in record["resourceSpans"]]}


def as_protobuf(request):
    request = json.loads(json.dumps(request))
    for span in (group["scopeSpans"][0]["spans"][0] for group in request["resourceSpans"]):
        for id in ("traceId", "spanId", "parentSpanId"):
            span[id] = base64.b64encode(bytes.fromhex(span[id])).decode()
    return ParseDict(request, traces.ExportTraceServiceRequest()).SerializeToString()


def swept_once(served):
    """A source is swept as the service starts, whatever its schedule."""
    eventually(lambda: served.value("source_up"))


def test_each_encoding_is_graded_and_a_retry_counts_once(team):
    team.configure(TRACES)
    zipped = gzip.compress(as_protobuf(request_of(3)))
    with team.serving() as served:
        for _ in range(2):
            assert served.post("/v1/traces", json=request_of(1)).json() == {}
            answer = served.post("/v1/traces", content=as_protobuf(request_of(2)), headers=PROTOBUF)
            assert (answer.status_code, answer.content) == (200, b"")
            assert answer.headers["content-type"] == PROTOBUF["content-type"]
            in_chunks, headers = (
                iter([zipped[:50], zipped[50:]]),
                PROTOBUF | {"content-encoding": "gzip"},
            )
            assert served.post("/v1/traces", content=in_chunks, headers=headers).is_success
        for signal in ("traces", "logs"):
            assert served.post(f"/v1/{signal}", content=b"", headers=PROTOBUF).is_success
        eventually(lambda: served.value("exchanges_total") == 3)
    status = team.json("status")
    assert counts(status) == (3, 0, 0, 0) and outcomes(status) == {"used": 3}


def test_what_cannot_be_taken_gets_the_specifications_answer(team):
    team.configure(TRACES)
    zipped = {"content-encoding": "gzip"}
    with team.serving() as served:
        for path, body, headers, status, said in (
            ("traces", b"{", JSON, 400, "no OTLP request"),
            ("traces", b'{"prompt": "Hi"}', JSON, 400, "no `resourceSpans`"),
            ("traces", b'{"resourceSpans": [1]}', JSON, 400, "not a list of objects"),
            ("logs", b"\xff\xff", PROTOBUF, 400, "no OTLP request"),
            ("traces", b"plain", PROTOBUF | zipped, 400, "unzipped"),
            ("traces", bytes(MAX_RECORD_BYTES + 1), PROTOBUF, 413, "32 MiB"),
            ("traces", gzip.compress(bytes(MAX_RECORD_BYTES + 1)), JSON | zipped, 413, "32 MiB"),
            ("traces", b"{}", {"content-type": "text/plain"}, 415, "application/json"),
            ("metrics", b"{}", JSON, 404, "only traces and logs"),
        ):
            answer = served.post(f"/v1/{path}", content=body, headers=headers)
            is_json = headers["content-type"] == JSON["content-type"]
            message = (
                answer.json()["message"] if is_json else Status.FromString(answer.content).message
            )
            assert answer.status_code == status and said in message


def test_spans_with_no_ids_are_a_partial_success(team):
    team.configure(TRACES)
    first, second = request_of(1), request_of(2)
    for request in (first, second):
        nameless = {"traceId": "", "spanId": "", "parentSpanId": "", "name": "stray"}
        request["resourceSpans"].append({"scopeSpans": [{"spans": [nameless]}]})
    with team.serving() as served:
        assert (
            served.post("/v1/traces", json=first).json()["partialSuccess"]["rejectedSpans"] == "1"
        )
        answer = served.post("/v1/traces", content=as_protobuf(second), headers=PROTOBUF)
        assert (
            traces.ExportTraceServiceResponse.FromString(
                answer.content
            ).partial_success.rejected_spans
            == 1
        )
        eventually(lambda: served.value("exchanges_total") == 2)


def test_it_needs_the_token_and_each_source_has_its_path(team):
    team.configure(TRACES, TRACES | {"name": "other"}, server={"token": TOKEN})
    signed = {"json": request_of(), "headers": {"authorization": f"Bearer {TOKEN}"}}
    with team.serving() as served:
        assert served.post("/otlp/other/v1/traces", json=request_of()).status_code == 401
        assert (
            "/otlp/traces or /otlp/other" in served.post("/v1/traces", **signed).json()["message"]
        )
        assert served.post("/otlp/other/v1/traces", **signed).is_success
        eventually(lambda: served.value("exchanges_total", source="other"))
        assert served.value("exchanges_total") == 1


def test_when_it_is_behind_it_asks_for_a_retry(team, monkeypatch):
    monkeypatch.setattr(otlp_endpoint, "MOST_UNREAD_BYTES", 100)
    team.configure(NEVER)
    with team.serving() as served:
        swept_once(served)
        assert served.post("/v1/traces", json=request_of(1)).is_success
        answer = served.post("/v1/traces", json=request_of(2))
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        team.run("sweep")
        assert served.post("/v1/traces", json=request_of(2)).is_success


def received(team, *numbers):
    team.configure(NEVER)
    with team.serving() as served:
        swept_once(served)
        for number in numbers:
            assert served.post("/v1/traces", json=request_of(number)).is_success


def test_requests_can_be_previewed_and_backfilled_until_retention_ends(team):
    received(team, 1, 2)
    assert "secret1" in team.run("preview", "traces").stdout
    team.run("sweep")
    team.write("metrics.py", POLITE + "later = metric(lambda x: True, name='later')")
    team.run("backfill", "--since", "2020-01-01", "--metric", "later")
    assert counts(team.json("status"), "later") == (2, 0, 0, 0)
    team.wait(2 * DAY)
    team.run("sweep")
    assert team.sql("SELECT count(*) FROM received") == [(0,)]
    received(team, 3)
    assert team.json("sweep")["exchanges"] == 3


def test_a_request_that_expired_unread_is_a_loss(team):
    received(team, 1, 2)
    team.sql("DELETE FROM received WHERE number = 1")
    swept = team.json("sweep")
    assert swept["exchanges"] == 1 and swept["sources"]["traces"]["lost_records"] == 1


def test_erasure_leaves_no_request_and_loses_none_that_is_unread(team):
    received(team, 1)
    team.run("sweep")
    received(team, 2)
    team.run("erase", "c1")
    assert not copies_of(team, "secret1")
    assert team.json("sweep")["exchanges"] == 2
    assert team.sql("SELECT count(*) FROM received") == [(0,)]


@pytest.mark.parametrize("trace", [1, 7])
def test_what_comes_later_of_an_erased_conversation_is_not_kept(team, trace):
    received(team, 1)
    team.run("sweep")
    team.run("erase", "c1")
    with team.serving() as served:
        later = json.dumps(request_of(trace)).replace(f'"c{trace}"', '"c1"')
        assert served.post("/v1/traces", content=later, headers=JSON).is_success
    team.run("sweep")
    assert team.sql("SELECT count(*) FROM received") == [(0,)]


@pytest.mark.slow
def test_two_replicas_share_what_either_receives(team):
    team.configure(TRACES)
    team.processes = True
    with team.serving() as one, team.serving() as two:
        for number in range(1, 21):
            for replica in (one, two) if number % 3 == 0 else (one if number % 2 else two,):
                assert replica.post("/v1/traces", json=request_of(number)).is_success
        eventually(lambda: one.value("exchanges_total") == 20)
    assert outcomes(team.json("status")) == {"used": 20}


@pytest.mark.slow
def test_a_real_sdk_exports_a_real_agent_while_the_service_is_killed(team):
    team.write("metrics.py", "from evaltap import checks\ntools_work = checks.no_tool_errors()")
    team.configure(TRACES | {"grace": "1s"}, server={"token": TOKEN})
    script, port = Path(__file__).parents[1] / "agents/exporting.py", free_port()
    command = [python_with("loggers"), script, team.folder, f"http://127.0.0.1:{port}", TOKEN]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as agent, ExitStack() as serving:
        for life in range(3):
            serving.close()  # which kills the last one
            served = serving.enter_context(team.serving(port=port))
            for number in range(5):
                print(f"conversation {life}-{number}", file=agent.stdin, flush=True)
                assert agent.stdout.readline() == "held\n"
        agent.stdin.close()
        assert agent.wait() == 0
        eventually(lambda: served.value("exchanges_total") >= 30 and not served.value("held_turns"))
    assert counts(team.json("status"), "tools_work") == (15, 15, 0, 0)
