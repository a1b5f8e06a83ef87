from datetime import UTC, datetime

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.config.loading import load_config
from evaltap_service.health.digest.delivery import make_if_due, send_waiting
from evaltap_service.project import Project
from support.planted import regression
from support.processes import eventually
from support.team import LOGS, POLITE, TONE, ago, chat

HOSTILE = "rude <!channel> <script>x</script> [a](http://e.example) \x1b[2J\n# ana@corp.io"


@pytest.mark.usefixtures("on_each_database")
def test_the_digest_compares_weeks_and_logged_text_stays_text(team, webhook):
    team.configure(digest={"webhook": webhook.url}, server={"external_url": "https://evals.test"})
    team.log(chat(f"old {n}", timestamp=ago(days=9)) for n in range(4))
    team.log([chat(1, HOSTILE), chat(2), chat(3), chat(4)])
    team.run("sweep")
    markdown = team.run("digest", "--send").stdout
    (slack,) = webhook.heard
    for text in (markdown, slack):
        assert "polite: 75.0% (-25.0 points on 100.0% last week)" in text
        assert "https://evals.test/themes/t1" in text
        assert not any(bad in text for bad in ("<!channel>", "<script>", "corp.io", "](http://e"))
    assert "\x1b" not in markdown and "\n# " not in markdown
    with team.serving() as served:
        assert "script&gt;" not in served.get("/digests").text
        for path in ("/inbox", "/themes/t1", "/candidates/1"):
            page = served.get(path).text
            assert "&lt;script&gt;" in page and "<script>x" not in page


@pytest.mark.usefixtures("on_each_database")
def test_it_is_sent_once_at_its_local_time_despite_restarts_and_a_failing_webhook(
    team, webhook, monkeypatch
):
    team.configure(digest={"webhook": webhook.url, "timezone": "America/New_York"})

    def a_new_process_at(day, hour, minute=0):
        project = Project(load_config(team.folder))
        store, now = (
            project.open_store(),
            datetime(2026, 3, day, hour, minute, tzinfo=UTC).timestamp(),
        )
        make_if_due(project, store, now)
        send_waiting(project, store, now)
        return len(webhook.heard)

    # March 2 and 9 are Mondays, and the clocks go forward between them.
    assert [a_new_process_at(*time) for time in ((1, 0), (2, 13, 59), (2, 14), (2, 15))] == [
        0,
        0,
        1,
        1,
    ]
    webhook.status = 500
    assert a_new_process_at(9, 13) == 1
    assert team.sql("SELECT error FROM digests ORDER BY due")[-1] == (
        "`digest.webhook` answered 500",
    )
    assert "webhook_failing" in team.run("status").stdout
    webhook.status = 200
    assert [a_new_process_at(9, 13, minute) for minute in (1, 2)] == [2, 2]
    assert "webhook_failing" not in team.run("status").stdout
    assert ["may be a repeat" in text for text in webhook.heard] == [False, True]
    monkeypatch.setattr("evaltap_service.health.webhook.ANSWER_SECONDS", 0.5)
    webhook.status = None
    assert [a_new_process_at(16, 13, minute) for minute in (0, 1, 2)] == [3, 3, 3]
    assert team.sql("SELECT state FROM digests ORDER BY due")[-1] == ("unconfirmed",)


@pytest.mark.parametrize("metric", ["polite", "tone"])
@pytest.mark.slow
def test_after_a_stop_it_waits_until_the_week_has_been_graded(team, webhook, model, metric):
    team.write("metrics.py", {"polite": POLITE, "tone": TONE}[metric])
    settings = {"digest": {"webhook": webhook.url, "every": "0 * * * *"}, "drift": {"warm_up": 50}}
    team.configure(LOGS | {"every": "1d"}, judge=model.settings(), **settings)
    records = regression()
    team.log(records[:288])
    team.run("sweep")
    with team.serving():
        eventually(lambda: team.sql("SELECT 1 FROM meta WHERE name = 'digests until'"))
    team.log(records[288:])
    clock.advance(HOUR)
    with team.serving():
        (text,) = eventually(lambda: webhook.heard)
    assert f"{metric}: 87.1%" in text and "still firing" in text


@pytest.mark.slow
def test_it_does_not_wait_for_a_source_that_fails(team, webhook):
    team.configure(digest={"webhook": webhook.url, "every": "0 * * * *"})
    team.write("logs/chat.jsonl.gz", b"\x1f\x8b and nothing that a gzip file has")
    with team.serving():
        eventually(lambda: team.sql("SELECT 1 FROM meta WHERE name = 'digests until'"))
    clock.advance(HOUR)
    with team.serving():
        (text,) = eventually(lambda: webhook.heard)
    assert "file_unreadable" in text and "No alarms in what evaltap can see" in text


def test_the_digest_has_the_cost_of_judging_a_log_that_came_late(judged):
    judged.log([chat(1, timestamp=ago(hours=3))])
    spent = judged.json("sweep")["spend_today"]["usd"]
    assert judged.json("digest")["dollars"] == spent > 0
