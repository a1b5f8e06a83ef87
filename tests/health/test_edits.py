"""An edited check gets its past back without being asked."""

import pytest

from support.planted import regression
from support.processes import eventually
from support.team import LOGS, POLITE, chats, counts

EDITED = POLITE.replace("it said", "the reply was")


@pytest.fixture
def alarmed(team):
    team.configure(drift={"warm_up": 50})
    team.log(regression())
    assert state(team.json("sweep")) == "alarm"
    team.write("metrics.py", EDITED)
    return team


def state(status):
    return status["sources"]["logs"]["drift"]["polite"]["state"]


def edits(status):
    return [p["message"] for p in status["problems"] if p["kind"] == "metric_changed"]


@pytest.mark.usefixtures("on_each_database")
def test_an_alarm_outlives_an_edit(alarmed):
    (message,) = edits(alarmed.json("status"))
    assert "alarm was still firing" in message
    swept = alarmed.json("sweep")
    assert state(swept) == "alarm"
    assert counts(swept) == (338, 50, 0, 0)
    assert edits(swept) == []
    assert swept["exchanges"] == 388
    assert "backfilled" not in alarmed.run("sweep").stderr


def test_the_service_does_the_same(alarmed):
    with alarmed.serving() as served:
        eventually(lambda: served.value("drift_alarm") == 1)
        assert served.value("problem", kind="metric_changed") is None


def test_the_problem_stays_where_the_past_is_gone(alarmed):
    (alarmed.folder / "logs/chat.jsonl").unlink()
    alarmed.log(chats(5), "logs/new.jsonl")
    assert "drift would go unseen" in edits(alarmed.json("sweep"))[0]


def test_it_can_be_switched_off(alarmed):
    alarmed.configure(LOGS | {"backfill_edits": False}, drift={"warm_up": 50})
    swept = alarmed.json("sweep")
    assert counts(swept) == (0, 0, 0, 0) and edits(swept)


def test_an_edit_that_is_undone_catches_up_on_what_it_missed(alarmed):
    alarmed.log(chats(10, start=1000))
    alarmed.run("sweep")
    alarmed.write("metrics.py", POLITE)
    assert counts(alarmed.json("sweep")) == (346, 52, 0, 0)


def test_a_table_is_read_again_only_within_its_limit(team, warehouse, monkeypatch):
    rows = chats(10)
    table = warehouse.table(dict.fromkeys(rows[0], "STRING") | {"timestamp": "TIMESTAMP"})
    warehouse.insert(table, rows)
    team.configure(warehouse.source(table))
    team.run("sweep")
    team.write("metrics.py", EDITED)
    with monkeypatch.context() as patched:  # the emulator's dry runs scan nothing
        patched.setattr("google.cloud.bigquery.QueryJob.total_bytes_processed", 2**40)
        (message,) = edits(team.json("sweep"))
    assert "would scan 2.0 TiB, over `maximum_bytes_billed`" in message
    swept = team.json("sweep")
    assert (counts(swept), edits(swept)) == ((8, 2, 0, 0), [])


def test_an_edit_that_stops_a_metric_applying_is_a_problem(alarmed):
    alarmed.write("metrics.py", POLITE.replace("@metric", "@metric(when=lambda x: False)"))
    assert "alarm was still firing" in edits(alarmed.json("sweep"))[0]


def test_an_accepted_alarm_stays_accepted(alarmed):
    alarmed.write("metrics.py", POLITE)
    alarmed.run("drift", "--accept", "polite")
    alarmed.write("metrics.py", EDITED)
    assert state(alarmed.json("sweep")) == "fine"
