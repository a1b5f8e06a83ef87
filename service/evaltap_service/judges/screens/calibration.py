"""Set a new screen's threshold by the traffic that it meets, so that it suspects the intended share.

The verdicts that it learnt from give only a rough one: they are older, and many may be alike.
"""

import heapq
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, field

_SUSPECTS = 100
"""It watches enough traffic to hold so many."""


class Calibration(Struct):
    share: float
    seen: int = 0
    highest: list[float] = field(default_factory=list)

    @property
    def missing(self) -> int:
        return round(_SUSPECTS / self.share) - self.seen

    def add(self, scores: Iterable[float]) -> None:
        new = list(islice(scores, self.missing))
        self.seen += len(new)
        self.highest = heapq.nlargest(2 * _SUSPECTS, [*self.highest, *new])

    def threshold(self) -> float:
        """Equal exchanges have one score. A crowd of them at the edge is left out, unless it is all."""
        edge = self.highest[_SUSPECTS - 1]
        above = [score for score in self.highest if score > edge]
        return above[-1] if above and edge == self.highest[-1] else edge
