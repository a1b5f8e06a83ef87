"""Records here have no ids, so that one which is read twice would count twice."""

import gzip
import json
import random

import pytest

from evaltap_service.base import clock
from evaltap_service.sources import container_output as container_lines
from evaltap_service.sources.files import source as files
from evaltap_service.sources.files.kinds import registry as file_formats
from support.container_logs import cri, docker, printed
from support.lanes import Lane
from support.reading import previewed
from support.team import LOGS, ago, outcomes

each_runtime = pytest.mark.parametrize("runtime", [docker, cri])
LIVE = {docker: "3fa9-json.log", cri: "0.log"}


def said(reply):
    return {"prompt": "Hi", "reply": reply}


def append(team, pieces, name="0.log"):
    path = team.folder / "logs" / name
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.writelines(pieces)
    return path


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.slow
@each_runtime
def test_other_output_is_filtered_and_raises_no_problem(team, runtime):
    noise = ["Listening on :80", "", '  File "a.py", line 1', "{'a': 1}", "[1]", "x" * 20_000] * 10
    output = [*noise, said("long " * 8000), said("short")]
    append(team, [piece for line in output for piece in printed(runtime, line, time=ago(hours=1))])
    assert outcomes(team.json("sweep")) == {"used": 2, "filtered": 50}
    assert team.json("status")["problems"] == []


@each_runtime
def test_the_envelope_dates_a_record_that_has_no_time(team, runtime):
    undated = printed(runtime, said("a"), time="2026-03-02T10:00:00.123456789+01:00")
    log = append(team, undated + printed(runtime, said("b") | {"timestamp": "2026-01-01T00:00Z"}))
    times = [x["timestamp"] for x in previewed(team, log)]
    assert times == ["2026-03-02T09:00:00.123456Z", "2026-01-01T00:00:00Z"]


@pytest.mark.parametrize(("runtime", "reply"), [(cri, "é"), (docker, "\ufffd\ufffd")])
def test_a_split_inside_a_character(team, runtime, reply):
    append(team, printed(runtime, said("é"), size=len('{"prompt": "Hi", "reply": "') + 1))
    assert Lane(team.folder).sweep() == [reply]


@each_runtime
def test_a_line_that_has_not_ended_is_waited_for_and_holds_up_no_other(team, runtime):
    lane, (*start, end) = Lane(team.folder), printed(runtime, said("slow"), 9, "stderr")
    append(team, start + printed(runtime, said("quick")))
    assert lane.sweep() == ["quick"]
    append(team, [end])
    assert (lane.sweep(), lane.rejected) == (["quick", "slow"], [])


@each_runtime
def test_a_whole_object_needs_no_line_break(team, runtime):
    lane, (whole, end) = Lane(team.folder), printed(runtime, said("a"), len(json.dumps(said("a"))))
    append(team, [whole])
    assert lane.sweep() == ["a"]
    append(team, [end, *printed(runtime, said("b"))])
    assert (lane.sweep(), len(lane.records)) == (["a", "b"], 2)


@each_runtime
def test_a_line_that_never_ends_is_rejected_once(team, runtime):
    lane = Lane(team.folder)
    log = append(team, printed(runtime, said("a")) + printed(runtime, said("b"), 9)[:-1])
    assert (lane.sweep(), lane.rejected) == (["a"], [])
    clock.advance(2 * clock.HOUR)
    lane.sweep()
    compress(log)
    assert lane.sweep() == ["a"]
    assert ["its end is missing" in cause for cause in lane.rejected] == [True]
    (backfill := Lane(team.folder, live=lane)).sweep()
    assert [r.place for r in backfill.records] == [r.place for r in lane.records]


@each_runtime
def test_a_line_that_is_removed_unfinished_is_a_loss(team, runtime):
    lane, log = Lane(team.folder), append(team, printed(runtime, said("a"), 9)[:-1])
    lane.sweep()
    log.unlink()
    assert (lane.sweep(), lane.lost) == ([], 1)


@each_runtime
@pytest.mark.parametrize(("minute", "replies", "rejected"), [(0, ["a" * 40], 0), (1, [], 1)])
def test_a_line_is_joined_across_a_rotation_only_to_the_next_file(
    team, runtime, minute, replies, rejected
):
    append(team, printed(runtime, said("a" * 40), 20)[:2], "0.log.1")
    append(team, printed(runtime, said("a" * 40), 20, time=f"2026-03-02T09:0{minute}:01Z")[2:])
    clock.advance(2 * clock.HOUR)
    lane = Lane(team.folder)
    assert (lane.sweep(), len(lane.rejected)) == (replies, rejected)


@each_runtime
def test_a_line_with_a_damaged_piece_is_not_graded_without_it(team, runtime):
    pieces = printed(runtime, said("a" * 80), 20)
    pieces[2] = pieces[2][:12] + b"\n"
    graded = team.run("grade", append(team, pieces + printed(runtime, said("b"))), "--json")
    assert outcomes(json.loads(graded.stdout)) == {"used": 1, "rejected": 2}


@each_runtime
def test_a_joined_line_that_is_too_large_costs_only_itself(team, runtime, monkeypatch):
    monkeypatch.setattr(container_lines, "MAX_RECORD_BYTES", 100)
    append(team, printed(runtime, said("a" * 200), 20) + printed(runtime, said("b")))
    lane = Lane(team.folder)
    assert (lane.sweep(), lane.rejected) == (["b"], [container_lines.TOO_LARGE])


def test_a_mapping_into_the_envelope_still_gets_it(team):
    team.configure(LOGS | {"fields": {"record": "log", "labels.stream": "stream"}})
    append(team, printed(docker, said("a")))
    assert [(x["reply"], x["labels"]) for x in previewed(team, "logs")] == [
        ("a", {"stream": "stdout"})
    ]


def test_a_field_of_the_agents_own_may_be_called_log_in_a_cri_log(team):
    team.configure(LOGS | {"fields": {"record": "log"}})
    append(team, printed(cri, {"log": said("a")}))
    assert [x["reply"] for x in previewed(team, "logs")] == ["a"]


def test_a_position_from_reading_it_as_json_lines_holds(team, monkeypatch):
    append(team, printed(docker, said("a")) + printed(docker, said("b")))
    with monkeypatch.context() as patch:
        patch.setattr(file_formats, "KINDS", {"JSON Lines": file_formats.JSON_LINES})
        team.run("sweep", code=2)
    append(team, printed(docker, said("c"), time=ago(minutes=5)))
    assert outcomes(team.json("sweep")) == {"rejected": 2, "used": 1}


def interleaved(runtime, chance, count):
    """The pieces of so many records and some other output, each written a little later."""
    streams = {"stdout": [], "stderr": []}
    for number in range(count):
        for line in [said(f"{number} é}}"), "GET / 200"]:
            stream = chance.choice(list(streams))
            streams[stream] += printed(runtime, line, chance.choice([11, 15, 31, 99]), stream, "@")
    tick = 0
    while waiting := [pieces for pieces in streams.values() if pieces]:
        tick += 1
        yield chance.choice(waiting).pop(0).replace(b"@", b"2026-03-02T09:00:00.%06dZ" % tick)


def rotate(runtime, live, number):
    """Gives the file that the kubelet would now compress."""
    if runtime is docker:
        for older in range(number - 1, 0, -1):
            live.with_name(f"{live.name}.{older}").rename(f"{live}.{older + 1}")
        live.rename(f"{live}.1")
    else:
        live.rename(f"{live}.20260131-12000{number}")
    live.touch()
    return live.with_name(f"0.log.20260131-12000{number - 1}")


@each_runtime
@pytest.mark.parametrize("glob", ["", "*"])
@pytest.mark.parametrize("seed", range(5))
def test_every_record_counts_once_across_sweeps_kills_and_rotations(
    team, monkeypatch, runtime, glob, seed
):
    monkeypatch.setattr(files, "BATCH_RECORDS", 3)
    chance, name = random.Random(f"{seed}{glob}"), LIVE[runtime]
    lane, often = Lane(team.folder, f"logs/{name}{glob}"), chance.choice([0.05, 0.4])
    append(team, [], name)
    lane.sweep()
    for number, piece in enumerate(interleaved(runtime, chance, 24), 1):
        cut = chance.randrange(len(piece))
        for part in (piece[:cut], piece[cut:]):
            live = append(team, [part], name)
            if chance.random() < often / 2:
                lane.sweep(chance.choice([None, None, 2, 3]))
        if number % 25 == 0 and (older := rotate(runtime, live, number // 25)).exists():
            packed, partly = gzip.compress(older.read_bytes()), older.with_name(f"{older.name}.tmp")
            partly.write_bytes(packed[: chance.randrange(len(packed))])
            lane.sweep()
            partly.unlink()
            compress(older)
    replies = lane.sweep()
    assert sorted(int(reply.split()[0]) for reply in replies) == list(range(24))
    assert lane.rejected == []
    assert lane.lost == 0
    assert lane.problems == []
    (backfill := Lane(team.folder, f"logs/{name}*", live=lane)).sweep()
    assert sorted(r.place for r in backfill.records) == sorted(r.place for r in lane.records)
