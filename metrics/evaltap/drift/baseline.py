"""What a signal is expected to be at each time of the week, and how far it may stray."""

import struct

from msgspec import Struct

from evaltap.drift.history import BUCKET, WEEK

_PAIR = struct.Struct("<ff")


class Baseline(Struct, frozen=True):
    start: float
    rate: float
    margin: float
    """For its own error, and for harmless wobble."""
    seasons: bytes = b""
    """For each bucket of the week, the usual rate and the highest; empty where the week is flat."""
    dispersion: float = 1
    """How much a conversation's loss varies, beside that of a single verdict."""

    def at(self, time: float) -> tuple[float, float]:
        """The usual rate at that time, and the limit above which conversations count as evidence."""
        if not self.seasons:
            return self.rate, self.rate + self.margin
        usual, highest = _PAIR.unpack_from(self.seasons, _PAIR.size * int(time % WEEK // BUCKET))
        return usual, highest + self.margin

    def with_margin(self, margin: float) -> "Baseline":
        return Baseline(self.start, self.rate, margin, self.seasons, self.dispersion)

    def moved(self, start: float, rate: float) -> "Baseline":
        """A baseline with the same pattern, about another level."""
        by = rate - self.rate
        pairs = (
            _PAIR.pack(max(0, a + by), max(0, b + by)) for a, b in _PAIR.iter_unpack(self.seasons)
        )
        return Baseline(start, rate, self.margin, b"".join(pairs), self.dispersion)
