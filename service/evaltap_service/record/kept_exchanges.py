"""The exchanges that failed or were judged, with the reasons for their verdicts and their text."""

from collections.abc import Collection, Mapping

from evaltap import jsontext
from evaltap_service.base import clock
from evaltap_service.db.policies import CopiesFromRow, KeepsText, KeptWithExchange, tables_with
from evaltap_service.db.queries import Connection, delete_with, update_with, upsert, values_among
from evaltap_service.record.followers import Failure, followers
from evaltap_service.record.graded import GradedExchange
from evaltap_service.record.rows import RowVerdict
from evaltap_service.record.tables import kept_exchanges, verdicts

LOCK = "triage"
"""Held while kept exchanges are deleted, and by whatever writes about one that must be there."""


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
        """A reason is stored only if its exchange is kept."""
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
        gone = self._forgotten.difference(
            *(follower.still_needs(connection, self._forgotten) for follower in followers())
        )
        delete_with(connection, kept_exchanges.c.key, gone)
        drop_dependents(connection, gone)

    def _follow_the_rows(self, connection: Connection) -> None:
        changed = {*self._moved, *(x.key for x in self._described)}
        kept = set[bytes]()
        for table, _ in tables_with(KeepsText):
            kept |= values_among(connection, table.c.key, changed)
        self._moved = {key: new for key, new in self._moved.items() if key in kept}
        for key, conversation in self._moved.items():
            _update_copies(connection, key, conversation=conversation)
        for x in self._described:
            if x.key in kept:
                _update_copies(connection, x.key, time=x.time, exchange_id=x.id)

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
                failed.append(Failure(x, self._names[id], reason, verdict.weight))
                fine.discard((key, self._names[id]))
            elif verdict.outcome != "error" and x.had_a_row:
                fine.add((key, self._names[id]))
        upsert(connection, verdicts, reasons)
        for follower in followers():
            follower.failures_changed(connection, source, failed, fine)


def _update_copies(connection: Connection, key: bytes, **values: object) -> None:
    for table, policy in tables_with(CopiesFromRow):
        if copied := {name: value for name, value in values.items() if name in policy.columns}:
            update_with(connection, table.c.key, [key], **copied)


def drop_dependents(connection: Connection, keys: Collection[bytes]) -> None:
    """Delete all that needs these exchanges, which are no longer kept."""
    if not keys:
        return
    for follower in followers():
        follower.exchanges_dropped(connection, keys)
    for table, policy in tables_with(KeptWithExchange):
        delete_with(connection, table.c[policy.column], keys)
