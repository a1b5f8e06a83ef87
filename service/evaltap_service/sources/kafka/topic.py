"""Read a Kafka topic from the store's position. Group commits only serve lag monitors."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kafka.errors import KafkaTimeoutError
from msgspec.structs import replace

from evaltap_service.base import clock
from evaltap_service.base.config.sources import KafkaSource
from evaltap_service.base.config.times import longest_gap
from evaltap_service.sources.base import Bookmarks, FindFunction, Positions
from evaltap_service.sources.kafka.client import DELIVERY_SECONDS, Client, Extent
from evaltap_service.sources.kafka.options import consumer_options
from evaltap_service.sources.kafka.positions import Progress, move, recent_losses, stored
from evaltap_service.sources.kafka.split_lines import SplitLines
from evaltap_service.sources.kafka.values import Values
from evaltap_service.sources.records import Batch, Range, RawRecord, SourceProblem

_ENDS_KEPT = 1000
_LONGEST_IDLE_SECONDS = 30
"""A member hears of a rebalance only while it reads, and holds the others up until then. So with
longer between sweeps it leaves the group, and whoever sweeps next takes its partitions."""


class Topic:
    def __init__(
        self, config: KafkaSource, root: Path, store_id: str | None, find_function: FindFunction
    ) -> None:
        self._config, self._topic = config, config.topic
        self._options = consumer_options(config, root, store_id, find_function)
        self._values = Values(config, root)
        self._client = Client(self._topic, self._options)
        self._compared: set[int] = set()
        """The partitions that this client has found to be the ones that we were reading."""
        self._left_at: dict[int, tuple[Progress, SplitLines]] = {}
        """As of the last whole sweep, so that the next need not fetch a split line's start again."""
        self._problems: list[SourceProblem] = []
        self._ends: deque[tuple[float, dict[int, int]]] = deque(maxlen=_ENDS_KEPT)
        """Where the topic ended at each sweep, until the replicas have all read that far."""
        self._read_through = 0.0

    def check(self) -> str:
        with self._connected():
            extent = self._client.extent()
        held = sum(extent.end.values()) - sum(extent.first.values())
        return f"topic {self._topic}: {len(extent.end)} partitions, {held:,} records"

    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        with self._connected():
            now, extent = clock.now(), self._client.extent()
            done = False
            while not done:
                done = yield from self._read_our_share(bookmarks, within, extent)
        if self._ends and _unread(self._ends[-1][1], extent.end):
            self._ends.clear()  # the topic has shrunk, so nobody will ever read that far
        self._ends.append((now, extent.end))

    def problems(self) -> list[SourceProblem]:
        return self._problems

    def saved(self, bookmarks: Bookmarks) -> float | None:
        if not (self._options["group_id"] and self._client.is_open):
            return None
        offsets = self._offsets(bookmarks)
        self._client.commit({n: offsets[n] for n in self._client.assigned() if n in offsets})
        if longest_gap(self._config.every) > _LONGEST_IDLE_SECONDS:
            self._client.close()
        while self._ends and not _unread(self._ends[0][1], offsets):
            self._read_through = self._ends.popleft()[0]
        return self._read_through if self._ends else None

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        self._values.prepare()
        if not self._client.is_open:
            self._client, self._compared = Client(self._topic, self._options), set()
        with self._client.connected():
            yield

    def _read_our_share(
        self, bookmarks: Bookmarks, within: Range, extent: Extent
    ) -> Generator[Batch, None, bool]:
        """Read our partitions up to the extent's end. False if a rebalance came between."""
        client, end = self._client, extent.end
        ours = client.join(extent)
        positions, opening = Positions(bookmarks), Batch()
        at = self._resume(ours, extent, within, positions, bookmarks, opening)
        left_at, self._left_at = self._left_at, {}
        lines = {n: self._split_lines(n, at[n], extent, left_at.get(n)) for n in at}
        if client.is_rebalanced:
            return False
        for number in at:
            opening.lost += len(at[number].begun) - len(lines[number].begun)
            at[number] = replace(at[number], begun=lines[number].begun)
            # Even an empty partition gets a position, or what later expires would go unnoticed.
            move(positions, opening, self._topic, number, at[number])
        self._problems = recent_losses(self._topic, stored(self._topic, positions.current))
        client.seek({number: progress.offset for number, progress in at.items()})
        theirs = {number: offset for number, offset in end.items() if number not in at}

        def ours_to_read() -> int:
            return sum(max(0, end[number] - progress.offset) for number, progress in at.items())

        def lag() -> int:
            return ours_to_read() + (_unread(theirs, self._offsets(bookmarks)) if theirs else 0)

        opening.lag = lag()
        yield opening
        progressed = time.monotonic()
        while behind := ours_to_read():
            polled = client.poll()
            if client.is_rebalanced:
                return False
            batch = Batch()
            for number, messages in polled.items():
                batch.records += self._records(messages, at[number], lines[number])
            # Asking for a position is slow with many partitions, so it is left until the end.
            at_the_end = all(at[number].offset >= end[number] for number in polled)
            for number in at if at_the_end else polled:
                messages = polled.get(number, [])
                reached = messages[-1].offset + 1 if messages else client.position(number)
                if reached is not None and reached != at[number].offset:
                    at[number] = at[number].past(messages, reached, lines[number].begun)
                    move(positions, batch, self._topic, number, at[number])
            if batch.moves:
                batch.lag = lag()
                yield batch
                progressed = time.monotonic()
            elif time.monotonic() - progressed > DELIVERY_SECONDS:
                raise KafkaTimeoutError(f"{behind} records were not delivered")
        for number in at:
            if abandoned := lines[number].abandoned():
                at[number] = replace(at[number], begun=lines[number].begun)
                move(positions, batch := Batch(abandoned), self._topic, number, at[number])
                yield batch
        self._left_at = {number: (at[number], lines[number]) for number in at}
        return True

    def _records(self, messages: list[Any], at: Progress, lines: SplitLines) -> list[RawRecord]:
        found = (lines.add(m, self._values.record(m, at.place(m))) for m in messages)
        return [record for record in found if record]

    def _split_lines(
        self, number: int, at: Progress, extent: Extent, left: tuple[Progress, SplitLines] | None
    ) -> SplitLines:
        """The lines that were waiting at that position, but for any whose start the topic has dropped."""
        if left and left[0] == replace(at, end=left[0].end):
            return left[1]
        lines = SplitLines(self._config)
        if starts := [offset for offset in at.begun if offset >= extent.first[number]]:
            for message in self._client.messages_between(number, min(starts), at.offset):
                lines.add_again(message, self._values.record(message, at.place(message)), at.begun)
        return lines

    def _resume(
        self,
        ours: list[int],
        extent: Extent,
        within: Range,
        positions: Positions,
        bookmarks: Bookmarks,
        opening: Batch,
    ) -> dict[int, Progress]:
        """Where to read on from. `opening` gets what was lost before that."""
        before = stored(self._topic, positions.current)
        # A backfill must give each record the place that the live lane gives it.
        known = stored(self._topic, bookmarks.live_positions() or {}) | before
        checked = self._checked({n: known[n] for n in ours if n in known}, extent)
        partitions_before = max((each.partitions for each in before.values()), default=0)
        at = {}
        for number in ours:
            progress, first = checked.get(number, Progress()), extent.first[number]
            if number in before:
                opening.lost += _newly_lost(before[number], progress)
                opening.lost += max(0, first - progress.offset)
            else:
                progress = Progress(self._start(number, within, extent), remade=progress.remade)
                # It was added since a sweep, so all that it has dropped is unread.
                opening.lost += first * (0 < partitions_before <= number)
            at[number] = replace(
                progress,
                offset=max(progress.offset, first),
                end=extent.end[number],
                partitions=len(extent.end),
                topic_id=extent.topic_id or progress.topic_id,
                epoch=extent.epochs[number],
            )
        if 0 in at and 0 in before and at[0].remade > before[0].remade:
            # The new topic may have fewer partitions. The rest have no owner, so they go with 0.
            for number in before.keys() - extent.end.keys():
                gone = before[number].afresh(0)
                opening.lost += _newly_lost(before[number], gone)
                move(positions, opening, self._topic, number, gone)
        return at

    def _checked(self, known: dict[int, Progress], extent: Extent) -> dict[int, Progress]:
        """The positions, less those of partitions that have been made again or cut back since."""
        # Comparing fetches a batch again, so it is done only once while there is nothing to read.
        # A poll for one partition may bring another's records, so then all are compared.
        is_idle = known.keys() <= self._compared and all(
            known.get(n, Progress()).offset == extent.end.get(n, 0) for n in self._client.assigned()
        )
        doubtful = {
            number: progress.last_offset
            for number, progress in known.items()
            if progress.can_compare(number, extent) and (extent.topic_id or not is_idle)
        }
        again = self._client.messages_at(doubtful) if doubtful else {}
        if self._client.is_rebalanced:
            return known
        # Another replica may have read on since the extent was taken.
        ahead = [n for n, progress in known.items() if progress.offset > extent.end[n]]
        ends = extent.end | (self._client.ends(ahead) if ahead else {})
        checked = {}
        for number, progress in known.items():
            if progress.is_remade(extent.topic_id, ends[number], again.get(number)):
                checked[number] = progress.afresh(extent.first[number])
            elif progress.is_cut(ends[number], again.get(number)):
                checked[number] = progress.cut_to(
                    self._after_the_cut(number, progress, ends[number])
                )
            else:
                self._compared.add(number)
        return known | checked

    def _after_the_cut(self, number: int, progress: Progress, end: int) -> int:
        """What has been written since is dated no earlier than the last record that was read."""
        newer = self._client.offset_at(number, progress.last_time) if progress.last_time else None
        return min(progress.offset, end, end if newer is None else newer)

    def _start(self, number: int, within: Range, extent: Extent) -> int:
        if not within.since:
            return 0
        offset = self._client.offset_at(number, within.since.timestamp())
        return extent.end[number] if offset is None else offset

    def _offsets(self, bookmarks: Bookmarks) -> dict[int, int]:
        return {n: each.offset for n, each in stored(self._topic, bookmarks.positions()).items()}


def _newly_lost(before: Progress, after: Progress) -> int:
    return after.loss.records if after.loss and after.loss is not before.loss else 0


def _unread(ends: dict[int, int], offsets: dict[int, int]) -> int:
    return sum(max(0, end - offsets.get(number, 0)) for number, end in ends.items())
