"""The first exchanges that records become, with nothing graded or stored."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from evaltap.exchange import Exchange
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.coverage import unused_prose
from evaltap.formats.guessing import more_fields
from evaltap.formats.options import ReadOptions
from evaltap.formats.paths import plain_name
from evaltap.formats.plain import FLAT, MESSAGES
from evaltap.formats.reader import Reader
from evaltap.formats.registry import FORMATS
from evaltap_service.base import clock
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.plans import turn_plan
from evaltap_service.ingest.scratch_shelf import Scratch
from evaltap_service.ingest.storage import Storage
from evaltap_service.project import Project
from evaltap_service.sources.records import Batch, RawRecord
from evaltap_service.workers.tasks import Result

_MOST_RECORDS = 20_000
"""So many are read, at most, in search of the first few exchanges."""
_RECORDS_TRIED = 50


@dataclass
class Preview:
    project: Project
    options: ReadOptions
    formats: Counter[str] = field(default_factory=Counter)
    passed_over: list[Result] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """Optional values that could not be read, and fields that were ambiguous."""
    with_examples: int = 0
    unfinished: int = 0
    """The turns that had not ended where the reading stopped."""
    _first: list[RawRecord] = field(default_factory=list)

    def exchanges(
        self, batches: Iterable[Batch], wanted: int, live: SourceConfig | None
    ) -> Iterator[Exchange]:
        """So many, or all for 0. The recent turns of a `live` source may still be going on."""
        begun, found = clock.now() - live.turn_timeout if live else math.inf, 0
        turns_read, scratch = 0, Scratch()

        def opening() -> Iterator[Batch]:
            nonlocal begun
            records = 0
            for batch in batches:
                self._first = self._first or batch.records
                yield batch
                records += len(batch.records)
                with scratch.shelf() as shelf:
                    enough = turns_read >= wanted or shelf.held("")[0] > 20 * wanted
                if wanted and (enough or records > _MOST_RECORDS):
                    begun = -math.inf  # the rest of any turn may be in what is left unread
                    return

        self.project.reader(self.options)  # a format's function that cannot be found is a mistake
        with self.project.pool(with_metrics=False) as pool, closing(scratch):
            pipeline = Pipeline(pool, turn_plan("", self.options, [], {}), Storage(scratch))
            for report in pipeline.run(opening(), lambda: Cutoffs(overdue=-math.inf, begun=begun)):
                turns_read += report.turns
                self.with_examples += report.with_examples
                self.formats += report.formats
                self.dropped += report.dropped
                self.dropped.update(filter(None, report.ambiguities))
                self.passed_over += report.passed_over
                graded = report.graded[: wanted - found if wanted else None]
                found += len(graded)
                with scratch.shelf() as shelf:
                    exchanges = shelf.exchanges({x.key: x.conversation for x in graded})
                yield from (exchanges[x.key] for x in graded)
            with scratch.shelf() as shelf:
                self.unfinished = shelf.held("")[0]

    @property
    def is_plain(self) -> bool:
        """Whether the records are of a team's own making, with fields that no format defines."""
        wrapped = "record" in self.options.fields
        return not wrapped and {MESSAGES.name, FLAT.name}.issuperset(self.formats)

    def further_fields(self) -> dict[str, str]:
        """A mapping for calls and replies that plain records hold under other names."""
        if not self.is_plain:
            return {}
        reader, further = self.project.reader(self.options), dict[str, str]()
        for record in self._first_records():
            fields = self.options.fields | further
            further |= more_fields(record, fields, reader.trial_of(record))
        return further

    def unused_columns(self) -> list[str]:
        if self.options.own_function:
            return []
        paths = self.options.keys_read
        paths += [c for name in self.formats.keys() & FORMATS.keys() for c in FORMATS[name].columns]
        used = {plain_name(path).partition(".")[0] for path in paths}
        rows = [raw.data for raw in self._first[:_RECORDS_TRIED] if isinstance(raw.data, dict)]
        columns = dict.fromkeys(column for row in rows for column in row if column)
        return [column for column in columns if plain_name(column).partition(".")[0] not in used]

    def unused_prose(self) -> list[str]:
        """The paths of words that reach no exchange, in records that are a team's own."""
        if not self.is_plain or self.options.own_function:
            return []
        reader, paths = self.project.reader(self.options), dict[str, None]()
        for record in self._first_records():
            if turns := reader.read(record, "", clock.utcnow()).turns:
                paths |= dict.fromkeys(unused_prose(record, turns))
        ignored = {*self.options.ignore, *self.unused_columns()}
        return [path for path in paths if ignored.isdisjoint(path.split("."))]

    def _first_records(self) -> Iterator[Record]:
        for raw in self._first[:_RECORDS_TRIED]:
            with suppress(PassedOver, ValueError):
                if isinstance(record := Reader(self.options).decoded(raw.data), dict):
                    yield record
