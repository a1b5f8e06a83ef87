"""The exchanges that failed or were judged, with the reasons for their verdicts and their text."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from evaltap import jsontext
from evaltap.exchange import Exchange
from evaltap_service.model import clock
from evaltap_service.model.rows import RowVerdict
from evaltap_service.model.tasks import GradedExchange
from evaltap_service.store import failures, judge_queue, judge_spend, search, tables
from evaltap_service.store.database import (
    Connection,
    delete_with,
    rows_with,
    shelf_in,
    update_with,
    upsert,
    values_among,
)
from evaltap_service.store.tables import kept_exchanges
from evaltap_service.store.tables.policies import KeptWithExchange, tables_with


class KeptChanges:
    """What the changes to rows in one transaction mean for the kept exchanges and the inbox."""

    def __init__(self, metric_names: Mapping[int, str]) -> None:
        self._names = metric_names
        self.exchanges: dict[bytes, GradedExchange] = {}
        self._reasons: dict[tuple[bytes, int], tuple[GradedExchange, RowVerdict, str]] = {}
        self._fine: set[tuple[bytes, str]] = set()
        self._described: list[GradedExchange] = []
        self._moved: dict[bytes, bytes] = {}
        self._forgotten: set[bytes] = set()

    @property
    def conversations(self) -> set[bytes]:
        """The conversations that have gained a kept exchange."""
        return {x.conversation for x in self.exchanges.values()} | set(self._moved.values())

    def keep(self, x: GradedExchange) -> None:
        self.exchanges[x.key] = x

    def give_reason(self, x: GradedExchange, metric_id: int, verdict: RowVerdict, why: str) -> None:
        """It is stored only if the exchange is kept."""
        self._reasons[x.key, metric_id] = x, verdict, why

    def withdraw(self, key: bytes, metric_id: int) -> None:
        self._fine.add((key, self._names[metric_id]))

    def describe(self, x: GradedExchange) -> None:
        self._described.append(x)

    def move(self, key: bytes, conversation: bytes) -> None:
        self._moved[key] = conversation

    def forget(self, key: bytes) -> None:
        self._forgotten.add(key)

    def write(self, connection: Connection, source: str) -> None:
        self._follow_the_rows(connection)
        common = {"source": source, "kept_from": clock.now()}
        rows = [
            {"key": x.key, "exchange_id": x.id, "conversation": x.conversation, "time": x.time}
            | {"slices": jsontext.dumps(dict(x.slices)), **x.gist._asdict(), **common}
            for x in self.exchanges.values()
            if x.gist
        ]
        upsert(connection, kept_exchanges, rows, only=["tool", "words"])
        self._write_reasons(connection, source)
        # One that a person has decided on stays, as a record of the decision.
        gone = self._forgotten - values_among(connection, tables.candidates.c.key, self._forgotten)
        delete_with(connection, kept_exchanges.c.key, gone)
        drop_dependents(connection, gone)

    def _follow_the_rows(self, connection: Connection) -> None:
        changed = {*self._moved, *(x.key for x in self._described)}
        kept = values_among(connection, kept_exchanges.c.key, changed)
        kept |= values_among(connection, tables.audit_labels.c.key, changed)
        self._moved = {key: new for key, new in self._moved.items() if key in kept}
        for key, conversation in self._moved.items():
            for table in (kept_exchanges, tables.failures, tables.audit_labels):
                update_with(connection, table.c.key, [key], conversation=conversation)
        for x in (x for x in self._described if x.key in kept):
            update_with(connection, tables.failures.c.key, [x.key], time=x.time)
            for table in (kept_exchanges, tables.candidates):
                update_with(connection, table.c.key, [x.key], time=x.time, exchange_id=x.id)

    def _write_reasons(self, connection: Connection, source: str) -> None:
        others = {key for key, _ in self._reasons} - self.exchanges.keys()
        kept = self.exchanges.keys() | values_among(connection, kept_exchanges.c.key, others)
        reasons, failed, fine = [], [], self._fine
        for (key, id), (x, verdict, reason) in self._reasons.items():
            if key not in kept:
                continue
            said = {"outcome": verdict.outcome, "score": verdict.score, "reason": reason}
            drawn = {"probability": verdict.probability, "base": verdict.base}
            reasons.append({"key": key, "metric_id": id, **said, **drawn})
            if verdict.outcome == "fail":
                failed.append((x, self._names[id], reason, verdict.weight))
                fine.discard((key, self._names[id]))
            elif verdict.outcome != "error" and x.had_a_row:
                fine.add((key, self._names[id]))
        upsert(connection, tables.verdicts, reasons)
        failures.add(connection, source, failed)
        failures.withdraw(connection, fine)


def drop_dependents(connection: Connection, keys: Collection[bytes]) -> None:
    """Delete all that needs these exchanges, which are no longer kept."""
    if not keys:
        return
    for metric, count in judge_queue.waiting_for_texts(connection, keys).items():
        judge_spend.record(connection, metric, clock.now(), judge_spend.Spend(shed=count))
    for table, policy in tables_with(KeptWithExchange):
        delete_with(connection, table.c[policy.column], keys)
    search.drop(connection, keys)


def exchanges_of(connection: Connection, rows: Iterable[Any]) -> dict[bytes, Exchange]:
    """By key, for rows that have a `key` and a `conversation`, as far as their text is held."""
    return shelf_in(connection).exchanges({row.key: row.conversation for row in rows})


def exchange_with(connection: Connection, key: bytes) -> Exchange | None:
    return exchanges_of(connection, rows_with(connection, kept_exchanges.c.key, [key])).get(key)
