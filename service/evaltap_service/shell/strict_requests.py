"""Refuse an API request that has anything unknown, before it acts. A slip must not widen an action."""

from collections.abc import Collection, Iterator
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict

from evaltap.errors import suggest
from evaltap_service.record.metric_versions import metric_names
from evaltap_service.shell.site import Site

_MOST_NAMED = 20


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


async def refuse_the_unknown(request: Request) -> None:
    """For what FastAPI's models cannot see: the query, and a body that no model takes."""
    route, query = request.scope["route"], request.query_params
    known = set(_query_names(route.dependant))
    errors = [
        _error("extra_forbidden", ("query", name), f"Unknown parameter; {_fix(name, known)}")
        if name not in known
        else _error("too_long", ("query", name), "Give it once")
        for name in query
        if name not in known or len(query.getlist(name)) > 1
    ]
    takes_a_body = route.body_field or "requestBody" in (route.openapi_extra or {})
    if not takes_a_body and (await request.body()).strip() not in (b"", b"{}", b"null"):
        errors.append(_error("extra_forbidden", ("body",), "This request takes no body"))
    if "metric" in known and (metric := query.get("metric")):
        errors += await run_in_threadpool(_unknown_metric, request.app.state.site, metric)
    if errors:
        raise RequestValidationError(errors[:_MOST_NAMED])


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for each in dependant.dependencies:
        yield from _query_names(each)


def _unknown_metric(site: Site, name: str) -> list[dict[str, Any]]:
    """A filter on a name that nothing has would give an empty list, which looks like all clear."""
    with site.store.reading() as connection:
        known = {*site.project.metrics, *metric_names(connection).values()}
    complaint = f"There is no such metric; {_fix(name, known)}"
    return [] if name in known else [_error("enum", ("query", "metric"), complaint)]


def _fix(name: str, known: Collection[str]) -> str:
    return suggest(name[:100], known) if known else "this request takes none"


def _error(kind: str, place: tuple[str, ...], message: str) -> dict[str, Any]:
    return {"type": kind, "loc": [part[:100] for part in place], "msg": message}
