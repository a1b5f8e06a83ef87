"""What every source provides, and what it may ask of the store."""

from collections.abc import Callable, Generator
from typing import Any, Protocol

from evaltap_service.sources.records import Batch, Range, SourceProblem

BATCH_RECORDS = 500
BATCH_BYTES = 2 * 1024 * 1024

FindFunction = Callable[[str], Callable[..., Any]]
"""From `file.py:name` to that function of the project."""


class Bookmarks(Protocol):
    def positions(self) -> dict[str, str]: ...

    def live_positions(self) -> dict[str, str] | None:
        """In a backfill, those of the live lane."""

    def marked(self, keys: list[bytes]) -> set[bytes]: ...


class NoBookmarks:
    """For reading from the start, and leaving no trace."""

    def positions(self) -> dict[str, str]:
        return {}

    def live_positions(self) -> None:
        return None

    def marked(self, keys: list[bytes]) -> set[bytes]:
        return set()


class Source(Protocol):
    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        """What is there now, from the bookmarks on. Raises Unavailable."""

    def problems(self) -> list[SourceProblem]:
        """All that is wrong as of the latest `read`. A loss stays listed for a day."""

    def check(self) -> str:
        """Connect, and describe what was found. Raises Unavailable."""

    def saved(self, bookmarks: Bookmarks) -> float | None:
        """Everything that `read` gave is in the store.

        If other replicas are behind with their shares, gives the time up to which all have read.
        """

    def close(self) -> None: ...


class Positions:
    """A source's own view of its positions, which runs ahead of the store's."""

    def __init__(self, bookmarks: Bookmarks) -> None:
        self.current = bookmarks.positions()

    def move(self, batch: Batch, name: str, to: str | None) -> Batch:
        if self.current.get(name) != to:
            batch.moves[name] = self.current.pop(name, None), to
            if to is not None:
                self.current[name] = to
        return batch
