"""Build Prometheus's series from the store, on each scrape."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import product
from typing import Any

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from evaltap.definition import Metric
from evaltap.judging.calibration import corrected_rate
from evaltap.verdict import OUTCOMES
from evaltap_service.audit import labelled_exchanges
from evaltap_service.audit.judge_audit import version_records
from evaltap_service.base import clock
from evaltap_service.base.config.times import longest_gap
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.health import report, sink_health
from evaltap_service.health.problems import find_problems
from evaltap_service.health.report import SourceReport
from evaltap_service.health.series import SERIES
from evaltap_service.health.slice_cache import SliceCache
from evaltap_service.ingest.transaction_report import RECORD_OUTCOMES
from evaltap_service.judges import judge_queue, judge_spend
from evaltap_service.outcomes.scores import scores
from evaltap_service.project import Project
from evaltap_service.record import rates, usage
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, watched_ids
from evaltap_service.record.rollups import FINE
from evaltap_service.record.slices import known_values
from evaltap_service.redaction.personal_labels import is_personal_value, personal_labels
from evaltap_service.release import recorded_runs

SLICES_EXPORTED = 10
_MEANS = {
    "mean_latency_seconds": ("seconds", "timed"),
    "mean_input_tokens": ("input_tokens", "metered"),
    "mean_output_tokens": ("output_tokens", "metered"),
    "mean_cost_usd": ("usd", "priced"),
}

Sample = tuple[str, tuple[str, ...], float | None]


@dataclass
class Process:
    """What one replica knows of itself, and the store does not."""

    address: str
    reloaded_well: bool = True
    stopping: bool = False
    failing_sources: set[str] = field(default_factory=set)
    """A store that is full can be read, but cannot be told that a sweep failed."""


class StoreCollector(Collector):
    def __init__(self, project: Project, store: Store, process: Process) -> None:
        self._project, self._store, self._process = project, store, process
        self._version = version("evaltap")
        self._slices = {window: SliceCache(span) for window, (_, span) in rates.WINDOWS.items()}

    def collect(self) -> Iterator[Family]:
        families: dict[str, Any] = {}
        for name, (names, help) in SERIES.items():
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = family(f"evaltap_{name}", help, labels=["project", *names.split()])
        own: list[Sample] = [
            ("info", (self._version, self._project.external_url or self._process.address), 1),
            ("config_reload_successful", (), self._process.reloaded_well),
        ]
        metric_ids = watched_ids(self._store, self._project.metrics.values())
        with self._store.reading() as connection:
            for name, values, value in (
                *own,
                *_Scrape(self._project, connection, metric_ids).samples(
                    self._process, self._slices
                ),
            ):
                if value is not None:
                    families[name].add_metric([self._project.settings.project, *values], value)
        return (family for family in families.values() if family.samples)


class _Scrape:
    def __init__(self, project: Project, connection: Connection, ids: dict[str, int]) -> None:
        self._project, self._connection, self._ids = project, connection, ids
        self._now = clock.now()
        self._report = report.report(connection, ids, self._now)
        self._personal = {
            source: personal_labels(known_values(connection, [source]))
            for source in project.source_names()
        }

    def samples(self, process: Process, slices: dict[str, SliceCache]) -> Iterator[Sample]:
        problems = find_problems(
            self._project, self._connection, self._report, unsaved_failures=process.failing_sources
        )
        for which in sorted({(p.kind, p.source or "", p.metric or "") for p in problems}):
            yield "problem", which, 1
        for name, metric in self._project.metrics.items():
            yield "metric_info", (name, metric.version, metric.kind), 1
            yield "pass_rate_floor", (name,), metric.alert_below
            yield "metric_critical", (name,), metric.critical
            if metric.sampled:
                yield from self._judge(name)
                yield from self._audit(metric)
        for name, count in judge_queue.stranded(self._connection, self._ids.values()).items():
            yield "judge_stranded", (name,), count
        yield from sink_health.samples(self._project, self._report)
        yield from self._budget()
        yield from self._slices(slices)
        yield from self._usage()
        yield from self._outcomes()
        for name, tallies in recorded_runs.trends(self._connection, limit=1).items():
            yield "golden_pass_rate", (name,), tallies[max(tallies)].pass_rate
        for table in (*self._project.settings.sources, *self._project.settings.outcomes):
            if table.kind == "bigquery":
                billed = self._report.sources[table.name].counts["bytes_billed"]
                yield "source_billed_bytes_total", (table.name,), billed
        for source in self._project.settings.sources:
            metrics = [metric.name for metric in self._project.metrics_of(source)]
            metrics += [name for name in self._ids if name.startswith(OUTCOME_PREFIX)]
            yield "sweep_interval_seconds", (source.name,), longest_gap(source.every)
            known = self._report.sources[source.name]
            if known.last_error or source.name in process.failing_sources:
                yield "source_up", (source.name,), 0
            elif known.last_success:
                yield "source_up", (source.name,), 1
            for name, values, value in _source_samples(known, metrics):
                yield name, (source.name, *values), value
            for metric in self._project.metrics_of(source):
                screen, its = known.screen_of(self._project, metric), (source.name, metric.name)
                if screen.state in ("steering", "on trial"):
                    yield "screen_steering", its, screen.state == "steering"
                    yield "screen_lift", its, screen.lift
                    yield "screen_daily_exchanges", its, screen.screened_a_day

    def _slices(self, caches: dict[str, SliceCache]) -> Iterator[Sample]:
        for source, labels in self._personal.items():
            yield from (("label_withheld", (source, label), 1) for label in sorted(labels))
        names = {id: name for name, id in self._ids.items()}
        for window, cache in caches.items():
            since = rates.window_start(window, self._now)
            parts = cache.between(self._connection, since, self._now + FINE, names)
            shown: Counter[tuple[str, int, str]] = Counter()
            for key, part in sorted(parts.items(), key=lambda item: -item[1].weight):
                source, id, label, value = key
                shown[source, id, label] += 1
                if shown[source, id, label] <= SLICES_EXPORTED and self._may_show(
                    source, label, value
                ):
                    whole = self._report.sources[source].windows[names[id], window]
                    which = source, names[id], label, value, window
                    yield "slice_pass_rate", which, part.pass_rate
                    yield "slice_share", which, part.weight / whole.weight

    def _may_show(self, source: str, label: str, value: str) -> bool:
        """A window may still hold a value that has lost its slot, so that is looked at too."""
        if source not in self._personal or label in self._personal[source]:
            return False
        return not is_personal_value(label, value)

    def _usage(self) -> Iterator[Sample]:
        for window in ("1h", "1d"):
            sums: dict[tuple[str, str, str], dict[str, float]] = defaultdict(
                lambda: defaultdict(float)
            )
            since = rates.window_start(window, self._now)
            for which, model, used in usage.between(self._connection, since, self._now + FINE):
                more = used._asdict()
                if used.metered and (price := self._project.agent_price(model)):
                    more |= {
                        "priced": used.metered,
                        "usd": price.of(
                            used.input_tokens,
                            used.output_tokens,
                            used.cached_tokens,
                            used.cache_write_tokens,
                        ),
                    }
                for name, amount in more.items():
                    sums[which][name] += amount
            shown: Counter[tuple[str, ...]] = Counter()
            for which, each in sorted(sums.items(), key=lambda e: -e[1]["timed"] - e[1]["metered"]):
                shown[which[:2]] += 1
                for name, (total, count) in _MEANS.items():
                    if (
                        each[count]
                        and shown[which[:2]] <= SLICES_EXPORTED
                        and self._may_show(*which)
                    ):
                        yield name, (*which, window), each[total] / each[count]

    def _outcomes(self) -> Iterator[Sample]:
        project = self._project
        for score in scores(project, self._connection, self._ids, project.source_names()):
            for state in ("rated", "bad", "uncaught", "unmatched"):
                yield "outcome_conversations", (score.name, state), getattr(score, state)
            for metric, each in score.metrics.items():
                yield (
                    "outcome_precision",
                    (score.name, metric),
                    each.precision and each.precision.rate,
                )
                yield "outcome_recall", (score.name, metric), each.recall and each.recall.rate

    def _judge(self, name: str) -> Iterator[Sample]:
        totals = self._report.judge_totals.get(name, judge_spend.Spend())
        trouble = self._report.troubles.get(name)
        yield "judge_queue_length", (name,), self._report.queued.get(name, 0)
        for state in ("paused", "failing"):
            yield f"judge_{state}", (name,), trouble is not None and trouble.state == state
        yield "judge_calls_total", (name,), totals.calls
        yield "judge_spend_usd_total", (name,), totals.dollars
        yield "judge_cache_hits_total", (name,), totals.cached
        yield "judge_shed_total", (name,), totals.shed

    def _budget(self) -> Iterator[Sample]:
        settings, today = self._project.settings.judge, self._report.judges_today
        yield "judge_spend_today_usd", (), today.dollars
        yield "judge_budget_usd", (), settings.daily_budget_usd
        yield "judge_budget_used_ratio", (), judge_spend.share_of_budget(settings, today)

    def _audit(self, metric: Metric) -> Iterator[Sample]:
        name = metric.name
        record = version_records(self._connection, name).get(metric.version)
        yield "audit_labels", (name,), record.labels if record else 0
        if not (record and record.accuracy.agreement):
            return
        yield "judge_agreement", (name,), record.accuracy.agreement.rate
        yield "judge_moved", (name,), record.moved
        for source, window in product(self._project.settings.sources, rates.WINDOWS):
            since = rates.window_start(window, self._now)
            sample = labelled_exchanges.of_production(
                self._connection, [source.name], name, self._ids[name], since
            )
            judged = self._report.sources[source.name].windows.get((name, window))
            if judged and (found := corrected_rate(judged, sample)):
                for suffix, value in zip(
                    ("", "_lower", "_upper"), (found.rate, *found.interval), strict=True
                ):
                    yield f"corrected_pass_rate{suffix}", (source.name, name, window), value


def _source_samples(source: SourceReport, metrics: list[str]) -> Iterator[Sample]:
    for metric in metrics:
        detector = source.drift[metric]
        yield "drift_alarm", (metric,), detector.alarmed
        yield "drift_open_alarms", (metric,), detector.open_alarms
        yield "drift_warming_up", (metric,), detector.baseline is None
        yield "baseline_pass_rate", (metric,), detector.baseline
        for verdict in OUTCOMES:
            yield "verdicts_total", (metric, verdict), source.verdicts_given[metric, verdict]
    for outcome in RECORD_OUTCOMES:
        yield "records_total", (outcome,), source.counts[outcome]
    for which, tally in source.windows.items():
        lower, upper = tally.interval or (None, None)
        yield "pass_rate", which, tally.pass_rate
        yield "pass_rate_lower", which, lower
        yield "pass_rate_upper", which, upper
        yield "mean_score", which, tally.mean_score
    yield "exchanges_total", (), source.counts["exchanges"]
    yield "lost_records_total", (), source.counts["lost"]
    yield "last_sweep_success_timestamp_seconds", (), source.last_success
    yield "newest_exchange_timestamp_seconds", (), source.newest_exchange
    yield "source_lag_records", (), source.lag
    yield "held_turns", (), source.held_turns
    yield "open_candidates", (), source.open_candidates
