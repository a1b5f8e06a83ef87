"""The time by which pruning may go. A clock that has jumped ahead would have it delete everything."""

from typing import NamedTuple

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.db.features import all_tables
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.record.tables import rowless_ids

LONGEST_STEP = 3 * DAY
"""The most that the clock may move between two prunings, and be believed at once."""
_PROBATION = DAY
_KEY = "pruning clock"
_OWN_TIMES = ("kept_from", "arrived_at", "joined_at", "queued_at", "noted_at", "news_at")


class TrustedTime(NamedTuple):
    time: float
    doubted: float = 0
    """What the clock read when it had jumped, if that is still in doubt."""


def trusted_time(connection: Connection) -> TrustedTime:
    """A jump is believed once the clock has gone on from there for a day."""
    now = clock.now()
    known = TrustedTime(*map(float, (recall(connection, _KEY) or str(now)).split()))
    if known.time - LONGEST_STEP <= now < known.doubted - LONGEST_STEP:
        _bring_back_to(connection, now)
    confirmed = known.doubted if known.doubted and now >= known.doubted + _PROBATION else known.time
    if now <= confirmed + LONGEST_STEP:
        found = TrustedTime(now)
    else:
        is_same_jump = confirmed < known.doubted <= now
        found = TrustedTime(confirmed, known.doubted if is_same_jump else now)
    remember(connection, _KEY, f"{found.time} {found.doubted}")
    return found


def _bring_back_to(connection: Connection, now: float) -> None:
    """What was stored while the clock was ahead would otherwise outlast its retention by as much."""
    for table in all_tables().tables.values():
        for name in _OWN_TIMES if table is not rowless_ids else ():
            if name in table.c:
                connection.execute(sa.update(table).where(table.c[name] > now).values({name: now}))
