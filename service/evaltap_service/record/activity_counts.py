"""Counts of what the agent did, for each hour and for all time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from evaltap_service.db.queries import Connection
from evaltap_service.record import counts, tables
from evaltap_service.record.activity import MAX_TOOLS, OTHER_TOOLS, Activity, combined
from evaltap_service.record.counts import Count, Counted


def add(connection: Connection, source: str, change: Counter[tuple[int, str, str]]) -> None:
    """`change` is by hour, measure and name."""
    called: Counter[str] = Counter()
    for (_, measure, name), count in change.items():
        if measure in ("calls", "errors") and count:
            called[name] += count
    named = _tools_with_a_row(connection, source, called)
    changes: Counter[Counted] = Counter()
    for (hour, measure, name), count in change.items():
        if measure in ("calls", "errors") and name not in named:
            name = OTHER_TOOLS
        changes[hour, measure, name] += count
        changes[None, measure, name] += count
    counts.add(connection, source, changes)


def _tools_with_a_row(connection: Connection, source: str, called: Counter[str]) -> set[str]:
    """The tools that have a row already, and the commonest new ones while there is room."""
    if not called:
        return set()
    ours = tables.counts.c.source == source, tables.counts.c.measure == "calls"
    known = {each.name for each in counts.all_time(connection, *ours)}
    new = [tool for tool, _ in called.most_common() if tool not in known]
    return known.union(new[: max(0, MAX_TOOLS - len(known))])


def all_time(connection: Connection) -> dict[str, Activity]:
    """Each source's activity over all time."""
    return _by_source(counts.all_time(connection))


def between(
    connection: Connection, sources: Collection[str], since: float, until: float
) -> Activity:
    summed = counts.between(connection, since, until, tables.counts.c.source.in_(sources))
    return combined(_by_source(summed).values())


def _by_source(summed: Iterable[Count]) -> dict[str, Activity]:
    found: dict[str, Activity] = defaultdict(Activity)
    for source, measure, name, count in summed:
        sums = found[source]
        if not count:  # all were corrected away
            continue
        match measure:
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
