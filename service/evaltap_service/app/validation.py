"""Check a project: its metrics, its cases, and each connection."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from evaltap.definition import Metric
from evaltap.errors import EvaltapError
from evaltap.golden.cases import read_golden_set
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import ASSUMED
from evaltap.versioning.fingerprint import reads_attribute
from evaltap_service.base.config.sinks import SinkConfig
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.config.sources.outcomes import OutcomeSource
from evaltap_service.base.wording import counted
from evaltap_service.ingest.plans import turn_plan
from evaltap_service.outcomes.outcome_records import Parsed
from evaltap_service.project import Project
from evaltap_service.release.checked_cases import check_names
from evaltap_service.sinks.registry import open_sink
from evaltap_service.sources.base import NoBookmarks
from evaltap_service.sources.records import Range


def checks(project: Project, offline: bool) -> Iterator[tuple[str, Callable[[], str]]]:
    if not project.metrics:
        yield "metrics", lambda: f"none, so nothing will be graded. {project.how_to_add_one}"
    for name, metric in project.metrics.items():
        yield f"metric {name}", partial(_describe_metric, project, metric)
    yield "golden set", partial(_describe_golden_set, project)
    if not offline:
        yield "store", lambda: project.open_store().kind
    for source in project.settings.sources:
        yield f"source {source.name}", partial(_check_source, project, source, offline)
    for sink in project.settings.sinks:
        yield f"sink {sink.name}", partial(_check_sink, project, sink, offline)
    for outcomes in project.settings.outcomes:
        yield f"outcomes {outcomes.name}", partial(_check_outcomes, project, outcomes, offline)


def _check_outcomes(project: Project, config: OutcomeSource, offline: bool) -> str:
    if offline:
        return f"{config.kind}, not connected"
    project.config.require(*project.location_of(config))
    with closing(project.connect(config)) as source:
        found = source.check()
        if config.kind == "bigquery":
            return found
        with closing(source.read(NoBookmarks(), Range())) as batches:
            records = next((batch.records for batch in batches if batch.records), [])
    if rejections := Parsed().add(records, config).rejections:
        raise EvaltapError(rejections[0])
    return found + f"; the first {counted(len(records), 'record')} can be read" * bool(records)


def _describe_metric(project: Project, metric: Metric) -> str:
    parts = [f"{metric.kind}, version {metric.version}"]
    if isinstance(metric, Judge):
        price = project.price_of(metric.model)
        parts.append(f"asks {metric.model.name}")
        if metric.model != replace(project.settings.judge.as_model(), name=metric.model.name):
            parts.append(
                "is at another provider, so `judge.api_base`, `api_key` and `options` do not apply"
            )
        if price is ASSUMED:
            parts.append(
                f"has no known price, so ${price.input:g} and ${price.output:g} a million tokens "
                "in and out are assumed; set `judge.price`"
            )
    if metric.sampled:
        parts.append(f"samples {100 * project.sample_rate(metric):g}%")
    if metric.needs_reference:
        parts.append("needs a case's `expected`, so it skips in production")
    elif reads_attribute(metric.deciding_parts(), "expected"):
        parts.append("reads `expected`, which production lacks, so it skips there if it needs it")
    return "; ".join(parts)


def _describe_golden_set(project: Project) -> str:
    golden = read_golden_set(project.golden)
    warnings = [golden.warning, *check_names(project, golden.cases)]
    return ". ".join(filter(None, [counted(len(golden.cases), "case"), *warnings]))


def _check_source(project: Project, config: SourceConfig, offline: bool) -> str:
    project.metrics_of(config)
    project.reader(config)
    if offline:
        return f"{config.kind}, not connected"
    project.sources([config.name])
    with closing(project.connect(config)) as source:
        found = source.check()
    # Reading a table costs money, and its schema has vouched for the columns.
    return found if config.kind == "bigquery" else found + _first_records(project, config)


def _check_sink(project: Project, config: SinkConfig, offline: bool) -> str:
    if offline:
        return f"{config.kind}, not connected"
    with closing(open_sink(project, config)) as sink:
        return sink.check()


def _first_records(project: Project, config: SourceConfig) -> str:
    with (
        closing(project.peek(config)) as batches,
        project.pool(with_metrics=False) as pool,
    ):
        records = next((batch.records for batch in batches if batch.records), [])
        results = pool.run(turn_plan("", config, [], {}), list(records))
    read = [result for result in results if result.turns or result.pieces]
    rejected = [result for result in results if result.passed_over == "rejected"]
    if rejected and not read:
        raise EvaltapError(f"its first records give no exchange: {rejected[0].reason}")
    formats = ", ".join(sorted({result.format for result in read}))
    sample = f"; {len(read):,} of the first {counted(len(results), 'record')} can be graded"
    return (sample if results else "") + (f" (format: {formats})" if formats else "")
