"""How a feature hears of changes to exchanges' rows, inside the transaction that makes them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import NamedTuple

from evaltap_service.base.config.settings import Settings
from evaltap_service.db.features import WITH_A_FOLLOWER
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.record.graded import GradedExchange
from evaltap_service.record.rows import ExchangeRow
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.sums import Sums


@dataclass(frozen=True)
class RowChanges:
    source: StoredSource
    rows: Iterable[ExchangeRow]
    """The rows that were added or changed."""
    verdicts: Collection[tuple[int, int]]
    """The number of each older row whose verdict was set or withdrawn, and the metric's id."""
    sums: Sums
    """The sums of the rows as they are, less those of the rows as they were."""


class Failure(NamedTuple):
    exchange: GradedExchange
    metric: str
    reason: str
    weight: float


class Follower:
    """A feature overrides the events that concern its tables."""

    def before_writing(self, store: Store, settings: Settings) -> None:
        """A process with these settings is about to write rows."""

    def rows_changed(self, connection: Connection, changes: RowChanges) -> None:
        """Rows and their sums have been written."""

    def failures_changed(
        self,
        connection: Connection,
        source: str,
        failed: Sequence[Failure],
        cleared: Collection[tuple[bytes, str]],
    ) -> None:
        """`cleared` has the key of each kept exchange that no longer fails, and the metric's name."""

    def still_needs(self, connection: Connection, keys: Collection[bytes]) -> set[bytes]:
        """The exchanges among these that must stay kept, although their rows are withdrawn."""
        return set()

    def exchanges_dropped(self, connection: Connection, keys: Collection[bytes]) -> None:
        """Called when exchanges are no longer kept. Rows that are `KeptWithExchange` go next."""


@cache
def followers() -> list[Follower]:
    return [import_module(f"evaltap_service.{each}.follower").FOLLOWER for each in WITH_A_FOLLOWER]
