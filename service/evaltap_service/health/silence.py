"""Whether a source has been silent for longer than is usual for it at that time."""

import statistics
from collections.abc import Mapping
from itertools import pairwise

from evaltap_service.base.clock import DAY, HOUR

HISTORY = 28 * DAY
BUSY_HOURS = 3
_WEEK = 7 * DAY
_FEWEST_MISSED = 10
_LONGEST_GAP = 4 * DAY


def is_unusual(exchanges_by_hour: Mapping[int, int], newest: float, until: float) -> bool:
    """Silence is unusual after three whole hours that usually have ten exchanges between them.

    An hour is compared with the same hour of earlier weeks, or of earlier days while there is less
    than a week to go by. So nights are quiet from the second day, and weekends from the second week.
    """
    hours = sorted(exchanges_by_hour) or [int(newest)]
    # What came before a long gap, such as a record from a first trial, is no guide.
    first = max([hours[0], *(b for a, b in pairwise(hours) if b - a > _LONGEST_GAP)])
    if until - newest > (DAY if newest - first < DAY else _WEEK):
        return True
    period = _WEEK if newest - first >= _WEEK else DAY
    usual = []
    for hour in range(int(newest // HOUR + 1) * HOUR, int(until) - HOUR + 1, HOUR):
        earlier = [past for past in range(hour, int(first) - 1, -period) if past <= newest]
        usual.append(statistics.median_low([exchanges_by_hour.get(h, 0) for h in earlier] or [0]))
    return sum(map(bool, usual)) >= BUSY_HOURS and sum(usual) >= _FEWEST_MISSED
