"""Write verdicts to a Kafka topic, as JSON under each one's key."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer, errors

from evaltap_service.base.config.sinks import KafkaSink
from evaltap_service.record.rows import Line
from evaltap_service.sources.base import FindFunction
from evaltap_service.sources.kafka.client import DELIVERY_SECONDS, Client
from evaltap_service.sources.kafka.options import TOKENS, checked_option, consumer_options

_DEFAULTS = {
    # It needs a further right on older brokers, and the key makes a repeat harmless.
    "enable_idempotence": False,
    "batch_size": 2**18,
    "linger_ms": 20,
    "max_block_ms": DELIVERY_SECONDS * 1000,
}
_OURS = {"acks": "all", "key_serializer": None, "value_serializer": None, "transactional_id": None}


class TopicSink:
    def __init__(self, config: KafkaSink, root: Path, find_function: FindFunction) -> None:
        shared = {n: v for n, v in config.client.items() if n in KafkaConsumer.DEFAULT_CONFIG}
        own = {
            name: checked_option(name, value, root, KafkaProducer)
            for name, value in config.client.items()
            if name not in shared
        }
        source = config.as_source().model_copy(update={"client": shared})
        options = consumer_options(source, root, None, find_function)
        # A producer would create a missing topic, and says little of why it cannot connect.
        self._client = Client(config.topic, options, right="Write")
        known = {n: v for n, v in options.items() if n in KafkaProducer.DEFAULT_CONFIG}
        self._options: dict[str, Any] = _DEFAULTS | known | own | _OURS
        self._topic = config.topic
        self._producer: Any = None

    def check(self) -> str:
        with self._client.connected():
            return f"topic {self._topic}: {len(self._client.extent().end)} partitions"

    def send(self, lines: list[Line]) -> None:
        with self._client.connected():
            producer = self._producer = self._producer or self._connect()
            sent = [
                producer.send(self._topic, msgspec.json.encode(line), line["key"].encode())
                for line in lines
            ]
            producer.flush(DELIVERY_SECONDS)
            for each in sent:
                each.get(DELIVERY_SECONDS)

    def close(self) -> None:
        if self._producer:
            # Its own `close` gives up if messages are waiting. They would go out later, stale.
            self._producer._sender.force_close()
            with suppress(errors.KafkaError):
                self._producer.close(timeout=2)
        self._client.close()

    def _connect(self) -> Any:
        self._client.extent()
        tokens = self._options[TOKENS]
        try:
            return KafkaProducer(**self._options | {TOKENS: tokens and tokens()})
        except (TypeError, ValueError) as error:
            raise errors.KafkaConfigurationError(error) from error
