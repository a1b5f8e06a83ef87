"""Read the sources of outcomes into the store."""

import threading
from contextlib import closing, suppress

from evaltap.errors import EvaltapError
from evaltap.hashing import digest
from evaltap_service.base.config.sources.outcomes import FileOutcomes, OutcomeSource
from evaltap_service.base.config.times import moment
from evaltap_service.base.errors import SourceMissing, Unavailable, WriteConflict
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.ingest import bookmarks
from evaltap_service.ingest.bookmarks import StoredBookmarks
from evaltap_service.ingest.source_faults import note_loss, note_source_problems
from evaltap_service.outcomes import names, readings, stored_outcomes
from evaltap_service.outcomes.outcome_records import Parsed
from evaltap_service.outcomes.readings import Reading
from evaltap_service.outcomes.sheets import Sheets
from evaltap_service.project import Project
from evaltap_service.record import counts
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.sources.records import Batch, Range, SourceProblem

_FIRST_RECORDS = 5000
"""Until a topic or table has given so many, each batch may change whether it is held back."""


class OutcomeReader:
    """Reads one source. A change of config starts it again, so rejected records are retried."""

    def __init__(self, project: Project, store: Store, config: OutcomeSource) -> None:
        project.config.require(*project.location_of(config))
        self._project, self._store = project, store
        self.config = config
        self._source = project.connect(config, store.id)
        said = {
            key
            for key in ("bad", "bad_above", "listed", "source")
            if getattr(config, key) is not None
        }
        meaning = config.model_dump_json(
            include={"fields", "where", "bad_below", "timezone", *said}
        )
        self._lane = f"outcomes {config.name} {digest('lane', meaning).hex()[:8]}"
        self._reading = threading.Lock()

    def close(self) -> None:
        if self._reading.acquire(timeout=1):
            self._source.close()
            self._reading.release()

    def read(self) -> Reading:
        """A failure is recorded as the source's problem, and not raised."""
        found: list[SourceProblem] = []
        kind = problem = ""
        try:
            # A conflict means that another replica is reading this source.
            with self._reading, suppress(WriteConflict):
                self._follow_config()
                is_files = isinstance(self.config, FileOutcomes)
                found = self._read_files() if is_files else self._read_stream()
            kind, problem = next((each for each in found if each.kind != "records_lost"), ("", ""))
        except (EvaltapError, Unavailable) as error:
            kind = "source_missing" if isinstance(error, SourceMissing) else "source_failing"
            problem = str(error)
        with self._store.writing(stored_outcomes.LOCK) as connection:
            reading = self._so_far(connection)._replace(problem_kind=kind, problem=problem)
            readings.save_reading(connection, reading)
            losses = [each for each in found if each.kind == "records_lost"]
            note_source_problems(connection, self.config.name, losses)
        return reading

    def _follow_config(self) -> None:
        config = self.config
        if config.listed:  # an empty list says that all went well
            names.admit(self._store, [config.name], self._project.settings.outcomes)
        with self._store.reading() as connection:
            known = readings.readings(connection).get(config.name)
        if known and known.lane != self._lane:
            with self._store.writing(stored_outcomes.LOCK) as connection:
                stored_outcomes.judge_again(connection, config.name, config, config.source or "")
                self._review(connection)

    def _so_far(self, connection: Connection) -> Reading:
        if isinstance(self.config, FileOutcomes):
            sheets = readings.sheets(connection, self.config.name)
            faulty = [each for each in sheets if each.is_there and each.rejected]
            return Reading(
                self.config.name,
                self._lane,
                used=sum(each.used for each in sheets),
                rejected=sum(each.rejected for each in faulty),
                last_rejection=faulty[-1].last_rejection if faulty else "",
            )
        known = readings.readings(connection).get(self.config.name)
        if known and known.lane == self._lane:
            return known
        return Reading(self.config.name, self._lane)

    def _read_files(self) -> list[SourceProblem]:
        assert isinstance(self.config, FileOutcomes)
        root = self._project.config.root
        return Sheets(self._store, self.config, root, self._lane, self._admit, self._review).read()

    def _read_stream(self) -> list[SourceProblem]:
        saved = StoredBookmarks(self._store, self._lane)
        since = self.config.since
        start = since and moment(saved.fixed(f"since {since}", moment(since).isoformat()))
        with closing(self._source.read(saved, Range(start or None))) as batches:
            given = sum(map(self._save, batches))
        self._source.saved(saved)
        if given:
            with self._store.writing(stored_outcomes.LOCK) as connection:
                self._review(connection)
        return self._source.problems()

    def _save(self, batch: Batch) -> int:
        """Returns how many outcomes it gave."""
        parsed = Parsed().add(batch.records, self.config)
        with self._store.reading() as connection:
            if parsed.names_are_kinds(outcome_ids(connection), is_all=False):
                parsed.take_names()
        self._admit(parsed)
        with self._store.writing(stored_outcomes.LOCK) as connection:
            bookmarks.advance(connection, self._lane, batch)
            stored_outcomes.add(connection, self.config.name, parsed.outcomes)
            if billed := batch.bytes_billed:
                counted = None, counts.OF_THE_SOURCE, "bytes_billed"
                counts.add(connection, self.config.name, {counted: billed})
            if batch.lost:
                note_loss(connection, self.config.name, batch.lost)
            before = self._so_far(connection)
            after = before._replace(
                used=before.used + len(parsed.outcomes),
                rejected=before.rejected + len(parsed.rejections),
                last_rejection=next(reversed(parsed.rejections), before.last_rejection),
            )
            readings.save_reading(connection, after)
            if parsed.outcomes and before.used < _FIRST_RECORDS:
                self._review(connection)
        return len(parsed.outcomes)

    def _admit(self, parsed: Parsed) -> None:
        """Reject the outcomes whose names would be too many."""
        wanted = (each.name for each in parsed.outcomes)
        admitted = names.admit(self._store, wanted, self._project.settings.outcomes)
        fitting = [each for each in parsed.outcomes if each.name in admitted]
        parsed.rejections += [names.TOO_MANY_NAMES] * (len(parsed.outcomes) - len(fitting))
        parsed.outcomes = fitting

    def _review(self, connection: Connection) -> None:
        names.review(connection, outcome_ids(connection), self._project.settings.outcomes)
