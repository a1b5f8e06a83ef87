"""The lists of themes and of candidates, which the commands, the pages and the API all ask for."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from evaltap.errors import EvaltapError
from evaltap.jsontext import storable
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.ingest.monitor import USUAL_SLICES
from evaltap_service.project import Project
from evaltap_service.record.slices import known_values
from evaltap_service.triage import candidates, case_files, inbox
from evaltap_service.triage.themes.stored_themes import latest_grouping

StateOrAll = Literal["open", "promoted", "dismissed", "all"]


@dataclass
class ThemeQuery:
    """Filters as a person types them. An empty one does not narrow the list."""

    week: str = "0"
    """Weeks before the latest, or `all`."""
    source: str = ""
    metric: str = ""
    label: str = ""
    q: str = ""
    since: int | None = None
    until: int | None = None

    def view(self, connection: Connection, project: Project) -> inbox.View:
        names = project.source_names(self.source)
        period = inbox.week(connection, names, None if self.week == "all" else int(self.week))
        if self.since is not None:
            latest = inbox.week(connection, names, 0).until
            period = replace(period, since=self.since, until=self.until or latest)
        metric, label, words = map(storable, (self.metric, self.label, self.q))
        name, _, value = label.partition("=")
        sliced = {
            *USUAL_SLICES,
            *(each for source in names for each in project.source(source).labels),
        }
        if name and name not in sliced | {each for each, _ in known_values(connection, names)}:
            raise EvaltapError(
                f"failures are not kept by the label `{name}`; add it to the source's `labels`, "
                "or filter Conversations by it"
            )
        return replace(
            period, metric=metric or None, label=(name, value) if name else None, search=words
        )


class ThemeList(NamedTuple):
    themes: list[inbox.Theme]
    total: int
    view: inbox.View
    grouping: int
    """The latest regrouping that the list shows, for an action on it to name."""


def list_themes(
    project: Project,
    store: Store,
    query: ThemeQuery,
    limit: int,
    *,
    open_only: bool = True,
    start: int = 0,
) -> ThemeList:
    """Critical themes first, then by share of traffic. A `limit` of 0 gives all."""
    with store.reading() as connection:
        view = query.view(connection, project)
        themes, total = inbox.ranked(
            connection,
            view,
            project.critical_metrics,
            limit=limit or None,
            open_only=open_only,
            start=start,
        )
        themes = with_cases_that_exist(project, connection, themes)
        return ThemeList(themes, total, view, latest_grouping(connection))


def with_cases_that_exist(
    project: Project, connection: Connection, themes: list[inbox.Theme]
) -> list[inbox.Theme]:
    gone = set[str]()
    with suppress(EvaltapError):  # a slip in a file is a problem, and hides no failure
        gone = case_files.deleted(project, connection, [t.case_id for t in themes if t.case_id])
    return [
        replace(t, case_id=None, marks=[m for m in t.marks if m in ("new", "growing")])
        if t.case_id in gone
        else t
        for t in themes
    ]


@dataclass
class CandidateQuery:
    state: StateOrAll = "open"
    source: str | None = None
    metric: str | None = None
    theme: str | None = None
    q: str | None = None


class CandidateList(NamedTuple):
    candidates: list[candidates.Candidate]
    total: int

    def as_json(self) -> dict[str, object]:
        return {"candidates": [each.as_json() for each in self.candidates], "total": self.total}


def list_candidates(
    project: Project, store: Store, query: CandidateQuery, limit: int
) -> CandidateList:
    """The newest first. A `limit` of 0 gives all."""
    with store.reading() as connection:
        wanted = candidates.Filter(
            project.source_names(query.source),
            None if query.state == "all" else query.state,
            query.metric and storable(query.metric),
            theme=inbox.find(connection, query.theme).id if query.theme else None,
            search=storable(query.q or ""),
        )
        found = candidates.listed(connection, wanted, limit or None)
        return CandidateList(found, candidates.count(connection, wanted))
