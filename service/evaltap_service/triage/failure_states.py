"""Promotions and dismissals close failures. Every state and mark is worked out from their log."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, rows_with, update_with
from evaltap_service.triage import decision_log
from evaltap_service.triage.decision_log import STANDS, Decision
from evaltap_service.triage.failures import candidate_state, drop_obsolete
from evaltap_service.triage.inbox import View
from evaltap_service.triage.tables import (
    candidates,
    covered_themes,
    decided,
    decisions,
    failures,
    themes,
)


@dataclass(frozen=True)
class Scope:
    """The failures that an action is about: one candidate's, or one theme's."""

    key: bytes | None = None
    theme: int | None = None
    view: View | None = None
    """Narrows a theme to the failures that a page had in view."""
    grouping: int | None = None
    """Narrows a theme to the failures that had joined it when the page was drawn."""
    sources: Collection[str] | None = None
    """Narrows a theme to the failures of one agent."""

    def conditions(self, connection: Connection) -> list[Any]:
        if not self.theme:
            return [failures.c.key == self.key]
        found = [failures.c.theme == self.theme]
        if view := self.view:
            found += [failures.c.time >= view.since, failures.c.time < view.until]
            found += view.conditions(connection)
        if self.sources:
            found.append(failures.c.source.in_(self.sources))
        if self.grouping is not None:
            found.append(sa.func.coalesce(failures.c.grouping, 0) <= self.grouping)
        return found


def counts(connection: Connection, scope: Scope) -> dict[str, int]:
    """The number of failures in each state."""
    query = sa.select(failures.c.state, sa.func.count()).where(*scope.conditions(connection))
    return dict(connection.execute(query.group_by(failures.c.state)).all())


def counts_under(connection: Connection, decision: int) -> dict[str, int]:
    """The same, of the failures that a decision was about."""
    its = sa.select(decided.c.key, decided.c.metric).where(decided.c.decision == decision)
    query = sa.select(failures.c.state, sa.func.count()).group_by(failures.c.state)
    return dict(
        connection.execute(query.where(sa.tuple_(*failures.c["key", "metric"]).in_(its))).all()
    )


def latest_on(connection: Connection, scope: Scope) -> Decision | None:
    latest = sa.select(sa.func.max(failures.c.decision)).where(*scope.conditions(connection))
    id: int | None = connection.scalar(latest)
    return decision_log.find(connection, id) if id else None


def close(
    connection: Connection, decision: Decision, scope: Scope, states: Collection[str]
) -> None:
    """Put the failures that are in these states under a decision that was just recorded."""
    ours = sa.select(failures.c.key, failures.c.metric, sa.literal(decision.id))
    ours = ours.where(*scope.conditions(connection), failures.c.state.in_(states))
    connection.execute(sa.insert(decided).from_select(["key", "metric", "decision"], ours))
    _work_out_states(connection, decision.id)
    if decision.action != "promoted":
        return
    touched = sa.select(failures.c.theme).where(failures.c.decision == decision.id)
    covered = sa.select(themes.c.id, sa.literal(decision.id), themes.c.back_at)
    covered = covered.where(sa.or_(themes.c.id.in_(touched), themes.c.id == scope.theme))
    insert = sa.insert(covered_themes).from_select(["theme", "decision", "back_at"], covered)
    ids = connection.scalars(insert.returning(covered_themes.c.theme)).all()
    update_with(connection, themes.c.id, ids, back_at=None)
    work_out_cases(connection, ids)


def reopen(connection: Connection, decision: Decision) -> None:
    """After it has been struck out."""
    _work_out_states(connection, decision.id)
    keys = sa.select(decided.c.key).where(decided.c.decision == decision.id)
    obsolete = sa.select(failures.c.key).where(failures.c.key.in_(keys), failures.c.obsolete)
    drop_obsolete(connection, connection.scalars(obsolete).all())
    covered = list(rows_with(connection, covered_themes.c.decision, [decision.id]))
    for row in covered:
        unmarked = themes.c.back_at.is_(None)
        update_with(connection, themes.c.id, [row.theme], unmarked, back_at=row.back_at)
    work_out_cases(connection, [row.theme for row in covered])


def work_out_cases(connection: Connection, ids: Iterable[int]) -> None:
    """A theme's case is that of the latest promotion on it, or on a theme that has joined it."""
    merged = sa.select(themes.c.id, themes.c.merged_into).where(themes.c.merged_into.is_not(None))
    joined: dict[int, int] = dict(connection.execute(merged).all())

    def last_of(id: int) -> int:
        return last_of(joined[id]) if id in joined else id

    for id in set(map(last_of, ids)):
        family = [id, *(each for each in joined if last_of(each) == id)]
        on_it = sa.select(covered_themes.c.decision).where(covered_themes.c.theme.in_(family))
        latest = sa.select(decisions.c.note).where(decisions.c.id.in_(on_it), STANDS)
        case_id = connection.scalar(latest.order_by(decisions.c.id.desc()).limit(1))
        marks = {"case_id": case_id} | ({} if case_id else {"back_at": None})
        update_with(connection, themes.c.id, [id], **marks)


def _work_out_states(connection: Connection, decision: int) -> None:
    """Give each failure under this decision the state of its latest decision that is not undone."""
    its = sa.select(decided.c.key, decided.c.metric).where(decided.c.decision == decision)
    update = sa.update(failures).where(sa.tuple_(failures.c.key, failures.c.metric).in_(its))
    on_it = decided.alias()

    def of_latest(column: Any) -> Any:
        query = sa.select(column).where(on_it.c.decision == decisions.c.id, STANDS)
        query = query.where(on_it.c.key == failures.c.key, on_it.c.metric == failures.c.metric)
        return (
            query.order_by(on_it.c.decision.desc()).limit(1).correlate(failures).scalar_subquery()
        )

    state = sa.func.coalesce(of_latest(decisions.c.action), "open")
    connection.execute(update.values(state=state, decision=of_latest(decisions.c.id)))
    keys = sa.select(decided.c.key).where(decided.c.decision == decision)
    connection.execute(
        sa.update(candidates).where(candidates.c.key.in_(keys)).values(candidate_state())
    )
