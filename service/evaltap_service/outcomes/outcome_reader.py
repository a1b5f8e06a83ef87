"""Read the sources of outcomes into the store."""

import threading
from contextlib import closing, suppress

from evaltap.errors import EvaltapError
from evaltap.formats.base import Filtered
from evaltap.hashing import digest
from evaltap_service.base.config.sources.outcomes import OutcomeSource
from evaltap_service.base.config.times import moment
from evaltap_service.base.errors import SourceMissing, Unavailable, WriteConflict
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.ingest import bookmarks
from evaltap_service.ingest.bookmarks import StoredBookmarks
from evaltap_service.ingest.source_faults import note_loss, note_source_problems
from evaltap_service.outcomes import stored_outcomes
from evaltap_service.outcomes.outcome import MOST_NAMES, Outcome
from evaltap_service.outcomes.outcome_records import read_outcome
from evaltap_service.outcomes.stored_outcomes import Reading
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import outcome_as_metric, outcome_ids, register_metrics
from evaltap_service.sources.records import Batch, Range, SourceProblem

_TOO_MANY_NAMES = (
    f"there are {MOST_NAMES} outcomes already, which is the limit. If `name` holds something else, "
    "point `fields.name` at a field that is not there"
)


def record_outcomes(store: Store, given: list[Outcome]) -> None:
    """Store all of the outcomes, or none if they would bring too many names."""
    if len(_admit(store, given)) < len(given):
        raise EvaltapError(_TOO_MANY_NAMES)
    with store.writing(stored_outcomes.LOCK) as connection:
        stored_outcomes.add(connection, given)


def _admit(store: Store, given: list[Outcome]) -> list[Outcome]:
    """Register new names up to the limit, and return the outcomes whose names are registered."""
    with store.reading() as connection:
        known = outcome_ids(connection)
    names = list(dict.fromkeys([*known, *(each.name for each in given)]))[:MOST_NAMES]
    register_metrics(store, [outcome_as_metric(name) for name in names if name not in known])
    return [each for each in given if each.name in names]


class OutcomeReader:
    """Reads one source. A change of config starts it again, so rejected records are retried."""

    def __init__(self, project: Project, store: Store, config: OutcomeSource) -> None:
        project.config.require(*project.location_of(config))
        self._store = store
        self.config = config
        self._source = project.connect(config, store.id)
        meaning = config.model_dump_json(include={"fields", "where", "bad_below", "timezone"})
        self._lane = f"outcomes {config.name} {digest('lane', meaning).hex()[:8]}"
        self._reading = threading.Lock()

    def close(self) -> None:
        if self._reading.acquire(timeout=1):
            self._source.close()
            self._reading.release()

    def read(self) -> Reading:
        """A failure is recorded as the source's problem, and not raised."""
        kind = problem = ""
        losses: list[SourceProblem] = []
        saved = StoredBookmarks(self._store, self._lane)
        since = self.config.since
        start = since and moment(saved.fixed(f"since {since}", moment(since).isoformat()))
        try:
            # A conflict means that another replica is reading this source.
            with self._reading, suppress(WriteConflict):
                with closing(self._source.read(saved, Range(start or None))) as batches:
                    for batch in batches:
                        self._save(batch)
                self._source.saved(saved)
            found = self._source.problems()
            losses = [each for each in found if each.kind == "records_lost"]
            kind, problem = next((each for each in found if each not in losses), ("", ""))
        except (EvaltapError, Unavailable) as error:
            kind = "source_missing" if isinstance(error, SourceMissing) else "source_failing"
            problem = str(error)
        with self._store.writing(stored_outcomes.LOCK) as connection:
            reading = self._so_far(connection)._replace(problem_kind=kind, problem=problem)
            stored_outcomes.save_reading(connection, reading)
            note_source_problems(connection, self.config.name, losses)
        return reading

    def _so_far(self, connection: Connection) -> Reading:
        known = stored_outcomes.readings(connection).get(self.config.name)
        if known and known.lane == self._lane:
            return known
        return Reading(self.config.name, self._lane)

    def _save(self, batch: Batch) -> None:
        read, causes = [], []
        for raw in batch.records:
            try:
                read.append(read_outcome(raw, self.config))
            except Filtered:
                continue
            except EvaltapError as error:
                causes.append(f"{raw.place}: {error}")
        given = _admit(self._store, read)
        causes += [_TOO_MANY_NAMES] * (len(read) - len(given))
        with self._store.writing(stored_outcomes.LOCK) as connection:
            bookmarks.advance(connection, self._lane, batch)
            stored_outcomes.add(connection, given)
            if batch.lost:
                note_loss(connection, self.config.name, batch.lost)
            before = self._so_far(connection)
            after = before._replace(
                used=before.used + len(given),
                rejected=before.rejected + len(causes),
                last_rejection=causes[-1] if causes else before.last_rejection,
            )
            stored_outcomes.save_reading(connection, after)
