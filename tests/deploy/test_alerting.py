"""From a Kafka topic, through Prometheus and Alertmanager, to a webhook."""

import httpx

from servers.scripted_model import Refuse, against_rudeness
from support.processes import eventually
from support.team import POLITE, TONE, ago, chat

QUALITY = {"EvaltapDrift", "EvaltapBelowFloor", "EvaltapCriticalFailure"}


def traffic(release, count, start, end, rude_every=None):
    """Between so many minutes ago, half on each of two models, which are equally good."""
    return [
        chat(
            f"{release}-{n}",
            f"{'rude' if rude_every and n // 2 % rude_every == 1 else 'kind'} {release}-{n}",
            timestamp=ago(minutes=start - (start - end) * n / count),
            labels={"release": release, "model": ("small", "large")[n % 2]},
        )
        for n in range(count)
    ]


def test_a_bad_release_alerts_links_to_its_slice_and_resolves_after_the_fix(
    team, broker, monitored
):
    topic = broker.topic()
    team.configure(
        broker.source(topic, every="200ms", labels=["release"]),
        project="shop",
        drift={"every": "500ms"},
    )
    broker.send(topic, traffic("1.4", 1500, 600, 180, rude_every=50))
    with monitored() as stack:
        eventually(lambda: stack.prometheus.query("evaltap_baseline_pass_rate > 0.97"))
        assert not stack.prometheus.query("max_over_time(evaltap_drift_alarm[1h]) > 0")

        broker.send(topic, traffic("1.5", 300, 180, 120, rude_every=3))

        alert = eventually(lambda: stack.webhook.received(alertname="EvaltapDrift"))[0]
        assert alert["annotations"]["summary"] == "polite on chats has fallen below its baseline."
        assert (alert["labels"]["project"], alert["labels"]["severity"]) == ("shop", "critical")
        eventually(lambda: stack.served.value("exchanges_total") == 1800)
        page = httpx.get(alert["annotations"]["link"], headers=stack.signed_in, trust_env=False)
        assert page.is_success and "release=1.5" in page.text
        assert not stack.webhook.received("resolved", alertname="EvaltapDrift")

        broker.send(topic, traffic("1.6", 600, 120, 20, rude_every=50))

        eventually(lambda: stack.webhook.received("resolved", alertname="EvaltapDrift"))
        groups = stack.prometheus.api("rules")["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_a_judge_outage_raises_the_judge_alert_and_no_quality_alert(team, broker, model, monitored):
    topic = broker.topic()
    strict = TONE.replace("')", "', alert_below=0.9, critical=True)")
    team.write("metrics.py", POLITE + strict)
    team.configure(
        broker.source(topic, every="200ms"),
        judge=model.settings(daily_budget_usd=10**6),
        drift={"every": "500ms", "warm_up": 50},
    )
    broker.send(topic, traffic("1.4", 80, 180, 60))
    with monitored() as stack:
        eventually(lambda: stack.prometheus.query('evaltap_baseline_pass_rate{metric="tone"} == 1'))
        eventually(lambda: stack.served.value("verdicts_total", metric="tone") == 80)

        model.script = lambda _: Refuse(503)
        broker.send(topic, traffic("1.5", 40, 50, 20))

        eventually(lambda: stack.webhook.received(alertname="EvaltapJudgeFailing", metric="tone"))
        model.script = against_rudeness
        eventually(lambda: stack.webhook.received("resolved", alertname="EvaltapJudgeFailing"))
        caught_up = 'evaltap_verdicts_total{metric="tone", outcome="pass"} == 120'
        eventually(lambda: stack.prometheus.query(caught_up))
        ever = stack.prometheus.query("count_over_time(ALERTS[1h])")
        assert not QUALITY & {labels["alertname"] for labels, _ in ever}
