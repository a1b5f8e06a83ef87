"""The totals of each metric, and how each source and judge is doing."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from evaltap.definition import Metric
from evaltap.stats import Tally
from evaltap_service.base import clock
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.problems import Problem
from evaltap_service.db.store import Store
from evaltap_service.drift.alarms import state_of
from evaltap_service.health import report as health_report
from evaltap_service.health import sink_health
from evaltap_service.health.problems import find_problems
from evaltap_service.health.report import Report, SourceReport
from evaltap_service.ingest.transaction_report import RECORD_OUTCOMES
from evaltap_service.judges import judge_spend
from evaltap_service.judges.screens.report import foremost
from evaltap_service.project import Project
from evaltap_service.record.activity import combined
from evaltap_service.record.metric_versions import ids_of_metrics


def current_report(project: Project, store: Store) -> Report:
    metric_ids = ids_of_metrics(store, project.metrics.values())
    with store.reading() as connection:
        return health_report.report(connection, metric_ids, clock.now())


def report_with_problems(
    project: Project, store: Store, unsaved_failures: Collection[str] = ()
) -> tuple[Report, list[Problem]]:
    metric_ids = ids_of_metrics(store, project.metrics.values())
    with store.reading() as connection:
        report = health_report.report(connection, metric_ids, clock.now())
        return report, find_problems(project, connection, report, unsaved_failures=unsaved_failures)


def status(
    project: Project, report: Report, problems: list[Problem], only: str | None = None
) -> dict[str, Any]:
    configs = [project.source(name) for name in project.source_names(only)]
    sources, today = report.sources, report.judges_today
    return _summary(project, report, configs, list(project.metrics.values())) | {
        "problems": [problem.as_json() for problem in problems if problem.touches(only)],
        "sources": {
            config.name: _summary(project, report, [config], project.metrics_of(config))
            | _health(sources[config.name])
            | {"drift": drift_states(project, config, report)}
            for config in configs
        },
        "retired_sources": sorted(
            name
            for name in sources.keys() - set(project.source_names())
            if sources[name].counts["exchanges"] or sources[name].last_success
        ),
        "judges": {name: _judge(report, name) for name, m in project.metrics.items() if m.sampled},
        "sinks": sink_health.as_json(project, report),
        "spend_today": {"usd": today.dollars, "calls": today.calls},
    }


def _summary(
    project: Project, report: Report, configs: list[SourceConfig], metrics: list[Metric]
) -> dict[str, Any]:
    sources = [report.sources[config.name] for config in configs]
    tallies = {metric.name: Tally() for metric in metrics}
    for source in sources:
        for name, tally in tallies.items():
            tally.merge(source.current[name])
    records = {outcome: sum(s.counts[outcome] for s in sources) for outcome in RECORD_OUTCOMES}
    entries = {metric.name: tallies[metric.name].summary(metric.version) for metric in metrics}
    for metric in (metric for metric in metrics if metric.sampled):
        screens = (source.screen_of(project, metric) for source in sources)
        entries[metric.name]["screen"] = foremost(screens).as_json()
    return {
        "exchanges": sum(source.exchanges for source in sources),
        "rejected": records["rejected"],
        "records": records,
        "metrics": entries,
        "activity": combined(source.activity for source in sources).as_json(),
        "open_candidates": sum(source.open_candidates for source in sources),
    }


def drift_states(project: Project, config: SourceConfig, report: Report) -> dict[str, Any]:
    source, states = report.sources[config.name], {}
    for metric in project.metrics_of(config):
        detector = source.drift[metric.name]
        states[metric.name] = {
            "state": state_of(detector, project.settings.drift.warm_up),
            "baseline": detector.baseline,
            "verdicts_needed": max(0, project.settings.drift.warm_up - detector.verdicts_seen),
            "below_floor": source.is_below_floor(metric),
            "critical": metric.critical,
        }
    return states


def _judge(report: Report, name: str) -> dict[str, Any]:
    spent, trouble = report.judge_totals.get(name, judge_spend.Spend()), report.troubles.get(name)
    return {
        "queued": report.queued.get(name, 0),
        "paused": None,
        "failing": None,
        **({trouble.state: trouble.reason} if trouble else {}),
        "calls": spent.calls,
        "usd": spent.dollars,
        "cached": spent.cached,
        "shed": spent.shed,
    }


def _health(source: SourceReport) -> dict[str, Any]:
    swept = source.last_success and datetime.fromtimestamp(source.last_success, UTC)
    return {
        "last_success": swept.isoformat(timespec="seconds") if swept else None,
        "error": source.last_error,
        "held_turns": source.held_turns,
        "held_records": source.held_records,
        "lost_records": source.counts["lost"],
        "bytes_billed": source.counts["bytes_billed"],
    }
