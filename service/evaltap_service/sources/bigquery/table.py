"""Read a BigQuery table: only its new rows where BigQuery can tell them, and otherwise by scans."""

import logging
from collections.abc import Generator, Iterator

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted, iso
from evaltap_service.sources.base import Bookmarks
from evaltap_service.sources.bigquery.appends import Appends, refusal, refused, ruled_out
from evaltap_service.sources.bigquery.client import Client, Refused, TooLarge
from evaltap_service.sources.bigquery.cost import Estimate
from evaltap_service.sources.bigquery.position import Cursor, HandOver, Position
from evaltap_service.sources.bigquery.scan import Scan
from evaltap_service.sources.bigquery.sql import Queries
from evaltap_service.sources.records import Batch, Range, SourceProblem

log = logging.getLogger(__name__)


class Table:
    def __init__(self, config: BigQuerySource) -> None:
        self._config, self._client = config, Client(config)
        self._position: Position | None = None
        self._reason_to_scan: str | None = None

    def check(self) -> str:
        queries = self._client.queries()
        estimate = Estimate(self._config, self._client, queries)
        reason = ruled_out(self._config, queries) or refusal(self._client, queries)
        cost = estimate.of_scans(reason) if reason else estimate.of_appends()
        return f"{self._config.table}: reads {', '.join(queries.columns.needed)}; pays for {cost}"

    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        try:
            with self._client.explaining_errors():
                for batch in self._read(bookmarks, within):
                    batch.bytes_billed = self._client.take_billed()
                    yield batch
        except Unavailable:
            if billed := self._client.take_billed():
                yield Batch(bytes_billed=billed)
            raise

    def problems(self) -> list[SourceProblem]:
        if not (loss := self._position and self._position.recent_loss()):
            return []
        message = (
            f"{counted(loss.rows, 'row')} reached {self._config.table} later than `look_back` "
            f"allows. Raise that, and read what was missed with `evaltap backfill --since "
            f"{iso(loss.since)} --until {iso(loss.until)}`."
        )
        return [SourceProblem("records_lost", message)]

    def saved(self, bookmarks: Bookmarks) -> None:
        pass

    def close(self) -> None:
        self._client.close()

    def _read(self, bookmarks: Bookmarks, within: Range) -> Iterator[Batch]:
        queries, now = self._client.queries(), clock.now()
        # A scan leaves a row from the future until its time comes, so it cannot drag the watermark.
        end = min(within.until.timestamp(), now) if within.until else now
        first = within.since.timestamp() if within.since else end - DAY
        position = Position(bookmarks, first, self._config.look_back, queries.basis)
        self._position = position
        if within.unasked:
            estimate = Estimate(self._config, self._client, queries)
            estimate.require_affordable(position.mark.start, end)
        # A range in the past is one of the rows' own times, which only a scan can select.
        if within.until is None:
            reason = ruled_out(self._config, queries) or (
                yield from self._follow(queries, position)
            )
            if reason and reason != self._reason_to_scan:
                log.info("%s: scanning the table, because %s", self._config.name, reason)
            self._reason_to_scan = reason
            if not reason:
                return
        position.mark.cursor = None
        yield from Scan(self._client, queries, position, live=within.until is None).read(end)

    def _follow(self, queries: Queries, position: Position) -> Generator[Batch, None, str | None]:
        """Read with `APPENDS`, or get ready to. Gives the reason if that cannot be done."""
        mark, table = position.mark, f"{self._config.table} {queries.table.created}"
        if mark.cursor and mark.cursor.table == table:
            try:
                yield from Appends(self._client, queries, position, mark.cursor).read()
            except Refused as error:
                return refused(error)
            return None
        mark.cursor = None
        if reason := refusal(self._client, queries):
            return reason
        scan = Scan(self._client, queries, position, live=True)
        try:
            yield from scan.read_for_the_last_time()
        except TooLarge as too_large:
            # A partition cannot be read in parts, but its arrivals can. The hour is for clocks.
            now = clock.now()
            mark.cursor = Cursor(table, mark.start - HOUR, HandOver(now, now + HOUR))
            position.count_afresh()
            try:
                yield from Appends(self._client, queries, position, mark.cursor).read()
            except Refused:
                raise too_large from None
        else:
            mark.cursor = Cursor(table, scan.hand_over.began, scan.hand_over)
            yield position.save(Batch())
        return None
