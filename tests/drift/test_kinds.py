"""Traffic that is not steady, and changes that are not a plain drop, from a log to `evaltap drift`."""

import random
from datetime import datetime

import pytest

from evaltap_service.base.clock import DAY
from support.drifting import alarms
from support.team import LOGS

MONDAY = 1772409600
GRADED = """
from evaltap import metric

@metric(when=lambda x: x.called("refund"){options})
def good(x):
    return x.metadata["score"]
"""


@pytest.fixture
def team(team):
    team.write("metrics.py", GRADED.format(options=""))
    team.configure(LOGS | {"labels": ["language"]})
    return team


def traffic(since, until, change=lambda *_: {}, an_hour=100):
    """Between two days. `change` is given the day and the language, and may alter the defaults."""
    chance = random.Random(since)
    for number in range(int(since * 24 * an_hour), int(until * 24 * an_hour)):
        day = number / 24 / an_hour
        (language,) = chance.choices(["en", "de", "pt"], [70, 25, 5])
        facts = {"failing": 0.05, "tool": "refund", "score": 0.95} | change(day, language)
        score = 0 if chance.random() < facts["failing"] else facts["score"] - chance.random() / 10
        yield {
            "id": number,
            "timestamp": MONDAY + day * DAY,
            "labels": {"language": language, **facts.get("labels", {})},
            "prompt": "Hi",
            "reply": "Hello.",
            "tool_calls": [facts["tool"]],
            "metadata": {"score": score},
        }


def day_of(time):
    return (datetime.fromisoformat(time).timestamp() - MONDAY) / DAY


def small_slice_falls(_, language):
    return {"failing": 0.5} if language == "pt" else {}


def nights_and_weekends(day, _):
    return {"failing": 0.05 + 0.25 * (2 <= day % 1 * 24 < 4) + 0.1 * (day % 7 >= 5)}


@pytest.mark.slow
def test_nights_and_weekends_raise_nothing_and_a_drop_among_them_does(team):
    assert alarms(team, traffic(0, 23, nights_and_weekends)) == []

    def worse(*facts):
        return {"failing": nights_and_weekends(*facts)["failing"] + 0.15}

    (alarm,) = alarms(team, traffic(23, 23.5, nights_and_weekends), traffic(23.5, 29, worse))
    assert (alarm["kind"], alarm["state"]) == ("pass_rate", "firing")
    assert 23.5 < day_of(alarm["fired_at"]) < 23.75


@pytest.mark.slow
def test_an_incident_that_comes_back_the_next_day_is_another_alarm(team):
    def twice(day, _):
        return {"failing": 0.5} if day >= 2 and 0.5 <= day % 1 < 0.6 else {}

    assert [a["state"] for a in alarms(team, traffic(0, 4, twice))] == ["resolved"] * 2


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_a_small_slice_raises_one_alarm_that_names_it_and_stays_open(team):
    team.configure(LOGS | {"labels": ["language"]})
    (alarm,) = alarms(team, traffic(0, 3), traffic(3, 4, small_slice_falls))
    assert alarm["kind"] == "slice"
    assert alarm["slice"]["label"] == "language"
    assert alarm["slice"]["value"] == "pt"
    assert (day_of(alarm["fired_at"]) - 3) * 24 * 5 < 50
    (later,) = alarms(team, traffic(4, 9, small_slice_falls))
    assert (later["fired_at"], later["state"]) == (alarm["fired_at"], "firing")
    assert later["rate_after"] == pytest.approx(0.5, abs=0.06)
    (ended,) = alarms(team, traffic(9, 10))
    assert (ended["kind"], ended["state"]) == ("slice", "resolved")


@pytest.mark.slow
def test_a_slice_s_alarm_does_not_hide_a_later_fall_of_everything(team):
    def both(day, language):
        return small_slice_falls(day, language) or ({"failing": 0.3} if day > 5 else {})

    found = alarms(team, traffic(0, 3), traffic(3, 5.5, both))
    assert [(a["kind"], a["state"]) for a in found] == [
        ("pass_rate", "firing"),
        ("slice", "firing"),
    ]


@pytest.mark.slow
def test_an_accepted_slice_raises_nothing_more(team):
    alarms(team, traffic(0, 3), traffic(3, 4, small_slice_falls))
    team.run("drift", "--accept", "good")
    assert [a["state"] for a in alarms(team, traffic(4, 8, small_slice_falls))] == ["accepted"]


def test_a_bad_release_s_alarm_ends_when_it_is_rolled_back(team):
    def canary(day, language):
        is_new = 3 <= day < 3.5 and language == "pt"
        return {"labels": {"agent_version": "2"}, "failing": 0.6} if is_new else {}

    (alarm,) = alarms(team, traffic(0, 4.5, canary))
    assert (alarm["kind"], alarm["state"]) == ("slice", "resolved")


@pytest.mark.slow
def test_a_slow_decline_is_measured_against_an_older_week(team):
    def declining(day, _):
        return {"failing": 0.05 + 0.002 * max(0, day - 8)}

    (alarm,) = alarms(team, traffic(0, 45, declining))
    assert (alarm["kind"], alarm["state"]) == ("pass_rate", "firing")
    assert alarm["rate_before"] > 0.935


@pytest.mark.parametrize("options", ["", ", sample_rate=0.02"])
@pytest.mark.slow
def test_a_renamed_tool_raises_a_coverage_alarm(team, options):
    team.write("metrics.py", GRADED.format(options=options))
    team.configure(drift={"warm_up": 50})

    def renamed(day, language):
        return {"tool": "search" if language == "en" else "refund" if day < 3 else "issue_refund"}

    (alarm,) = alarms(team, traffic(0, 3.5, renamed, an_hour=200))
    assert (alarm["kind"], alarm["state"]) == ("coverage", "firing")
    assert alarm["rate_before"] == pytest.approx(0.3, abs=0.02) and alarm["rate_after"] < 0.03
    with team.serving() as served:
        assert served.value("drift_alarm") == 1
        assert "in how often it applies" in served.get("/").text + served.get("/drift").text


@pytest.mark.slow
def test_scores_that_fall_while_they_pass_raise_a_score_alarm(team):
    (alarm,) = alarms(team, traffic(0, 2), traffic(2, 3, lambda *_: {"score": 0.75}))
    assert (alarm["kind"], alarm["state"]) == ("score", "firing")
    assert (alarm["rate_before"], alarm["rate_after"]) == pytest.approx((0.9, 0.7), abs=0.02)
    assert "fell in score from 0.90 to 0.7" in team.run("drift").stdout
