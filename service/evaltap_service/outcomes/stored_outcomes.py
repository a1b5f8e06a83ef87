"""Outcomes as each giver now has them. A change marks their conversations for joining again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.config.sources.outcomes import BadValues
from evaltap_service.conversations import tombstones
from evaltap_service.db.queries import Connection, delete_with, rows_with, update_with, upsert
from evaltap_service.outcomes import links, readings
from evaltap_service.outcomes.good_or_bad import is_bad
from evaltap_service.outcomes.outcome import Outcome
from evaltap_service.outcomes.tables import outcome_values as values
from evaltap_service.record import source_states
from evaltap_service.record.metric_versions import outcome_ids

LOCK = "outcomes"

Slot = tuple[bytes, str]
"""A subject, and the name of an outcome. A giver has one value for each."""


def add(connection: Connection, giver: str, given: Sequence[Outcome]) -> None:
    """The later value wins; on a tie, the one that arrived last."""
    latest = _latest(given)
    subjects = {subject for subject, _ in latest}
    for row in rows_with(connection, values.c.subject, subjects, values.c.giver + "" == giver):
        new = latest.get((row.subject, row.name))
        if new and (new.time < row.time or new == _outcome(row)):
            del latest[row.subject, row.name]
    _put(connection, giver, list(latest.values()))


def replace(connection: Connection, giver: str, given: Sequence[Outcome]) -> None:
    """Make these all that the giver says."""
    latest = _latest(given)
    gone = defaultdict(list)
    for row in rows_with(connection, values.c.giver, [giver]):
        slot = row.subject, row.name
        if not (new := latest.get(slot)):
            gone[row.name].append(row.subject)
            continue
        # An undated row is as old as its value. Or saving its file would undo later corrections.
        if not (new.is_dated or row.is_dated) and new.value == row.value:
            new = latest[slot] = new._replace(time=row.time)
        if new == _outcome(row):
            del latest[slot]
    for name, subjects in gone.items():
        withdraw(connection, subjects, values.c.name + "" == name, values.c.giver + "" == giver)
    _put(connection, giver, list(latest.values()))


def withdraw(connection: Connection, subjects: Iterable[bytes], *which: Any) -> None:
    there = {row.subject for row in rows_with(connection, values.c.subject, subjects, *which)}
    delete_with(connection, values.c.subject, there, *which)
    links.note_new_values(connection, there)


def withdraw_from(connection: Connection, giver: str, subjects: Iterable[bytes]) -> None:
    withdraw(connection, subjects, values.c.giver + "" == giver)


def withdraw_mark(connection: Connection, subject: bytes, name: str, source: str) -> None:
    withdraw(connection, [subject], values.c.name == name, values.c.source.in_(["", source]))


def withdraw_all(connection: Connection, name: str) -> None:
    withdraw(connection, subjects_of_name(connection, name), values.c.name + "" == name)


def judge_again(connection: Connection, origin: str, rule: BadValues, source: str) -> None:
    """Apply a source's present config to what it gave, some of which cannot be read again."""
    its = values.c.origin == origin, values.c.value != ""
    _apply(connection, rule, *its)
    connection.execute(sa.update(values).where(*its).values(source=source))


def settle(connection: Connection, name: str, giver: str, rule: BadValues) -> None:
    """Apply a rule to the values that the giver had given with none."""
    _apply(connection, rule, values.c.name == name, values.c.giver == giver, values.c.is_assumed)


def _apply(connection: Connection, rule: BadValues, *which: Any) -> None:
    by_value = defaultdict(list)
    for row in connection.execute(sa.select(values.c.subject, values.c.value).where(*which)):
        by_value[row.value].append(row.subject)
    for value, subjects in by_value.items():
        with suppress(EvaltapError):  # it keeps the meaning that it had
            judged = {"is_bad": is_bad(value, rule), "is_assumed": not rule.says_what_is_bad}
            update_with(
                connection, values.c.subject, subjects, *which, values.c.value == value, **judged
            )
        links.note_new_values(connection, subjects)


def subjects_of_name(connection: Connection, name: str) -> set[bytes]:
    return set(connection.scalars(sa.select(values.c.subject).where(values.c.name == name)))


def subjects_of_giver(connection: Connection, giver: str) -> set[bytes]:
    return set(connection.scalars(sa.select(values.c.subject).where(values.c.giver == giver)))


def has_matched_any(connection: Connection, giver: str) -> bool:
    matched = sa.select(values.c.subject).where(values.c.giver == giver, values.c.matched)
    return bool(connection.scalar(matched.limit(1)))


def has_any(connection: Connection, name: str) -> bool:
    return bool(
        connection.scalar(sa.select(values.c.subject).where(values.c.name == name).limit(1))
    )


def matches_nothing(connection: Connection, name: str) -> bool:
    matched = sa.select(values.c.subject).where(values.c.name == name, values.c.matched)
    return has_any(connection, name) and not connection.scalar(matched.limit(1))


def has_any_by_a_rule(connection: Connection, name: str) -> bool:
    ruled = values.c.name == name, ~values.c.is_assumed, values.c.value != ""
    return bool(connection.scalar(sa.select(values.c.subject).where(*ruled).limit(1)))


def assumed(connection: Connection, name: str) -> list[Any]:
    """How many `times` each `origin` gave each `value` that was judged with no rule."""
    columns = values.c.origin, values.c.value
    query = sa.select(*columns, sa.func.count().label("times")).group_by(*columns)
    return list(connection.execute(query.where(values.c.name == name, values.c.is_assumed)))


def of_conversations(
    connection: Connection, source: str, keys: Collection[bytes], other_sources: list[str]
) -> tuple[dict[bytes, list[Outcome]], set[tuple[bytes, str]]]:
    """Each conversation's outcomes, the earliest first; and the keys and names that are ambiguous.

    This also notes of each value that it is matched, and whether it is ambiguous.
    """
    linked = links.of_conversations(connection, keys)
    subjects = {link.subject for link in linked}
    ours = values.c.source.in_(["", source])
    rows = list(rows_with(connection, values.c.subject, subjects, ours))
    update_with(connection, values.c.subject, subjects, ours, ~values.c.matched, matched=True)

    shared = links.found_in(connection, {r.subject for r in rows if not r.source}, other_sources)
    by_subject = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.time, row.kept_from)):
        is_ambiguous = row.subject in shared and not row.source
        by_subject[row.subject].append((row, is_ambiguous))
        if is_ambiguous != bool(row.is_ambiguous):
            its = values.c.name == row.name, values.c.giver == row.giver
            flag = is_ambiguous or None
            update_with(connection, values.c.subject, [row.subject], *its, is_ambiguous=flag)
            links.note_new_values(connection, [row.subject], but=source)

    found: dict[bytes, list[Outcome]] = defaultdict(list)
    unclear = set()
    for link in linked:
        for row, is_ambiguous in by_subject[link.subject]:
            if is_ambiguous:
                unclear.add((link.key, row.name))
            else:
                found[link.key].append(_outcome(row))
    return {key: sorted(each, key=lambda o: o.time) for key, each in found.items()}, unclear


def unmatched(connection: Connection) -> dict[str, int]:
    ids = sa.select(sa.func.count(values.c.subject.distinct())).where(
        values.c.matched == sa.false()
    )
    return {
        name: connection.scalar(ids.where(values.c.name == name)) or 0
        for name in outcome_ids(connection)
    }


def ambiguous(connection: Connection) -> list[Any]:
    """For each `origin` and `name`, how many `ids` are in several sources."""
    columns = values.c.origin, values.c.name
    query = sa.select(*columns, sa.func.count(values.c.subject.distinct()).label("ids"))
    return list(
        connection.execute(query.where(values.c.is_ambiguous.is_not(None)).group_by(*columns))
    )


def erase(connection: Connection, ids: Collection[str], keys: Collection[bytes]) -> None:
    """`ids` and `keys` are those of a conversation and its exchanges."""
    forget(connection, keys)
    readings.erase(connection, ids)


def forget(connection: Connection, keys: Collection[bytes]) -> None:
    """Delete what was said of erased conversations. Another source's with the same id is spared."""
    linked = links.of_conversations(connection, keys)
    for link in linked:
        its = values.c.source.in_(["", link.source])
        delete_with(connection, values.c.subject, [link.subject], its)
    links.drop_unlisted(connection, keys)
    links.unlink_forgotten(connection, {link.subject for link in linked})


def _latest(given: Iterable[Outcome]) -> dict[Slot, Outcome]:
    return {(each.subject, each.name): each for each in sorted(given, key=lambda o: o.time)}


def _put(connection: Connection, giver: str, given: list[Outcome]) -> None:
    known = source_states.by_name(connection).values()
    keys = {
        links.key_in(source, each.id, each.is_exchange): each.subject
        for each in given
        for source in known
        if each.source in ("", source.name)
    }
    erased = {keys[key] for key in tombstones.among(connection, keys)}
    given = [each for each in given if each.subject not in erased]
    common = {"giver": giver, "matched": False, "is_ambiguous": None, "kept_from": clock.now()}
    upsert(connection, values, [o._asdict() | {"subject": o.subject, **common} for o in given])
    for source in known:
        links.link(connection, source, given)
    # An exchange's outcome is linked to its conversation too.
    links.note_new_values(connection, {each.subject for each in given if each.is_exchange})


def _outcome(row: Any) -> Outcome:
    return Outcome(*(getattr(row, name) for name in Outcome._fields))
