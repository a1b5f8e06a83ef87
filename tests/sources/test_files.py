"""Records here have no ids, so that one which is read twice would count twice."""

import gzip
import os
import shutil
import socket

import pytest

from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.sources.files import content as file_content
from evaltap_service.sources.files import log_matching as file_matching
from evaltap_service.sources.files import source as files
from support.logrotate import RotatedLog
from support.team import LOGS, POLITE, ago, chat, counts, lines, outcomes

LIVE = LOGS | {"path": "logs/chat.jsonl"}


def said(*numbers):
    return lines({"prompt": "Hi", "reply": f"Reply {number}"} for number in numbers)


def used(team):
    return outcomes(team.json("sweep"))


def counted(team, code=0):
    """The exchanges, and the losses."""
    swept = team.json("sweep", code=code)
    return swept["exchanges"], swept["sources"]["logs"]["lost_records"]


def problems(team):
    """What one more sweep finds wrong, as `kind: message`."""
    with Monitor(Project(load_config(team.folder))) as monitor:
        swept, failure = monitor.sweep(monitor.configs[0])
    monitor.store.close()
    assert failure is None
    return "\n".join(f"{problem.kind}: {problem.message}" for problem in swept.problems)


@pytest.mark.usefixtures("on_each_database")
def test_a_growing_file_is_followed_through_a_half_written_line(team):
    team.log(said(1, 2) + said(3)[:20])
    assert used(team) == {"used": 2}
    team.log(said(3)[20:] + said(4).rstrip())
    assert used(team) == {"used": 4}
    team.log("\n" + said(5))
    assert used(team) == {"used": 5}


def renamed(path):
    path.rename(f"{path}.1")


def copied_and_truncated(path):
    shutil.copy(path, f"{path}.1")
    path.write_text("")


def compressed(path):
    path.with_suffix(".jsonl.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("rotate", [renamed, copied_and_truncated, compressed])
@pytest.mark.parametrize("glob", ["logs/*", "logs/chat.jsonl"])
def test_rotation_loses_nothing_and_repeats_nothing(team, rotate, glob):
    team.configure(LOGS | {"path": glob})
    team.log(said(1, 2))
    assert used(team) == {"used": 2}
    rotate(team.log(said(3)))
    team.log(said(1, 4, 5, 6))
    assert used(team) == {"used": 7}
    assert used(team) == {"used": 7}


def test_a_repeated_id_counts_once_also_across_files(team):
    team.log([chat(1), chat(2), chat(1)])
    team.log([chat(2), chat(3)], "logs/other.jsonl")
    assert used(team) == {"used": 3, "duplicate": 2}


def test_since_and_where_filter_records(team):
    team.configure(LOGS | {"since": "1d", "where": {"labels.env": "prod"}})
    prod = {"labels": {"env": "prod"}}
    team.log(
        [chat(1, **prod), chat(2, labels={"env": "test"}), chat(3, timestamp=ago(days=2), **prod)]
    )
    assert used(team) == {"used": 1, "filtered": 2}


def test_an_unreadable_file_is_reported_and_the_others_are_read(team):
    team.write("logs/a.jsonl", said(1).encode("utf-16"))
    team.log(said(2))
    swept = team.json("sweep", code=3)
    assert swept["exchanges"] == 1
    assert "a.jsonl is UTF-16 text; save it as UTF-8" in swept["sources"]["logs"]["error"]
    assert problems(team).startswith("file_unreadable: logs/a.jsonl is UTF-16")
    team.write("logs/a.jsonl", said(1))
    assert (problems(team), counted(team)) == ("", (2, 0))


def test_an_unreadable_file_does_not_hold_up_conversation_metrics(team):
    team.write("metrics.py", POLITE.replace("@metric", "@metric(scope='conversation')"))
    team.configure(LOGS | {"quiet_after": 0})
    team.write("logs/a.jsonl.xz", b"\xfd7zXZ\x00")
    team.log([chat(1, conversation_id="one")])
    swept = team.json("sweep", code=3)
    assert counts(swept) == (1, 0, 0, 0)
    assert swept["sources"]["logs"]["last_success"]  # which drift detection waits for


def test_a_folder_that_may_not_be_listed_is_reported(team, monkeypatch):
    team.configure(LOGS | {"path": "logs/**/*.jsonl"})
    for folder in ("open", "closed", "lost+found"):
        team.log("", f"logs/{folder}/chat.jsonl")
    team.log(said(1))
    # A mode would not keep out root, as whom the tests may run.
    monkeypatch.setattr(os, "access", lambda path, _: path.name not in ("closed", "lost+found"))
    assert problems(team) == (
        "file_unreadable: cannot look into logs/closed/; check that evaltap's user may read it"
    )


def test_a_path_with_nothing_to_read_is_reported(team):
    assert problems(team).startswith("source_missing: logs/* matches no file; check")
    team.log("")
    assert problems(team).startswith("source_missing: logs/* matches only empty files")
    team.log(said(1))
    assert problems(team) == ""


@pytest.mark.slow
def test_a_gzip_file_that_is_cut_short_counts_once_and_goes_on_when_whole(team):
    whole = gzip.compress(said(*range(10_000)).encode())
    team.write("logs/chat.jsonl.gz", whole[: len(whole) // 2])
    first = team.json("sweep", code=3)["exchanges"]
    assert 4000 < first < 6000
    assert team.json("sweep", code=3)["exchanges"] == first
    assert problems(team).startswith("file_unreadable: logs/chat.jsonl.gz is cut off")
    team.write("logs/chat.jsonl.gz", whole)
    assert counted(team) == (10_000, 0)


def test_a_gzip_file_that_is_seen_to_grow_is_waited_for(team):
    whole = gzip.compress(said(*range(600)).encode())
    team.write("logs/chat.jsonl.gz", whole[:1000])
    assert "cut off" in problems(team)
    team.write("logs/chat.jsonl.gz", whole[:1500])
    assert problems(team) == problems(team) == ""
    clock.advance(clock.HOUR)
    assert "cut off" in problems(team)


def test_a_cut_off_copy_does_not_pass_for_a_whole_log(team):
    team.log(said(*range(500)))
    team.run("sweep")
    team.write("logs/chat.jsonl.1.gz", gzip.compress(said(*range(600)).encode())[:600])
    team.write("logs/chat.jsonl", "")
    assert counted(team) == (500, 0)
    clock.advance(clock.HOUR)
    assert problems(team).startswith("file_unreadable: logs/chat.jsonl.1.gz is cut off")


def test_a_log_that_is_removed_half_read_is_a_loss_for_a_day(team):
    log = team.log(said(1) + said(2)[:9])
    team.log(said(3), "logs/other.jsonl")
    team.run("sweep")
    log.unlink()
    assert "chat.jsonl was truncated or removed before its end was read" in team.run("sweep").stderr
    assert problems(team).startswith("records_lost: logs/chat.jsonl was truncated or removed")
    clock.advance(clock.DAY)
    assert (problems(team), counted(team)) == ("", (2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("style", ["create", "copytruncate"])
@pytest.mark.parametrize("swept_while_empty", [False, True])
@pytest.mark.parametrize(("kept", "expected"), [(4, (8, 0)), (1, (4, 1))])
def test_files_rotated_between_two_sweeps_are_read_or_their_loss_is_counted(
    team, style, swept_while_empty, kept, expected
):
    team.configure(LIVE)
    log = RotatedLog(team.folder, style, "compress", f"rotate {kept}")
    log.append(2)
    team.run("sweep")
    for rotation in range(3):
        log.rotate()
        if swept_while_empty and not rotation:
            team.run("sweep")
        log.append(2)
    log.rotate()
    assert counted(team) == expected


@pytest.mark.parametrize("glob", ["logs/*", "logs/chat.jsonl"])
@pytest.mark.parametrize("naming", ["noolddir", "extension .jsonl"])
def test_it_is_no_loss_when_rotation_deletes_what_was_read(team, glob, naming):
    team.configure(LOGS | {"path": glob})
    log = RotatedLog(team.folder, "create", "rotate 1", naming)
    for _ in range(3):
        log.append(2)
        team.run("sweep")
        log.rotate()
    assert counted(team) == (6, 0)


def test_outside_the_glob_only_what_was_rotated_since_the_first_sweep_is_read(team):
    team.configure(LIVE)
    os.utime(team.log(said(1), "logs/chat.jsonl.1"), (1e9, 1e9))
    team.log(said(2))
    team.run("sweep")
    for other in ("chat.2.jsonl", "chatter.jsonl", "other/chat.jsonl", "other/chat.jsonl.1"):
        team.log(said(other), f"logs/{other}")
    assert counted(team) == (1, 0)


@pytest.mark.parametrize(
    ("records", "duplicate"),
    [(1, os.link), (1, os.symlink), (2, shutil.copy)],
    ids=["hard link", "symbolic link", "copy"],
)
def test_a_log_under_two_names_counts_once(team, records, duplicate):
    duplicate(log := team.log(said(*range(records))), log.with_name("another.jsonl"))
    assert counted(team) == (records, 0)
    team.log(said(3))
    assert counted(team) == (records + 1, 0)


def test_a_file_that_is_unpacked_beside_itself_counts_once(team):
    team.write("logs/chat.jsonl.gz", gzip.compress(said(1, 2).encode()))
    team.run("sweep")
    team.log(said(1, 2))
    assert counted(team) == (2, 0)


def test_files_are_known_on_a_new_mount(team):
    team.log(said(1), "logs/single.jsonl")
    team.log(said(2, 3))
    team.run("sweep")
    shutil.copytree(team.folder / "logs", team.folder / "mounted")
    shutil.rmtree(team.folder / "logs")
    team.configure(LOGS | {"path": "mounted/*"})
    assert counted(team) == (3, 0)


def test_a_writer_that_does_not_append_loses_no_record_to_truncation(team):
    with team.write("logs/chat.jsonl", "").open("w", buffering=1) as writer:
        writer.write(said(1, 2))
        copied_and_truncated(team.folder / "logs/chat.jsonl")
        writer.write(said(3))
    assert used(team) == {"used": 3}


def test_a_log_is_remembered_while_a_copy_of_its_start_is_left(team):
    team.log(said(1, 2), "logs/chat.jsonl.1")
    log = team.log(said(1, 2, 3))
    team.run("sweep")
    log.write_text("")
    for _ in range(3):
        assert counted(team) == (3, 0)
        clock.advance(100 * clock.DAY)


def test_another_replicas_file_is_lost_only_once_that_replica_is_gone(team, monkeypatch):
    log = team.log(said(1, 2))
    team.run("sweep")
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    log.write_text(said(3, 4))
    assert counted(team) == (4, 0)
    clock.advance(2 * clock.HOUR)
    assert counted(team) == (4, 1)


@pytest.mark.slow
@pytest.mark.sqlite
def test_old_positions_of_the_first_release_are_no_loss(team):
    for number in range(3):
        team.write("logs/chat.jsonl", said(number, number + 10))
        team.run("sweep")
    added_since = "'$.following', '$.host', '$.gone', '$.loss'"
    team.sql("DELETE FROM positions WHERE name NOT LIKE 'file %'")
    team.sql(f"UPDATE positions SET value = json_remove(value, {added_since})")
    exchanges, lost = counted(team)
    compressed(team.log(said(20)))
    assert (problems(team), counted(team)) == ("", (exchanges + 1, lost))


@pytest.mark.slow
@pytest.mark.parametrize("records", [1, 2, 9])
def test_work_grows_in_step_with_the_files_that_come_and_go(team, monkeypatch, records):
    opened, open_file = [], file_content.open_file
    for module in (files, file_content, file_matching):
        monkeypatch.setattr(module, "open_file", lambda p: opened.append(p) or open_file(p))
    for start in range(0, 90, 30):
        shutil.rmtree(team.folder / "logs", ignore_errors=True)
        for n in range(start, start + 30):
            own = [f"{n} {each}" for each in range(records)]
            team.log(said("started", *own[1:]) if own[1:] else said(*own), f"logs/run-{n}.jsonl")
        assert counted(team) == ((start + 30) * records, 0)
    assert len(opened) <= 3 * 90
    opened.clear()
    team.run("sweep")
    assert opened == []
