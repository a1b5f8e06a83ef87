"""The keys of a source of outcomes, which may be of any kind."""

from typing import Any, Literal, Self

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


class BadValues(BaseModel):
    """Which values of an outcome are bad."""

    bad: list[str] | None = None
    """The values that are bad, such as `yes` or `[refund, chargeback]`. The others are good."""
    bad_below: float | None = None
    """For values that are numbers, such as stars: those under this are bad."""
    bad_above: float | None = None
    """For values that are numbers, such as an amount refunded: those over this are bad."""

    @field_validator("bad", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> list[str] | None:
        if given is None:
            return None
        values = given if isinstance(given, list) else [given]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise ValueError("should be a value such as `yes`, or a list of values")
        return [str(each).strip().casefold() for each in values]

    @property
    def says_what_is_bad(self) -> bool:
        return (self.bad, self.bad_below, self.bad_above) != (None, None, None)


class OutcomeKeys(BadValues):
    listed: Literal["bad"] | None = None
    """`bad` if it lists the conversations that went badly. The rest are good, after `delay`."""
    source: str | None = None
    """The source of logs whose conversations it is about. By default the one that has the id."""
    delay: Seconds | None = None
    """How long an outcome may take to arrive. By default, drift detection learns it."""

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
        if self.listed and "name" in getattr(self, "fields", ()):
            raise ValueError(
                "a list is of one outcome; pick its rows with `where`, not `fields.name`"
            )
        return self


class FileOutcomes(OutcomeKeys, FileSource):
    pass


class KafkaOutcomes(OutcomeKeys, KafkaSource):
    pass


class BigQueryOutcomes(OutcomeKeys, BigQuerySource):
    pass


OutcomeSource = FileOutcomes | KafkaOutcomes | BigQueryOutcomes
