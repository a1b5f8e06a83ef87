"""What a table declares of the logged text that it may hold: when that ends, and what erases it.

Pruning and erasure work from these. A test fails any table with text or bytes that has none.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from sqlalchemy import Table

from evaltap_service.db.features import all_tables


@dataclass(frozen=True)
class Expires:
    """The table's rows go when they are older than a key of `retention`."""

    after: Literal["text", "history", "ids", "verdicts", "labels"]
    since: str = "kept_from"
    blank: Mapping[str, Any] = field(default_factory=dict)
    """If given, the rows stay, and these columns get these values."""


@dataclass(frozen=True)
class ErasedWith:
    """The table's rows go with the conversation, or with any of its exchanges, whose key is in a column."""

    subject: Literal["conversation", "exchange"]
    column: str
    blank: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class KeptWithExchange:
    """The table's rows go with the row of `kept_exchanges` whose key is in a column, for either cause."""

    column: str = "key"


@dataclass(frozen=True)
class KeepsText:
    """Each row is a reason to keep an exchange's text.

    The table has the columns `key`, `conversation`, `source` and `exchange_id`.
    """


@dataclass(frozen=True)
class CopiesFromRow:
    """The columns that repeat what the exchange with the same `key` has, and follow it."""

    columns: tuple[Literal["conversation", "time", "exchange_id"], ...]


@dataclass(frozen=True)
class InCode:
    """The function that does what the declarations above cannot say."""

    duty: Literal["retention", "erasure"]
    function: str


@dataclass(frozen=True)
class NoLoggedText:
    because: str


Policy = Expires | ErasedWith | KeptWithExchange | KeepsText | CopiesFromRow | InCode | NoLoggedText
Kind = TypeVar("Kind", bound=Policy)


def declares(*policies: Policy) -> dict[str, Any]:
    """For a table's `info`."""
    return {"policies": policies}


def tables_with(kind: type[Kind]) -> Iterator[tuple[Table, Kind]]:
    for table in all_tables().tables.values():
        for policy in table.info.get("policies", ()):
            if isinstance(policy, kind):
                yield table, policy


ONLY_NAMES = declares(NoLoggedText("it has counts, hashes, and names from the config or the code"))
BY_LABEL = declares(
    InCode("retention", "retention.pruning._Pruner.drop_old_buckets"),
    InCode("erasure", "retention.label_erasure.erase_values"),
)
"""For sums by the value of a label, which may name a customer."""
