"""Input past a stated limit is refused by name, under a cap on memory and processor time."""

import gzip
import json
import os
import resource
import subprocess

import pytest

from evaltap.jsontext import MAX_NESTING
from evaltap_service.ingest.held_pieces import MAX_PIECES
from support.team import EVALTAP, ago, chat, counts, lines, outcomes

MIB = 2**20


def capped(team, *arguments, file_bytes=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (700 * MIB, 700 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        if file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    command = [EVALTAP, *map(str, arguments)]
    return subprocess.run(command, cwd=team.folder, preexec_fn=cap, capture_output=True, text=True)


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def event(turn, number):
    return {
        "event_type": "USER_MESSAGE_RECEIVED",
        "invocation_id": str(turn),
        "timestamp": ago(minutes=20),
        "content": {"text_summary": f"Hi {number}"},
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.slow
def test_a_record_that_is_too_large_costs_only_itself(team, pack):
    records = lines([chat(1), chat(2, "x" * 40 * MIB), chat(3, "x" * 30 * MIB)])
    result = capped(team, "grade", team.write("logs/big", pack(records.encode())), "--json")
    assert outcomes(json.loads(result.stdout)) == {"used": 2, "rejected": 1}
    assert "the limit of 32 MiB" in result.stderr


@pytest.mark.parametrize(
    ("start", "filling", "limit"),
    [
        (b'{"prompt": "', b"a", "the limit of 32 MiB"),
        (b'{"prompt": "', b"\n", "the limit of 25 lines a byte"),
        (b'[{"prompt": "', b"a", "the limit of 256 MiB"),
        (b"prompt,reply\n", b"a", "the limit of 32 MiB"),
    ],
)
@pytest.mark.slow
def test_a_bomb_of_eight_gigabytes_is_refused(team, start, filling, limit):
    team.write("logs/bomb.gz", gzip.compress(start) + gzip.compress(filling * 16 * MIB) * 512)
    for command, code in ((["grade", "logs/bomb.gz"], 2), (["sweep"], 3)):
        result = capped(team, *command)
        assert limit in result.stderr and result.returncode == code, result.stderr[-1000:]


@pytest.mark.parametrize(
    "shape", [chat(0, "rude"), {"messages": [{"role": "user", "content": "Hi"}], "reply": "rude"}]
)
def test_what_is_nested_within_the_limit_gets_all_the_way_to_a_case(team, shape):
    team.log(
        shape | {"id": id, "metadata": {"deep": nested(MAX_NESTING - 2 + more)}}
        for more, id in enumerate(("within", "past"))
    )
    assert counts(team.json("sweep")) == (0, 1, 0, 0)
    assert "the limit of 150 levels" in team.run("rejected").stdout
    team.run("promote", "within")
    team.run("validate")


@pytest.mark.slow
def test_a_turn_with_too_many_pieces_loses_the_rest(team):
    result = team.run("grade", team.log(event(1, n) for n in range(MAX_PIECES + 3)), "--json")
    assert json.loads(result.stdout)["rejected"] == 3
    assert "the limit of 10,000 pieces" in result.stderr


@pytest.mark.slow
def test_any_number_of_turns_may_wait_for_their_pieces(team):
    log = team.log(event(n, 0) | {"session_id": str(n)} for n in range(200_001))
    assert json.loads(capped(team, "grade", log, "--json").stdout)["exchanges"] == 200_001


def test_history_and_conversations_are_whole_however_many_turns_wait(team):
    team.write(
        "metrics.py",
        """
        from evaltap import metric

        @metric
        def has_its_history(x):
            return [m.content for m in x.history] == [f"Hi {n}" for n in range(int(x.prompt[3:]))]

        @metric(scope="conversation")
        def has_every_turn(x):
            return x.prompt == "Hi 29" and len(x.earlier_turns) == 29
        """,
    )
    events = [
        event(f"{session}-{n}", n) | {"session_id": str(session), "timestamp": 1.7e9 + n}
        for session in range(50)
        for n in range(30)
    ]
    summary = team.json("grade", team.log(events))
    assert counts(summary, "has_its_history") == (1500, 0, 0, 0)
    assert counts(summary, "has_every_turn") == (50, 0, 0, 0)


@pytest.mark.slow
def test_a_temporary_folder_with_no_room_is_named(team):
    log = team.log(event(n, os.urandom(2000).hex()) for n in range(3000))
    result = capped(team, "grade", log, file_bytes=4 * MIB)
    assert result.returncode
    assert "set TMPDIR to a folder with room" in result.stderr
    assert "Traceback" not in result.stderr


def test_label_values_are_cut_and_capped(team):
    team.log(chat(n, labels={"model": f"{n:03}" + "x" * 5000}) for n in range(200))
    team.run("sweep")
    assert team.sql("SELECT count(*), max(length(value)) FROM slice_values WHERE has_slot") == [
        (50, 64)
    ]
    with team.serving() as service:
        assert service.value("slice_share", value="(other)", window="1d") == 0.75
