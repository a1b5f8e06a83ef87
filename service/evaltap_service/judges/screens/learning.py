"""Learn a judge's screen from its verdicts on one source, whenever that is due."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from evaltap.definition import Metric
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.judges.screens import stored_screens
from evaltap_service.judges.screens.calibration import Calibration
from evaltap_service.judges.screens.reserve import Reserve
from evaltap_service.judges.screens.stored_screens import StoredScreen
from evaltap_service.project import Project
from evaltap_service.record.counts import ALL_TIME
from evaltap_service.record.exchanges import all_rows_of
from evaltap_service.record.metric_versions import metric_names
from evaltap_service.record.rates import tally_between
from evaltap_service.record.tables import kept_exchanges, verdicts
from evaltap_service.workers.screen import Screen

if TYPE_CHECKING:
    from evaltap_service.judges.screens.fitting import Example

FEWEST_VERDICTS, FEWEST_FAILURES = 200, 10
_MOST_VERDICTS = 3000
_LONGEST_LIFE = 7 * DAY
"""So an erased conversation has left every screen within a week."""
_READ_AT_ONCE = 100


class Learner:
    def __init__(
        self, project: Project, store: Store, source: str, metric: Metric, metric_id: int
    ) -> None:
        self._project, self._store = project, store
        self._source, self._metric, self._id = source, metric, metric_id

    def learn_if_due(self, *, is_firing: bool) -> None:
        with self._store.reading() as connection:
            stored = stored_screens.find(connection, self._source, self._id)
            tally = tally_between(connection, [self._source], self._id, 0, span=ALL_TIME)
            given = tally.passed + tally.failed
            if stored and not _is_due(stored, given, is_firing):
                return
            judged = self._judged(connection)
        examples = list(self._examples(judged))
        if _is_enough([each.failed for each in examples]):
            own = sum(row.metric_id == self._id for row in judged)
            self._replace(stored, examples, own, given)
        elif stored and clock.now() - stored.learnt_at > _LONGEST_LIFE:
            with self._store.writing(self._source) as connection:
                stored_screens.drop(connection, self._source, self._id)

    def _judged(self, connection: Connection) -> Sequence[Any]:
        """The newest verdicts of this version; after an edit, until those are enough, of any."""
        names = metric_names(connection)
        kept = kept_exchanges.c
        query = sa.select(kept.key, kept.conversation, *verdicts.c["metric_id", "probability"])
        query = query.add_columns((verdicts.c.outcome == "fail").label("failed"))
        query = query.where(kept.key == verdicts.c.key, kept.source == self._source)
        query = query.where(verdicts.c.outcome.in_(["pass", "fail"]))
        query = query.order_by(kept.time.desc(), verdicts.c.metric_id.desc()).limit(_MOST_VERDICTS)
        for ids in ([self._id], [id for id in names if names[id] == self._metric.name]):
            rows = connection.execute(query.where(verdicts.c.metric_id.in_(ids))).all()
            if _is_enough([row.failed for row in rows]):
                return list({row.key: row for row in reversed(rows)}.values())
        return []

    def _examples(self, judged: Sequence[Any]) -> Iterator["Example"]:
        if not judged:
            return
        # numpy and scipy are slow to load.
        from evaltap_service.judges.screens.fitting import Example
        from evaltap_service.workers.screen_features import features_of

        scope, metrics = self._metric.scope, self._project.metrics.values()
        checks = {each.name for each in metrics if not each.sampled and each.scope == scope}
        for start in range(0, len(judged), _READ_AT_ONCE):
            some = judged[start : start + _READ_AT_ONCE]
            with self._store.reading() as connection:
                conversation_of = {row.key: row.conversation for row in some}
                shelf, names = shelf_in(connection), metric_names(connection)
                found = shelf.exchanges(conversation_of, whole=scope == "conversation")
                stored = all_rows_of(connection, set(conversation_of.values()))
            given = {row.key: row.grading.verdicts for rows in stored.values() for row in rows}
            for row in (row for row in some if row.key in found):
                latest = {names[id]: v.outcome for id, v in sorted(given.get(row.key, {}).items())}
                failed = [name for name in checks if latest.get(name) == "fail"]
                features = features_of(found[row.key], failed)
                yield Example(features, row.conversation, row.failed, 1 / row.probability)

    def _replace(
        self, before: StoredScreen | None, examples: Sequence["Example"], own: int, given: int
    ) -> None:
        from evaltap_service.judges.screens.fitting import fit

        fitted, source, id = fit(examples), self._source, self._id
        with self._store.writing(source) as connection:
            now = stored_screens.find(connection, source, id)
            if (now and now.generation) != (before and before.generation):
                return  # another process has just learnt it
            last = (
                now.generation if now else stored_screens.latest_generation(connection, source, id)
            )
            standing = (now.is_steering, now.lift, now.reserve) if now else (False, None, Reserve())
            stored = StoredScreen(
                source, id, last + 1, clock.now(), own, given, *standing, Calibration(fitted.share)
            )
            stored.reserve.begin_with(fitted.share)
            model = Screen(stored.generation, fitted.weights, fitted.threshold)
            stored_screens.save(connection, stored, model)


def _is_due(stored: StoredScreen, given: int, is_firing: bool) -> bool:
    """When its verdicts have doubled. A new screen's suspects need a new baseline, so not in an incident."""
    age = clock.now() - stored.learnt_at
    if age > _LONGEST_LIFE:
        return True
    has_doubled = given - stored.verdicts_then >= max(FEWEST_VERDICTS, stored.learnt_from)
    has_rested = age >= DAY * stored.learnt_from / _MOST_VERDICTS
    return has_doubled and has_rested and not (is_firing or stored.reserve.is_surprised)


def _is_enough(failed: Sequence[bool]) -> bool:
    failures = sum(failed)
    return (
        len(failed) >= FEWEST_VERDICTS and min(failures, len(failed) - failures) >= FEWEST_FAILURES
    )
