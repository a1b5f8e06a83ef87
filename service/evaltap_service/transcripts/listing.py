"""List kept conversations by filters. The command, the page and the API all ask here."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import sqlalchemy as sa

from evaltap.errors import EvaltapError, suggest
from evaltap.jsontext import storable
from evaltap.verdict import Outcome
from evaltap_service.base.config.times import epoch_of
from evaltap_service.conversations import lookup, ratings, search
from evaltap_service.conversations.daily_sample import SUSPECT_FACET, label_facet, tool_facet
from evaltap_service.conversations.lookup import load
from evaltap_service.conversations.ratings import is_caught
from evaltap_service.conversations.tables import kept_conversations as listed
from evaltap_service.conversations.tables import rated
from evaltap_service.conversations.transcript import KeptConversation
from evaltap_service.db.queries import Connection, contains
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record import exchanges
from evaltap_service.record.metric_versions import metric_names, outcome_ids
from evaltap_service.record.tables import kept_exchanges
from evaltap_service.triage.tables import failures

_AT_ONCE = 200


_MOST_LOOKED_AT = 2000


@dataclass(frozen=True)
class Query:
    """Filters as a person types them. An empty one does not narrow the list."""

    source: str = ""
    since: str = ""
    until: str = ""
    label: str = ""
    tool: str = ""
    metric: str = ""
    verdict: Outcome | Literal[""] = ""
    outcome: str = ""
    rated: Literal["good", "bad", "uncaught", ""] = ""
    q: str = ""
    sample: bool = False
    suspects: bool = False

    def given(self) -> dict[str, object]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name))}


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
    suspects: bool = False
    """With a turn that a screen suspects and its judge has not graded: that of `metric`, or any."""


@dataclass(frozen=True)
class Page:
    conversations: list[KeptConversation]
    next: int | None
    """Where the next page starts, if there may be one."""
    total: int | None = None
    """None where only reading each conversation's verdicts could tell."""


def list_conversations(
    project: Project, store: Store, query: Query, limit: int | None, start: int = 0
) -> Page:
    name, equals, value = storable(query.label).partition("=")
    if query.label and not equals:
        raise EvaltapError(f"write the label as name=value, not `{query.label}`")
    with store.reading() as connection:
        for kind, asked, known in (
            ("metric", query.metric, project.metrics),
            ("outcome", query.outcome, outcome_ids(connection)),
        ):
            if asked and asked not in known:
                raise EvaltapError(f"there is no {kind} `{asked}`; {suggest(asked, known)}")
        wanted = Filter(
            sources=project.source_names(query.source),
            metrics=list(project.metrics),
            since=epoch_of(query.since),
            until=epoch_of(query.until),
            label=(name, value) if name else None,
            tool=storable(query.tool),
            metric=query.metric or None,
            verdict=query.verdict or None,
            outcome=query.outcome or None,
            rated=query.rated or None,
            search=storable(query.q),
            sample=query.sample,
            suspects=query.suspects,
        )
        found = page(connection, wanted, limit, start)
        if query.given().keys() <= {"q", "source"} and not found.conversations and not start:
            # One that was not kept has no words to search, but is known by its id.
            with suppress(EvaltapError):
                named = lookup.find(connection, wanted.search or "", wanted.sources, wanted.metrics)
                return Page([named[0]], None, 1)
        return replace(found, total=_total(connection, wanted))


def _total(connection: Connection, wanted: Filter) -> int | None:
    if (
        wanted.suspects
        or wanted.rated == "uncaught"
        or (wanted.verdict != "fail" and (wanted.verdict or wanted.metric))
    ):
        return None
    counted = sa.select(sa.func.count()).select_from(listed)
    return connection.scalar(counted.where(*_conditions(connection, wanted)))


def page(connection: Connection, wanted: Filter, limit: int | None, start: int = 0) -> Page:
    """The newest first. With a limit, a rare verdict may give a short page that has a next."""
    most_looked_at = limit and max(_MOST_LOOKED_AT, limit)
    newest = listed_keys(connection, wanted, most_looked_at and most_looked_at + 1, start)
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


def listed_keys(
    connection: Connection, wanted: Filter, limit: int | None, start: int = 0
) -> list[bytes]:
    """The newest first. SQL sees only failures, so any other `verdict` is ignored here."""
    query = sa.select(listed.c.key).where(*_conditions(connection, wanted))
    query = query.order_by(listed.c.time.desc(), listed.c.key)
    return list(connection.scalars(query.offset(start).limit(limit)))


def _conditions(connection: Connection, wanted: Filter) -> Iterator[Any]:
    # With `|| ''` the index of the sample is ruled out, and the one by time gives the order.
    yield (listed.c.source + "").in_(wanted.sources)
    if wanted.since is not None:
        yield listed.c.time >= wanted.since
    if wanted.until is not None:
        yield listed.c.time < wanted.until
    if wanted.sample:
        yield listed.c.day.is_not(None)
    for facet in (
        wanted.label and label_facet(*wanted.label),
        wanted.tool and tool_facet(wanted.tool),
        wanted.suspects and SUSPECT_FACET,
    ):
        if facet:
            yield contains(connection, listed.c.facets, f"\n{facet}\n")
    for word in (wanted.search or "").split():
        yield listed.c.key.in_(search.keys_with_word(connection, word))
    if wanted.outcome or wanted.rated:
        has_outcome = sa.exists().where(rated.c.conversation == listed.c.key)
        if wanted.outcome:
            has_outcome = has_outcome.where(rated.c.name == wanted.outcome)
        if wanted.rated:
            has_outcome = has_outcome.where(rated.c.is_bad == (wanted.rated != "good"))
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
            for key, outcomes in ratings.by_conversation(connection, keys).items()
            if not is_caught(outcomes[0].flags, names, wanted.metrics)
        }
    metrics = [wanted.metric] if wanted.metric else wanted.metrics
    if wanted.suspects:
        fitting = {
            key
            for key, rows in exchanges.turns_of(connection, fitting).items()
            if any(names[id] in metrics for row in rows for id in row.grading.unjudged_suspicions)
        }
    if wanted.verdict == "fail" or not (wanted.verdict or (wanted.metric and not wanted.suspects)):
        return fitting
    worst = {}
    for key, rows in exchanges.turns_of(connection, fitting).items():
        latest = [
            {names[id]: v.outcome for id, v in sorted(r.grading.verdicts.items())} for r in rows
        ]
        outcomes = {each.get(name) for each in latest for name in metrics}
        worst[key] = next((o for o in ("fail", "error", "pass", "skip") if o in outcomes), None)
    sought = [wanted.verdict] if wanted.verdict else ["pass", "fail"]
    return {key for key, outcome in worst.items() if outcome in sought}
