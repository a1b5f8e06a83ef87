"""The times that say which waiting turns and conversations are due."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Cutoffs:
    """By default everything is due, as at the end of a file that nobody is writing to."""

    read: float = math.inf
    """All that had arrived by this time has been read, so conversations with news are graded."""
    whole: float = math.inf
    """A turn that looks whole is joined if its latest piece had arrived by this time."""
    overdue: float = math.inf
    """A turn waits no longer for its end if its latest record had arrived by this time."""
    begun: float = -math.inf
    """Nor does one that began before this time."""
    quiet: float = math.inf
    """A conversation is over if it has had no turn since this time."""
    recent: float = math.inf
    """Later turns wait for one that is not whole, if it began after this time."""
