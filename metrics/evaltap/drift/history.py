"""One signal's past: five minutes at a time for four weeks, and by the day for three months."""

import struct
from collections.abc import Iterable, Iterator

from msgspec import Struct, field

BUCKET, HOUR, DAY, WEEK = 300, 3600, 86400, 7 * 86400
BUCKETS_A_DAY = DAY // BUCKET
MEMORY_DAYS = 28
LONG_MEMORY_DAYS = 91

_PAIR = struct.Struct("<ff")

Period = tuple[float, float]


class Sums(Struct, array_like=True):
    """The totals of the conversations in a stretch of time."""

    start: float
    count: float = 0
    loss: float = 0

    def add(self, count: float, loss: float) -> None:
        self.count += count
        self.loss += loss

    @property
    def rate(self) -> float:
        return self.loss / self.count if self.count else 0


class History(Struct):
    buckets: dict[int, bytearray] = field(default_factory=dict)
    """By day, each bucket's count and loss."""
    days: dict[int, Sums] = field(default_factory=dict)

    def add(self, time: float, count: float, loss: float) -> None:
        day, slot = divmod(int(time // BUCKET), BUCKETS_A_DAY)
        if day not in self.buckets:
            self.buckets = {d: x for d, x in self.buckets.items() if d >= day - MEMORY_DAYS}
            self.days = {d: x for d, x in self.days.items() if d > day - LONG_MEMORY_DAYS}
            self.buckets[day], self.days[day] = (
                bytearray(_PAIR.size * BUCKETS_A_DAY),
                Sums(day * DAY),
            )
        _PAIR.pack_into(self.buckets[day], _PAIR.size * slot, count, loss)
        self.days[day].add(count, loss)

    @property
    def count(self) -> float:
        """The number of conversations in the past four weeks."""
        return sum(self.days[day].count for day in self.buckets)

    def in_the_week_to(self, now: float) -> float:
        return sum(day.count for day in self.days.values() if day.start > now - WEEK)

    def between(self, since: float, until: float) -> Sums:
        total = Sums(since)
        for day, slot, count, loss in self._each(
            [day for day in self.buckets if since // DAY <= day <= until // DAY]
        ):
            if since <= day * DAY + slot * BUCKET < until:
                total.add(count, loss)
        return total

    def shift(self, before: float, share: float) -> None:
        """Turn that share of what was good into loss, which keeps the past's daily and weekly shape."""
        for day, slot, count, loss in list(self._each(self.buckets)):
            if day * DAY + slot * BUCKET < before:
                shifted = loss + share * (count - loss)
                _PAIR.pack_into(self.buckets[day], _PAIR.size * slot, count, shifted)
                self.days[day].loss += shifted - loss
        self.days = {day: self.days[day] for day in self.buckets}

    def _each(self, days: Iterable[int]) -> Iterator[tuple[int, int, float, float]]:
        for day in days:
            for slot, (count, loss) in enumerate(_PAIR.iter_unpack(self.buckets.get(day, b""))):
                if count:
                    yield day, slot, count, loss
