"""The keys of a source of outcomes, which may be of any kind."""

from typing import Self

from pydantic import BaseModel, field_validator, model_validator

from evaltap.errors import suggest
from evaltap_service.base.config.sources.bigquery import BigQuerySource
from evaltap_service.base.config.sources.common import CommonSource
from evaltap_service.base.config.sources.file import FileSource
from evaltap_service.base.config.sources.kafka import KafkaSource
from evaltap_service.base.config.times import Seconds

OUTCOME_FIELDS = ("conversation_id", "exchange_id", "value", "name", "timestamp", "comment")
_ONLY_FOR_EXCHANGES = CommonSource.model_fields.keys() - {
    *("name", "fields", "where", "since", "timezone")
}


class OutcomeKeys(BaseModel):
    bad_below: float | None = None
    """For values that are numbers, such as stars: those under this are bad."""
    delay: Seconds | None = None
    """How long drift detection waits for a conversation's outcome. By default it is learned."""

    @field_validator("fields", check_fields=False)
    @classmethod
    def _known_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        name = min(fields.keys() - set(OUTCOME_FIELDS), default=None)
        if name is not None:
            raise ValueError(
                f"`{name}` is not a field of an outcome; {suggest(name, OUTCOME_FIELDS)}"
            )
        return fields

    @model_validator(mode="after")
    def _has_no_key_for_exchanges(self) -> Self:
        key = min(self.model_fields_set & _ONLY_FOR_EXCHANGES, default=None)
        if key is not None:
            raise ValueError(f"`{key}` means nothing to a source of outcomes; remove it")
        return self


class FileOutcomes(OutcomeKeys, FileSource):
    pass


class KafkaOutcomes(OutcomeKeys, KafkaSource):
    pass


class BigQueryOutcomes(OutcomeKeys, BigQuerySource):
    pass


OutcomeSource = FileOutcomes | KafkaOutcomes | BigQueryOutcomes
