"""The outcomes that there are: admit a new one, hold one back, and remove one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from evaltap_service.base.config.sources.outcomes import OutcomeSource
from evaltap_service.conversations import ratings
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.outcomes import links, stored_outcomes
from evaltap_service.outcomes.good_or_bad import doubt_about
from evaltap_service.outcomes.outcome import MOST_NAMES, REVIEW
from evaltap_service.record import faults
from evaltap_service.record.metric_versions import (
    OUTCOME_PREFIX,
    outcome_as_metric,
    outcome_ids,
    register_metrics,
    retire_outcome,
)

TOO_MANY_NAMES = (
    f"there are {MOST_NAMES} outcomes already, which is the limit; "
    "`evaltap outcomes --remove NAME` makes room"
)
_DOUBT = "outcome_unclear"


def admit(store: Store, wanted: Iterable[str], configs: Sequence[OutcomeSource]) -> set[str]:
    """Register names up to the limit, and return those that are. The project's own always fit."""
    own, wanted = _own_names(configs), dict.fromkeys(wanted)
    with store.reading() as connection:
        known = outcome_ids(connection)
    room = max(0, MOST_NAMES - len(known.keys() - own))
    new = [name for name in wanted if name not in known and name not in own][:room]
    new += own & wanted.keys() - known.keys()
    register_metrics(store, list(map(outcome_as_metric, new)))
    return {*known, *new}


def doubts(connection: Connection) -> dict[str, str]:
    """The outcomes that are held back, each with its `Doubt`."""
    notes = {n: faults.notes(connection, OUTCOME_PREFIX + n) for n in outcome_ids(connection)}
    return {name: each[_DOUBT].message for name, each in notes.items() if _DOUBT in each}


def review(connection: Connection, names: Iterable[str], configs: Sequence[OutcomeSource]) -> None:
    """After these outcomes' values have changed: hold each back, or let it count."""
    columns = {each.name: each.fields.get("value", "") for each in configs}
    lists = {each.name for each in configs if each.listed}
    before = doubts(connection)
    for name in names:
        rows = stored_outcomes.assumed(connection, name)
        rows = [row for row in rows if row.origin not in lists]
        counts = sum((Counter({row.value: row.times}) for row in rows), Counter[str]())
        doubt = doubt_about(counts, [name, *(columns.get(row.origin, "") for row in rows)])
        if doubt != before.get(name):
            faults.set_notes(connection, OUTCOME_PREFIX + name, {_DOUBT: doubt})
            links.note_new_values(connection, stored_outcomes.subjects_of_name(connection, name))


def retire_unused(connection: Connection, configs: Sequence[OutcomeSource]) -> None:
    """Forget the names that nothing gives any more, and that no conversation has."""
    for name in outcome_ids(connection).keys() - _own_names(configs):
        if not (stored_outcomes.has_any(connection, name) or ratings.has_any(connection, name)):
            retire(connection, name)


def retire(connection: Connection, name: str) -> None:
    faults.set_notes(connection, OUTCOME_PREFIX + name, {_DOUBT: None})
    ratings.forget_outcome(connection, name)
    retire_outcome(connection, name)


def _own_names(configs: Sequence[OutcomeSource]) -> set[str]:
    return {REVIEW, *(each.name for each in configs)}
