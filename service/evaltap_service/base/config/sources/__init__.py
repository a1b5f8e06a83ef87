"""The keys of each kind of source."""

from evaltap_service.base.config.sources.bigquery import BigQuerySource
from evaltap_service.base.config.sources.common import CommonSource, Strings
from evaltap_service.base.config.sources.file import FileSource
from evaltap_service.base.config.sources.kafka import KafkaSource
from evaltap_service.base.config.sources.otlp import OtlpSource

__all__ = [
    "BigQuerySource",
    "CommonSource",
    "FileSource",
    "KafkaSource",
    "OtlpSource",
    "SourceConfig",
    "Strings",
]

SourceConfig = FileSource | KafkaSource | BigQuerySource | OtlpSource
