"""Judges' answers, each under a hash of the judge's version and of all that it was shown."""

from evaltap.verdict import Verdict
from evaltap_service.model import clock
from evaltap_service.model.tasks import verdict_of
from evaltap_service.store.database import Connection, rows_with, upsert, values_among
from evaltap_service.store.tables import judge_cache, kept_exchanges


def find(connection: Connection, question: bytes) -> Verdict | None:
    row = next(rows_with(connection, judge_cache.c.key, [question]), None)
    return None if row is None else verdict_of(("", row.outcome, row.score, row.reason))


def add(connection: Connection, question: bytes, exchange: bytes, verdict: Verdict) -> None:
    """Not if the exchange was erased while the judge thought: the reason may quote it."""
    if not values_among(connection, kept_exchanges.c.key, [exchange]):
        return
    said = {"outcome": verdict.outcome, "score": verdict.score, "reason": verdict.reason}
    row = {"key": question, "exchange": exchange, "kept_from": clock.now(), **said}
    upsert(connection, judge_cache, [row])
