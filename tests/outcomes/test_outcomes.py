"""Outcomes join their conversations however they come, and measure the metrics."""

import gzip
import json
import random
import subprocess
import sys
from collections import defaultdict

import pytest

from benchmarks.workload import METRICS, reference
from evaltap_service.base import clock
from evaltap_service.outcomes.sheet_files import SheetFile
from support.ratings import RATINGS, rate, totals, turn
from support.team import EVALTAP, LOGS, POLITE, ago, chat


@pytest.fixture
def rated(team):
    team.configure(outcomes=[RATINGS])
    return team


@pytest.mark.parametrize("first", ["log", "outcomes"])
def test_real_rewards_give_what_a_plain_calculation_does(rated, recordings, first):
    runs = recordings / "tau-bench-airline.json"
    command = [sys.executable, reference("make_log.py"), runs, "0"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rewards = {f"t{r['task_id']}-{r['trial']}-0": r["reward"] for r in json.loads(runs.read_text())}
    failing = defaultdict(set)
    for record in map(json.loads, log.splitlines()):
        messages = record["messages"]
        last = messages[max(i for i, m in enumerate(messages) if m["role"] == "user") :]
        fails = {
            "no_tool_error": any(m["role"] == "tool" and m["content"][:5] == "Error" for m in last),
            "few_steps": sum(len(m.get("tool_calls") or ()) for m in last) > 4,
            "brief": len(last[-1]["content"]) > 1000,
        }
        for name in (name for name in fails if fails[name]):
            failing[name].add(record["conversation_id"])
    bad = {id for id, reward in rewards.items() if not reward}

    rated.write("metrics.py", METRICS)
    rated.configure(outcomes=[RATINGS | {"bad": 0}], conversations={"per_day": 10})
    steps = [lambda: rated.log(log), lambda: rate(rated, *(f"{i},{r}" for i, r in rewards.items()))]
    for step in steps if first == "log" else reversed(steps):
        step()
        rated.run("sweep")

    uncaught = bad.difference(*failing.values())
    assert totals(rated) == [len(rewards), len(bad), len(uncaught), 0]
    for name, found in rated.json("outcomes")["outcomes"]["thumbs"]["metrics"].items():
        caught = len(failing[name] & bad)
        assert found["precision"] == pytest.approx(caught / len(failing[name]))
        assert found["recall"] == pytest.approx(caught / len(bad))
    listed = rated.json("conversations", "--rated", "uncaught", "--limit", 0)["conversations"]
    assert {each["id"] for each in listed} == uncaught
    assert not any(each["missing"] for each in listed)


@pytest.mark.usefixtures("on_each_database")
def test_early_late_repeated_and_changed(rated):
    rate(rated, "a,down", "b,UP", "a,down", "nobody,no")
    rated.run("sweep")
    assert totals(rated) == [0, 0, 0, 3]
    rated.log([turn("a", 1), turn("b", 1)])
    rated.run("sweep")
    assert totals(rated) == [2, 1, 1, 1]
    rated.log([turn("a", 2, "rude")])
    rated.run("sweep")
    assert totals(rated) == [2, 1, 0, 1]
    rate(rated, "a,down", "b,bad", "a,down", "nobody,no")  # a cell in the middle is edited
    rated.run("sweep")
    found = rated.json("outcomes")["outcomes"]["thumbs"]
    assert totals(rated) == [2, 2, 1, 1] and sum(day["rated"] for day in found["by_day"]) == 2
    assert (found["metrics"]["polite"]["precision"], found["metrics"]["polite"]["recall"]) == (
        1,
        0.5,
    )


def renamed(live, to):
    live.rename(live.parent / to)


def shifted(live, to):
    if (older := live.parent / to).exists():
        older.rename(f"{live}.2")
    live.rename(older)


def copied(live, to):
    (live.parent / to).write_bytes(live.read_bytes())
    live.write_text("")


def packed(live, to):
    (live.parent / to).write_bytes(gzip.compress(live.read_bytes()))
    live.unlink()


@pytest.mark.parametrize("path", ["ratings/r.jsonl", "ratings/*"])
@pytest.mark.parametrize(
    ("rotate", "to"),
    [
        (shifted, "r.jsonl.1"),
        (renamed, "r.2026-01-0{}.jsonl"),
        (copied, "r.jsonl-2026010{}"),
        (packed, "r.jsonl.{}.gz"),
    ],
)
def test_a_file_that_is_rotated_before_its_end_is_read_loses_and_repeats_nothing(
    team, path, rotate, to
):
    def add(id):
        return team.log([{"conversation_id": id, "value": "down"}], "ratings/r.jsonl")

    team.configure(outcomes=[RATINGS | {"path": path}])
    add("first")
    team.run("sweep")
    for day in (1, 2):
        rotate(add(f"unread {day}"), to.format(day))
        add(f"new {day}")
        team.run("sweep")
    found = team.json("outcomes")
    assert (found["outcomes"]["thumbs"]["unmatched"], found["sources"]["thumbs"]["used"]) == (5, 5)


def test_two_replicas_that_find_a_new_file_at_different_sizes_count_it_once(rated, monkeypatch):
    def add(id):
        rated.log([{"conversation_id": id, "value": "down"}], "ratings/r.jsonl")

    def read_and_be_overtaken(file, skipped):
        content = read(file, skipped)
        add("second")
        subprocess.run([EVALTAP, "sweep"], cwd=rated.folder, check=True, capture_output=True)
        return content

    rated.configure(outcomes=[RATINGS | {"path": "ratings/r.jsonl"}])
    add("first")
    read = SheetFile.read
    monkeypatch.setattr(SheetFile, "read", read_and_be_overtaken)
    rated.processes = False
    rated.run("sweep")
    assert rated.json("outcomes")["sources"]["thumbs"]["used"] == 2


def test_files_beside_the_path_are_read_only_if_they_come_from_rotation(team):
    team.configure(outcomes=[RATINGS | {"path": "ratings/r.csv"}])
    for name in ("r.csv", "r.csv.1", "r-2024.csv", "r.csv.bak", "reviews.csv"):
        rate(team, f"{name},down", name=f"ratings/{name}")
    team.run("sweep")
    assert team.sql("SELECT id FROM outcome_values ORDER BY id") == [("r.csv",), ("r.csv.1",)]


def test_an_export_that_repeats_an_earlier_one_still_has_the_last_word(rated):
    rated.log([turn("a", 1)])
    for name, value in (("r", "down"), ("r-2", "up"), ("r-3", "down")):
        rate(rated, f"a,{value}", name=f"ratings/{name}.csv")
        rated.run("sweep")
        assert totals(rated)[1] == (value == "down")


def test_the_latest_by_its_own_time_stands_and_a_turns_outcome_is_its_conversations(rated):
    rated.log([turn("a", 1), turn("a", 2), chat("alone")])
    rows = f"a2,up,{ago(minutes=5)}", f"a1,down,{ago(minutes=9)}", f"alone,0,{ago(minutes=1)}"
    rate(rated, *rows, header="exchange_id,value,timestamp")
    rated.run("sweep")
    assert totals(rated) == [2, 1, 1, 0]
    assert rated.json("show", "a1")["outcomes"] == {"thumbs": "good"}


def test_a_sheet_as_it_is_saved_with_stars_and_other_names(rated):
    rated.log([turn("a", 1), turn("b", 1), turn("c", 1)])
    sheet = "Survey;;\r\n\r\nSession;Stars;Comment\r\na;2,5;Zu spät\r\nb; 4 ;\r\nc;;No answer\r\n"
    rated.write("ratings/r.csv", sheet.encode("utf-8-sig"))
    fields = {"conversation_id": "Session", "value": "Stars"}
    rated.configure(outcomes=[RATINGS | {"fields": fields}])
    (problem,) = rated.json("sweep")["problems"]
    assert problem["kind"] == "mostly_rejected" and "set `bad_below`" in problem["message"]
    rated.configure(outcomes=[RATINGS | {"fields": fields, "bad_below": 3}])
    assert rated.json("sweep")["problems"] == [] and totals(rated) == [2, 1, 1, 0]
    assert rated.json("show", "a")["comments"] == {"thumbs": "Zu spät"}


def test_a_source_that_gives_nothing_says_so(rated):
    rated.log([turn("a", 1)])
    assert [(p["kind"], p["source"]) for p in rated.json("sweep")["problems"]] == [
        ("source_missing", "thumbs")
    ]
    rate(rated, "a,up", header="session,value")
    assert "fields: {conversation_id: ...}" in rated.refusal("validate")
    rated.configure(outcomes=[RATINGS | {"fields": {"prompt": "a"}}])
    assert "not a field of an outcome" in rated.refusal("outcomes")


def test_from_kafka_where_the_conversation_is_read_again(team, broker):
    broker.send(chats := broker.topic(), [turn("a", 1), turn("a", 2), turn("b", 1)])
    ratings = broker.source(broker.topic(), name="thumbs", where={"kind": "rating"})
    team.configure(broker.source(chats), outcomes=[ratings], conversations={"per_day": 0})
    team.run("sweep")
    sent = [
        {"kind": kind, "conversation_id": id, "value": False}
        for kind, id in (("rating", "a"), ("x", "b"))
    ]
    broker.send(ratings["topic"], sent)
    team.run("sweep")
    assert totals(team) == [1, 1, 1, 0]
    assert [x["reply"] for x in team.json("show", "a")["exchanges"]] == ["kind", "kind"]


@pytest.mark.parametrize(
    ("fate", "said"), [("expired", "dropped 2 records"), ("remade", "deleted and made again")]
)
def test_outcomes_that_leave_a_topic_unread_are_a_problem_for_a_day(team, topic, fate, said):
    ratings = [{"conversation_id": id, "value": "down"} for id in "abc"]
    topic.add(ratings[:1])
    team.log([turn("a", 1)])
    team.configure(LOGS | {"stale_after": "7d"}, outcomes=[topic.source(name="thumbs")])
    assert team.json("sweep")["problems"] == []
    if fate == "expired":
        topic.add(ratings)
        topic.expire(3)
    else:
        topic.make_again(ratings)
    team.run("sweep")
    (problem,) = team.json("sweep")["problems"]
    assert (problem["kind"], problem["source"]) == ("records_lost", "thumbs")
    assert said in problem["message"] and "cannot be read" not in problem["message"]
    clock.advance(25 * clock.HOUR)
    assert team.json("sweep")["problems"] == []


def test_from_bigquery(team, warehouse):
    team.log([turn("a", 1), turn("b", 1)])
    rows = [
        {"session": id, "stars": stars, "at": ago(minutes=5)} for id, stars in (("a", 1), ("b", 5))
    ]
    table = warehouse.table({"session": "STRING", "stars": "INT64", "at": "TIMESTAMP"})
    warehouse.insert(table, rows)
    fields = {"conversation_id": "session", "value": "stars"}
    team.configure(outcomes=[warehouse.source(table, name="csat", fields=fields, bad_below=3)])
    team.run("sweep")
    assert totals(team, "csat") == [2, 1, 1, 0]


def test_the_api_takes_all_or_none_and_series_follow(team):
    team.log([turn("a", 1, "rude"), turn("b", 1)])
    team.run("sweep")
    given = [
        {"conversation_id": id, "value": value}
        for id, value in (("a", False), ("b", 0), ("c", "yes"))
    ]
    with team.serving() as served:
        refused = served.post("/api/outcomes", json=[*given, {"conversation_id": "d", "value": 4}])
        assert refused.status_code == 400 and "outcome 4" in refused.text
        assert served.get("/api/outcomes").json()["outcomes"] == {}
        assert served.post("/api/outcomes", json=given).json() == {"accepted": 3}
        assert served.value("outcome_conversations", name="feedback", state="uncaught") == 1
        assert served.value("outcome_recall", name="feedback", metric="polite") == 0.5
        assert "not a random sample" in served.get("/outcomes").text


def test_a_sampled_judge_is_weighted(judged, model):
    def record(n):  # the bad ones are rude; a fifth of the traffic is judged ten times as often
        return chat(n, f"{'rude' if n % 10 < 3 else 'kind'} {n}", labels={"tier": "ab"[n % 5 > 0]})

    judged.log(map(record, range(1500)))
    rate(judged, *(f"{n},{n % 10 != 0}" for n in range(1500)), header="exchange_id,value")
    sampling = {"sample_rate": 0.1, "oversample": {"labels": {"tier": {"a": 10}}}}
    judged.configure(outcomes=[RATINGS], judge=model.settings(**sampling))
    judged.run("sweep")
    tone = judged.json("outcomes")["outcomes"]["thumbs"]["metrics"]["tone"]
    assert tone["caught"] / tone["failed"] > 0.75 and tone["recall"] == 1
    assert tone["precision_interval"][0] < 1 / 3 < tone["precision_interval"][1] < 0.6


def test_a_metric_that_predicts_nothing_is_named(rated):
    rated.write("metrics.py", POLITE + "\nodd = metric(lambda x: len(x.id) == 2, name='odd')")
    rated.log(chat(n, "kind" if n % 4 else "rude") for n in range(200))
    rate(rated, *(f"{n},{n % 4 > 0}" for n in range(200)), header="exchange_id,value")
    rated.run("sweep")
    assert rated.json("outcomes")["outcomes"]["thumbs"]["predict_nothing"] == ["odd"]


def falling(team, minutes_late, **source):
    """Three days of a conversation every two minutes. In the last six hours half go badly."""
    ages = range(4320, 20, -2)
    release = {age: {"agent_version": "2" if age < 360 and age % 4 else "1"} for age in ages}
    team.log(chat(age, timestamp=ago(minutes=age), labels=release[age]) for age in ages)
    is_bad = {age: age % 50 == 0 or release[age]["agent_version"] == "2" for age in ages}
    rows = (f"{age},{not is_bad[age]},{ago(minutes=age - minutes_late)}" for age in ages)
    rate(team, *rows, header="exchange_id,value,timestamp")
    team.configure(outcomes=[RATINGS | source])
    team.run("sweep")


@pytest.mark.slow
def test_a_falling_outcome_is_an_alarm_and_fails_the_canary(team):
    falling(team, minutes_late=10)
    (alarm,) = team.json("drift")["alarms"]
    assert alarm["metric"] == "outcome:thumbs"
    assert alarm["state"] == "firing"
    assert alarm["slice"]["value"] == "2"
    canary = team.json(
        "canary", "--label", "agent_version", "--baseline", 1, "--candidate", 2, code=1
    )
    assert canary["outcomes"]["thumbs"]["verdict"] == "worse"
    by_release = team.json("outcomes")["outcomes"]["thumbs"]["by_release"]
    assert [round(each["good_rate"], 1) for each in by_release] == [1, 0]
    with team.serving() as served:
        assert served.value("drift_alarm", metric="outcome:thumbs") == 1
        for path in ("/", "/drift", "/releases", "/digests"):
            assert "outcome:thumbs" in served.get(path).text, path
    assert team.json("drift", "--accept", "outcome:thumbs")["alarms"][0]["state"] == "accepted"


@pytest.mark.slow
def test_the_hours_within_an_outcomes_delay_raise_no_alarm_yet(team):
    falling(team, minutes_late=10, delay="8h")
    assert team.json("drift")["alarms"] == []
    clock.advance(8 * clock.HOUR)
    team.run("sweep")
    assert len(team.json("drift")["alarms"]) == 1


@pytest.mark.usefixtures("on_each_database")
def test_late_outcomes_bring_text_back_or_say_that_it_is_gone(rated):
    rated.configure(LOGS, outcomes=[RATINGS], conversations={"per_day": 0})
    rotated, deleted = (
        rated.log([turn("a", 1), turn("b", 1), turn("a", 2)]),
        rated.log([turn("c", 1)], "logs/old"),
    )
    rated.run("sweep")
    clock.advance(2 * clock.DAY)  # until then all of it is held, in case it goes on
    rated.run("sweep")
    assert "not in the sample" in rated.json("show", "a")["missing"]
    rotated.rename(rotated.with_name("chat.jsonl.1"))
    deleted.unlink()
    rate(rated, "a,down", "c,down")
    rated.run("sweep")
    listed = {each["id"]: each for each in rated.json("conversations")["conversations"]}
    assert listed.keys() == {"a", "c"}
    assert listed["a"]["missing"] is None
    assert listed["a"]["turns"] == 2
    assert "no longer in its source" in listed["c"]["missing"]


def test_erasure_takes_the_comment_and_it_does_not_come_back(rated):
    rated.log([turn("a", 1)])
    sheet = rate(rated, "a,down,I am Zebediah", header="conversation_id,value,comment")
    rated.run("sweep")
    rated.run("erase", "a")
    sheet.write_text(sheet.read_text().replace("down", "bad"))
    rated.run("sweep")
    assert not any(b"Zebediah" in path.read_bytes() for path in rated.folder.glob(".evaltap/*"))
    assert rated.json("conversations")["conversations"] == [] and totals(rated)[:2] == [1, 1]


@pytest.mark.slow
def test_refunds_that_are_listed_days_late_raise_their_alarm_and_deleted_ones_take_it_back(team):
    ages = range(14_400, 60, -6)
    team.log(chat(age, conversation_id=age, timestamp=ago(minutes=age)) for age in ages)
    team.configure(outcomes=[RATINGS | {"listed": "bad"}])
    usual, more = random.Random(1).sample(ages, 200), [a for a in ages if a < 5000 and a % 12 == 6]
    for listed, alarms in ((usual, 0), (usual + more, 1), (usual, 0)):
        rate(team, *map(str, listed), header="conversation_id")
        team.run("sweep")
        assert len(team.json("drift")["alarms"]) == alarms
