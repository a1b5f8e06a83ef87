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
        for each in self.buckets_between(since, until):
            total.add(each.count, each.loss)
        return total

    def buckets_between(self, since: float, until: float) -> list[Sums]:
        days = sorted(day for day in self.buckets if since < (day + 1) * DAY and day * DAY <= until)
        each = (Sums(day * DAY + slot * BUCKET, *sums) for day, slot, *sums in self._each(days))
        return [bucket for bucket in each if since <= bucket.start < until]

    def shift(self, period: Period, rate: float, to: float) -> None:
        """Move a period from one mean rate to another, in a way that keeps its daily and weekly shape."""
        for bucket in self.buckets_between(*period):
            day, slot = divmod(int(bucket.start // BUCKET), BUCKETS_A_DAY)
            if to >= rate:
                by = (to - rate) / max(1 - rate, 1e-6) * (bucket.count - bucket.loss)
            else:
                by = (to - rate) / rate * bucket.loss
            _PAIR.pack_into(self.buckets[day], _PAIR.size * slot, bucket.count, bucket.loss + by)
            self.days[day].loss += by
        self.days = {day: self.days[day] for day in self.buckets}

    def scale(self, until: float, factor: float) -> None:
        """Multiply the rate before a time. Sums only shrink, so that they never seem surer than they are."""
        for bucket in self.buckets_between(0, until):
            day, slot = divmod(int(bucket.start // BUCKET), BUCKETS_A_DAY)
            count, loss = bucket.count / max(1, factor), bucket.loss * min(1, factor)
            _PAIR.pack_into(self.buckets[day], _PAIR.size * slot, count, loss)
            self.days[day].add(count - bucket.count, loss - bucket.loss)

    def _each(self, days: Iterable[int]) -> Iterator[tuple[int, int, float, float]]:
        for day in days:
            for slot, (count, loss) in enumerate(_PAIR.iter_unpack(self.buckets.get(day, b""))):
                if count:
                    yield day, slot, count, loss
