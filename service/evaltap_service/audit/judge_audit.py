"""Audit a judge: a blind random sample for a person, and what their labels say of the judge."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from evaltap.definition import Metric
from evaltap.errors import EvaltapError, suggest
from evaltap.exchange import Exchange
from evaltap.grading import rule_out
from evaltap.hashing import digest
from evaltap.judging import calibration
from evaltap.judging.calibration import Accuracy, Estimate, Labelled
from evaltap.judging.definition import Judge
from evaltap.judging.retrying import with_retries
from evaltap.stats import sign_test
from evaltap_service.audit import agreement, label_log, labelled_exchanges
from evaltap_service.audit.agreement import BetweenPeople
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.errors import Unavailable
from evaltap_service.conversations.lookup import exchanges_of
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.judges.calls import Calls
from evaltap_service.project import Project
from evaltap_service.record import rates as record_rates
from evaltap_service.record.metric_versions import ids_of_metrics, register_metrics

PERIOD_DAYS = 7


@dataclass(frozen=True)
class VersionRecord:
    """How one version of a judge did on the labelled exchanges."""

    version: str
    labels: int
    accuracy: Accuracy
    now_fails: int
    """Exchanges that it passed at first, and failed when it last graded them again."""
    now_passes: int
    fixed: int
    """Exchanges that the version before it got wrong, and it gets right."""
    broke: int

    @property
    def moved(self) -> bool:
        """Whether its changes of mind lean further to one side than chance would have them."""
        changes = sorted((self.now_fails, self.now_passes), reverse=True)
        return sign_test(*changes) < 0.025

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = asdict(self) | {"moved": self.moved}
        rates = fields.pop("accuracy")
        return fields | {name: rate and rate._asdict() for name, rate in rates.items()}


@dataclass(frozen=True)
class Findings:
    metric: str
    current: VersionRecord | None
    other_versions: list[VersionRecord]
    labels_in_period: int
    judged_rate: Estimate | None
    corrected_rate: Estimate | None
    between_people: BetweenPeople

    @property
    def labels_needed(self) -> int:
        return max(0, calibration.FEWEST_LABELS - self.labels_in_period)

    def as_json(self) -> dict[str, Any]:
        return {
            "current": self.current and self.current.as_json(),
            "other_versions": [record.as_json() for record in self.other_versions],
            "labels_in_period": self.labels_in_period,
            "labels_needed": self.labels_needed,
            "judged_rate": self.judged_rate and self.judged_rate._asdict(),
            "corrected_rate": self.corrected_rate and self.corrected_rate._asdict(),
            "between_people": self.between_people.as_json(),
        }


class Audit:
    def __init__(
        self, project: Project, store: Store, metric: Metric, days: float = PERIOD_DAYS
    ) -> None:
        """The period is so many days up to the newest judged exchange."""
        self._project, self._store, self.metric, self._days = project, store, metric, days
        self.metric_id = ids_of_metrics(store, [metric])[metric.name]

    @property
    def rubric(self) -> str:
        metric = self.metric
        return (
            metric.function.rubric if isinstance(metric, Judge) else metric.function.__doc__ or ""
        )

    def sample(self, count: int, second_opinion_by: str = "") -> list[tuple[bytes, Exchange]]:
        return [(row.key, x) for row, x in self.with_text(self.drawn(count, second_opinion_by))]

    def with_text(self, rows: list[Any]) -> list[tuple[Any, Exchange]]:
        """Each row has an exchange's `key` and `conversation`."""
        with self._store.reading() as connection:
            found = exchanges_of(connection, rows)
        return [(row, found[row.key]) for row in rows if row.key in found]

    def drawn(self, count: int, second_opinion_by: str = "", reviewer: str = "") -> list[Any]:
        """Exchanges that nobody has labelled; or, for a second opinion, that only others have.

        Each `reviewer` starts somewhere else, so that two who work at once do not meet.
        """
        name = self.metric.name
        with self._store.reading() as connection:
            if second_opinion_by:
                return labelled_exchanges.labelled_by_others(
                    connection, name, second_opinion_by, count
                )
            return labelled_exchanges.unlabelled(
                connection,
                name,
                self.metric_id,
                self._since(connection),
                count,
                digest("reviewer", reviewer),
            )

    def findings(self) -> Findings:
        name, sources = self.metric.name, self._project.source_names()
        with self._store.reading() as connection:
            since = self._since(connection)
            judged = record_rates.tally_between(connection, sources, self.metric_id, since)
            labelled = labelled_exchanges.of_production(
                connection, sources, name, self.metric_id, since
            )
            records = version_records(connection, name)
            people = agreement.between_people(label_log.entries(connection, name))
        current = records.pop(self.metric.version, None)
        rates = calibration.estimate_of(judged), calibration.corrected_rate(judged, labelled)
        return Findings(name, current, list(records.values()), len(labelled), *rates, people)

    def regrade(
        self, calls: Calls, older_than: float, on_progress: Callable[[str], None] = lambda _: None
    ) -> None:
        """Grade the labelled exchanges again, past the cache. Raises OverBudget or Unavailable."""
        settings, metric = self._project.settings, self.metric
        self.metric_id = register_metrics(self._store, [metric])[metric.name]
        with self._store.reading() as connection:
            before, limit = clock.now() - older_than, settings.audit.regrade_limit
            due = labelled_exchanges.due_for_regrading(
                connection, metric.name, self.metric_id, before, limit
            )

        def again(labelled: tuple[Any, Exchange]) -> None:
            row, x = labelled
            if (verdict := rule_out(metric, x)) is None:
                verdict = with_retries(lambda: calls.grade_afresh(metric, x))
            if verdict.call and verdict.call.trouble:
                raise Unavailable(f"the judge `{metric.name}`: {verdict.reason}")
            with self._store.writing(labelled_exchanges.LOCK) as connection:
                labelled_exchanges.note_regrade(
                    connection, row.key, self.metric_id, verdict.outcome, verdict.reason
                )

        # Few at a time, since the live queue has its own share of the provider.
        with ThreadPoolExecutor(min(4, settings.judge.concurrency)) as threads:
            for done, _ in enumerate(threads.map(again, self.with_text(due)), 1):
                on_progress(f"{metric.name}: regraded {done:,} of {len(due):,}")

    def _since(self, connection: Connection) -> float:
        newest = min(
            labelled_exchanges.newest_judged(connection, self.metric_id) or clock.now(), clock.now()
        )
        return (newest - self._days * DAY) // HOUR * HOUR


def audits(
    project: Project, store: Store, only: str | None = None, days: float = PERIOD_DAYS
) -> list[Audit]:
    judges = {name: metric for name, metric in project.metrics.items() if metric.sampled}
    if only and only not in judges:
        raise EvaltapError(f"there is no judge `{only}`; {suggest(only, judges)}")
    return [Audit(project, store, judges[name], days) for name in ([only] if only else judges)]


def version_records(connection: Connection, metric: str) -> dict[str, VersionRecord]:
    by_version: dict[str, list[Any]] = defaultdict(list)
    for row in labelled_exchanges.with_regrades(connection, metric):
        if row.latest in ("pass", "fail"):
            by_version[row.version].append(row)
    records: dict[str, VersionRecord] = {}
    was_right: dict[bytes, bool] = {}
    for version, rows in by_version.items():
        is_right = {row.key: row.passed == (row.latest == "pass") for row in rows}
        changes = [(was_right.get(key), right) for key, right in is_right.items()]
        regraded = [(row.first, row.latest) for row in rows]
        records[version] = VersionRecord(
            version,
            len(rows),
            calibration.accuracy([Labelled(r.passed, r.latest == "pass", r.weight) for r in rows]),
            now_fails=regraded.count(("pass", "fail")),
            now_passes=regraded.count(("fail", "pass")),
            fixed=changes.count((False, True)),
            broke=changes.count((True, False)),
        )
        was_right = is_right
    return records
