"""Open a source of any kind. Each kind's client library is imported only if it is used."""

from pathlib import Path

from evaltap_service.base.config import sources
from evaltap_service.sources.base import FindFunction, Source


def open_source(
    source: sources.FileSource | sources.KafkaSource | sources.BigQuerySource,
    root: Path,
    store_id: str | None,
    find_function: FindFunction,
) -> Source:
    """Without `store_id`, a Kafka source joins no group."""
    if isinstance(source, sources.KafkaSource):
        from evaltap_service.sources.kafka.topic import Topic

        return Topic(source, root, store_id, find_function)
    if isinstance(source, sources.BigQuerySource):
        from evaltap_service.sources.bigquery import Table

        return Table(source)
    from evaltap_service.sources.files.source import Files

    return Files(source, root)
