"""Find conversations, and put each together from its rows, its text and its outcomes."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap.verdict import Outcome
from evaltap_service.conversations.keys import conversation_key, plain_key
from evaltap_service.conversations.placing import Node
from evaltap_service.conversations.rebuilding import Conversation
from evaltap_service.model.conversations import GivenOutcome, KeptConversation, Turn, TurnVerdict
from evaltap_service.model.errors import NotFound
from evaltap_service.model.outcomes import is_caught
from evaltap_service.model.rows import ExchangeRow, unpacked_details
from evaltap_service.model.sampling import label_facet, tool_facet
from evaltap_service.store import exchanges, kept, rated, search, sources, tables
from evaltap_service.store.database import Connection, metric_names, rows_with, shelf_in
from evaltap_service.store.sources import StoredSource
from evaltap_service.store.tables import failures, kept_exchanges, metric_versions, verdicts
from evaltap_service.store.tables import kept_conversations as listed

_AT_ONCE = 200
_MOST_LOOKED_AT = 2000
_MOST_NAMED = 5


@dataclass(frozen=True)
class Filter:
    sources: Collection[str]
    metrics: Collection[str]
    """The names of the project's current metrics."""
    since: float | None = None
    until: float | None = None
    label: tuple[str, str] | None = None
    tool: str | None = None
    metric: str | None = None
    verdict: Outcome | None = None
    """The conversation's worst verdict from `metric`, or else from any metric."""
    outcome: str | None = None
    rated: Literal["good", "bad", "uncaught"] | None = None
    """`uncaught` is bad, and failed by no metric."""
    search: str | None = None
    sample: bool = False


@dataclass(frozen=True)
class Page:
    conversations: list[KeptConversation]
    next: int | None
    """Where the next page starts, if there may be one."""


def page(connection: Connection, wanted: Filter, limit: int | None, start: int = 0) -> Page:
    """The newest first. With a limit, a rare verdict may give a short page that has a next."""
    most_looked_at = limit and max(_MOST_LOOKED_AT, limit)
    newest = keys(connection, wanted, most_looked_at and most_looked_at + 1, start)
    found: list[bytes] = []
    for first in range(0, len(newest), _AT_ONCE):
        some = newest[first : first + _AT_ONCE]
        fitting = _with_the_verdict(connection, wanted, some)
        for place, key in enumerate(some, first):
            is_past_the_page = len(found) == limit and key in fitting
            if limit and (is_past_the_page or place == most_looked_at):
                return Page(load(connection, found, wanted.metrics), start + place)
            if key in fitting:
                found.append(key)
    return Page(load(connection, found, wanted.metrics), None)


def keys(connection: Connection, wanted: Filter, limit: int | None, start: int = 0) -> list[bytes]:
    """The newest first. SQL sees only failures, so any other `verdict` is ignored here."""
    query = sa.select(listed.c.key).where(*_conditions(connection, wanted))
    query = query.order_by(listed.c.time.desc(), listed.c.key)
    return list(connection.scalars(query.offset(start).limit(limit)))


def find(
    connection: Connection, id: str, names: Collection[str], metrics: Collection[str]
) -> tuple[KeptConversation, Turn | None]:
    """Find a conversation by its id or key, or by a turn's id, which returns that turn too."""
    known = [each for name, each in sources.by_name(connection).items() if name in names]
    own = [conversation_key(source.namespace, id) for source in known]
    if re.fullmatch("[0-9a-f]{32}", id):
        own.append(bytes.fromhex(id))
    turns: dict[bytes, bytes] = {}
    if not (found := load(connection, own, metrics)):
        for source in known:
            turns |= exchanges_with_id(connection, source, id)
        found = load(connection, list(set(turns.values()))[:_MOST_NAMED], metrics)
    if not found:
        raise NotFound(
            f"there is no conversation or exchange `{id}`; `evaltap conversations` lists them"
        )
    if len(found) > 1:
        choices = " or ".join(f"{each.key.hex()} on {each.source}" for each in found)
        raise EvaltapError(f"`{id}` could be {choices}; give one of these")
    (conversation,) = found
    # Of a reply and its regenerated one, the later.
    return conversation, next((t for t in reversed(conversation.turns) if t.key in turns), None)


def exchanges_with_id(connection: Connection, source: StoredSource, id: str) -> dict[bytes, bytes]:
    """The conversation of each, by its key. Their ids must be remembered, or their text kept."""
    plain = plain_key(source.namespace, id)
    rows: list[Any] = exchanges.with_plain_keys(connection, source.namespace, {plain})[plain]
    for table in () if rows else (kept_exchanges, tables.audit_labels):
        rows += rows_with(connection, table.c.exchange_id, [id], table.c.source == source.name)
    return {row.key: row.conversation for row in rows}


def load(
    connection: Connection, keys: Sequence[bytes], metrics: Collection[str]
) -> list[KeptConversation]:
    """In the order of `keys`, without conversations that are unknown or have been erased."""
    rows = exchanges.turns_of(connection, keys)
    with_text = {each.key: each for each in shelf_in(connection).each_whole(keys)}
    entries = kept.known(connection, keys)
    ratings = rated.of(connection, keys)
    with_reasons = rows_with(connection, kept_exchanges.c.conversation, keys, columns=["key"])
    reader = _VerdictReader(connection, [row.key for row in with_reasons], metrics)
    found = []
    for key in keys:
        its_rows = {row.key: row for row in rows.get(key, ()) if row.details}
        turns, id = _turns(with_text.get(key), its_rows, reader)
        if not turns:
            continue
        entry = entries.get(key)
        is_whole = all(turn.node for turn in turns)
        found.append(
            KeptConversation(
                key,
                id or turns[0].id,
                is_lone_exchange=not id,
                source=entry.source if entry else _source_of(connection, key, its_rows),
                turns=turns,
                in_sample=bool(entry and entry.day is not None),
                missing=None if is_whole else (entry and entry.missing) or "unkept",
                outcomes=[
                    GivenOutcome(r.name, r.is_bad, r.comment, r.origin) for r in ratings[key]
                ],
            )
        )
    return found


class _VerdictReader:
    """Joins a row's packed verdicts to their reasons, which are stored only beside kept text."""

    def __init__(self, connection: Connection, keys: list[bytes], metrics: Collection[str]) -> None:
        self._metrics = metrics
        self._versions = {row.id: row for row in connection.execute(sa.select(metric_versions))}
        self._with_reasons: dict[bytes, dict[int, Any]] = {}
        for row in rows_with(connection, verdicts.c.key, keys):
            self._with_reasons.setdefault(row.key, {})[row.metric_id] = row

    def of(self, key: bytes, row: ExchangeRow | None) -> list[TurnVerdict]:
        """Each metric's verdict from the latest version that graded the turn."""
        with_reasons = self._with_reasons.get(key, {})
        given: dict[int, Any] = row.grading.verdicts if row else with_reasons
        latest = {}
        for id, verdict in sorted(given.items()):
            metric = self._versions[id]
            reason = with_reasons[id].reason if id in with_reasons else ""
            latest[metric.name] = TurnVerdict(
                metric.name, metric.version, verdict.outcome, verdict.score, reason
            )
        return [latest[name] for name in self._metrics if name in latest]


def _turns(
    conversation: Conversation | None, rows: dict[bytes, ExchangeRow], reader: _VerdictReader
) -> tuple[list[Turn], str | None]:
    """One conversation's turns in order, and its id. A turn may have a text, a row or both."""
    nodes = conversation.by_row() if conversation else {}
    turns, conversation_id, shown = [], None, set[Node]()
    for key in dict.fromkeys([*nodes, *rows]):
        row, node = rows.get(key), nodes.get(key)
        if not (conversation and node and conversation.has_text(node)):
            node = None
        if row:
            details: Any = unpacked_details(row.details or b"")
        elif conversation and node:
            details = conversation.exchange(node)
        else:
            continue
        previous = node and node.parent
        while previous and previous not in shown:
            previous = previous.parent
        if node:
            shown.add(node)
        time = row.time if row else details.timestamp.timestamp()
        verdicts = reader.of(key, row)
        turns.append(
            Turn(key, details.id, time, details.labels, verdicts, conversation, node, previous)
        )
        conversation_id = conversation_id or details.conversation_id
    return sorted(turns, key=lambda turn: turn.time), conversation_id


def _source_of(connection: Connection, key: bytes, rows: dict[bytes, ExchangeRow]) -> str:
    if stored := shelf_in(connection).conversations([key]):
        return stored[key].source
    number = next(iter(rows.values())).number
    its = sa.select(tables.exchanges.c.source_id).where(tables.exchanges.c.number == number)
    return str(
        connection.scalar(sa.select(tables.sources.c.name).where(tables.sources.c.id.in_(its)))
    )


def _conditions(connection: Connection, wanted: Filter) -> Iterator[Any]:
    # With `|| ''` the index of the sample is ruled out, and the one by time gives the order.
    yield (listed.c.source + "").in_(wanted.sources)
    if wanted.since is not None:
        yield listed.c.time >= wanted.since
    if wanted.until is not None:
        yield listed.c.time < wanted.until
    if wanted.sample:
        yield listed.c.day.is_not(None)
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.strpos
    for facet in (
        wanted.label and label_facet(*wanted.label),
        wanted.tool and tool_facet(wanted.tool),
    ):
        if facet:
            yield find(listed.c.facets, f"\n{facet}\n") > 0
    for word in (wanted.search or "").split():
        yield listed.c.key.in_(search.holding(connection, word))
    if wanted.outcome or wanted.rated:
        ratings = tables.rated.c
        has_outcome = sa.exists().where(ratings.conversation == listed.c.key)
        if wanted.outcome:
            has_outcome = has_outcome.where(ratings.name == wanted.outcome)
        if wanted.rated:
            has_outcome = has_outcome.where(ratings.is_bad == (wanted.rated != "good"))
        yield has_outcome
    if wanted.verdict == "fail":
        names = [wanted.metric] if wanted.metric else wanted.metrics
        fails = failures.c.metric.in_(names), failures.c.obsolete.is_not(True)
        its_own = kept_exchanges.c.conversation == listed.c.key
        yield sa.exists().where(its_own, failures.c.key == kept_exchanges.c.key, *fails)


def _with_the_verdict(connection: Connection, wanted: Filter, keys: Sequence[bytes]) -> set[bytes]:
    """Apply the filters that SQL cannot, since a row's verdicts are packed."""
    fitting = set(keys)
    names = metric_names(connection)
    if wanted.rated == "uncaught":
        fitting = {
            key
            for key, ratings in rated.of(connection, keys).items()
            if not is_caught(ratings[0].flags, names, wanted.metrics)
        }
    if wanted.verdict == "fail" or not (wanted.verdict or wanted.metric):
        return fitting
    metrics = [wanted.metric] if wanted.metric else wanted.metrics
    worst = {}
    for key, rows in exchanges.turns_of(connection, fitting).items():
        latest = [
            {names[id]: v.outcome for id, v in sorted(r.grading.verdicts.items())} for r in rows
        ]
        outcomes = {each.get(name) for each in latest for name in metrics}
        worst[key] = next((o for o in ("fail", "error", "pass", "skip") if o in outcomes), None)
    sought = [wanted.verdict] if wanted.verdict else ["pass", "fail"]
    return {key for key, outcome in worst.items() if outcome in sought}
