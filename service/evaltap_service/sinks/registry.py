"""Open a sink of any kind. Each kind's client library is imported only if it is used."""

from pkgutil import resolve_name
from typing import Protocol

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sinks import BigQuerySink, KafkaSink, SinkConfig
from evaltap_service.project import Project
from evaltap_service.record.rows import Line
from evaltap_service.sinks.score_delivery import TraceSink

_TRACE_SINKS = {
    "otlp": "otlp:EventSink",
    "langfuse": "langfuse:ScoreSink",
    "phoenix": "phoenix:AnnotationSink",
}
"""By kind, the module and the class, which is made from the sink's config and the project."""


class Sink(Protocol):
    """A destination for verdicts. It connects when it is first used, and serves one delivery."""

    def check(self) -> str:
        """What is there. This writes nothing."""

    def send(self, lines: list[Line]) -> None:
        """Returns only when the other end has them all."""

    def close(self) -> None: ...


def open_sink(project: Project, config: SinkConfig) -> Sink | TraceSink:
    location = "sinks", project.settings.sinks.index(config)
    project.config.require(*location)
    if isinstance(config, KafkaSink):
        from evaltap_service.sinks.kafka import TopicSink

        try:
            return TopicSink(config, project.config.root, project.code.function)
        except EvaltapError as error:
            raise project.config.mistake((*location, "client"), str(error)) from error
    if isinstance(config, BigQuerySink):
        from evaltap_service.sinks.bigquery import TableSink

        return TableSink(config)
    sink: TraceSink = resolve_name(f"{__package__}.{_TRACE_SINKS[config.kind]}")(config, project)
    return sink
