"""`notify.webhook` hears of what begins and ends, once, and of no customer."""

from datetime import timedelta

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from support.team import LOGS, POLITE, ago, chat


def notifying(team, webhook):
    settings = {
        "notify": {"webhook": webhook.url},
        "server": {"external_url": "https://evals.test"},
    }
    team.configure(LOGS | {"labels": ["email"]}, **settings)


def news(team, webhook, code=0):
    team.run("sweep", code=code)
    heard, webhook.heard = webhook.heard, []
    return "\n".join(heard)


@pytest.mark.usefixtures("on_each_database")
def test_a_critical_failure_is_told_once_and_so_is_its_end(team, webhook):
    notifying(team, webhook)
    team.write("metrics.py", POLITE.replace("@metric", "@metric(critical=True)"))
    team.log([chat(0, "rude", timestamp=ago(days=3)), chat(1)])
    assert news(team, webhook) == ""
    team.log([chat(2, "rude to Ana Ruiz", timestamp=ago(hours=2))])
    told = news(team, webhook)
    assert "Critical: an exchange failed polite on logs" in told and "Ana" not in told
    assert "<https://evals.test/inbox?source=logs&metric=polite|Open>" in told
    team.log([chat(3, "rude")])
    assert news(team, webhook) == ""
    team.wait(HOUR + 1)
    assert "Over: polite on logs" in news(team, webhook)
    assert news(team, webhook) == ""


def test_a_problem_that_lasts_is_told_without_its_quotation_and_waits_for_the_webhook(
    team, webhook
):
    notifying(team, webhook)
    team.write(
        "metrics.py",
        "from evaltap import metric\n@metric\ndef sound(x):\n    return int(x.reply) > 0",
    )
    team.log(chat(n, "Ana Ruiz") for n in range(5))
    assert news(team, webhook) == ""
    team.wait(301)
    webhook.status = 500
    assert news(team, webhook, code=(1, 2, 3)) == ""
    assert "notify_failing" in [each["kind"] for each in team.json("status")["problems"]]
    webhook.status = 200
    told = news(team, webhook)
    assert "Problem with sound on logs" in told and "Ana" not in told
    team.log(chat(n, "1") for n in range(5, 50))
    team.wait(301)
    assert "Over: the problem `metric_erroring`" in news(team, webhook)
    assert team.json("status")["problems"] == []


def test_an_alarm_is_told_with_no_personal_label_and_so_is_its_end(team, webhook):
    notifying(team, webhook)
    start = clock.utcnow() - timedelta(hours=61)
    for n in range(6000):
        is_hers = n % 10 == 3
        reply = "rude" if n % 50 == 0 or (is_hers and n > 5500) else "Hello."
        labels = {"email": "ana@corp.io" if is_hers else f"user{n % 10}@corp.io"}
        time = (start + timedelta(hours=n / 100)).isoformat()
        team.log([chat(n, reply, timestamp=time, labels=labels)])
    told = news(team, webhook)
    assert "Alarm: polite on logs fell" in told and "/drift?source=logs&metric=polite" in told
    assert "where email has one value" in told
    assert "corp.io" not in told + team.run("digest").stdout
    team.run("drift", "--accept", "polite")
    assert "Over: the alarm of polite on logs" in news(team, webhook)
