"""Put failures into the inbox, and take out those that no longer fail."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from evaltap import jsontext
from evaltap_service.db.queries import Connection, delete_with, rows_with, update_with, upsert
from evaltap_service.record.followers import Failure
from evaltap_service.triage.tables import candidates, decisions, failures

_REGRADED = ("weight", "slices", "reason", "theme", "signature", "obsolete")
_ITS_FAILURES = failures.c.key == candidates.c.key


def add(connection: Connection, source: str, failed: Sequence[Failure]) -> None:
    """Earlier decisions on the same failures are kept."""
    stored = rows_with(connection, failures.c.key, {x.key for x, *_ in failed})
    earlier = {(row.key, row.metric): row for row in stored}
    opened, rows, unchanged = {}, [], []
    for x, metric, reason, weight in failed:
        common = {"key": x.key, "source": source, "time": x.time, "state": "open"}
        row = common | {
            "metric": metric,
            "conversation": x.conversation,
            "weight": weight,
            "slices": jsontext.dumps(dict(x.slices)),
            "reason": reason[:400],
            **dict.fromkeys(("theme", "signature", "obsolete")),  # a new reason is grouped anew
        }
        old = earlier.get((x.key, metric))
        if old and (old.state != "open" or old.reason == row["reason"]):
            unchanged.append(row)
        else:
            rows.append(row)
            opened[x.key] = common | {"exchange_id": x.id, "note": None}
    # Never the state, which a person may have changed since it was read.
    upsert(connection, failures, rows, only=_REGRADED)
    upsert(connection, failures, unchanged, only=["weight", "obsolete"])
    upsert(connection, candidates, list(opened.values()), only=["state", "note"])


def withdraw(connection: Connection, fine: Collection[tuple[bytes, str]]) -> None:
    """`fine` holds (exchange key, name of a metric that it no longer fails)."""
    for metric in {metric for _, metric in fine}:
        keys = [key for key, name in fine if name == metric]
        update_with(connection, failures.c.key, keys, failures.c.metric == metric, obsolete=True)
    drop_obsolete(connection, {key for key, _ in fine})


def drop_obsolete(connection: Connection, keys: Collection[bytes]) -> None:
    """Delete only open failures. One that someone decided on stays, as a record of the decision."""
    delete_with(connection, failures.c.key, keys, failures.c.obsolete, failures.c.state == "open")
    delete_with(connection, candidates.c.key, keys, ~sa.exists().where(_ITS_FAILURES))
    update_with(connection, candidates.c.key, keys, **candidate_state())


def candidate_state() -> dict[str, Any]:
    """Open while any of its failures is, and otherwise as the latest decision on them has it."""
    is_open = sa.exists().where(_ITS_FAILURES, failures.c.state == "open").correlate(candidates)

    def of_latest_decision(column: Any) -> Any:
        query = sa.select(column).where(_ITS_FAILURES, failures.c.decision == decisions.c.id)
        return (
            query.order_by(decisions.c.id.desc()).limit(1).correlate(candidates).scalar_subquery()
        )

    return {
        "state": sa.case((is_open, "open"), else_=of_latest_decision(decisions.c.action)),
        "note": sa.case((is_open, None), else_=of_latest_decision(decisions.c.note)),
    }
