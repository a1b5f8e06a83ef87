"""Lines of a container's log as Kafka values. Each sweep here starts with nothing in memory."""

from pathlib import Path

import pytest

from evaltap_service.base import clock
from evaltap_service.sources.kafka import client as kafka_client
from servers.kafka_fixtures import problems
from servers.kafka_topic import COMPACTED
from support.container_logs import cri, docker, printed
from support.processes import eventually
from support.reading import previewed
from support.team import ago, outcomes

SAMPLE = Path(__file__).parents[1] / "samples" / "container.jsonl"


def pieces(reply, size=20, runtime=docker, stream="stdout"):
    record = {"prompt": "Hi", "reply": reply}
    return printed(runtime, record, size, stream, time=ago(minutes=5))


def replies(team):
    return [x["reply"] for x in previewed(team, "chats")]


def causes(team):
    return [cause for (cause,) in team.sql("SELECT cause FROM rejections")]


@pytest.fixture
def log(team, topic):
    team.configure(topic.source())
    return topic


@pytest.mark.parametrize("batch", [1, 500])
def test_the_sample_reads_as_it_does_from_a_file(team, log, monkeypatch, batch):
    monkeypatch.setattr(kafka_client, "BATCH_RECORDS", batch)
    log.add(SAMPLE.read_bytes().splitlines())
    from_file = previewed(team, SAMPLE)
    assert len(from_file) == 2
    assert previewed(team, "chats") == from_file


@pytest.mark.parametrize("runtime", [docker, cri])
def test_lines_of_several_containers_and_streams_survive_a_restart_at_every_piece(
    team, log, runtime
):
    writers = [(b"a", "stdout"), (b"a", "stderr"), (b"b", "stdout")]
    lines = [pieces(f"{n} of three words", 20, runtime, s) for n, (_, s) in enumerate(writers)]
    for round in zip(*lines, strict=True):
        for (key, _), piece in zip(writers, round, strict=True):
            log.add([piece], key)
            swept = team.json("sweep")
    assert (outcomes(swept), problems(team)) == ({"used": 3}, {})
    assert replies(team) == [f"{n} of three words" for n in range(3)]


def test_a_whole_record_between_the_pieces_counts_once_and_other_output_is_filtered(team, log):
    *start, end = pieces("slow")
    noise = printed(docker, "Listening on :80", stream="stderr", time=ago(minutes=5))
    log.add([*start, *pieces("quick", 99), {"prompt": "Hi", "reply": "bare"}, *noise])
    assert outcomes(team.json("sweep")) == {"used": 2, "filtered": 1}
    log.add([end])
    assert outcomes(team.json("sweep")) == {"used": 3, "filtered": 1}
    assert replies(team) == ["quick", "bare", "slow"]


def test_a_line_is_joined_across_the_sweeps_of_a_running_service(team, topic, log):
    team.configure(topic.source(every="200ms"))
    *start, end = pieces("slow")
    log.add([*start, *pieces("quick", 99)])
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 1)
        log.add([end])
        eventually(lambda: served.value("exchanges_total") == 2)
        assert served.value("records_total") == 2


def test_a_line_that_never_ends_is_rejected_once(team, log):
    log.add(pieces("whole", 99) + pieces("cut")[:-1])
    assert outcomes(team.json("sweep")) == {"used": 1}
    clock.advance(2 * clock.HOUR)
    team.run("sweep")
    log.add(pieces("next"))
    assert outcomes(team.json("sweep")) == {"used": 2, "rejected": 1}
    assert ["its end is missing" in cause for cause in causes(team)] == [True]


def test_a_line_with_a_damaged_piece_is_not_graded_without_it(team, log):
    *start, damaged, end = pieces("a" * 60)
    log.add([*pieces("whole", 99), *start, damaged[:12]])
    team.run("sweep")
    log.add([end])
    assert outcomes(team.json("sweep")) == {"used": 1, "rejected": 2}
    assert any("may be a piece of it" in cause for cause in causes(team))


@pytest.mark.parametrize("fate", ["expired", "compacted", "remade"])
def test_a_line_whose_start_is_gone_is_counted_as_lost(team, log, fate):
    *start, _ = pieces("cut")
    if fate == "compacted":
        log.make_again([], configs=COMPACTED)
    log.add(start, b"cut")
    log.add(pieces("whole", 99), b"whole")
    team.run("sweep")
    if fate == "expired":
        log.expire(1)
    elif fate == "compacted":
        log.add([None], b"cut")
        log.compact_until(
            lambda found: not any(b.base_offset == 0 and b.records_count for b in found)
        )
    else:
        log.make_again([])
    team.run("sweep")
    assert team.json("sweep")["sources"]["chats"]["lost_records"] == 1
    assert "records_lost" in problems(team)


def test_a_mapping_into_the_envelope_still_gets_it(team, topic, log):
    team.configure(topic.source(fields={"record": "log", "labels.stream": "stream"}))
    log.add(pieces("a", 99))
    assert [x["labels"] for x in previewed(team, "chats")] == [{"stream": "stdout"}]
