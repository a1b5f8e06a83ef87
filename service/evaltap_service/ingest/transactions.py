"""Join the workers' results into larger transactions, which cost a backlog far less for each."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from evaltap_service.base.errors import Unavailable
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.workers.tasks import Result

Tag = TypeVar("Tag")

_MOST_ROWS = 2000
MOST_BYTES = 8 * 1024 * 1024
_MOST_SECONDS = 1


def in_transactions(
    done: Iterable[tuple[Tag, list[Result]]],
) -> Iterator[tuple[list[Tag], list[Result]]]:
    """The first job goes alone, so that a sweep that keeps being cut short still makes progress."""
    tags: list[Tag] = []
    results: list[Result] = []
    room, rows, size, due = 0, 0, 0, 0.0
    try:
        for tag, more in done:
            tags.append(tag)
            results += more
            for result in more:
                rows += len(result.exchanges) or 1
                size += result.size
            if rows >= room or size >= MOST_BYTES or time.monotonic() > due:
                yield tags, results
                room, due = min(2 * rows, _MOST_ROWS), time.monotonic() + _MOST_SECONDS
                tags, results, rows, size = [], [], 0, 0
    except Unavailable:
        if tags:
            yield tags, results
        raise
    if tags:
        yield tags, results


def overlapped(
    save: Callable[[list[Tag], list[Result]], TransactionReport],
    groups: Iterable[tuple[list[Tag], list[Result]]],
) -> Iterator[TransactionReport]:
    """Save each in order, while the next is being graded, so that workers never wait for the store."""
    saving: Future[TransactionReport] | None = None
    with ThreadPoolExecutor(1, thread_name_prefix="evaltap-saver") as saver:
        try:
            for group in groups:
                saved = saving and saving.result()
                saving = saver.submit(save, *group)
                if saved:
                    yield saved
        except Unavailable:
            if saving:  # what was read before the source failed is still good
                yield saving.result()
            raise
        if saving:
            yield saving.result()
