"""The report on outcomes: each one's scores, and its rate over time and by release."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evaltap.stats import Estimate, Tally, weighted_share
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import counted, is_release_label, iso, one_line
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.outcomes import names, stored_outcomes
from evaltap_service.outcomes.good_or_bad import LISTED
from evaltap_service.outcomes.readings import Reading, readings, sheets
from evaltap_service.outcomes.scores import NOT_A_RANDOM_SAMPLE, Score, scores
from evaltap_service.project import Project
from evaltap_service.record import rates, slices
from evaltap_service.record.metric_versions import ids_of_metrics, outcome_ids

_MOST_REJECTED = 0.25
_DOUBTS = {
    "direction": (
        "In `{}`, true, yes or 1 may mean that it went badly, so its figures are held back",
        "If it does, add `bad: yes` to {}; if not, add `bad: no`.",
    ),
    "only bad": (
        "Every value of `{}` is bad, so its figures are held back",
        "If the other conversations went well, add `listed: bad` to {}; "
        "if they are unrated, add `bad: [bad, down]`.",
    ),
}


@dataclass(frozen=True)
class ReleaseRate:
    label: str
    value: str
    rated: int
    good: Estimate | None


@dataclass(frozen=True)
class OutcomeReport:
    score: Score
    by_day: dict[int, Tally]
    """A pass is a good outcome."""
    by_release: list[ReleaseRate]

    def as_json(self) -> dict[str, Any]:
        days = [
            {"day": iso(start), "rated": t.passed + t.failed, "good_rate": t.pass_rate}
            for start, t in self.by_day.items()
        ]
        releases = [
            {
                "label": r.label,
                "value": r.value,
                "rated": r.rated,
                "good_rate": r.good and r.good.rate,
            }
            for r in self.by_release
        ]
        return self.score.as_json() | {"by_day": days, "by_release": releases}


@dataclass(frozen=True)
class Outcomes:
    reports: list[OutcomeReport]
    readings: list[Reading]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "outcomes": {each.score.name: each.as_json() for each in self.reports},
            "sources": {
                r.name: {"used": r.used, "rejected": r.rejected, "last_rejection": r.last_rejection}
                for r in self.readings
            },
            "note": NOT_A_RANDOM_SAMPLE,
            "notes": self.notes,
        }


def report_outcomes(project: Project, store: Store, source: str | None, since: float) -> Outcomes:
    metric_ids = ids_of_metrics(store, project.metrics.values())
    sources = project.source_names(source)
    with store.reading() as connection:
        ids = outcome_ids(connection)
        read = readings(connection)
        notes = list(_notes(project, connection))
        reports = [
            OutcomeReport(
                score,
                _by_day(connection, ids[score.name], sources, since),
                _by_release(connection, ids[score.name], sources, since),
            )
            for score in scores(project, connection, metric_ids, sources, since)
        ]
    configs = project.settings.outcomes
    return Outcomes(reports, [read[c.name] for c in configs if c.name in read], notes)


def _notes(project: Project, connection: Connection) -> Iterator[str]:
    for config in project.settings.outcomes:
        if any(each.is_there and each.ignores_names for each in sheets(connection, config.name)):
            yield (
                f"{config.name}: its column `name` does not look like kinds of outcome, and is "
                "not read. If it is, add `fields: {name: name}`."
            )
    configured = {each.name for each in project.settings.outcomes}
    for row in stored_outcomes.ambiguous(connection):
        if row.origin not in configured:
            yield (
                f"{row.name}: {counted(row.ids, 'id')} from {row.origin} could be of several "
                "sources, and count for none. Give them again with a `source`."
            )


def outcome_problems(project: Project, connection: Connection) -> Iterator[Problem]:
    yield from _held_back(project, connection)
    read = readings(connection) if project.settings.outcomes else {}
    for name in (config.name for config in project.settings.outcomes if config.name in read):
        reading = read[name]
        if reading.problem:
            cause = "Its outcomes cannot be read"
            step = "`evaltap validate` tries it."
            yield Problem(
                reading.problem_kind, name, None, cause, step, one_line(reading.problem, 300)
            )
        if reading.rejected > _MOST_REJECTED * (reading.used + reading.rejected):
            cause = f"{counted(reading.rejected, 'record')} gave no outcome"
            step = "Mend the records, or its `fields` or `bad`, and it is read again."
            yield Problem(
                "mostly_rejected", name, None, cause, step, one_line(reading.last_rejection, 300)
            )


def _held_back(project: Project, connection: Connection) -> Iterator[Problem]:
    configured = {each.name for each in project.settings.outcomes}
    for name, doubt in names.doubts(connection).items():
        rows = stored_outcomes.assumed(connection, name)
        origins = {row.origin for row in rows}
        source = min(origins & configured, default=name)
        where = f"the source of outcomes `{source}`" if source in configured else "a request"
        cause, step = _DOUBTS[doubt]
        if any(row.value == LISTED for row in rows):
            step = "Its list is no longer in the config: `evaltap outcomes --remove {}` forgets it."
            where = shlex.quote(name)
        yield Problem("outcome_unclear", source, None, cause.format(name), step.format(where))
    for config in project.settings.outcomes:
        if config.listed and stored_outcomes.matches_nothing(connection, config.name):
            cause = "No log has had any id on its list, so its figures are held back"
            step = "Check that its ids are spelt as the log's are, with any leading zeros."
            yield Problem("outcome_unclear", config.name, None, cause, step)
    for row in stored_outcomes.ambiguous(connection):
        if row.origin in configured:
            cause = f"Several sources of logs have {row.ids:,} of its ids, which count for none"
            choices = " or ".join(f"`source: {each}`" for each in project.source_names())
            yield Problem("outcome_unclear", row.origin, None, cause, f"Add {choices} to it.")


def _by_day(connection: Connection, id: int, sources: list[str], since: float) -> dict[int, Tally]:
    trends = rates.trends(connection, [id], since, rates.FAR_FUTURE, DAY)
    days: dict[int, Tally] = defaultdict(Tally)
    for source in sources:
        for start, tally in trends[source, id].items():
            days[start].merge(tally)
    return dict(sorted(days.items()))


def _by_release(
    connection: Connection, id: int, sources: list[str], since: float
) -> list[ReleaseRate]:
    parts: dict[tuple[str, str], list[tuple[float, float, int]]] = defaultdict(list)
    sliced = slices.between(connection, HOUR, since, rates.FAR_FUTURE, [id])
    for (source, _, label, value), part in sliced.items():
        if source in sources and is_release_label(label) and part.graded:
            weight = part.weight / part.graded
            passed = round(part.pass_rate * part.graded)
            parts[label, value] += (weight, weight, passed), (weight, 0, part.graded - passed)
    return [
        ReleaseRate(label, value, sum(n for _, _, n in groups), weighted_share(groups))
        for (label, value), groups in sorted(parts.items())
    ]
