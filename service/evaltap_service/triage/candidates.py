"""Find and list candidates: the production exchanges that failed a metric."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from evaltap import jsontext
from evaltap.errors import EvaltapError
from evaltap.exchange import Exchange
from evaltap.golden.cases import FailedMetric
from evaltap_service.base.errors import NotFound
from evaltap_service.base.wording import iso
from evaltap_service.conversations.lookup import exchange_with
from evaltap_service.db.queries import Connection, contains, rows_with
from evaltap_service.record.tables import kept_exchanges, metric_versions, verdicts
from evaltap_service.triage import search
from evaltap_service.triage.tables import candidates, failures

State = Literal["open", "promoted", "dismissed"]

ID_LENGTH = 12


@dataclass(frozen=True)
class Candidate:
    key: bytes
    source: str
    exchange_id: str
    time: float
    state: State
    note: str | None
    """The id of its case, or why it was dismissed."""
    failed: list[FailedMetric]

    @property
    def id(self) -> str:
        return short_id(self.key)

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "exchange_id": self.exchange_id,
            "source": self.source,
            "metrics": [failure.metric for failure in self.failed],
            "state": self.state,
            "timestamp": iso(self.time),
            "reasons": {failure.metric: failure.reason for failure in self.failed},
        }


@dataclass(frozen=True)
class Filter:
    sources: Collection[str]
    state: State | None = "open"
    metric: str | None = None
    since: float | None = None
    until: float | None = None
    label: tuple[str, str] | None = None
    theme: int | None = None
    search: str | None = None

    @property
    def table(self) -> sa.Table:
        """Looking up the failures of each candidate is quick only for a short period."""
        return failures if (self.metric or self.theme) and self.since is None else candidates

    def conditions(self, connection: Connection) -> Iterator[Any]:
        columns = self.table.c
        if self.state:
            yield columns.state == self.state
        # Naming every source also lets the index give the newest of each, with no sort.
        yield columns.source.in_(self.sources)
        if self.since is not None:
            yield columns.time >= self.since
        if self.until is not None:
            yield columns.time < self.until
        if self.table is failures:
            yield from self._on_a_failure(connection)
        elif wanted := list(self._on_a_failure(connection)):
            yield sa.exists().where(failures.c.key == candidates.c.key, *wanted)

    def _on_a_failure(self, connection: Connection) -> Iterator[Any]:
        yield from search.failure_conditions(connection, self.search)
        if self.metric:
            yield failures.c.metric == self.metric
        if self.theme:
            yield failures.c.theme == self.theme
        if self.label:
            yield has_label(connection, self.label)


def has_label(connection: Connection, label: tuple[str, str]) -> Any:
    return contains(connection, failures.c.slices, jsontext.dumps(dict([label]))[1:-1])


def short_id(key: bytes) -> str:
    return key.hex()[:ID_LENGTH]


def listed(connection: Connection, wanted: Filter, limit: int | None) -> list[Candidate]:
    """The newest first."""
    columns = wanted.table.c
    query = sa.select(columns.key).where(*wanted.conditions(connection))
    keys = connection.scalars(query.order_by(columns.time.desc()).limit(limit)).all()
    rows = rows_with(connection, candidates.c.key, keys)
    return _with_failures(connection, sorted(rows, key=lambda row: (-row.time, row.key)))


def count(connection: Connection, wanted: Filter) -> int:
    query = (
        sa.select(sa.func.count()).select_from(wanted.table).where(*wanted.conditions(connection))
    )
    return connection.scalar(query) or 0


def open_counts(connection: Connection) -> dict[str, int]:
    query = sa.select(candidates.c.source, sa.func.count()).where(candidates.c.state == "open")
    return dict(connection.execute(query.group_by(candidates.c.source)).all())


def find(connection: Connection, wanted: str) -> Candidate:
    """Find a candidate by its id, a unique prefix of that, or its exchange's id."""
    rows = list(rows_with(connection, candidates.c.exchange_id, [wanted]))
    if not rows and re.fullmatch("[0-9a-f]{4,32}", wanted):
        low, high = (bytes.fromhex(wanted.ljust(32, digit)) for digit in "0f")
        rows = list(
            connection.execute(
                sa.select(candidates).where(candidates.c.key.between(low, high)).limit(5)
            )
        )
    found = _with_failures(connection, rows)
    if not found:
        raise NotFound(
            f"there is no candidate `{wanted}`; `evaltap candidates` lists them, and "
            "`evaltap promote --conversation ID` takes what failed no metric"
        )
    if len(found) > 1:
        raise EvaltapError(
            f"`{wanted}` could be {' or '.join(c.id for c in found)}; give one of these"
        )
    return found[0]


def verdicts_on(connection: Connection, key: bytes) -> list[Any]:
    """Each metric's latest verdict, failures first."""
    query = sa.select(verdicts, metric_versions.c.name, metric_versions.c.version)
    query = query.join_from(verdicts, metric_versions, verdicts.c.metric_id == metric_versions.c.id)
    rows = connection.execute(query.where(verdicts.c.key == key).order_by(verdicts.c.metric_id))
    order = ("fail", "error", "pass", "skip")
    return sorted({row.name: row for row in rows}.values(), key=lambda r: order.index(r.outcome))


def exchange_of(connection: Connection, candidate: Candidate) -> Exchange:
    if (x := exchange_with(connection, candidate.key)) is None:
        raise NotFound(f"the text of {candidate.id} has expired or been erased")
    return x


def conversation_of(connection: Connection, candidate: Candidate) -> bytes:
    query = sa.select(kept_exchanges.c.conversation).where(kept_exchanges.c.key == candidate.key)
    return bytes(connection.scalar(query) or candidate.key)


def _with_failures(connection: Connection, rows: list[Any]) -> list[Candidate]:
    versions = {row.id: row for row in connection.execute(sa.select(metric_versions))}
    keys = [row.key for row in rows]
    latest = {}
    for verdict in sorted(
        rows_with(connection, verdicts.c.key, keys),
        key=lambda v: (v.outcome == "fail", v.metric_id),
    ):
        latest[verdict.key, versions[verdict.metric_id].name] = verdict
    by_key: dict[bytes, list[FailedMetric]] = defaultdict(list)
    for failure in sorted(
        rows_with(connection, failures.c.key, keys, columns=["key", "metric", "reason"]),
        key=lambda failure: latest[failure.key, failure.metric].metric_id,
    ):
        verdict = latest[failure.key, failure.metric]
        reason = verdict.reason if verdict.outcome == "fail" else failure.reason
        version = versions[verdict.metric_id].version
        by_key[failure.key].append(
            FailedMetric(metric=failure.metric, version=version, reason=reason)
        )
    return [
        Candidate(
            row.key,
            row.source,
            row.exchange_id,
            row.time,
            row.state,
            row.note,
            by_key[row.key],
        )
        for row in rows
    ]
