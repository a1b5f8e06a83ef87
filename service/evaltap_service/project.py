"""A project ready for use: its config, and the code that the config points to."""

import os
from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evaltap.definition import Metric
from evaltap.errors import EvaltapError, suggest
from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from evaltap.judging.definition import Judge
from evaltap.judging.model import JudgeModel
from evaltap.judging.pricing import Price, listed_price, price_with_options
from evaltap.judging.providers import provider_of
from evaltap.project import ProjectCode
from evaltap.yamltext import Location
from evaltap_service.base.config.loading import Config
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.config.times import moment
from evaltap_service.base.errors import Unavailable
from evaltap_service.sources.base import NoBookmarks, Source
from evaltap_service.sources.records import Batch, Range, unreadable
from evaltap_service.sources.registry import open_source
from evaltap_service.workers.pool import Pool
from evaltap_service.workers.process import Setup
from evaltap_service.workers.supervised import fork_spares

if TYPE_CHECKING:
    from evaltap_service.db.store import Store


class Project:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.settings = config.settings
        self.code = ProjectCode(config.root)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        self.config.require("metrics")
        with self.code.snapshot.in_use():
            try:
                loaded = self.code.metrics(self._metric_files(), self.settings.judge.as_model())
            except EvaltapError as error:
                raise self.config.mistake(("metrics",), str(error)) from error
            for metric in loaded:
                if isinstance(metric, Judge):
                    self.config.require("judge", "model")
                _ = metric.computed_version  # now, while the files on disk are the ones just loaded
        return {metric.name: metric for metric in loaded}

    def _metric_files(self) -> list[str]:
        """One that the config names must be there, but the default need not."""
        files = self.settings.metrics
        if "metrics" in self.settings.model_fields_set:
            return files
        return [name for name in files if os.path.lexists(self.config.root / name)]

    def require_metrics(self) -> None:
        """For a command whose answer would be all clear without any. `metrics: []` asks for that."""
        if self.settings.metrics and not self.metrics:
            raise self.config.mistake(("metrics",), f"there are no metrics. {self.how_to_add_one}")

    @property
    def how_to_add_one(self) -> str:
        file = next(iter(self.settings.metrics), "a file that `metrics` names in evaltap.yaml")
        example = "`from evaltap import checks` and `finishes = checks.no_error()`"
        return f"For a first check, put {example} in {file}."

    @property
    def golden(self) -> Path:
        self.config.require("golden")
        return self.config.root / self.settings.golden

    @property
    def baseline(self) -> Path:
        self.config.require("baseline")
        return self.config.root / self.settings.baseline

    @property
    def critical_metrics(self) -> set[str]:
        return {name for name, metric in self.metrics.items() if metric.critical}

    @property
    def external_url(self) -> str | None:
        url = self.settings.server.external_url
        return url.rstrip("/") if url and "${" not in url else None

    def source_of_metrics(self) -> str:
        _ = self.metrics  # which reads the files
        return b"\n".join(self.code.sources.values()).decode(errors="replace")

    def source_with_the_agents(self) -> str:
        """With the files that name the agent's tools, which are read and not run."""
        names = (self.settings.agent or "").rpartition(":")[0], self.settings.eval.tools or ""
        paths = (self.config.root / name for name in names)
        texts = (path.read_text("utf-8", "replace") for path in paths if path.is_file())
        return "\n".join([self.source_of_metrics(), *texts])

    def source(self, name: str) -> SourceConfig:
        sources = {source.name: source for source in self.settings.sources}
        if name not in sources:
            raise EvaltapError(f"there is no source `{name}`; {suggest(name, sources)}")
        return sources[name]

    def source_names(self, only: str | None = None) -> list[str]:
        """The sources that reports cover. One that has left the config is retired, and in no report."""
        return [self.source(only).name] if only else [each.name for each in self.settings.sources]

    def sources(self, names: list[str] | None = None) -> list[SourceConfig]:
        """The sources that a command is about to connect to: those named, or else all."""
        chosen = [self.source(name) for name in names] if names else self.settings.sources
        for source in chosen:
            self.config.require("sources", self.settings.sources.index(source))
        return chosen

    def connect(self, source: SourceConfig, store_id: str | None = None) -> Source:
        if source.kind == "otlp":
            from evaltap_service.receiving.source import Received  # it needs the store

            return Received(source.name, self.open_store())
        try:
            return open_source(source, self.config.root, store_id, self.code.function)
        except EvaltapError as error:
            raise self.config.mistake((*self.location_of(source), "client"), str(error)) from error

    def location_of(self, source: SourceConfig) -> Location:
        is_outcomes = any(source is each for each in self.settings.outcomes)
        names = [
            each.name for each in (self.settings.outcomes if is_outcomes else self.settings.sources)
        ]
        return "outcomes" if is_outcomes else "sources", names.index(source.name)

    def peek(
        self, source: SourceConfig, within: Range | None = None, *, partly: bool = False
    ) -> Generator[Batch]:
        """Read a source, by default as a new store would, and leave no trace in it.

        Unless `partly` will do, an unreadable file raises Unavailable at the end.
        """
        self.sources([source.name])
        within = within or Range(moment(source.since) if source.since else None)
        with closing(self.connect(source)) as connected:
            yield from connected.read(NoBookmarks(), within)
            if not partly and (cause := unreadable(connected.problems())):
                raise Unavailable(cause)

    def open_store(self) -> "Store":
        """This writes only if the store must first be created, upgraded, or told of a rename."""
        from evaltap_service.db import store as db_store
        from evaltap_service.record import (
            source_states as sources,
        )  # slow, and `grade` has no use for them

        self.config.require("store")
        location: Location = ("store",)
        try:
            store = db_store.Store(self.settings.store, self.config.root)
            for place, source in enumerate(self.settings.sources):
                if source.renamed_from:
                    location = ("sources", place, "renamed_from")
                    sources.rename(store, source.renamed_from, source.name)
        except EvaltapError as error:
            raise self.config.mistake(location, str(error)) from error
        return store

    def metrics_of(self, source: SourceConfig) -> list[Metric]:
        for name in source.metrics or ():
            if name not in self.metrics:
                location = ("sources", self.settings.sources.index(source), "metrics")
                raise self.config.mistake(
                    location, f"there is no metric `{name}`; {suggest(name, self.metrics)}"
                )
        return [
            m for m in self.metrics.values() if source.metrics is None or m.name in source.metrics
        ]

    def source_of_a_case(self, name: str | None) -> SourceConfig | None:
        """None if it has left the config, and then the project's agent and all metrics serve."""
        named = (s for s in self.settings.sources if name and name in (s.name, s.renamed_from))
        return next(named, None)

    def sources_running(self, metric: str) -> list[str]:
        return [s.name for s in self.settings.sources if s.metrics is None or metric in s.metrics]

    def sample_rate(self, metric: Metric) -> float:
        return self.settings.judge.sample_rate if metric.sample_rate is None else metric.sample_rate

    def is_screened(self, metric: Metric) -> bool:
        """A judge that grades everything has nothing to steer."""
        is_on = metric.sampled and self.settings.judge.screen == "auto"
        return is_on and 0 < self.sample_rate(metric) < 1

    def price_of(self, model: JudgeModel) -> Price:
        settings, name = self.settings.judge, model.name or ""
        own = settings.price if settings.model in (name, None) else None
        return own or price_with_options(name, model.options)

    def agent_price(self, model: str | None) -> Price | None:
        return (self.settings.prices.get(model) or listed_price(model)) if model else None

    def require_judges(self) -> None:
        """For a command that is about to call them."""
        for metric in self.metrics.values():
            if metric.sampled:
                self.config.require("judge")
            if isinstance(metric, Judge) and not metric.model.name:
                raise self.config.mistake(
                    ("judge", "model"),
                    f"the judge `{metric.name}` has no model; set `judge.model` in evaltap.yaml "
                    "to one such as openai/gpt-4o-mini",
                )
        judge = self.settings.judge
        if not judge.model and (judge.api_key or judge.api_base or judge.options):
            judges = (metric for metric in self.metrics.values() if isinstance(metric, Judge))
            if len(providers := {provider_of(each.model.name or "") for each in judges}) > 1:
                raise self.config.mistake(
                    ("judge", "model"),
                    f"the judges ask {' and '.join(sorted(providers))}; set `judge.model`, to say "
                    "which of them `api_key`, `api_base` and `options` are for",
                )

    def reader(self, options: ReadOptions) -> Reader:
        target = options.own_function
        return Reader(options, self.code.function(target) if target else None)

    def start_workers(self) -> None:
        """For a command that is sure to want a `pool`, before it loads the metrics."""
        fork_spares(self.settings.workers)

    def pool(self, *, with_metrics: bool = True, patient: bool = False) -> Pool:
        """Workers for parsing and checks."""
        size, timeout = self.settings.workers, self.settings.check_timeout
        return Pool(self._setup(with_metrics), size, timeout, patient=patient)

    def sampled_pool(self, *, patient: bool = False) -> Pool:
        """Workers for `sampled` code, apart from the others so that it never holds up checks."""
        judge = self.settings.judge
        return Pool(self._setup(True), min(judge.concurrency, 8), judge.timeout, patient=patient)

    def _setup(self, with_metrics: bool) -> Setup:
        targets = self.settings.metrics if with_metrics and self.metrics else []
        return Setup(self.config.root, self.code.sources, targets, self.settings.worker_memory_mb)
