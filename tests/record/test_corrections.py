"""Verdicts that a later turn or a backfill puts right."""

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from record.rebuilding import assert_the_sums_follow_from_the_rows
from servers.scripted_model import Say, against_rudeness, transcript
from support.stored import tables_holding
from support.team import LOGS, POLITE, TONE, ago, chat, chats, counts

pytestmark = pytest.mark.usefixtures("on_each_database")

ENDS_WELL = POLITE.replace("@metric", '@metric(scope="conversation")')
NEVER_RUDE = "from evaltap import checks\npolite = checks.excludes('rude', scope='conversation')"
LENIENT = POLITE.replace('"rude" not in', '"rude 1" not in')


def turn(number, reply="Hello.", **more):
    timestamp = ago(hours=5, minutes=-10 * number)
    return chat(number, reply, conversation_id="c", timestamp=timestamp, **more)


def open_ids(team):
    return {each["exchange_id"] for each in team.json("candidates", "--limit", 0)["candidates"]}


def test_a_later_turn_replaces_the_conversation_s_verdict(team):
    team.write("metrics.py", ENDS_WELL)
    team.log([turn(1, "rude")])
    assert (counts(team.json("sweep")), open_ids(team)) == ((0, 1, 0, 0), {"1"})
    team.log([turn(2, "Sorry.")])
    assert (counts(team.json("sweep")), open_ids(team)) == ((1, 0, 0, 0), set())
    team.log([turn(3, "Bye.")])
    assert counts(team.json("sweep")) == (1, 0, 0, 0)
    assert counts(team.json("backfill", "--since", "1d", "--until", "270m")) == (1, 0, 0, 0)
    assert_the_sums_follow_from_the_rows(team)
    with team.serving() as served:
        assert [served.value("verdicts_total", outcome=o) for o in ("pass", "fail")] == [1, 1]


def test_a_backfill_that_cuts_a_conversation_gives_way_to_one_that_does_not(team):
    team.write("metrics.py", NEVER_RUDE)
    team.log([turn(-9, "rude"), turn(2)])
    assert counts(team.json("backfill", "--since", "285m")) == (1, 0, 0, 0)
    assert counts(team.json("backfill", "--since", "1d")) == (0, 1, 0, 0)
    team.log([turn(3)])
    assert counts(team.json("backfill", "--since", "275m")) == (0, 1, 0, 0)
    assert counts(team.json("sweep")) == (0, 1, 0, 0)


def test_a_backfill_reads_the_hour_before_its_range_for_history(team):
    team.write("metrics.py", NEVER_RUDE)
    team.log([turn(1, "rude"), turn(2)])
    backfilled = team.json("backfill", "--since", "285m")
    assert (backfilled["exchanges"], counts(backfilled)) == (1, (0, 1, 0, 0))


def test_a_backfill_joins_the_parts_of_a_conversation_that_paused_for_days(team):
    team.write("metrics.py", NEVER_RUDE)
    team.configure(conversations={"per_day": 0})
    for number in (1, 2):
        team.log([turn(number, "rude" if number == 2 else "Hello.")])
        team.run("sweep")
        clock.advance(2 * DAY)
        swept = team.json("sweep")
    assert counts(swept) == (1, 0, 1, 0)
    assert counts(team.json("backfill", "--since", "7d")) == (0, 1, 0, 0)
    assert_the_sums_follow_from_the_rows(team)


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_conversation_checks_see_every_turn_of_a_log_that_repeats_none(team, order):
    team.write(
        "metrics.py",
        """
        from evaltap import checks
        safe = checks.forbidden_tools("delete", scope="conversation")
        quick = checks.max_latency(5, scope="conversation")
        sound = checks.no_error(scope="conversation")
        """,
    )
    turns = {1: turn(1, tool_calls=["delete"], latency_seconds=9, error="boom"), 2: turn(2)}
    for number in order:
        log = team.log([turns[number]])
        swept = team.json("sweep")
    for summary in (swept, team.json("grade", log)):
        assert [counts(summary, name) for name in ("safe", "quick", "sound")] == [(0, 1, 0, 0)] * 3


def test_a_conversation_judge_sees_every_turn_and_its_verdict_is_replaced(judged, model):
    judged.write("metrics.py", TONE.replace(")", ", scope='conversation')"))
    for number, reply, expected in ((1, "kind", (1, 0)), (2, "rude", (0, 1)), (3, "Bye.", (0, 1))):
        judged.log([turn(number, reply)])
        assert counts(judged.json("sweep"), "tone")[:2] == expected
    assert all(reply in transcript(model.requests[-1]) for reply in ("kind", "rude", "Bye."))
    assert open_ids(judged) == {"3"}


def test_a_conversation_that_resumes_once_its_turns_have_expired_cannot_hide_their_failure(team):
    team.write("metrics.py", NEVER_RUDE)
    team.configure(retention={"text": "1d"})
    team.log([turn(1, "rude")])
    team.run("sweep")
    clock.advance(2 * DAY)
    team.run("sweep")
    assert tables_holding(team, "rude") == set()
    team.log([turn(2)])
    assert counts(team.json("sweep")) == (0, 1, 1, 0)


def test_a_backfill_replaces_the_errors_of_a_judge_that_has_been_mended(judged, model):
    model.script = lambda request: (
        Say("no idea") if "rude" in transcript(request) else against_rudeness(request)
    )
    judged.log(chats(10))
    assert counts(judged.json("sweep"), "tone") == (8, 0, 0, 2)
    assert "could not grade" in judged.run("status").stdout
    model.script, model.requests = against_rudeness, []
    judged.run("backfill", "--since", "1d")
    assert (counts(judged.json("status"), "tone"), len(model.requests)) == ((8, 2, 0, 0), 2)
    assert "could not grade" not in judged.run("status").stdout
    assert open_ids(judged) == {"0", "5"}
    with judged.serving() as served:
        assert served.value("verdicts_total", outcome="error") == 2


def test_a_backfill_fills_up_a_sample_and_pays_for_no_exchange_twice(team):
    def sampled(rate):
        team.write("metrics.py", POLITE.replace("@metric", f"@metric(sample_rate={rate})"))
        team.configure(judge={"concurrency": 2})
        status = team.json("backfill", "--since", "1d")
        graded = sum(counts(status))
        assert status["judges"]["polite"]["calls"] == graded
        return graded, team.sql("SELECT weight FROM rollups WHERE span = 0")[0][0]

    team.log(chats(60))
    few, weight = sampled(0.25)
    assert 5 < few < 25 and weight == pytest.approx(4 * few)
    assert sampled(1) == (60, pytest.approx(60))
    assert sampled(0.25) == (60, pytest.approx(60))
    assert_the_sums_follow_from_the_rows(team)


def test_a_backfill_reweighs_what_a_sampled_table_gave_before(team, warehouse):
    rows = chats(100)
    warehouse.insert(
        table := warehouse.table(dict.fromkeys(rows[0], "STRING") | {"timestamp": "TIMESTAMP"}),
        rows,
    )
    team.configure(warehouse.source(table, sample_rate=0.5, fields={"conversation_id": "id"}))
    sampled = team.json("sweep")["exchanges"]
    with team.serving() as served:
        assert f"sampled from an estimated {2 * sampled}" in served.get("/").text
    team.configure(warehouse.source(table))
    assert team.json("backfill", "--since", "1d")["metrics"]["polite"]["pass_rate"] == 0.8
    assert team.sql("SELECT sum(exchanges), sum(weight) FROM traffic") == [(100, 100)]


def test_after_a_metric_is_loosened_only_what_still_fails_is_open(team):
    team.log(chats(20))
    team.run("sweep")
    team.run("themes")
    team.run("dismiss", "5")
    team.write("metrics.py", LENIENT)
    assert team.json("backfill", "--since", "1d")["open_candidates"] == 2
    assert open_ids(team) == {"10", "15"}
    assert [theme["open"] for theme in team.json("themes")["themes"]] == [2]
    team.run("undo", 1)
    assert open_ids(team) == {"10", "15"}
    team.write("metrics.py", POLITE)
    team.run("backfill", "--since", "1d")
    assert open_ids(team) == {"0", "5", "10", "15"}


def test_a_candidate_whose_last_open_failure_goes_takes_the_decision_on_its_others(team):
    civil = POLITE.replace("polite", "civil")
    team.write("metrics.py", POLITE + civil)
    team.log([chat(1, "rude")])
    team.run("sweep")
    (theme,) = team.json("themes", "--metric", "civil")["themes"]
    team.run("dismiss", theme["id"])
    team.write("metrics.py", LENIENT + civil)
    team.run("backfill", "--since", "1d")
    (candidate,) = team.json("candidates", "--state", "all")["candidates"]
    assert (candidate["state"], candidate["metrics"]) == ("dismissed", ["civil"])


def test_a_count_is_a_count_under_a_tight_budget(judged, model):
    judged.configure(LOGS, judge=model.settings(daily_budget_calls=15))
    judged.log(chats(100))
    judged.run("sweep")
    assert judged.sql("SELECT traffic FROM rollups WHERE span = 0") != [(100,)]
    assert judged.json("digest")["exchanges"] == 100
    assert "about " in judged.run("themes").stdout
    with judged.serving() as served:
        assert "<span>Exchanges</span><b>100</b>" in served.get("/").text
