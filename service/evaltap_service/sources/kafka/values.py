"""From a Kafka message to a record: take off a schema registry's framing, and decode Avro.

Confluent: the byte 0, a schema id of 4 bytes, the payload. Or a bare payload, and the id in a header.
AWS Glue: the byte 3, then 0 or (for zlib) 5, a schema version's UUID, the payload.
"""

import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from evaltap.errors import EvaltapError
from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE
from evaltap_service.base import clock
from evaltap_service.base.config.sources import KafkaSource
from evaltap_service.sources.kafka.avro import AvroSchema, Undecodable
from evaltap_service.sources.kafka.schema_registry import Registry
from evaltap_service.sources.records import RawRecord

_CONFLUENT_ID, _CONFLUENT_GUID = b"\x00", b"\x01"
_CONFLUENT_HEADER = "__value_schema_id"
_GLUE, _GLUE_ZLIB = b"\x03\x00", b"\x03\x05"

Data = bytes | dict[str, Any]


class Values:
    def __init__(self, config: KafkaSource, root: Path) -> None:
        self._registry = config.schema_registry and Registry(
            config.schema_registry, root, config.topic
        )
        self._glue_files = {version: root / name for version, name in config.glue_schemas.items()}
        self._glue_schemas: dict[UUID, AvroSchema] = {}
        # A team's own function may decode what we cannot, and then needs the schema's id.
        self._unframes = not config.own_function or bool(self._registry or self._glue_files)

    def prepare(self) -> None:
        """Before each sweep."""
        if self._registry:
            self._registry.forget_refusals()
        for version in self._glue_files.keys() - self._glue_schemas.keys():
            path = self._glue_files[version]
            try:
                self._glue_schemas[version] = AvroSchema(path.name, [path.read_text("utf-8-sig")])
            except (OSError, UnicodeError, Undecodable) as error:
                raise EvaltapError(f"`glue_schemas`: {error}") from error

    def record(self, message: Any, place: str) -> RawRecord:
        """Raises Unavailable while the registry is, so that the message is read again later."""
        stamped = 0 < (message.timestamp or 0) < 10**14
        sent = datetime.fromtimestamp(message.timestamp / 1000, UTC) if stamped else clock.utcnow()
        if message.value is None:
            return RawRecord(b"", place, sent, filtered="it is a tombstone")
        value = bytes(message.value)
        try:
            data = self._unframed(value, message.headers) if self._unframes else value
        except Undecodable as error:
            return RawRecord(value, place, sent, str(error))
        return RawRecord(data, place, sent)

    def _unframed(self, value: bytes, headers: list[tuple[str, bytes | None]]) -> Data:
        if header := headers and dict(headers).get(_CONFLUENT_HEADER):
            if header.startswith(_CONFLUENT_GUID) and len(header) >= 17:
                return self._confluent(UUID(bytes=header[1:17]), value)
            if header.startswith(_CONFLUENT_ID) and len(header) >= 5:
                return self._confluent(int.from_bytes(header[1:5]), value)
        if value.startswith(_CONFLUENT_ID) and len(value) >= 5:
            return self._confluent(int.from_bytes(value[1:5], signed=True), value[5:])
        if value.startswith((_GLUE, _GLUE_ZLIB)) and len(value) >= 18:
            payload = _inflated(value[18:]) if value.startswith(_GLUE_ZLIB) else value[18:]
            return self._glue(UUID(bytes=value[2:18]), payload)
        return value

    def _confluent(self, id: int | UUID, payload: bytes) -> Data:
        # Avro may start with bytes that look like white space, so only the registry can tell then.
        if payload.startswith(b"{") and payload.rstrip().endswith(b"}"):
            return payload
        if self._registry:
            schema = self._registry.schema(id)
            return schema.decode(payload) if schema else payload
        if _opens_as_json(payload):
            return payload
        raise Undecodable(
            f"it has Confluent's framing (schema {id}) and is not JSON; "
            "to read Avro, set the source's `schema_registry`"
        )

    def _glue(self, version: UUID, payload: bytes) -> Data:
        if schema := self._glue_schemas.get(version):
            return schema.decode(payload)
        if _opens_as_json(payload):
            return payload
        raise Undecodable(
            "it has AWS Glue's framing and is not JSON; to read Avro, save the schema version "
            f"{version} in a file, and name it in the source's `glue_schemas`"
        )


def _opens_as_json(payload: bytes) -> bool:
    return payload.lstrip().startswith(b"{")


def _inflated(packed: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        payload = inflater.decompress(packed, MAX_RECORD_BYTES + 1)
    except zlib.error as error:
        raise Undecodable(f"it has AWS Glue's framing, and its zlib is broken: {error}") from error
    if len(payload) > MAX_RECORD_BYTES:
        raise Undecodable(TOO_LARGE)
    if not inflater.eof:
        raise Undecodable("it has AWS Glue's framing, and its zlib is cut short")
    return payload
