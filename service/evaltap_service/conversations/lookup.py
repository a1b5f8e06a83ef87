"""Find conversations, and put each together from its rows, its text and its outcomes."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap.exchange import Exchange
from evaltap_service.base.errors import NotFound
from evaltap_service.conversations import kept_conversations
from evaltap_service.conversations import ratings as conversations_ratings
from evaltap_service.conversations.histories import Conversation
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.conversations.transcript import (
    GivenOutcome,
    KeptConversation,
    Turn,
    TurnVerdict,
)
from evaltap_service.conversations.turn_tree import Node
from evaltap_service.db.policies import KeepsText, tables_with
from evaltap_service.db.queries import Connection, rows_with
from evaltap_service.record import exchanges, source_states
from evaltap_service.record import tables as record_tables
from evaltap_service.record.keys import conversation_key, plain_key
from evaltap_service.record.rows import ExchangeRow, unpacked_details
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import kept_exchanges, metric_versions, sources, verdicts

_MOST_NAMED = 5


def find(
    connection: Connection, id: str, names: Collection[str], metrics: Collection[str]
) -> tuple[KeptConversation, Turn | None]:
    """Find a conversation by its id or key, or by a turn's id, which returns that turn too."""
    known = [each for name, each in source_states.by_name(connection).items() if name in names]
    own = [conversation_key(source.namespace, id) for source in known]
    if re.fullmatch("[0-9a-f]{32}", id):
        own.append(bytes.fromhex(id))
    turns: dict[bytes, bytes] = {}
    if not (found := load(connection, own, metrics)):
        for source in known:
            turns |= exchanges_with_id(connection, source, id)
        turns = turns or _candidates_with_id(connection, id, names)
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


def _candidates_with_id(
    connection: Connection, id: str, sources: Collection[str]
) -> dict[bytes, bytes]:
    """A candidate's id is the start of its exchange's key."""
    if not re.fullmatch("[0-9a-f]{12}", id):
        return {}
    start, kept = bytes.fromhex(id), kept_exchanges.c
    its_own = kept.key.between(start, start + b"\xff" * 16), kept.source.in_(sources)
    return dict(connection.execute(sa.select(kept.key, kept.conversation).where(*its_own)).all())


def exchanges_with_id(connection: Connection, source: StoredSource, id: str) -> dict[bytes, bytes]:
    """The conversation of each, by its key. Their ids must be remembered, or their text kept."""
    plain = plain_key(source.namespace, id)
    rows: list[Any] = exchanges.with_plain_keys(connection, source.namespace, {plain})[plain]
    if not rows:
        for table, _ in tables_with(KeepsText):
            rows += rows_with(connection, table.c.exchange_id, [id], table.c.source == source.name)
    return {row.key: row.conversation for row in rows}


def load(
    connection: Connection, keys: Sequence[bytes], metrics: Collection[str]
) -> list[KeptConversation]:
    """In the order of `keys`, without conversations that are unknown or have been erased."""
    rows = exchanges.turns_of(connection, keys)
    with_text = {each.key: each for each in shelf_in(connection).each_whole(keys)}
    entries = kept_conversations.known(connection, keys)
    ratings = conversations_ratings.by_conversation(connection, keys)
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

    def suspicions(self, row: ExchangeRow | None) -> list[str]:
        names = (self._versions[id].name for id in (row.grading.unjudged_suspicions if row else ()))
        return [name for name in names if name in self._metrics]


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
        about = key, details.id, time, details.labels, verdicts
        turns.append(Turn(*about, conversation, node, previous, reader.suspicions(row)))
        conversation_id = conversation_id or details.conversation_id
    return sorted(turns, key=lambda turn: turn.time), conversation_id


def _source_of(connection: Connection, key: bytes, rows: dict[bytes, ExchangeRow]) -> str:
    if stored := shelf_in(connection).conversations([key]):
        return stored[key].source
    number = next(iter(rows.values())).number
    its = sa.select(record_tables.exchanges.c.source_id).where(
        record_tables.exchanges.c.number == number
    )
    return str(connection.scalar(sa.select(sources.c.name).where(sources.c.id.in_(its))))


def exchanges_of(connection: Connection, rows: Iterable[Any]) -> dict[bytes, Exchange]:
    """By key, for rows that have a `key` and a `conversation`, as far as their text is held."""
    return shelf_in(connection).exchanges({row.key: row.conversation for row in rows})


def exchange_with(connection: Connection, key: bytes) -> Exchange | None:
    return exchanges_of(connection, rows_with(connection, kept_exchanges.c.key, [key])).get(key)
