"""Put the routes together behind the access rules."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import urlsplit

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from evaltap.errors import EvaltapError
from evaltap_service.model.errors import Changed, NotFound, Unavailable
from evaltap_service.reports.collector import Process, StoreCollector
from evaltap_service.web import (
    api,
    audit_api,
    audit_pages,
    conversation_routes,
    discovery_routes,
    misspellings,
    monitor_pages,
    outcome_routes,
    overview_pages,
    release_pages,
    signing_in,
    triage_forms,
    triage_pages,
)
from evaltap_service.web.access import HEADERS, OPEN_PATHS, Access
from evaltap_service.web.site import RequestContext, Site

MAX_BODY_BYTES = 1024 * 1024


def create_app(site: Site, access: Access, process: Process) -> FastAPI:
    app = FastAPI(
        title="evaltap",
        version=version("evaltap"),
        docs_url=None,  # its page loads scripts from elsewhere
        redoc_url=None,
        openapi_url="/api/openapi.json",
    )
    app.state.site = site
    if access.takes_token:
        access.tie_sessions_to(site.store.id)
    pages = (
        overview_pages.router,
        release_pages.router,
        monitor_pages.router,
        triage_pages.router,
        triage_forms.router,
        audit_pages.router,
        outcome_routes.pages,
        conversation_routes.pages,
        discovery_routes.pages,
    )
    for router in (*pages, _probes(site, process), signing_in.routes(access)):
        app.include_router(router, include_in_schema=False)
    app.include_router(api.router)
    app.include_router(audit_api.router)
    app.include_router(outcome_routes.api)
    app.include_router(conversation_routes.api)
    app.include_router(discovery_routes.api)
    static = StaticFiles(packages=[(__package__, "static")])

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
        path = request.scope["path"].removeprefix(root)
        if refusal := await _turned_away(request, path, access):
            response = refusal
        elif path.startswith("/api/"):
            response = await misspellings.answer_with_warnings(request, answer)
        else:
            response = await answer(request)
        response.headers.update(HEADERS)
        return response

    return app


async def _turned_away(request: Request, path: str, access: Access) -> Response | None:
    if path in OPEN_PATHS:
        return None
    slowed = await access.pace_bearer(request)
    if refusal := access.refusal(request):
        return PlainTextResponse(f"{refusal}\n", 403)
    if (
        "transfer-encoding" in request.headers
        or int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
    ):
        return PlainTextResponse("A request must state its length, of at most 1 MiB.\n", 413)
    request.state.user = access.user(request)
    request.state.has_session = access.has_session(request)
    if request.state.user or path in signing_in.PATHS or path.startswith("/static/"):
        return None
    return await signing_in.not_signed_in(request, access, slowed)


async def _explain_input(request: Request, error: RequestValidationError) -> Response:
    if RequestContext(request).here.startswith("/api/"):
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
    if (context := RequestContext(request)).here.startswith("/api/"):
        return JSONResponse({"detail": message}, status)
    return context.page("error", status, message=message)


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
