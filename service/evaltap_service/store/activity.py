"""Counts of what the agent did, for each hour and for all time."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from evaltap_service.model.activity import MAX_TOOLS, OTHER_TOOLS, Activity, combined
from evaltap_service.model.clock import HOUR
from evaltap_service.store.database import Connection, upsert
from evaltap_service.store.tables import activity

ALL_TIME = 0
"""The span of a bucket that never ends."""


def add(connection: Connection, source: str, change: Counter[tuple[int, str, str]]) -> None:
    """`change` is by hour, measure and name."""
    called: Counter[str] = Counter()
    for (_, measure, name), count in change.items():
        if measure in ("calls", "errors") and count:
            called[name] += count
    named = _tools_with_a_row(connection, source, called)
    counts: Counter[tuple[int, int, str, str]] = Counter()
    for (hour, measure, name), count in change.items():
        if measure in ("calls", "errors") and name not in named:
            name = OTHER_TOOLS
        counts[HOUR, hour, measure, name] += count
        counts[ALL_TIME, 0, measure, name] += count
    rows = [
        {"span": span, "start": start, "source": source}
        | {"measure": measure, "name": name, "count": count}
        for (span, start, measure, name), count in counts.items()
        if count
    ]
    upsert(connection, activity, rows, add=["count"])


def _tools_with_a_row(connection: Connection, source: str, called: Counter[str]) -> set[str]:
    """The tools that have a row already, and the commonest new ones while there is room."""
    if not called:
        return set()
    columns = activity.c
    ours = columns.span == ALL_TIME, columns.start == 0, columns.source == source
    known = set(
        connection.scalars(sa.select(columns.name).where(*ours, columns.measure == "calls"))
    )
    new = [tool for tool, _ in called.most_common() if tool not in known]
    return known.union(new[: max(0, MAX_TOOLS - len(known))])


def all_time(connection: Connection) -> dict[str, Activity]:
    """Each source's activity over all time."""
    return _by_source(connection, activity.c.span == ALL_TIME)


def between(
    connection: Connection, sources: Collection[str], since: float, until: float
) -> Activity:
    columns = activity.c
    within = columns.span == HOUR, columns.start >= int(since), columns.start < int(until)
    return combined(_by_source(connection, *within, columns.source.in_(sources)).values())


def _by_source(connection: Connection, *conditions: Any) -> dict[str, Activity]:
    which = activity.c["source", "measure", "name"]
    query = sa.select(*which, sa.func.sum(activity.c["count"])).where(*conditions).group_by(*which)
    found: dict[str, Activity] = defaultdict(Activity)
    for row in connection.execute(query):
        sums = found[row.source]
        name = row.name
        count = int(row[-1])
        if not count:  # all were corrected away
            continue
        match row.measure:
            case "exchanges":
                sums.exchanges = count
            case "conversations":
                sums.conversations = count
            case "calls":
                sums.calls[name] = count
            case "errors":
                sums.errors[name] = count
            case "latency":
                sums.latencies[int(name)] = count
    return found
