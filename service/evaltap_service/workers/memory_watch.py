"""Notice that a worker's memory keeps growing."""

import os
import resource
import sys
from functools import cache
from time import monotonic

_LOOK_SECONDS = 0.01


class MemoryWatch:
    """Counts growth from now on, but for its largest step: that may be a model's first use."""

    def __init__(self, limit_mb: int) -> None:
        self._limit = limit_mb
        self._start = self.megabytes = _resident_megabytes()
        self._largest_step = 0
        self._next_look = 0.0

    def is_over(self) -> bool:
        """Cheap enough to ask after every record."""
        if monotonic() < self._next_look:
            return False
        self._next_look = monotonic() + _LOOK_SECONDS
        before, self.megabytes = self.megabytes, _resident_megabytes()
        self._largest_step = max(self._largest_step, self.megabytes - before)
        return self.megabytes - self._start - self._largest_step > self._limit


@cache
def _statm() -> int:
    """Kept open, since opening takes ten times as long as reading."""
    return os.open("/proc/self/statm", os.O_RDONLY)


def _resident_megabytes() -> int:
    try:
        pages = int(os.pread(_statm(), 100, 0).split()[1])
    except OSError:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak >> (20 if sys.platform == "darwin" else 10)
    return pages * resource.getpagesize() >> 20
