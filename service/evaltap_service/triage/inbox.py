"""Read themes: ranked for a week, and one at a time with their members."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.errors import NotFound
from evaltap_service.db.queries import Connection, rows_with
from evaltap_service.record.rates import traffic
from evaltap_service.record.tables import kept_exchanges, sources
from evaltap_service.triage import search
from evaltap_service.triage.candidates import has_label, short_id
from evaltap_service.triage.tables import failures, themes
from evaltap_service.triage.theme_titles import title_of

WEEK = 7 * 86400
_RECENT = 30

Mark = Literal["new", "growing", "covered", "back again"]


@dataclass(frozen=True)
class View:
    """The part of the failures that someone is looking at."""

    since: float
    until: float
    sources: Collection[str]
    metric: str | None = None
    label: tuple[str, str] | None = None
    search: str | None = None

    def conditions(self, connection: Connection) -> Iterator[Any]:
        """All but those on the time and the metric."""
        yield failures.c.source.in_(self.sources)
        if self.label:
            yield has_label(connection, self.label)
        yield from search.failure_conditions(connection, self.search)


@dataclass(frozen=True)
class Theme:
    id: str
    metric: str
    title: str
    tool: str
    example: str
    """The id of a typical candidate, among those in view."""
    critical: bool
    failures: int
    open: int
    share: float
    """The share of the period's exchanges that fail in this way."""
    estimated: bool
    """Whether that share is scaled up from a sample."""
    marks: list[Mark]
    case_id: str | None


def week(connection: Connection, names: Collection[str], weeks_back: int | None) -> View:
    """A week of these sources, counting back from the newest exchange. None is all time."""
    query = sa.select(sa.func.max(sources.c.newest_exchange)).where(sources.c.name.in_(names))
    end = ((connection.scalar(query) or clock.now()) // HOUR + 1) * HOUR
    if weeks_back is None:
        return View(0, end, names)
    return View(end - (weeks_back + 1) * WEEK, end - weeks_back * WEEK, names)


def ungrouped_count(connection: Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(failures.c.theme.is_(None))) or 0


def ranked(
    connection: Connection,
    view: View,
    critical: Collection[str],
    *,
    limit: int | None,
    open_only: bool = True,
    only: int | None = None,
    start: int = 0,
) -> tuple[list[Theme], int]:
    """Critical themes first, then by share of traffic; and how many there are in all."""
    before = view.since - (view.until - view.since)
    now = _totals(connection, view, before, only)
    rows = [
        row
        for row in rows_with(connection, themes.c.id, now)
        if view.metric in (None, row.metric) and (now[row.id].open or not open_only)
    ]
    rows.sort(key=lambda row: (row.metric not in critical, -now[row.id].weight, row.id))
    exchanges = traffic(connection, view.sources, view.since, view.until).estimate or 1
    exchanges_before = traffic(connection, view.sources, before, view.since).estimate
    found = []
    for row in rows[start:][:limit]:
        total = now[row.id]
        typical = _typical(connection, row)
        marks = list[Mark]()
        if row.case_id:
            marks.append("back again" if row.back_at and row.back_at >= view.since else "covered")
        if row.first_seen >= view.since > 0:
            marks.append("new")
        elif exchanges_before:
            # In verdicts rather than weights, since those are what chance acts on.
            share_before = (total.weight_before or 0) / exchanges_before
            expected = share_before * exchanges * total.size / total.weight
            if total.size > max(1.5 * expected, expected + 3 * math.sqrt(expected + 1)):
                marks.append("growing")
        title = row.title or title_of(connection, typical)
        share = min(1.0, total.weight / exchanges)
        example = _example(connection, typical, view)
        # Under a search, another turn would not be the one that was found.
        key = example.key if view.search else _first_of_its_conversation(connection, example)
        named = f"t{row.id}", row.metric, title, typical.tool, short_id(bytes(key))
        figures = total.size, total.open, share, total.weight > total.size
        found.append(Theme(*named, row.metric in critical, *figures, marks, row.case_id))
    return found, len(rows)


def find(connection: Connection, wanted: str) -> Any:
    """Find a theme by an id such as `t12`, following any merges."""
    number = wanted.removeprefix("t")
    numbers = [int(number)] if number.isdecimal() and len(number) < 10 else []
    theme = next(iter(rows_with(connection, themes.c.id, numbers)), None)
    if theme is not None:
        return find(connection, f"t{theme.merged_into}") if theme.merged_into else theme
    raise NotFound(f"there is no theme `{wanted}`; `evaltap themes` lists them")


def as_seen(
    connection: Connection, theme: int, view: View, critical: Collection[str] = ()
) -> tuple[Theme, View]:
    """The theme in this view, or else over all time, so that links in old digests still work."""
    for each in (view, week(connection, view.sources, None)):
        if found := ranked(connection, each, critical, limit=1, open_only=False, only=theme)[0]:
            return found[0], each
    raise NotFound(f"the exchanges of the theme t{theme} have expired or been erased")


def themes_of(connection: Connection, key: bytes) -> dict[str, str]:
    """The ids of a candidate's themes, by metric."""
    rows = rows_with(connection, failures.c.key, [key])
    return {row.metric: f"t{row.theme}" for row in rows if row.theme}


def members(
    connection: Connection, theme: int, view: View, limit: int, start: int = 0
) -> list[Any]:
    """The newest first."""
    query = sa.select(failures).where(failures.c.theme == theme, *view.conditions(connection))
    query = query.where(failures.c.time >= view.since, failures.c.time < view.until)
    query = query.order_by(failures.c.time.desc(), failures.c.key)
    return list(connection.execute(query.offset(start).limit(limit)))


def kinds(connection: Connection, theme: int, limit: int) -> list[Any]:
    """The commonest signatures in it, each with its `size`, and a `reason`, `tool` and `words`."""
    columns = failures.c
    size = sa.func.count().label("size")
    shown = (sa.func.min(columns[name]).label(name) for name in ("reason", "tool", "words"))
    query = sa.select(columns.signature, size, *shown).where(columns.theme == theme)
    query = query.group_by(columns.signature).order_by(size.desc(), columns.signature)
    return list(connection.execute(query.limit(limit)))


def _totals(connection: Connection, view: View, before: float, only: int | None) -> dict[int, Any]:
    """Totals for each theme that fails in the view, with its weight in the period from `before`."""
    columns = failures.c
    theme = failures.c.theme.self_group()
    if (view.label or view.search) and not only:
        # These are not in the index. Adding 0 rules it out: the rows are quicker read in order.
        theme = columns.theme + sa.literal_column("0")
    within = columns.time >= view.since
    query = sa.select(
        theme.label("theme"),
        sa.func.count().filter(within).label("size"),
        sa.func.count().filter(within, columns.state == "open").label("open"),
        sa.func.sum(columns.weight).filter(within).label("weight"),
        sa.func.sum(columns.weight).filter(~within).label("weight_before"),
    )
    which = themes.c.id == only if only else themes.c.last_seen >= view.since
    query = query.where(theme.in_(sa.select(themes.c.id).where(which)))
    query = query.where(columns.time >= before, columns.time < view.until)
    rows = connection.execute(query.where(*view.conditions(connection)).group_by(theme))
    return {row.theme: row for row in rows if row.size}


def _typical(connection: Connection, theme: Any) -> Any:
    """The member that was most typical when the theme began, or once that is gone the newest."""
    typical = sa.select(failures).where(
        failures.c.key == theme.example,
        failures.c.metric == theme.metric,
        failures.c.theme == theme.id,
    )
    newest = (
        sa.select(failures).where(failures.c.theme == theme.id).order_by(failures.c.time.desc())
    )
    if found := connection.execute(typical).first() or connection.execute(newest.limit(1)).first():
        return found
    raise NotFound(f"the exchanges of the theme t{theme.id} have expired or been erased")


def _example(connection: Connection, typical: Any, view: View) -> Any:
    """An open member that is in view, where there is one: the typical one, or else a recent one."""
    columns = failures.c
    members = sa.select(failures).where(columns.theme == typical.theme)
    in_view = members.where(columns.time >= view.since, columns.time < view.until)
    in_view = in_view.where(*view.conditions(connection))
    for query in (in_view.where(columns.state == "open"), in_view):
        itself = query.where(columns.key == typical.key, columns.metric == typical.metric)
        recent = query.order_by(columns.time.desc()).limit(_RECENT)
        if rows := connection.execute(itself).all() or connection.execute(recent).all():
            return max(rows, key=lambda row: row.signature == typical.signature)
    return typical


def _first_of_its_conversation(connection: Connection, member: Any) -> bytes:
    """The key of the first failure of that theme there: later ones follow from it."""
    siblings = sa.select(kept_exchanges.c.key).where(
        kept_exchanges.c.conversation == member.conversation
    )
    query = sa.select(failures).where(failures.c.key.in_(siblings)).order_by(failures.c.time)
    rows = connection.execute(query).all()
    return next(
        bytes(row.key) for row in rows if (row.theme, row.state) == (member.theme, member.state)
    )
