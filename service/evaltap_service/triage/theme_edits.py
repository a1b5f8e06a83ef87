"""A person's changes to the themes, each an entry in the log of decisions."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap_service.base.errors import Changed
from evaltap_service.db.queries import Connection, insert_new, rows_with, update_with
from evaltap_service.triage import decision_log
from evaltap_service.triage.decision_log import STANDS, Decision
from evaltap_service.triage.failure_states import work_out_cases
from evaltap_service.triage.tables import cases, covered_themes, decisions, failures, moves, themes
from evaltap_service.triage.themes.stored_themes import next_grouping


def rename(connection: Connection, who: str, theme: int, title: str) -> Decision:
    decision = decision_log.record(connection, who, "renamed", f"t{theme}", title)
    _work_out_title(connection, theme)
    return decision


def merge(connection: Connection, who: str, theme: Any, into: Any) -> Decision:
    sizes = _sizes(connection, theme.id)
    decision = decision_log.record(
        connection, who, "merged", f"t{theme.id}", f"t{into.id}", sum(sizes.values())
    )
    _move(connection, decision, sizes, theme.id, into.id)
    _join(connection, theme.id, into.id)
    seen = {
        "first_seen": min(theme.first_seen, into.first_seen),
        "last_seen": max(theme.last_seen, into.last_seen),
    }
    update_with(connection, themes.c.id, [into.id], **seen)
    return decision


def split(connection: Connection, who: str, theme: Any, signatures: Collection[bytes]) -> Decision:
    sizes = _sizes(connection, theme.id)
    if not sizes.keys() >= set(signatures):
        raise Changed(f"some of these are no longer in t{theme.id}; look at it again")
    if sizes.keys() == set(signatures):
        raise EvaltapError(
            f"that would move all of t{theme.id}, since failures that differ only in values "
            "stay together; promote or dismiss its candidates one by one instead"
        )
    moving = failures.c.theme == theme.id, failures.c.signature.in_(signatures)
    span = sa.select(sa.func.min(failures.c.time), sa.func.max(failures.c.time)).where(*moving)
    first, last = connection.execute(span).one()
    example = connection.scalar(sa.select(failures.c.key).where(*moving).limit(1))
    row = {"metric": theme.metric, "example": example, "first_seen": first, "last_seen": last}
    new = connection.execute(sa.insert(themes).returning(themes.c.id), row).scalar_one()
    count = sum(sizes[signature] for signature in set(signatures))
    decision = decision_log.record(connection, who, "split", f"t{theme.id}", f"t{new}", count)
    _move(connection, decision, signatures, theme.id, new)
    # A case goes with the exchange that it was made from.
    moved = sa.select(failures.c.key).where(failures.c.theme == new)
    its_cases = sa.select(cases.c.id).where(cases.c.key.in_(moved))
    promotions = sa.select(decisions.c.id).where(decisions.c.note.in_(its_cases))
    theirs = covered_themes.c.decision.in_(promotions)
    update_with(connection, covered_themes.c.theme, [theme.id], theirs, theme=new)
    work_out_cases(connection, [theme.id, new])
    return decision


def take_back(connection: Connection, decision: Decision) -> None:
    """After it has been struck out."""
    theme = int(decision.subject[1:])
    if decision.action == "renamed":
        return _work_out_title(connection, theme)
    other = int((decision.note or "")[1:])
    names = decision.subject, decision.note
    since = sa.select(sa.func.max(decisions.c.id)).where(
        decisions.c.id > decision.id,
        decisions.c.action.in_(("merged", "split")),
        sa.or_(decisions.c.subject.in_(names), decisions.c.note.in_(names)),
        STANDS,
    )
    if later := connection.scalar(since):
        raise EvaltapError(f"decision {later} has changed these themes since; undo that first")
    if decision.action == "split":
        _reassign(connection, theme, failures.c.theme == other)
        return _join(connection, other, theme)
    its_kinds = sa.select(moves.c.signature).where(moves.c.decision == decision.id)
    _reassign(connection, theme, failures.c.theme == other, failures.c.signature.in_(its_kinds))
    update_with(connection, themes.c.id, [theme], merged_into=None)
    newest = sa.select(sa.func.max(failures.c.time)).where(failures.c.theme == theme)
    last_seen = sa.func.coalesce(newest.scalar_subquery(), themes.c.last_seen)
    update_with(connection, themes.c.id, [theme], last_seen=last_seen)
    return work_out_cases(connection, [theme, other])


def signatures_of(connection: Connection, keys: Collection[bytes], theme: int) -> set[bytes]:
    rows = rows_with(connection, failures.c.key, keys, failures.c.theme == theme)
    return {row.signature for row in rows}


def _sizes(connection: Connection, theme: int) -> dict[bytes, int]:
    query = sa.select(failures.c.signature, sa.func.count()).where(failures.c.theme == theme)
    return dict(connection.execute(query.group_by(failures.c.signature)).all())


def _move(
    connection: Connection, decision: Decision, signatures: Collection[bytes], old: int, new: int
) -> None:
    common = {"decision": decision.id, "from_theme": old, "to_theme": new}
    insert_new(connection, moves, [{"signature": each, **common} for each in signatures])
    moved = sa.select(moves.c.signature).where(moves.c.decision == decision.id)
    _reassign(connection, new, failures.c.theme == old, failures.c.signature.in_(moved))


def _reassign(connection: Connection, theme: int, *which: Any) -> None:
    values = {"theme": theme, "grouping": next_grouping(connection)}
    connection.execute(sa.update(failures).where(*which).values(values))


def _join(connection: Connection, theme: int, into: int) -> None:
    update_with(connection, themes.c.id, [theme], merged_into=into)
    work_out_cases(connection, [into])


def _work_out_title(connection: Connection, theme: int) -> None:
    renamings = decisions.c.action == "renamed", decisions.c.subject == f"t{theme}", STANDS
    latest = sa.select(decisions.c.note).where(*renamings).order_by(decisions.c.id.desc())
    update_with(connection, themes.c.id, [theme], title=connection.scalar(latest.limit(1)))
