"""Let as much of the judge queue through as the day's budget can pay for, evenly over the day.

Amounts are shares of one day's budget. The cap itself is kept by `calls`; this makes it last.
"""

import math
import statistics
from collections.abc import Mapping

from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.settings import JudgeSettings
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.db.store import Store
from evaltap_service.judges import judge_spend
from evaltap_service.judges.load_shedding import Group, LoadShedder

EVEN_PACE = 1 / DAY
SMOOTHING_SECONDS = 900
"""Demand is averaged over about this long, which keeps the weights steady."""
PILOT = 4
"""A judge's first calls go unthinned, to learn what it costs."""
_STILL_ARRIVING_SECONDS = 10
_LONGEST_WAIT_SECONDS = 600


class Pacer:
    def __init__(self, store: Store, settings: JudgeSettings, names: Mapping[int, str]) -> None:
        self._store, self._settings, self._names = store, settings, names

    def step(self, now: float, *, serving: bool) -> bool:
        """Bound the backlog and admit new work. False if all that waits must wait for tomorrow."""
        with self._store.writing(judge_spend.LOCK) as connection:
            queue = LoadShedder(connection, self._names, now)
            for group in queue.groups():
                if group.size > self._settings.max_backlog:
                    queue.bound(group, self._settings.max_backlog)
            _Round(connection, self._settings, self._names, now).admit(serving)
            groups = queue.groups()
        return not groups or any(group.admitted for group in groups)


class _Round:
    def __init__(
        self, connection: Connection, settings: JudgeSettings, names: Mapping[int, str], now: float
    ) -> None:
        self._connection, self._settings, self._names, self._now = connection, settings, names, now
        self._queue = LoadShedder(connection, names, now)
        self._hours = judge_spend.by_hour(connection, now - DAY, now)
        self._seconds_left = DAY - now % DAY
        self._costs = {id: self._cost_of_a_verdict(name) for id, name in names.items()}

    def admit(self, serving: bool) -> None:
        groups = self._queue.groups()
        busy = {(group.metric_id, group.live) for group in groups if group.admitted}
        waiting = []
        for group in (group for group in groups if not group.admitted):
            if (cost := self._costs[group.metric_id]) == 0:
                self._queue.admit(group)
            elif cost:
                waiting.append(group)
            elif (group.metric_id, group.live) not in busy:
                self._queue.admit(group, only=PILOT)
        if live := [group for group in waiting if group.live]:
            self._admit_live(live)
        past = [group for group in waiting if not group.live]
        if past and not any(group.admitted and not group.live for group in groups):
            self._admit_past(past, serving)

    def _admit_live(self, groups: list[Group]) -> None:
        then, demand = map(float, (recall(self._connection, "demand") or f"{self._now} 0").split())
        elapsed = max(self._now - then, 1e-3)
        fresh = -math.expm1(-elapsed / SMOOTHING_SECONDS)
        demand += fresh * (self._cost_of(groups) / elapsed - demand)
        remember(self._connection, "demand", f"{self._now} {demand}")

        remaining, left = self._remaining(), self._seconds_left
        usual = min(max(self._usual_demand(EVEN_PACE), EVEN_PACE / 2), EVEN_PACE)
        pace = max(
            remaining / (left + elapsed),
            (remaining - usual * left) / (HOUR + elapsed),  # a peak may use what no other hour will
            EVEN_PACE / 10,  # never 0: an exchange with no chance could not enter the weights
        )
        for group in groups:
            self._queue.admit(group, min(1.0, pace / demand))
            offered = judge_spend.Spend(offered=group.size)
            judge_spend.record(self._connection, self._names[group.metric_id], self._now, offered)

    def _admit_past(self, groups: list[Group], serving: bool) -> None:
        """History is thinned as a whole, to what live traffic can spare."""
        arriving = max(g.last_queued for g in groups) > self._now - _STILL_ARRIVING_SECONDS
        overdue = min(g.first_queued for g in groups) < self._now - _LONGEST_WAIT_SECONDS
        if serving and arriving and not overdue:
            return
        for_live = min(self._usual_demand(EVEN_PACE if serving else 0), EVEN_PACE / 2)
        keep = (self._remaining() - for_live * self._seconds_left) / self._cost_of(groups)
        affordable = keep * sum(group.size for group in groups)
        if affordable >= 1:
            for group in groups:
                # Half at a time, so that the other half makes up for a wrong guess at the cost.
                by_halves = keep < 2 and affordable > 2 * PILOT
                self._queue.admit(
                    group, min(1.0, keep), only=group.size // 2 + 1 if by_halves else None
                )

    def _remaining(self) -> float:
        spent = judge_spend.share_of_budget(
            self._settings, judge_spend.today(self._connection, self._now)
        )
        return 1 - spent - self._cost_of([g for g in self._queue.groups() if g.admitted])

    def _cost_of(self, groups: list[Group]) -> float:
        return sum(group.size * (self._costs[group.metric_id] or 0) for group in groups)

    def _cost_of_a_verdict(self, name: str) -> float | None:
        """From the latest hours, cache hits and retries included. None before the first verdict."""
        recent = judge_spend.Spend()
        for start in sorted(self._hours, reverse=True):
            if recent.verdicts < 50:
                recent.add(self._hours[start].get(name, judge_spend.Spend()))
        if not recent.verdicts:
            return None
        recent.reserved = 0
        return judge_spend.share_of_budget(self._settings, recent) / recent.verdicts

    def _usual_demand(self, default: float) -> float:
        """The cost of live traffic each second, in the median of the past day's whole hours."""
        costs = {self._names[id]: cost or 0 for id, cost in self._costs.items()}
        offered = {
            start: sum(entry.offered * costs.get(name, 0) for name, entry in entries.items())
            for start, entries in self._hours.items()
        }
        this_hour = int(self._now // HOUR) * HOUR
        first = min((start for start in offered if offered[start]), default=this_hour)
        hours = [offered.get(start, 0) / HOUR for start in range(first, this_hour, HOUR)]
        return statistics.median(hours) if hours else default
