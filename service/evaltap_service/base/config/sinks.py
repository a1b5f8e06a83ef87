"""The keys of each kind of sink. Those that make a connection are the same as a source's."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from evaltap_service.base.config.sources import BigQuerySource, KafkaSource
from evaltap_service.base.config.sources.bigquery import TableName
from evaltap_service.base.config.sources.common import Name
from evaltap_service.base.config.sources.kafka import OAuth, Servers
from evaltap_service.base.config.times import Schedule, Seconds


class CommonSink(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )

    name: Name
    """Names the sink in series and in the store. Under a new name it gets everything again."""
    every: Schedule = "1m"
    """How often `serve` delivers: a duration, or a cron line in UTC."""
    reasons: bool = False
    """Also send what may tell of a customer: the verdicts' reasons, and labels that look personal."""


class KafkaSink(CommonSink):
    kind: Literal["kafka"]
    bootstrap_servers: Servers
    """Each as `host:port`."""
    topic: str
    """The topic to write to. It must exist."""
    client: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Passed to kafka-python's producer: SASL, TLS, `api_version`, `compression_type`."""
    oauth: OAuth | None = None

    @property
    def id(self) -> str:
        """What the store keeps its progress under, so that another topic starts afresh."""
        return f"{self.name} ({self.topic})"

    def as_source(self) -> KafkaSource:
        return KafkaSource(**{n: v for n, v in self if n in KafkaSource.model_fields})


class BigQuerySink(CommonSink):
    kind: Literal["bigquery"]
    table: TableName
    """`project.dataset.table`. It is created if the dataset lacks it."""
    billing_project: str | None = None
    """The project that makes the requests; by default the table's."""
    location: str | None = None
    """The dataset's region, where BigQuery cannot tell it."""
    api_endpoint: str | None = None
    """For an emulator. With it, no credentials are looked for or sent."""

    @field_validator("table")
    @classmethod
    def _one_table(cls, table: str) -> str:
        if table.endswith("*"):
            raise ValueError("name one table; a wildcard cannot be written to")
        return table

    @property
    def id(self) -> str:
        return f"{self.name} ({self.table})"

    def as_source(self) -> BigQuerySource:
        return BigQuerySource(**{n: v for n, v in self if n in BigQuerySource.model_fields})


def _url_without_secrets(url: str) -> str:
    if re.search("[@?#]", url):  # errors and the store name the URL
        raise ValueError("write it without a login or a query; secrets have keys of their own")
    if not re.match(r"https?://[^/]|\$\{", url):  # an unset variable is reported later
        raise ValueError("write it as https://host:port")
    return url.rstrip("/")


def _plain_headers(headers: Any) -> Any:
    """Pydantic's own refusal would show the value."""
    if isinstance(headers, dict) and not all(type(v) in (str, int) for v in headers.values()):
        raise ValueError("the value of each header should be text")
    return headers


Endpoint = Annotated[str, AfterValidator(_url_without_secrets)]
Headers = Annotated[dict[str, str], BeforeValidator(_plain_headers)]


class HttpSink(CommonSink):
    endpoint: Endpoint
    """The server's address, as in `https://host:port`, with the path that it is served under."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """Sent with each request, as for a login. Their values are never shown."""

    @property
    def id(self) -> str:
        return f"{self.name} ({self.endpoint})"


class OtlpSink(HttpSink):
    kind: Literal["otlp"]


class LangfuseSink(HttpSink):
    kind: Literal["langfuse"]
    public_key: str = Field(repr=False)
    """The public key of the Langfuse project that has the traces."""
    secret_key: str = Field(repr=False)
    """The secret key of the same Langfuse project."""


class PhoenixSink(HttpSink):
    kind: Literal["phoenix"]
    project: str
    """The name or id of the Phoenix project that has the spans."""
    api_key: str | None = Field(default=None, repr=False)
    """For a Phoenix that asks for a login."""
    wait_for_span: Seconds = 3600
    """How long after an exchange is stored its verdicts wait for Phoenix to get its span."""


SinkConfig = KafkaSink | BigQuerySink | OtlpSink | LangfuseSink | PhoenixSink


def _is_list(sinks: Any) -> Any:
    if not isinstance(sinks, list):  # pydantic's own refusal would show passwords
        raise ValueError("should be a list; start each sink with a dash")
    return sinks


def _distinct_names(sinks: list[SinkConfig], info: ValidationInfo) -> list[SinkConfig]:
    """From the sources' too, since a problem names either in the same place."""
    others = *info.data.get("sources", ()), *info.data.get("outcomes", ())
    names = [each.name for each in (*sinks, *others)]
    repeated = next((name for name in names if names.count(name) > 1), None)
    if repeated is not None:
        raise ValueError(f"another sink or a source has the name `{repeated}`; rename one")
    return sinks


Sinks = Annotated[
    list[Annotated[SinkConfig, Field(discriminator="kind")]],
    BeforeValidator(_is_list),
    AfterValidator(_distinct_names),
]
