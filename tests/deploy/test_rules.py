"""Every alert under promtool: when it fires, and when it must not."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from evaltap_service.health.series import SERIES
from support.processes import program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def rules_in(path):
    groups = yaml.safe_load((ROOT / path).read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


RULES = {rule["alert"]: rule for rule in rules_in("deploy/prometheus/rules.yaml")}
LABELS = {"source": "web chats", "metric": "tone"}
URL = "https://evaltap.example.com"


@dataclass
class Story:
    """Series in promtool's notation, a sample a minute from 00:00 UTC. A number is a constant."""

    series: dict
    minute: int = 120
    says: str = ""

    def inputs(self, project, replica, url=URL):
        for selector, values in ({"info": 1} | self.series).items():
            name, *matchers = selector.split()
            labels = {"project": project, "instance": replica}
            known = SERIES.get(name, ("",))[0].split()
            labels |= {label: value for label, value in LABELS.items() if label in known}
            labels |= {"external_url": url} if name == "info" and url else {}
            labels |= dict(matcher.split("=") for matcher in matchers)
            inside = ",".join(f'{label}="{value}"' for label, value in labels.items())
            values = values if isinstance(values, str) else f"{values}+0x{self.minute}"
            yield {"series": f"evaltap_{name}{{{inside}}}", "values": values}


def floor(day, week):
    """Each window's rate and upper end."""
    return {
        "pass_rate_floor": 0.8,
        "pass_rate window=1d": day[0],
        "pass_rate_upper window=1d": day[1],
        "pass_rate_upper window=7d": week[1],
        "pass_rate_upper window=1h": 0.5,
    }


def critical(hour, day, flag=1):
    return {"metric_critical": flag, "pass_rate window=1h": hour, "pass_rate window=1d": day}


def records(rejected, used):
    return {"records_total outcome=rejected": rejected, "records_total outcome=used": used}


def verdicts(error, passed):
    outcomes = {"error": error, "pass": passed, "skip": "0+1000x120"}
    return {f"verdicts_total outcome={name}": values for name, values in outcomes.items()}


SWEPT, NEWEST = "last_sweep_success_timestamp_seconds", "newest_exchange_timestamp_seconds"
EVERY_MINUTE = {"sweep_interval_seconds": 60}
SILENT = {SWEPT: "0+60x420", NEWEST: 0, "exchanges_total": 9}
FOUR_DAYS = 4 * 24 * 60

FIRING = {
    "EvaltapDrift": {
        "an alarm": Story({"drift_alarm": "0x119 1"}, says="tone on web chats has fallen"),
        "through a restart": Story({"drift_alarm": "1+0x115 stale", "info": "1+0x115 stale"}),
    },
    "EvaltapFurtherDrift": {
        "a second alarm": Story({"drift_open_alarms": 2}, says="fallen further")
    },
    "EvaltapBelowFloor": {
        "a bad day": Story(floor((0.7, 0.75), (0.9, 0.92)), says="at most 75%"),
        "a rare metric's bad week": Story(floor((0.6, 0.9), (0.6, 0.7))),
    },
    "EvaltapCriticalFailure": {
        "one in thousands": Story(critical("1+0x119 0.9999", 0.9999), says="critical metric tone"),
        "the only verdict": Story(critical(0, 0)),
        "read hours late": Story(critical(1, "1+0x110 0.999+0x9")),
    },
    "EvaltapProblem": {
        "of a metric": Story(
            {"problem kind=metric_erroring": 1},
            says="properly: metric_erroring, source web chats, metric tone.",
        ),
        "of a source": Story(
            {"problem kind=clock_ahead metric=": 1}, says="clock_ahead, source web chats."
        ),
        "through a restart": Story(
            {"problem kind=budget_spent source=": "1+0x115 stale", "info": "1+0x115 stale"}
        ),
    },
    "EvaltapStillWarmingUp": {
        "four days": Story({"drift_warming_up": 1, "metric_critical": 0}, FOUR_DAYS),
    },
    "EvaltapSourceStale": {
        "sweeps stopped": Story(EVERY_MINUTE | {SWEPT: "0+60x90 5400+0x30"}),
        "never swept": Story(EVERY_MINUTE | records(0, 0)),
    },
    "EvaltapNoTraffic": {
        "seven hours": Story(SILENT | {"problem kind=source_stale": 1}, 420),
        "never any": Story(
            {SWEPT: "0+60x120", "exchanges_total": 0, "problem kind=source_missing": 1}
        ),
    },
    "EvaltapRecordsRejected": {
        "a tenth": Story(records("0+1x120", "0+9x120"), says="10% of"),
    },
    "EvaltapRecordsLost": {
        "while running": Story({"lost_records_total": "5+0x100 45+0x20"}, says="dropped 40 "),
        "found by a new pod": Story(
            {"lost_records_total": "0x10 stale", "lost_records_total instance=new": "_x115 7+0x5"}
        ),
    },
    "EvaltapMetricErrors": {
        "a fifth of what applies": Story(verdicts("0+1x120", "0+4x120"), says="grade 20% of"),
    },
    "EvaltapJudgePaused": {"a bad key": Story({"judge_paused": 1})},
    "EvaltapJudgeFailing": {"an outage": Story({"judge_failing": 1})},
    "EvaltapJudgeBacklogGrowing": {
        "for hours": Story({"judge_queue_length": "0+10x120"}, says="1200 exchanges"),
    },
    "EvaltapJudgeMoved": {"moved": Story({"judge_moved": 1})},
    "EvaltapBudgetSpent": {"by noon": Story({"judge_budget_used_ratio": 0.99}, 720, says="99%")},
    "EvaltapReloadFailed": {
        "failed": Story({"config_reload_successful": 0}),
        "on one replica": Story(
            {"config_reload_successful": 1, "config_reload_successful instance=other": 0}
        ),
    },
    "EvaltapDown": {
        "ten minutes": Story({"info": "1+0x109 stale"}),
        "four days": Story({"info": "1 stale"}, FOUR_DAYS),
    },
}

QUIET = {
    "EvaltapDrift": {
        "no alarm": Story({"drift_alarm": 0}),
        "recovered": Story({"drift_alarm": "1+0x119 0"}),
    },
    "EvaltapFurtherDrift": {"one alarm": Story({"drift_open_alarms": 1})},
    "EvaltapBelowFloor": {
        "the interval reaches the floor": Story(floor((0.7, 0.85), (0.78, 0.81))),
        "a good day after a bad week": Story(floor((0.9, 0.95), (0.6, 0.7))),
        "no floor": Story({"pass_rate_upper window=1d": 0.1}),
    },
    "EvaltapCriticalFailure": {
        "not critical": Story(critical(0.5, 0.5, flag=0)),
        "hours ago": Story(critical(1, 0.99)),
        "a backfill": Story(critical(1, 1) | {"verdicts_total outcome=fail": "0+5x120"}),
    },
    "EvaltapProblem": {
        "none": Story({}),
        "a blip": Story({"problem kind=source_missing": "_x103 1+0x8 stale"}),
        "just ended": Story({"problem kind=source_missing": "1+0x118 stale"}),
    },
    "EvaltapStillWarmingUp": {
        "warm": Story({"drift_warming_up": 0}, FOUR_DAYS),
        "two days": Story({"drift_warming_up": 1}, FOUR_DAYS // 2),
        "critical": Story({"drift_warming_up": 1, "metric_critical": 1}, FOUR_DAYS),
    },
    "EvaltapSourceStale": {
        "on time": Story(EVERY_MINUTE | {SWEPT: "0+60x120"}),
        "an hourly sweep missed once": Story({"sweep_interval_seconds": 3600, SWEPT: 0}),
        "a long first sweep": Story(EVERY_MINUTE | records(0, "0+1000x120")),
    },
    "EvaltapNoTraffic": {
        "traffic": Story({SWEPT: "0+60x420", NEWEST: "0+60x420", "exchanges_total": 9}, 420),
        "a usual night": Story(SILENT, 420),
        "between daily sweeps": Story({SWEPT: 60, NEWEST: 0, "exchanges_total": 9}, 1200),
        "never swept": Story({"exchanges_total": 0}),
    },
    "EvaltapRecordsRejected": {
        "one in a thousand": Story(records("0+1x120", "0+999x120")),
        "two in a quiet hour": Story(records("0x90 2+0x30", 0)),
        "long ago": Story(records(500, "0+9x120")),
    },
    "EvaltapRecordsLost": {
        "none": Story({"lost_records_total": 0}),
        "long ago, with a restart since": Story({"lost_records_total": "7+0x10 _x80 7+0x30"}),
    },
    "EvaltapMetricErrors": {"one in a hundred": Story(verdicts("0+1x120", "0+99x120"))},
    "EvaltapJudgePaused": {"works": Story({"judge_paused": 0, "judge_failing": 1})},
    "EvaltapJudgeFailing": {"a blip": Story({"judge_failing": "0x110 1+0x10"})},
    "EvaltapJudgeBacklogGrowing": {
        "a backfill that drains": Story({"judge_queue_length": "0x30 9000-10x90"}),
        "small": Story({"judge_queue_length": "0+0.5x120"}),
        "an outage has its own": Story({"judge_queue_length": "0+10x120", "judge_failing": 1}),
    },
    "EvaltapJudgeMoved": {"steady": Story({"judge_moved": 0})},
    "EvaltapBudgetSpent": {
        "half by noon": Story({"judge_budget_used_ratio": 0.5}, 720),
        "paced to the day's end": Story({"judge_budget_used_ratio": "0+0.000694x1439"}, 1439),
        "paced after a peak": Story({"judge_budget_used_ratio": "0.5+0.000347x1319"}, 1319),
    },
    "EvaltapReloadFailed": {"reloaded": Story({"config_reload_successful": 1})},
    "EvaltapDown": {
        "up": Story({}),
        "a restart": Story({"info": "1+0x116 stale"}),
        "one replica left": Story({"info": "1 stale", "info instance=other": 1}),
    },
}


def each(stories):
    return pytest.mark.parametrize(
        ("alert", "story"),
        [
            pytest.param(alert, story, id=f"{alert}: {name}")
            for alert in stories
            for name, story in stories[alert].items()
        ],
    )


@pytest.fixture
def promtool(tmp_path):
    def run(alert, inputs, every="1m", **checks):
        rules = {"groups": [{"name": "alone", "rules": [RULES[alert]]}]}
        (tmp_path / "rules.yaml").write_text(json.dumps(rules))
        distinct = list({each["series"]: each for each in inputs}.values())
        test = {"interval": "1m", "input_series": distinct, **checks}
        (tmp_path / "test.yaml").write_text(
            json.dumps(
                {"rule_files": ["rules.yaml"], "evaluation_interval": every, "tests": [test]}
            )
        )
        command = [program("promtool"), "test", "rules", tmp_path / "test.yaml"]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.fixture
def check(promtool):
    def check(alert, minute, inputs, fires_for):
        """It fires exactly once for each of these projects, and for no other."""
        firing = {
            "expr": 'count by (project) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [
                {"labels": f'{{project="{p}"}}' if p else "{}", "value": 1} for p in fires_for
            ],
        }
        result = promtool(alert, inputs, "1h" if minute > 1440 else "1m", promql_expr_test=[firing])
        assert result.returncode == 0, result.stdout + result.stderr

    return check


@each(FIRING)
def test_it_fires_once_for_each_project_in_trouble(check, alert, story):
    one, twin = list(story.inputs("shop", "a")), list(story.inputs("shop", "b"))
    calm = Story(next(iter(QUIET[alert].values())).series, story.minute)
    check(alert, story.minute, one, ["shop"])
    check(alert, story.minute, one + twin, ["shop"])
    check(alert, story.minute, [*one, *calm.inputs("bank", "c")], ["shop"])
    check(alert, story.minute, [*one, *story.inputs("bank", "c", url="")], ["shop", "bank"])


@each(QUIET)
def test_it_stays_quiet(check, alert, story):
    one = list(story.inputs("shop", "a"))
    check(alert, story.minute, one, [])
    check(alert, story.minute, [*one, *story.inputs("shop", "b"), *story.inputs("bank", "c")], [])


@each({a: {n: s for n, s in FIRING[a].items() if s.says} for a in FIRING})
def test_its_summary_gives_the_facts(promtool, alert, story):
    # promtool shows an alert's text only when it expected none.
    none = {"alertname": alert, "eval_time": f"{story.minute}m", "exp_alerts": []}
    assert story.says in promtool(alert, story.inputs("shop", "a"), alert_rule_test=[none]).stderr


@pytest.mark.parametrize(
    ("url", "link"), [(URL, f"{URL}/drift?source=web+chats&metric=tone"), ("", "")]
)
def test_the_link_is_escaped_and_is_empty_without_an_external_url(promtool, url, link):
    expected = {
        "exp_labels": {"project": "shop", "severity": "critical", **LABELS}
        | ({"external_url": url} if url else {}),
        "exp_annotations": {
            "summary": "tone on web chats has fallen below its baseline.",
            "runbook": "docs/alerts.md#evaltapdrift",
            "link": link,
        },
    }
    test = {"alertname": "EvaltapDrift", "eval_time": "1m", "exp_alerts": [expected]}
    inputs = Story({"drift_alarm": 1}).inputs("shop", "a", url)
    result = promtool("EvaltapDrift", inputs, alert_rule_test=[test])
    assert result.returncode == 0, result.stderr


def test_replicas_that_disagree_on_the_url_give_one_alert(check):
    story = Story({"drift_alarm": 1})
    inputs = [*story.inputs("shop", "a"), *story.inputs("shop", "b", f"{URL}/new")]
    check("EvaltapDrift", 120, inputs, ["shop"])


def test_a_service_that_was_never_scraped_is_down(check):
    check("EvaltapDown", 10, [], [None])


def test_every_alert_has_stories_and_a_runbook():
    runbooks = re.findall(r"^### (Evaltap\w+)$", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert list(RULES) == list(FIRING) == list(QUIET) == runbooks


def test_every_series_in_a_rule_is_exported():
    used = {name for rule in RULES.values() for name in re.findall(r"evaltap_(\w+)", rule["expr"])}
    assert used <= set(SERIES)


def test_grafana_has_the_same_alerts():
    grafana = rules_in("deploy/grafana/alerts.yaml")
    assert [
        (r["title"], r["data"][0]["model"]["expr"], r["for"], r["labels"]) for r in grafana
    ] == [(r["alert"], r["expr"], r["for"], r["labels"]) for r in RULES.values()]
    assert all(r["data"][1]["model"]["expression"].count("$A") == 1 for r in grafana)
    # Grafana refuses a longer uid, and takes a $ in text for an environment variable.
    assert all(len(r["uid"]) <= 40 and "$" not in str(r["annotations"]) for r in grafana)


def test_the_generated_files_are_fresh():
    command = [sys.executable, "-m", "deploy.monitoring", "--check"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
