"""The ids of its trace and its root span that an exchange's row keeps."""

import json

import pytest

from evaltap_service.record.rows import unpacked_details
from servers.agent_spans import as_record, root_id, trace_id, turn
from support.reading import through_the_pipeline
from support.team import LOGS, TONE, chat
from support.tools import ROOT

SAMPLES = ROOT / "tests/samples"


def kept(team):
    rows = [unpacked_details(bytes(each)) for (each,) in team.sql("SELECT details FROM exchanges")]
    return {row.id: (row.trace_id, row.span_id) for row in rows}


@pytest.mark.parametrize(
    ("sample", "trace", "span"),
    [
        ("langfuse.json", "t1", None),  # the turn is the trace's own, and no observation's
        ("langsmith.jsonl", "r1", "r1"),
        ("mlflow.json", "tr-1", "MQ=="),
        (
            "openai-agents.jsonl",
            "trace_33cd23068c1d45e094b79484b959828a",
            "span_1d2099e26da747438e8c5b7e",
        ),
        ("phoenix.csv", "a1", "b1"),
        ("vercel-otlp.jsonl", "a" * 32, "0000000000000001"),
    ],
)
def test_a_download_gives_the_ids_that_its_tool_wrote(team, sample, trace, span):
    team.write(f"logs/{sample}", (SAMPLES / sample).read_bytes())
    team.configure(LOGS | {"since": "2020-01-01"}, retention={"verdicts": "3650d"})
    team.run("sweep")
    assert list(kept(team).values()) == [(trace, span)]


def langfuse_download(**more):
    start = chat(1)["timestamp"]
    said = {"input": [{"role": "user", "content": "Hi"}], "output": "Hello."}
    times = {"traceId": "t", "startTime": start, "endTime": start}
    observations = [
        {"id": "root", "type": "SPAN", **times},
        {"id": "call", "type": "GENERATION", "parentObservationId": "root", **times, **said},
    ]
    return {"id": "t", "timestamp": start, "observations": observations, **more}


def test_a_langfuse_trace_gives_its_outermost_observation(team):
    team.log([langfuse_download()])
    team.run("sweep")
    assert kept(team) == {"t": ("t", "root")}


@pytest.mark.parametrize(("id", "feedback"), [("evaltap-1", None), ("by-a-user", -1)])
def test_our_own_score_in_a_download_is_no_customer_s_thumb(id, feedback):
    score = {"id": id, "name": "helpful", "source": "API", "value": 0}
    (exchange,), _ = through_the_pipeline([langfuse_download(scores=[score])])
    assert exchange.feedback == feedback


def test_turns_that_share_a_trace_each_keep_their_own_span(team):
    first, second = turn(1), turn(2)
    session = first[1] | {"spanId": "d" * 16, "name": "session", "attributes": []}
    for root in (first[1], second[1]):
        root["parentSpanId"] = session["spanId"]
    team.log([as_record([span | {"traceId": trace_id(1)} for span in (*first, *second, session)])])
    team.run("sweep")
    assert sorted(kept(team).values()) == [(trace_id(1), root_id(1)), (trace_id(1), root_id(2))]


def test_plain_records_keep_the_ids_that_they_log_and_others_do_not_grow(team):
    ids = {"trace_id": "t", "span_id": "s"}
    usage = {"input_tokens": 7, "output_tokens": 3}
    team.log(
        [
            chat("alone", **ids),
            chat("in a talk", conversation_id="c", usage=usage, **ids),
            chat("no span", trace_id=12, latency_seconds=2),
            chat("outside", trace_id="0" * 32, span_id="0" * 16),
            chat("odd", trace_id={"id": 1}, span_id="s"),
        ]
    )
    team.run("sweep")
    rows = [json.loads(bytes(each)) for (each,) in team.sql("SELECT details FROM exchanges")]
    assert {row[0]: row[4:] for row in rows} == {
        "alone": [None, None, None, 0, 0, "t", "s"],
        "in a talk": [None, 7, 3, 0, 0, "t", "s"],
        "no span": [2, None, None, 0, 0, "12", None],
        "outside": [],
        "odd": [],
    }


def test_fields_name_ids_that_lie_elsewhere(team):
    team.configure(LOGS | {"fields": {"trace_id": "otel.trace", "span_id": "otel.span"}})
    team.log([chat(1, otel={"trace": "t", "span": "s"})])
    team.run("sweep")
    assert kept(team) == {"1": ("t", "s")}


def test_a_log_of_one_message_a_line_keeps_them(team):
    shared = {"conversation_id": "c", "timestamp": chat(1)["timestamp"], "trace_id": "t"}
    said = [("1", "user", "Hi"), ("2", "assistant", "Hello.")]
    team.log([{"id": id, "role": role, "content": text} | shared for id, role, text in said])
    team.run("sweep")
    assert list(kept(team).values()) == [("t", None)]


@pytest.mark.slow
def test_an_exchange_is_not_judged_again_for_having_them(team, model):
    records = [chat(1), chat(2, "Hello again.", conversation_id="c")]
    team.write("metrics.py", TONE)
    team.configure(judge=model.settings())
    log = team.log(records)
    team.run("sweep")
    before = team.sql("SELECT key, grading FROM exchanges ORDER BY key")
    assert len(model.requests) == 2

    log.unlink()
    team.log([record | {"trace_id": "t", "span_id": "s"} for record in records])
    team.sql("DELETE FROM judge_cache")
    team.run("backfill", "--since", "1d")
    assert len(model.requests) == 2
    assert team.sql("SELECT key, grading FROM exchanges ORDER BY key") == before


def test_they_are_in_no_export_and_go_with_erasure(team):
    team.log([chat(1, "rude", conversation_id="private", trace_id=trace_id(1))])
    team.run("sweep")
    team.run("verdicts", "--out", "out.jsonl")
    assert kept(team) == {"1": (trace_id(1), None)}
    assert "trace_id" not in (team.folder / "out.jsonl").read_text()
    team.run("erase", "private")
    assert team.sql("SELECT details FROM exchanges") == [(None,)]
    assert team.sql("SELECT count(*) FROM conversation_texts") == [(0,)]
