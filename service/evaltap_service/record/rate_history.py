"""A metric's rates over a period, with earlier versions standing in where the present one has none."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from evaltap.stats import Tally
from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection
from evaltap_service.record import rates
from evaltap_service.record.metric_versions import metric_names
from evaltap_service.record.tables import rollups


@dataclass
class RateHistory:
    tallies: dict[int, Tally] = field(default_factory=dict)
    """By the start of each step, in order."""
    edits: list[float] = field(default_factory=list)
    """The times from which a later version's verdicts are shown."""

    @property
    def total(self) -> Tally:
        total = Tally()
        for tally in self.tallies.values():
            total.merge(tally)
        return total


def rate_histories(
    connection: Connection, ids: Mapping[str, int], since: float, until: float, step: int
) -> dict[tuple[str, str], RateHistory]:
    """By source and metric. `ids` has each metric's present version."""
    names = {id: name for id, name in metric_names(connection).items() if name in ids}
    whole = rates.trends(connection, names, since, until, step)
    found: dict[tuple[str, str], RateHistory] = defaultdict(RateHistory)
    versions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for source, id in sorted(whole, key=lambda key: (key[1] != ids[names[key[1]]], -key[1])):
        versions[source, names[id]].append(id)
    for (source, name), (latest, *earlier) in versions.items():
        history, covered = found[source, name], latest
        tallies = defaultdict(Tally, whole[source, latest])
        for id in earlier:
            edit = _first_hour(connection, source, covered, since)
            if before := rates.trends(connection, [id], since, edit, step)[source, id]:
                history.edits.append(edit)
                covered = id
                for start, tally in before.items():
                    tallies[start].merge(tally)
        if latest != ids[name]:
            history.edits.append(until)
        history.tallies = dict(sorted(tallies.items()))
    return found


def _first_hour(connection: Connection, source: str, metric_id: int, since: float) -> float:
    each = rollups.c
    query = sa.select(sa.func.min(each.start)).where(each.span == HOUR, each.start >= int(since))
    return connection.scalar(query.where(each.source == source, each.metric_id == metric_id)) or 0
