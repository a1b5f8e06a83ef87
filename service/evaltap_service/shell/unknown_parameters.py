"""Name what an API request sent that its route does not know. The request is still carried out.

What a route knows is read from the OpenAPI description, so a new route needs nothing of its own.
"""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from itertools import chain, islice
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.routing import compile_path

from evaltap.errors import dotted, suggest
from evaltap_service.base.wording import one_line
from evaltap_service.project import Project
from evaltap_service.shell.site import path_of

HEADER = "Evaltap-Warning"
_MOST_NAMED = 20
_LONGEST_HEADER = 2000
"""Proxies refuse an answer whose headers are a few kilobytes long."""

Schema = dict[str, Any]
Place = tuple[str | int, ...]


async def answer_with_warnings(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    body = await request.body()
    response = await answer(request)
    if not (body or request.query_params):
        return response
    if not (warnings := await run_in_threadpool(_warnings, request, body)):
        return response
    response.headers[HEADER] = json.dumps(" | ".join(warnings))[1:-1][:_LONGEST_HEADER].strip()
    if response.headers.get("content-type") != "application/json":
        return response
    chunks = response.body_iterator  # type: ignore[attr-defined]
    content = b"".join([chunk async for chunk in chunks])
    if isinstance(parsed := _parsed(content), dict):
        parsed["warnings"] = [*parsed.get("warnings", []), *warnings]
        content = json.dumps(parsed).encode()
    response.headers["content-length"] = str(len(content))
    return Response(content, response.status_code, response.headers)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _warnings(request: Request, body: bytes) -> list[str]:
    described = request.app.openapi()
    if (operation := _operation(request, described["paths"])) is None:
        return []
    schemas = _Schemas(described.get("components", {}).get("schemas", {}))
    parameters = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
    schema: Schema = {"properties": {}}
    if taken := operation.get("requestBody"):
        schema = taken["content"].get("application/json", {}).get("schema", {})
    fields = schemas.fields(schema)
    in_query = (
        f"unknown parameter `{one_line(name, 60)}`; "
        + ("it belongs in the body" if name in fields else _fix(name, parameters))
        for name in request.query_params
        if name not in parameters
    )
    in_body = (
        f"unknown field `{one_line(dotted((*place, name)), 100)}`; "
        + ("it belongs in the query" if not place and name in parameters else _fix(name, known))
        for place, name, known in schemas.unknown(_parsed(body), schema, ())
    )
    values = _unknown_values(request, parameters, request.app.state.site.project)
    return list(islice(chain(in_query, in_body, values), _MOST_NAMED))


def _fix(name: str, known: Collection[str]) -> str:
    return suggest(name[:100], known) if known else "this request takes none"


def _unknown_values(request: Request, parameters: list[str], project: Project) -> Iterator[str]:
    """A filter on a name that nothing has gives an empty list, which would look like all clear."""
    if request.method != "GET":
        return
    for name, known in (("source", project.source_names()), ("metric", list(project.metrics))):
        if name in parameters:
            for value in request.query_params.getlist(name):
                if value and value not in known:
                    yield f"the project has no {name} `{one_line(value, 60)}`; {_fix(value, known)}"


def _operation(request: Request, paths: dict[str, Any]) -> Schema | None:
    """By the route's own path; or by the request's, if the route was included under a prefix."""
    if (route := request.scope.get("route")) is None:
        return None
    path = path_of(request)
    matching = (template for template in paths if compile_path(template)[0].match(path))
    operations = (
        paths.get(template, {}).get(request.method.lower())
        for template in chain([route.path_format], matching)
    )
    return next(filter(None, operations), None)


class _Schemas:
    def __init__(self, named: dict[str, Schema]) -> None:
        self._named = named

    def fields(self, schema: Schema) -> dict[str, Schema]:
        forms = self._forms(schema)
        return {name: each for form in forms for name, each in form.get("properties", {}).items()}

    def unknown(
        self, value: Any, schema: Schema, place: Place
    ) -> Iterator[tuple[Place, str, Collection[str]]]:
        """Each key that no form of the schema has: where it is, and the keys that it could be."""
        forms = list(self._forms(schema))
        if isinstance(value, list):
            items = {"anyOf": [form["items"] for form in forms if "items" in form]}
            for index, item in enumerate(value if items["anyOf"] else ()):
                yield from self.unknown(item, items, (*place, index))
        elif isinstance(value, dict):
            fields = self.fields(schema)
            others = [other for form in forms if (other := form.get("additionalProperties"))]
            for name, item in value.items():
                if name in fields:
                    yield from self.unknown(item, fields[name], (*place, name))
                elif others and True not in others:
                    yield from self.unknown(item, {"anyOf": others}, (*place, name))
                elif not others and any("properties" in form for form in forms):
                    yield place, name, fields

    def _forms(self, schema: Schema) -> Iterator[Schema]:
        yield schema
        if "$ref" in schema:
            yield from self._forms(self._named[schema["$ref"].rpartition("/")[2]])
        for keyword in ("anyOf", "oneOf", "allOf"):
            for each in schema.get(keyword, ()):
                yield from self._forms(each)
