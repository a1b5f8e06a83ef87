"""The alerts. Each has a section in docs/alerts.md."""

from dataclasses import dataclass
from typing import Literal

from .promql import METRIC, PROJECT, SERIES, SOURCE, hourly_growth, latest


@dataclass(frozen=True)
class Alert:
    name: str
    severity: Literal["critical", "warning", "info"]
    summary: str
    """`{source}` and the like stand for labels, and `{percent}` and `{count}` for the value."""
    expression: str
    """It fires for each series that this returns."""
    pending: str = "0s"
    page: str | None = "/"
    """What it links to, under `external_url`."""


def _lines(*lines: str) -> str:
    return "\n".join(lines)


def _hourly_share(counter: str, by: str, part: str, whole: str, above: float) -> str:
    """At least five, so that one odd record in a quiet hour is not an incident."""
    some = hourly_growth(f'{counter}{{outcome="{part}"}}', by)
    each = hourly_growth(f'{counter}{{outcome=~"{whole}"}}', f"{by}, outcome")
    return _lines(some, f"/ sum by ({by}) {each} > {above}", f"and {some} >= 5")


_INBOX = "/inbox?source={source}&metric={metric}"
_HOUR_RATE, _DAY_RATE = 'pass_rate{window="1h"}', 'pass_rate{window="1d"}'
_FLOOR = f"on ({METRIC}) group_left () {latest('pass_rate_floor', METRIC)}"
_IS_CRITICAL = f"on ({METRIC}) {latest('metric_critical', METRIC)} == 1"
_LAST_SWEEP = latest("last_sweep_success_timestamp_seconds", SOURCE)
_SWEEP_INTERVAL = latest("sweep_interval_seconds", SOURCE)
_QUEUE = latest("judge_queue_length", METRIC)
# A problem's series ends with it, so looking back is only for while nothing can be scraped.
_PROBLEM = _lines(
    f"max by ({SERIES}, kind) (evaltap_problem)",
    f"or ({latest('problem', f'{SERIES}, kind')} unless on (project) evaltap_info)",
)

QUALITY = [
    Alert(
        "EvaltapDrift",
        "critical",
        "{metric} on {source} has fallen below its baseline.",
        f"{latest('drift_alarm', SERIES)} == 1",
        page="/drift?source={source}&metric={metric}",
    ),
    Alert(
        "EvaltapFurtherDrift",
        "critical",
        "{metric} on {source} has fallen further since its alarm.",
        f"{latest('drift_open_alarms', SERIES)} > 1",
        page="/drift?source={source}&metric={metric}",
    ),
    Alert(
        "EvaltapBelowFloor",
        "warning",
        "{metric} on {source} passes at most {percent}, which is below its floor.",
        # The week serves metrics with few verdicts; a good day ends the alert all the same.
        _lines(
            f"min by ({SERIES}) ("
            + latest('pass_rate_upper{window=~"1d|7d"}', f"{SERIES}, window")
            + ")",
            f"< {_FLOOR}",
            f"unless {latest(_DAY_RATE, SERIES)} >= {_FLOOR}",
        ),
        pending="15m",
        page=_INBOX,
    ),
    Alert(
        "EvaltapCriticalFailure",
        "critical",
        "An exchange on {source} failed the critical metric {metric}.",
        # A failure that is read over an hour late shows only as a first dent in the day's rate.
        _lines(
            f"({latest(_HOUR_RATE, SERIES)} < 1",
            f"or ({latest(_DAY_RATE, SERIES)} < 1",
            f"unless max by ({SERIES}) (min_over_time(evaltap_{_DAY_RATE}[1h] offset 1h) < 1)))",
            f"and {_IS_CRITICAL}",
        ),
        page=_INBOX,
    ),
]

MONITOR = [
    Alert(
        "EvaltapProblem",
        "warning",
        "evaltap cannot see properly: {kind}{where}.",
        _PROBLEM,
        pending="15m",
    ),
    Alert(
        "EvaltapStillWarmingUp",
        "info",
        "{metric} on {source} has had no baseline for three days, so drift would go unseen.",
        _lines(f"{latest('drift_warming_up', SERIES)} == 1", f"unless {_IS_CRITICAL}"),
        pending="3d",
    ),
    Alert(
        "EvaltapSourceStale",
        "warning",
        "Sweeps of {source} are failing or stuck.",
        # A first sweep may take long, and is fine while it reads.
        _lines(
            f"time() - {_LAST_SWEEP} > 2 * {_SWEEP_INTERVAL} + 300",
            f"or ({_SWEEP_INTERVAL} unless {_LAST_SWEEP}",
            f"unless max by ({SOURCE}) (delta(evaltap_records_total[10m])) > 0)",
        ),
        pending="10m",
    ),
    Alert(
        "EvaltapNoTraffic",
        "warning",
        "Sweeps of {source} succeed, but find no new exchange.",
        _lines(
            f"(({_LAST_SWEEP} - {latest('newest_exchange_timestamp_seconds', SOURCE)} > 5 * 3600)",
            f"or ({latest('exchanges_total', SOURCE)} == 0 and {_LAST_SWEEP}))",
            # Only the service knows the hours in which a source is usually quiet.
            "and " + latest('problem{kind=~"source_.*|file_.*|mostly_.*"}', SOURCE),
        ),
        pending="1h",
    ),
    Alert(
        "EvaltapRecordsRejected",
        "warning",
        "{percent} of the past hour's records from {source} could not be read.",
        _hourly_share("records_total", SOURCE, "rejected", ".+", above=0.01),
        pending="15m",
    ),
    Alert(
        "EvaltapRecordsLost",
        "warning",
        "{source} dropped {count} records before they were read.",
        # A loss is usually found after days of downtime, so the last value may be that old.
        _lines(
            latest("lost_records_total", SOURCE),
            f"- (max by ({SOURCE}) (max_over_time(evaltap_lost_records_total[14d] offset 1h))",
            f"or min by ({SOURCE}) (min_over_time(evaltap_lost_records_total[1h]))) > 0",
        ),
    ),
    Alert(
        "EvaltapMetricErrors",
        "warning",
        "{metric} could not grade {percent} of the past hour's exchanges on {source}.",
        _hourly_share("verdicts_total", SERIES, "error", "pass|fail|error", above=0.05),
        pending="15m",
    ),
    Alert(
        "EvaltapJudgePaused",
        "warning",
        "The provider refuses the key or model of the judge {metric}.",
        f"{latest('judge_paused', METRIC)} == 1",
        pending="5m",
    ),
    Alert(
        "EvaltapJudgeFailing",
        "warning",
        "The provider of the judge {metric} is down or rate-limiting.",
        f"{latest('judge_failing', METRIC)} == 1",
        pending="15m",
    ),
    Alert(
        "EvaltapJudgeBacklogGrowing",
        "warning",
        "{count} exchanges wait for the judge {metric}, and the queue keeps growing.",
        _lines(
            f"{_QUEUE} > 100",
            f"and {_QUEUE} > {latest('judge_queue_length', METRIC, offset='30m')}",
            f"unless {latest('judge_paused', METRIC)} == 1",
            f"unless {latest('judge_failing', METRIC)} == 1",
        ),
        pending="1h",
    ),
    Alert(
        "EvaltapJudgeMoved",
        "warning",
        "The judge {metric} now grades the same exchanges differently.",
        f"{latest('judge_moved', METRIC)} == 1",
        page="/audit",
    ),
    Alert(
        "EvaltapBudgetSpent",
        "warning",
        "The judges have used {percent} of today's budget, well before the day's end.",
        # Pacing keeps half an even pace in hand, so it stays under 96% until 22:00 UTC.
        f"{latest('judge_budget_used_ratio', PROJECT)} >= 0.97 and on () hour() < 22",
        pending="15m",
    ),
    Alert(
        "EvaltapReloadFailed",
        "warning",
        "A reload failed, and the old config is still running.",
        # Each replica reloads on its own, so the worst one counts.
        "min by (project) (evaltap_config_reload_successful) == 0",
        pending="5m",
    ),
    Alert(
        "EvaltapDown",
        "critical",
        "No replica of evaltap can be scraped, so no other alert can fire.",
        # `up` has no project label, and vanishes with its pod.
        _lines(
            "max by (project) (last_over_time(evaltap_info[7d]))",
            "unless max by (project) (evaltap_info)",
            "or max by (project) (absent_over_time(evaltap_info[7d]))",
        ),
        pending="5m",
        page=None,
    ),
]

GROUPS = {"evaltap-quality": QUALITY, "evaltap-monitor": MONITOR}
