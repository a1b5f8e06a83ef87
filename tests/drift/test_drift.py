import html
import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from evaltap_service.base import clock
from support.drifting import alarms
from support.team import LOGS, POLITE, ago, chat, chats, counts

START = datetime(2026, 3, 1, tzinfo=UTC)


def traffic(first_hour, hours, failing, mix=(("a", 1), ("b", 1)), turns=1):
    """100 conversations an hour. `failing` is a rate, or one for each model."""
    chance, (models, weights) = random.Random(first_hour), zip(*mix, strict=True)
    for number in range(first_hour * 100, (first_hour + hours) * 100):
        (model,) = chance.choices(models, weights)
        rude = chance.random() < (failing[model] if isinstance(failing, dict) else failing)
        for turn in range(turns):
            time = START + timedelta(hours=number / 100, seconds=turn)
            said = {
                "prompt": "Hi",
                "reply": "rude" if rude else "Hello.",
                "labels": {"model": model},
            }
            yield {
                "id": f"{number}-{turn}",
                "conversation_id": number,
                "timestamp": str(time),
                **said,
            }


def hour(time):
    return (datetime.fromisoformat(time) - START) / timedelta(hours=1)


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_an_alarm_explains_itself_holds_its_baseline_and_resolves(team):
    assert alarms(team, traffic(0, 5, 0.05)) == []
    assert team.json("drift")["sources"]["logs"]["polite"]["state"] == "warming up"
    assert alarms(team, traffic(5, 67, 0.05)) == []

    (alarm,) = alarms(team, traffic(72, 60, {"a": 0.05, "b": 0.35}))

    assert 69 <= hour(alarm["began_at"]) < hour(alarm["fired_at"]) <= 75
    assert (alarm["rate_before"], alarm["rate_after"]) == pytest.approx((0.95, 0.8), abs=0.015)
    assert alarm["slice"]["value"] == "b"
    assert alarm["slice"]["how"] == "worse"
    assert alarm["resolved_at"] is None
    with team.serving() as served:
        assert served.value("drift_alarm") == 1
        assert served.value("baseline_pass_rate") == alarm["rate_before"]
        page = served.get("/drift?source=logs&metric=polite").text
        assert "model=b accounts for" in page and alarm["examples"][0]["id"] in page

    (after,) = alarms(team, traffic(132, 48, 0.05))
    assert after["fired_at"] == alarm["fired_at"] and 132 < hour(after["resolved_at"]) < 140


@pytest.mark.slow
def test_a_slice_that_merely_grew_is_told_from_one_that_got_worse(team):
    rates = {"a": 0.02, "b": 0.4}
    (alarm,) = alarms(team, traffic(0, 72, rates, (("a", 9), ("b", 1))), traffic(72, 12, rates))
    assert (alarm["slice"]["value"], alarm["slice"]["how"]) == ("b", "grew")


@pytest.mark.usefixtures("on_each_database")
def test_an_even_drop_blames_no_slice_and_can_be_accepted_as_normal(team):
    (alarm,) = alarms(team, traffic(0, 48, 0.05), traffic(48, 24, 0.25))
    assert alarm["slice"] is None
    team.run("drift", "--accept", "polite")
    (accepted,) = alarms(team, traffic(72, 48, 0.25))
    assert accepted["accepted_by"] and hour(accepted["resolved_at"]) == 72
    assert team.json("drift")["sources"]["logs"]["polite"]["baseline"] == pytest.approx(
        0.75, abs=0.02
    )
    assert accepted["state"] == "accepted"
    assert "accepted as normal" in team.run("drift").stdout
    assert "no open alarm" in team.refusal("drift", "--accept", "polite")


@pytest.mark.slow
def test_accepting_after_a_rollback_keeps_how_far_it_fell(team):
    (alarm,) = alarms(
        team, traffic(0, 48, 0.05), traffic(48, 24, 0.25), list(traffic(72, 1, 0.05))[:30]
    )
    team.run("drift", "--accept", "polite")
    assert alarms(team)[0]["rate_after"] <= alarm["rate_after"] < 0.8


@pytest.mark.slow
def test_a_long_failing_conversation_counts_once(team):
    assert alarms(team, traffic(0, 48, 0.02), list(traffic(48, 1, 1, turns=200))[:400]) == []


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_a_backfill_gives_a_baseline_at_once(team):
    team.configure(LOGS | {"since": str(START + timedelta(hours=48))})
    assert alarms(team, traffic(0, 48, 0.05), traffic(48, 30, 0.3)) == []
    team.run("backfill", "--since", "2026-01-01")
    (alarm,) = team.json("drift")["alarms"]
    assert 48 < hour(alarm["fired_at"]) < 50


@pytest.mark.slow
def test_oversampled_failures_raise_no_alarm(team):
    team.write("metrics.py", POLITE.replace("@metric", "@metric(sample_rate=0.1)"))
    team.configure(drift={"warm_up": 200}, judge={"oversample": {"flagged": 10}})
    flagged = (x | {"feedback": -("rude" in x["reply"])} for x in traffic(30, 30, 0.1))
    assert alarms(team, traffic(0, 30, 0.1), flagged) == []
    status = team.json("status")
    assert (
        counts(status)[1] > 300 and status["sources"]["logs"]["drift"]["polite"]["state"] == "fine"
    )


@pytest.mark.slow
def test_status_names_a_metric_that_can_never_warm_up(team):
    team.write("metrics.py", POLITE.replace("@metric", "@metric(when=lambda x: '000' in x.id)"))
    team.log(traffic(0, 72, 0.05))
    assert "polite applies too rarely" in team.run("sweep").stdout


@pytest.mark.usefixtures("on_each_database")
def test_slices_are_capped_in_the_store_and_in_the_series(team):
    now = datetime.now(UTC).isoformat()
    team.log(x | {"timestamp": now, "labels": {"model": x["id"]}} for x in traffic(0, 3, 0.1))
    team.run("sweep")
    assert team.sql("SELECT COUNT(DISTINCT value) FROM slices") == [(51,)]
    with team.serving() as served:
        assert served.get("/metrics").text.count("\nevaltap_slice_pass_rate{") == 30
        assert served.value("slice_share", value="(other)", window="1d") == pytest.approx(250 / 300)


@pytest.mark.usefixtures("on_each_database")
def test_slices_in_the_series_follow_late_records_and_the_clock(team):
    def rates():
        return [served.value("slice_pass_rate", value="m", window=w) for w in ("1h", "1d", "7d")]

    def log(reply, **age):
        team.log([chat(f"{reply} {age}", reply, timestamp=ago(**age), labels={"model": "m"})])
        team.run("sweep")

    log("kind", minutes=1)
    with team.serving() as served:
        assert rates() == [1, 1, 1]
        log("rude", days=3)
        assert rates() == [1, 1, 1 / 2]
        log("rude", hours=5)
        log("rude", minutes=40)
        assert rates() == [1 / 2, 1 / 3, 1 / 4]
        clock.advance(20 * 3600)
        assert rates() == [None, 1 / 2, 1 / 4]


@pytest.mark.usefixtures("on_each_database")
def test_a_new_release_gets_a_slice_when_old_ones_have_taken_them_all(team):
    def release(name, count):
        return chats(count, start=1000 * name, labels={"model": str(name)})

    team.log(record for name in range(60) for record in release(name, 30))
    team.run("sweep")
    team.log(release(60, 40))
    team.run("sweep")
    assert team.sql("SELECT sum(graded) FROM slices WHERE value = '60' AND span = 300") == [(40,)]
    assert team.sql("SELECT count(*) FROM slice_values WHERE has_slot") == [(50,)]


@pytest.mark.slow
def test_accept_in_a_stale_tab_accepts_nothing_that_was_not_seen(team):
    def form_of(page):
        return dict(re.findall(r'name="(\w+)" value="(.*?)"', page.partition("/drift/accept")[2]))

    alarms(team, traffic(0, 48, 0.05), traffic(48, 6, 0.2))
    with team.serving() as served:
        stale = form_of(served.get("/drift").text)
    alarms(team, traffic(54, 12, 0.3))
    with team.serving() as served:
        assert "has got worse" in served.post("/drift/accept", data=stale).text
    newer, _ = alarms(team, traffic(66, 20, 0.05), traffic(86, 4, 0.5))
    with team.serving() as served:
        assert "a newer one is firing" in served.post("/drift/accept", data=stale).text
        assert team.json("drift")["alarms"][0] == newer
        fresh = form_of(served.get("/drift").text)
        page = served.post("/drift/accept", data=fresh, follow_redirects=True).text
    assert "It did not recover" in page and "accepted as normal" in team.run("digest").stdout


@pytest.mark.slow
def test_an_old_alarm_leads_to_its_own_failures(team):
    records = traffic(0, 48, 0), traffic(48, 4, 0.5), traffic(52, 200, 0), traffic(252, 2, 0.9)
    _, old = alarms(team, *records)
    team.run("themes")
    with team.serving() as served:
        page = served.get(f"/drift?fired_at={datetime.fromisoformat(old['fired_at']).timestamp()}")
        (link,) = re.findall(r'href="(/inbox[^"]*)">Triage', page.text)
        (theme,) = served.get("/api/themes?" + html.unescape(link).partition("?")[2]).json()[
            "themes"
        ]
        assert "Mar 03" in served.get(html.unescape(link)).text
    assert theme["failures"] == sum("rude" in x["reply"] for x in traffic(48, 4, 0.5))
    assert all(4800 <= int(x["exchange_id"][:-2]) < 5200 for x in old["examples"])
