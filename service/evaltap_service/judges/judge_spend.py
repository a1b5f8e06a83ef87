"""What the judges have done and spent, by the hour."""

from collections import defaultdict
from dataclasses import dataclass, fields

import sqlalchemy as sa

from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.settings import JudgeSettings
from evaltap_service.db.queries import Connection, recall, remember, upsert
from evaltap_service.judges.tables import judge_hours as hours
from evaltap_service.record.counts import ALL_TIME

LOCK = "judges"
_REFUSED = "refused call"


@dataclass
class Spend:
    dollars: float = 0.0
    calls: int = 0
    verdicts: int = 0
    cached: int = 0
    offered: int = 0
    """Live exchanges that were sampled, before any thinning for the budget."""
    shed: int = 0
    reserved: float = 0.0
    """The most that the calls in flight can cost, and those whose process died."""

    def add(self, other: "Spend") -> None:
        for name in _FIELDS:
            setattr(self, name, getattr(self, name) + getattr(other, name))


_FIELDS = [field.name for field in fields(Spend)]
_BETWEEN = sa.select(hours).where(
    hours.c.start.between(sa.bindparam("since"), sa.bindparam("until"))
)


def share_of_budget(settings: JudgeSettings, spend: Spend) -> float:
    """1 for a whole day's, by whichever of the two caps is nearer."""
    dollars = spend.dollars + spend.reserved
    caps = (dollars, settings.daily_budget_usd), (spend.calls, settings.daily_budget_calls)
    return max(used / max(cap, 1e-12) for used, cap in caps if cap is not None)


def note_refusal(connection: Connection, time: float, dollars: float) -> None:
    """The budget had no room for a call that might have cost so much."""
    remember(connection, _REFUSED, f"{int(time // DAY)} {dollars}")


def is_spent(connection: Connection, settings: JudgeSettings, now: float) -> bool:
    """Whether one more call, like today's usual one or the last that was refused, is too many."""
    spent = today(connection, now)
    day, refused = map(float, (recall(connection, _REFUSED) or "0 0").split())
    dollars = max(spent.dollars / max(spent.calls, 1), refused if day == now // DAY else 0)
    spent.add(Spend(dollars, calls=1))
    return share_of_budget(settings, spent) > 1


def record(connection: Connection, metric: str, time: float, spend: Spend) -> None:
    starts = (ALL_TIME, int(time // HOUR) * HOUR)
    rows = [{"start": start, "metric": metric, **vars(spend)} for start in starts]
    upsert(connection, hours, rows, add=_FIELDS)


def by_hour(connection: Connection, since: float, until: float) -> dict[int, dict[str, Spend]]:
    found: dict[int, dict[str, Spend]] = defaultdict(dict)
    for row in connection.execute(_BETWEEN, {"since": int(since), "until": int(until)}):
        found[row.start][row.metric] = Spend(*(getattr(row, name) for name in _FIELDS))
    return found


def all_time(connection: Connection) -> dict[str, Spend]:
    return by_hour(connection, ALL_TIME, ALL_TIME)[ALL_TIME]


def between(connection: Connection, since: float, until: float) -> Spend:
    total = Spend()
    for by_metric in by_hour(connection, since, until).values():
        for spend in by_metric.values():
            total.add(spend)
    return total


def today(connection: Connection, now: float) -> Spend:
    return between(connection, start := now // DAY * DAY, start + DAY - 1)
