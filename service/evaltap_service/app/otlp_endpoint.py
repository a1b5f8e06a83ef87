"""Accept OTLP over HTTP for the `otlp` sources, with the answers that its specification gives."""

import gzip
import io
import zlib
from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from evaltap.errors import EvaltapError
from evaltap.formats.reader import MAX_RECORD_BYTES
from evaltap_service.base.errors import Unavailable
from evaltap_service.ingest.bookmarks import position_in
from evaltap_service.receiving import stored_requests
from evaltap_service.record import source_states
from evaltap_service.shell.site import Site

MOST_UNREAD_BYTES = 512 * 1024 * 1024
_RETRY_SECONDS = "5"
_TOO_LARGE = (
    f"a request may be up to {MAX_RECORD_BYTES >> 20} MiB, once unzipped; send smaller batches"
)

routes = APIRouter()


@routes.post("/v1/{signal}")
@routes.post("/otlp/{source}/v1/{signal}")
async def export(request: Request, signal: str) -> Response:
    from evaltap_service.receiving import export_requests as otlp  # protobuf is slow to load

    site: Site = request.app.state.site
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    media_type = given if given == otlp.JSON else otlp.PROTOBUF

    def accept(source: str, kind: otlp.Signal, body: bytes) -> bytes:
        _require_room(site, source)
        found = otlp.checked(body, kind, media_type)
        if found.body:
            stored_requests.add(site.store, source, found.body)
        return otlp.acceptance(kind, found.rejected, media_type)

    try:
        source = _source_named(site, request.path_params.get("source"))
        if signal not in ("traces", "logs"):
            raise HTTPException(HTTPStatus.NOT_FOUND, "evaltap takes only traces and logs")
        if given != media_type:
            wanted = f"send {otlp.PROTOBUF} or {otlp.JSON}"
            raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, wanted)
        kind: otlp.Signal = "logs" if signal == "logs" else "traces"
        answer = await run_in_threadpool(accept, source, kind, await _body_of(request))
        return Response(answer, media_type=media_type)
    except HTTPException as error:
        status, message, headers = error.status_code, error.detail, {}
    except Unavailable as error:
        status, message = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        headers = {"Retry-After": _RETRY_SECONDS}
    except EvaltapError as error:
        status, message, headers = HTTPStatus.BAD_REQUEST, str(error), {}
    return Response(otlp.refusal(message, media_type), status, headers, media_type)


def _source_named(site: Site, name: str | None) -> str:
    names = [each.name for each in site.project.settings.sources if each.kind == "otlp"]
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    paths = " or ".join(f"/otlp/{each}" for each in names)
    step = f"end the endpoint with {paths}" if names else "add a source with `kind: otlp`"
    raise HTTPException(HTTPStatus.NOT_FOUND, f"no one source takes this; {step}")


async def _body_of(request: Request) -> bytes:
    """Exporters may send it in chunks, with no length, so it is measured as it comes."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "compress it with gzip, or not at all"
        )
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_RECORD_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    return await run_in_threadpool(_unzipped, body) if encoding == "gzip" else bytes(body)


def _unzipped(body: bytearray) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            content = file.read(MAX_RECORD_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise EvaltapError(f"it cannot be unzipped: {error}") from None
    if len(content) > MAX_RECORD_BYTES:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    return content


def _require_room(site: Site, source: str) -> None:
    with site.store.reading() as connection:
        lane = source_states.find(connection, source).namespace
        read = position_in(connection, lane, stored_requests.POSITION)
        if stored_requests.bytes_after(connection, source, int(read or 0)) > MOST_UNREAD_BYTES:
            raise Unavailable("evaltap is behind with its grading; send this again later")
