"""How far each partition has been read, and whether it is still the log that was read.

An offset means nothing in a topic that was deleted and made again. So with each offset we keep
the topic's id and, since not every broker gives one, a hash of the last record read.
"""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.wording import counted
from evaltap_service.sources.base import Positions
from evaltap_service.sources.kafka.client import Extent
from evaltap_service.sources.records import Batch, SourceProblem

_DETAILS = "details of "
"""Starts the name of the position that holds all of a partition's progress but its offset."""


class Loss(Struct, frozen=True):
    cause: Literal["remade", "cut"]
    found: float
    records: int = 0


class Progress(Struct, frozen=True, omit_defaults=True):
    """Through one partition."""

    offset: int = 0
    end: int = 0
    """Where the partition ended when we last looked."""
    partitions: int = 0
    """How many the topic had then."""
    topic_id: str | None = None
    last_offset: int = -1
    last_hash: str = ""
    last_time: float = 0
    epoch: int | None = None
    """The partition's leader epoch, when we last looked."""
    remade: int = 0
    """How often the topic has been made again."""
    loss: Loss | None = None
    begun: dict[int, float] = {}
    """Split lines that wait for their ends: the offset of each first piece, and when it was read."""

    @property
    def unread(self) -> int:
        return max(0, self.end - self.offset) + len(self.begun)

    def place(self, message: Any) -> str:
        """The id of a record that has none, so it must differ from those of the earlier topic."""
        suffix = f"~{self.remade}" if self.remade else ""
        return f"{message.topic}{suffix}/{message.partition}/{message.offset}"

    def past(self, messages: list[Any], offset: int, begun: dict[int, float]) -> "Progress":
        moved = replace(self, offset=offset, begun=begun)
        if not messages:
            return moved
        last = messages[-1]
        return replace(
            moved, last_offset=last.offset, last_hash=_hash(last), last_time=last.timestamp / 1000
        )

    def can_compare(self, number: int, extent: Extent) -> bool:
        """Whether the last record read would tell us something, and may still be there."""
        is_same = self.topic_id and (self.topic_id, self.epoch) == (
            extent.topic_id,
            extent.epochs[number],
        )
        return not is_same and extent.first[number] <= self.last_offset < extent.end[number]

    def is_remade(self, topic_id: str | None, end: int, last_again: Any) -> bool:
        if self.topic_id and self.topic_id == topic_id:
            return False
        if last_again:  # this outranks the id: a copy that keeps the offsets has another id
            return _hash(last_again) != self.last_hash
        return bool(self.topic_id and topic_id) or self.offset > end

    def is_cut(self, end: int, last_again: Any) -> bool:
        """Whether the last record read has gone, or another has taken its offset."""
        return self.offset > end or bool(last_again and _hash(last_again) != self.last_hash)

    def afresh(self, expired: int) -> "Progress":
        """At the start of the topic's successor, which has already dropped `expired` records."""
        loss = Loss("remade", clock.now(), self.unread + expired)
        return Progress(offset=expired, remade=self.remade + 1, loss=loss)

    def cut_to(self, end: int) -> "Progress":
        loss = Loss("cut", clock.now(), self.unread)
        return Progress(offset=end, remade=self.remade, loss=loss)


def stored(topic: str, positions: dict[str, str]) -> dict[int, Progress]:
    found = {}
    for name, offset in positions.items():
        of_topic, _, number = name.rpartition("/")
        if of_topic == topic:
            details = msgspec.json.decode(positions.get(_DETAILS + name, "{}"), type=Progress)
            found[int(number)] = replace(details, offset=int(offset))
    return found


def move(positions: Positions, batch: Batch, topic: str, number: int, to: Progress) -> None:
    name = f"{topic}/{number}"
    positions.move(batch, name, str(to.offset))
    positions.move(batch, _DETAILS + name, msgspec.json.encode(replace(to, offset=0)).decode())


def recent_losses(topic: str, progress: dict[int, Progress]) -> list[SourceProblem]:
    losses = [p.loss for p in progress.values() if p.loss]
    problems = []
    for cause, happened, consequence in (
        (
            "remade",
            "was deleted and made again, and is read from its start",
            "whatever was written to the old topic after its last sweep is lost",
        ),
        (
            "cut",
            "lost its newest records, as after an unclean leader election",
            "whatever was written around then may be unread",
        ),
    ):
        if recent := [x for x in losses if x.cause == cause and clock.now() - x.found < clock.DAY]:
            # The time tells this loss from an earlier one that has been reported.
            found = datetime.fromtimestamp(min(x.found for x in recent), UTC)
            records = sum(x.records for x in recent)
            known = f", with {counted(records, 'record')} known to be lost" if records else ""
            message = (
                f"the topic `{topic}` {happened} (seen {found:%Y-%m-%d %H:%M} UTC{known}); "
                f"{consequence}; have the producers send it again if they can"
            )
            problems.append(SourceProblem("records_lost", message))
    return problems


def _hash(message: Any) -> str:
    content = bytes(message.key or b"").hex(), bytes(message.value or b"").hex()
    return digest("kafka record", str(message.timestamp), *content).hex()[:16]
