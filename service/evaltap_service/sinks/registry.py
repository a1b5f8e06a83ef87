"""Open a sink of any kind. Each kind's client library is imported only if it is used."""

from typing import Protocol

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sinks import KafkaSink, SinkConfig
from evaltap_service.project import Project
from evaltap_service.record.rows import Line


class Sink(Protocol):
    """A destination for verdicts. It connects when it is first used, and serves one delivery."""

    def check(self) -> str:
        """What is there. This writes nothing."""

    def send(self, lines: list[Line]) -> None:
        """Returns only when the other end has them all."""

    def close(self) -> None: ...


def open_sink(project: Project, config: SinkConfig) -> Sink:
    location = "sinks", project.settings.sinks.index(config)
    project.config.require(*location)
    if isinstance(config, KafkaSink):
        from evaltap_service.sinks.kafka import TopicSink

        try:
            return TopicSink(config, project.config.root, project.code.function)
        except EvaltapError as error:
            raise project.config.mistake((*location, "client"), str(error)) from error
    from evaltap_service.sinks.bigquery import TableSink

    return TableSink(config)
