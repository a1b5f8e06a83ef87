"""The query parameters of the inbox and the API: which failures to list, and which a page showed."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query

from evaltap_service.base.errors import ReadOnlyStore
from evaltap_service.shell.site import RequestContext
from evaltap_service.triage import inbox, search
from evaltap_service.triage.actions import Seen
from evaltap_service.triage.lists import ThemeQuery
from evaltap_service.triage.search import index_some_candidates


@dataclass
class _Filters(ThemeQuery):
    week: Annotated[
        str, Query(pattern=r"^([0-9]{1,3}|all)$", description="Weeks before the latest, or `all`.")
    ] = "0"
    source: str = ""
    metric: str = ""
    label: Annotated[str, Query(description="As `name=value`.")] = ""
    q: Annotated[
        str, Query(max_length=200, description="Words anywhere in the exchange or the reason.")
    ] = ""
    since: Annotated[
        int | None, Query(ge=0, le=2**36, description="In epoch seconds; in place of `week`.")
    ] = None
    until: Annotated[int | None, Query(ge=0, le=2**36, description="With `since`.")] = None


@dataclass
class _Shown:
    week: Annotated[str | None, Query(pattern=r"^([0-9]{1,3}|all)$")] = None
    source: str = ""
    metric: Annotated[str, Query(description="As in the list; a theme has only one.")] = ""
    label: str = ""
    q: Annotated[str, Query(max_length=200)] = ""
    since: Annotated[int | None, Query(ge=0, le=2**36)] = None
    until: Annotated[int | None, Query(ge=0, le=2**36)] = None
    grouping: Annotated[
        int | None, Query(ge=0, lt=2**31, description="From the list: later arrivals stay open.")
    ] = None
    open: Annotated[
        int | None, Query(ge=0, description="Answer 409 unless so many are open in that view.")
    ] = None

    def seen(self, context: RequestContext) -> Seen:
        """With the filters of the list of themes, and its defaults. With none, it is the whole theme."""
        is_from_a_list = self.open is not None or self.grouping is not None
        if not (is_from_a_list or self.week or self.source or self.label or self.q) and (
            self.since is None
        ):
            return Seen()
        week = self.week or ("0" if is_from_a_list else "all")
        filters = _Filters(week, self.source, "", self.label, self.q, self.since, self.until)
        with context.store.reading() as connection:
            return Seen(filters.view(connection, context.project), self.grouping, self.open)


def shown_in(view: inbox.View, source: str, grouping: int) -> dict[str, object]:
    """The query with which an action names what its page showed."""
    return {
        "since": int(view.since),
        "until": int(view.until),
        "source": source,
        "label": "=".join(view.label or ()),
        "q": view.search,
        "grouping": grouping,
    }


def catch_up_for(query: str, context: RequestContext) -> int:
    """Index the latest failures if there is a query. Returns how many it still cannot search."""
    if not query.strip():
        return 0
    with suppress(ReadOnlyStore):
        if not index_some_candidates(context.store):
            return 0
    with context.store.reading() as connection:
        return search.unindexed_count(connection)


Filters = Annotated[_Filters, Depends()]
Shown = Annotated[_Shown, Depends()]
Start = Annotated[int, Query(ge=0, le=10**7, description="How many rows to pass over.")]
