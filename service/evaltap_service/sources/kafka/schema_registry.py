"""Schemas from a registry with Confluent's API, each fetched once."""

from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

from evaltap_service.base.config.sources.kafka import SchemaRegistry
from evaltap_service.base.errors import Unavailable
from evaltap_service.sources.kafka.avro import AvroSchema, Undecodable
from evaltap_service.sources.kafka.http import ask

_NOT_REGISTERED = (40401, 40402, 40403)
"""No such subject, version or schema. Any other 404 comes from a wrong URL or a proxy."""


class Registry:
    def __init__(self, config: SchemaRegistry, root: Path, topic: str) -> None:
        self._subject = f"{topic}-value"
        self._config, self._root = config, root
        self._name = f"the schema registry at {config.url}"
        self._schemas: dict[int | UUID, AvroSchema | None] = {}
        self._refusals: dict[int | UUID, str] = {}

    def schema(self, id: int | UUID) -> AvroSchema | None:
        """None for a JSON schema. Raises Undecodable, or Unavailable if asking again may help."""
        if id in self._refusals:
            raise Undecodable(self._refusals[id])
        if id not in self._schemas:
            try:
                self._schemas[id] = self._fetch(id)
            except Undecodable as error:
                self._refusals[id] = str(error)
                raise
        return self._schemas[id]

    def forget_refusals(self) -> None:
        """A schema that was missing may have been registered since."""
        self._refusals.clear()

    def _fetch(self, id: int | UUID) -> AvroSchema | None:
        # An id is unique only within a context, which the registry finds from the subject.
        by_id = f"schemas/ids/{id}?subject={quote(self._subject, safe='')}"
        path = f"schemas/guids/{id}" if isinstance(id, UUID) else by_id
        found = self._get(path, f"its schema {id}")
        kind = found.get("schemaType") or "AVRO"
        if kind == "JSON":
            return None
        if kind != "AVRO":
            raise Undecodable(
                f"its schema {id} is {str(kind).title()}, and only Avro and JSON are read; "
                "decode it in a function of your own as `format`, without `schema_registry`"
            )
        return AvroSchema(f"schema {id}", self._with_references(found, set()))

    def _with_references(self, schema: dict[str, Any], seen: set[str]) -> list[str]:
        texts = []
        for reference in schema.get("references") or ():
            subject, version = reference["subject"], reference["version"]
            path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
            if path not in seen:
                seen.add(path)
                what = f"version {version} of `{subject}`, which its schema refers to,"
                texts += self._with_references(self._get(path, what), seen)
        return [*texts, schema["schema"]]

    def _get(self, path: str, what: str) -> dict[str, Any]:
        config = self._config
        headers = {
            "authorization": config.token and f"Bearer {config.token.strip()}",
            "target-sr-cluster": config.logical_cluster,
            "confluent-identity-pool-id": config.identity_pool,
        }
        status, body = ask(
            self._name,
            config,
            self._root,
            "GET",
            f"{config.url.rstrip('/')}/{path}",
            auth=(config.username, config.password) if config.username else None,
            headers={name: value for name, value in headers.items() if value},
        )
        if status == 200 and isinstance(body.get("schema"), str):
            return body
        if status == 404 and body.get("error_code") in _NOT_REGISTERED:
            raise Undecodable(f"{what} is not in {self._name}")
        if status == 401:
            fix = "check the login under `schema_registry`"
        elif status == 403:
            fix = "grant the right to read the topic's subjects"
        elif status == 429 or status >= 500:
            fix = "the next sweep tries again"
        else:
            fix = "check `schema_registry.url`"
        raise Unavailable(f"{self._name} gave no schema for /{path} (HTTP {status}); {fix}")
