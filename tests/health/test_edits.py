"""An edited check gets its past back without being asked."""

from datetime import datetime

import pytest
from playwright.sync_api import expect

from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.judges import judge_spend
from evaltap_service.project import Project
from support.planted import regression
from support.processes import eventually
from support.team import LOGS, POLITE, ago, chat, chats, counts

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


@pytest.mark.usefixtures("on_each_database")
def test_a_renamed_metric_keeps_its_alarm_its_counts_and_its_themes(alarmed):
    alarmed.write("metrics.py", POLITE)
    (before,), (theme,) = alarmed.json("drift")["alarms"], alarmed.json("themes")["themes"]
    alarmed.write("metrics.py", POLITE.replace("def polite", "def civil"))
    assert "It was called polite" in alarmed.run("drift").stdout
    (alarmed.folder / "logs/chat.jsonl").write_text("")  # so that no backfill can do it
    assert counts(alarmed.json("sweep"), "civil") == (338, 50, 0, 0)
    assert alarmed.json("drift")["alarms"] == [before | {"metric": "civil"}]
    assert alarmed.json("themes")["themes"] == [theme | {"metric": "civil"}]


def test_an_alarm_ends_when_its_metric_is_taken_off_its_source(alarmed):
    alarmed.write("metrics.py", POLITE + "other = metric(lambda x: True, name='other')")
    alarmed.configure(LOGS | {"metrics": ["other"]}, drift={"warm_up": 50})
    alarmed.run("sweep")
    assert [each["state"] for each in alarmed.json("drift")["alarms"]] == ["no longer watched"]
    with alarmed.serving() as served:
        assert "See why" not in served.get("/").text
        assert "Accept as" not in served.get("/drift").text
    alarmed.log(chats(10, start=1000))
    alarmed.run("sweep")
    alarmed.configure(drift={"warm_up": 50})
    assert counts(alarmed.json("sweep")) == (346, 52, 0, 0), "put back, it catches up"


def test_earlier_versions_stay_on_show_with_their_alarms(team, page):
    def age(n):
        return ago(hours=29 * 24 - n)

    team.configure(drift={"warm_up": 50})
    team.log(chat(n, "rude" * (200 <= n < 260) + ".", timestamp=age(n)) for n in range(690))
    team.run("sweep")
    (alarm,), digest = team.json("drift")["alarms"], team.json("digest")
    team.write("metrics.py", EDITED)
    team.run("sweep")
    assert team.json("drift")["alarms"] == [alarm]
    assert team.json("digest")["rates"][0]["before"] == digest["rates"][0]["before"] == 1
    with team.serving() as served:
        page.goto(f"{served.url}/?days=30")
        expect(page.locator(".rates .figure")).to_have_text("91.3%")
        expect(page.locator(".rates")).to_contain_text("an earlier version until")
        fired_at = datetime.fromisoformat(alarm["fired_at"]).timestamp()
        page.goto(f"{served.url}/drift?source=logs&metric=polite&fired_at={fired_at}")
        expect(page.get_by_role("heading", level=1)).to_contain_text("polite fell")


def test_a_judge_s_rate_says_how_much_was_judged_and_none_is_a_problem(judged, model, page):
    judged.configure(LOGS | {"stale_after": "7d"}, judge=model.settings())
    judged.log(chats(10))
    judged.run("sweep")
    clock.advance(2 * clock.DAY)
    judged.configure(judge=model.settings(sample_rate=1e-9))
    judged.log(chats(40, start=10))
    with Project(load_config(judged.folder)).open_store().writing() as connection:
        judge_spend.record(connection, "tone", clock.now(), judge_spend.Spend(shed=40))
    assert "judge_starved" in {each["kind"] for each in judged.json("sweep")["problems"]}
    with judged.serving() as served:
        page.goto(served.url)
        expect(page.locator(".rates")).to_contain_text("10 of 50 judged")
        expect(page.locator(".rates")).to_contain_text("none judged since")
