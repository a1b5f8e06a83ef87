"""The keys of a Kafka source."""

from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from evaltap_service.base.config.sources.common import CommonSource, Strings
from evaltap_service.base.config.times import Schedule


def _url_without_login(url: str) -> str:
    if "@" in url:  # errors name the URL
        raise ValueError("write it without a user or password, which have keys of their own")
    if not url.startswith(("http://", "https://", "${")):  # an unset variable is reported later
        raise ValueError("write it as https://host:port")
    return url


def _servers_without_login(servers: list[str]) -> list[str]:
    if any("@" in server for server in servers):  # errors name the servers
        raise ValueError("write each as host:port; a user and password go under `client`")
    return servers


_Url = Annotated[str, AfterValidator(_url_without_login)]
Servers = Annotated[Strings, AfterValidator(_servers_without_login)]


class HttpService(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )

    ssl_cafile: str | None = None
    """The authority that signed its certificate, if that is not a public one."""
    ssl_certfile: str | None = None
    """Our certificate, if it asks for one."""
    ssl_keyfile: str | None = None
    """The client certificate's key, unless it is in the same file."""


class SchemaRegistry(HttpService):
    url: _Url
    """The address of a registry with Confluent's API. Avro values need it; JSON values do not."""
    username: str | None = None
    """For basic authentication; on Confluent Cloud, the API key."""
    password: str | None = Field(default=None, repr=False)
    """The user's password, or the API secret."""
    token: str | None = Field(default=None, repr=False)
    """A bearer token, in place of a user and password."""
    logical_cluster: str | None = None
    """With a token on Confluent Cloud: the registry's id, such as `lsrc-123`."""
    identity_pool: str | None = None
    """With a token on Confluent Cloud: the identity pool's id."""

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.username and self.token):
            raise ValueError("give both `username` and `password`, or else `token`")
        return self


class OAuth(HttpService):
    token_url: _Url
    """Where SASL's OAUTHBEARER gets its tokens, by the client credentials grant."""
    client_id: str
    """The client that asks for them."""
    client_secret: str = Field(repr=False)
    """The OAuth client's secret."""
    scope: str | None = None
    """The scopes to ask for, with spaces between them."""
    audience: str | None = None
    """The audience to ask for, where the provider needs one."""
    extensions: dict[str, str] = Field(default_factory=dict)
    """Sent to the broker with the token, such as Confluent Cloud's `logicalCluster`."""


class KafkaSource(CommonSource):
    kind: Literal["kafka"]
    bootstrap_servers: Servers
    """Each as `host:port`."""
    topic: str
    """The topic to read."""
    group_id: str | None = None
    """By default derived from the store, so that two stores never share partitions."""
    client: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Passed to kafka-python's consumer: SASL, TLS, `api_version`."""
    oauth: OAuth | None = None
    schema_registry: SchemaRegistry | None = None
    glue_schemas: dict[UUID, str] = Field(default_factory=dict)
    """For Avro in AWS Glue's framing: the id of each schema version, and its `.avsc` file."""
    every: Schedule = "5s"
    """A duration, or a cron line in UTC."""
