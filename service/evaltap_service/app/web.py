"""Build the web app: every feature's pages and API routes, behind the access rules."""

from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from evaltap.errors import EvaltapError
from evaltap_service.app import otlp_endpoint
from evaltap_service.audit import api as audit_api
from evaltap_service.audit import pages as audit_pages
from evaltap_service.base.errors import Changed, NotFound, Unavailable
from evaltap_service.db.store import Store
from evaltap_service.discovery import routes as discovery_routes
from evaltap_service.drift import alarm_pages, canary_routes
from evaltap_service.health import pages as health_pages
from evaltap_service.health.collector import Process, StoreCollector
from evaltap_service.health.digest import page as digest_page
from evaltap_service.health.status import report_with_problems
from evaltap_service.outcomes import routes as outcome_routes
from evaltap_service.project import Project
from evaltap_service.release import api as release_api
from evaltap_service.retention import routes as retention_routes
from evaltap_service.shell import sign_in
from evaltap_service.shell.access import HEADERS, OPEN_PATHS, OTLP_PATHS, Access
from evaltap_service.shell.sessions import Sessions
from evaltap_service.shell.site import RequestContext, Site, path_of
from evaltap_service.shell.strict_requests import refuse_the_unknown
from evaltap_service.transcripts import routes as transcript_routes
from evaltap_service.triage import api as triage_api
from evaltap_service.triage import forms as triage_forms
from evaltap_service.triage import pages as triage_pages
from evaltap_service.triage.actions import Triage
from evaltap_service.triage.context import news_of_decisions

MAX_BODY_BYTES = 1024 * 1024
MAX_IMPORT_BYTES = 64 * MAX_BODY_BYTES
"""A sheet of labels comes back with the conversations that it showed."""


_PAGES = (
    health_pages.pages,
    digest_page.pages,
    canary_routes.pages,
    alarm_pages.pages,
    triage_pages.pages,
    triage_forms.pages,
    audit_pages.pages,
    outcome_routes.pages,
    transcript_routes.pages,
    retention_routes.pages,
    discovery_routes.pages,
)
_API = (
    health_pages.api,
    canary_routes.api,
    triage_api.api,
    retention_routes.api,
    release_api.api,
    audit_api.api,
    outcome_routes.api,
    transcript_routes.api,
    discovery_routes.api,
)


class _McpEndpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from evaltap_service.app import mcp_endpoint  # the SDK takes half a second to import

        await mcp_endpoint.answer(scope, receive, send)


def create_app(
    project: Project, store: Store, triage: Triage, access: Access, process: Process
) -> FastAPI:
    site = Site(
        project,
        store,
        problems=lambda: report_with_problems(project, store, process.failing_sources)[1],
        news=partial(news_of_decisions, triage),
    )
    app = FastAPI(
        title="evaltap",
        version=version("evaltap"),
        docs_url=None,  # its page loads scripts from elsewhere
        redoc_url=None,
        openapi_url="/api/openapi.json",
    )
    app.state.site, app.state.triage, app.state.process = site, triage, process
    sessions = access.sessions_in(store)
    for router in (
        *_PAGES,
        _probes(site, process),
        otlp_endpoint.routes,
        sign_in.routes(access, sessions),
    ):
        app.include_router(router, include_in_schema=False)
    for router in _API:
        app.include_router(router, dependencies=[Depends(refuse_the_unknown)])
    app.router.routes.append(Route("/mcp", _McpEndpoint(), methods=["POST"]))
    static = StaticFiles(packages=[("evaltap_service.shell", "static")])

    @app.get("/static/{name}", include_in_schema=False)
    async def asset(name: str, request: Request) -> Response:
        return await static.get_response(name, request.scope)

    for kind in (EvaltapError, Unavailable, HTTPException):
        app.add_exception_handler(kind, _explain)
    app.exception_handler(RequestValidationError)(_explain_input)
    root = urlsplit(site.project.external_url or "").path

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        request.scope["root_path"] = root  # not the server's to set, since a reload can change it
        refusal = await _turned_away(request, path_of(request), access, sessions)
        response = refusal or await answer(request)
        response.headers.update(HEADERS)
        return response

    return app


async def _turned_away(
    request: Request, path: str, access: Access, sessions: Sessions
) -> Response | None:
    if path in OPEN_PATHS:
        return None
    slowed = await access.pace_bearer(request)
    if refusal := access.refusal(request):
        return PlainTextResponse(f"{refusal}\n", 403)
    most = MAX_IMPORT_BYTES if path.endswith("/audit/import") else MAX_BODY_BYTES
    if not path.startswith(OTLP_PATHS) and (  # that endpoint measures its own
        "transfer-encoding" in request.headers
        or int(request.headers.get("content-length", 0)) > most
    ):
        return PlainTextResponse(
            f"A request must state its length, of at most {most >> 20} MiB.\n", 413
        )
    try:
        user = await run_in_threadpool(access.user, request, sessions)
    except Unavailable:
        return PlainTextResponse("The store cannot be reached to check the sign-in.\n", 503)
    request.state.user, request.state.has_session = user
    request.state.is_open = access.is_open
    if request.state.user or path in sign_in.PATHS or path.startswith("/static/"):
        return None
    return await sign_in.not_signed_in(request, access, slowed)


async def _explain_input(request: Request, error: RequestValidationError) -> Response:
    if path_of(request).startswith("/api/"):
        return await request_validation_exception_handler(request, error)
    mistakes = (f"`{each['loc'][-1]}`: {each['msg']}" for each in error.errors())
    message = f"The address or form has a mistake in {'; '.join(mistakes)}."
    return _explain(request, HTTPException(422, message))


def _explain(request: Request, error: Exception) -> Response:
    message = str(error)
    status = 404 if isinstance(error, NotFound) else 503 if isinstance(error, Unavailable) else 400
    if isinstance(error, Changed):
        status = 409
    if isinstance(error, HTTPException):
        message, status = error.detail, error.status_code
    if not getattr(request.state, "user", None):
        return PlainTextResponse(f"{HTTPStatus(status).phrase}\n", status)
    if path_of(request).startswith("/api/"):
        return JSONResponse({"detail": message}, status)
    return RequestContext(request).page("error", status, message=message)


def _probes(site: Site, process: Process) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    registry.register(StoreCollector(site.project, site.store, process))

    @router.get("/metrics")
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=content_type)

    @router.get("/-/healthy")
    async def healthy() -> Response:
        return PlainTextResponse("healthy\n")

    @router.get("/-/ready")
    def ready() -> Response:
        """A failing source does not count: the series that say so must still be scraped."""
        with site.store.reading():
            return (
                PlainTextResponse("stopping\n", 503)
                if process.stopping
                else PlainTextResponse("ready\n")
            )

    return router
