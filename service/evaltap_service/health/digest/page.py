"""The page that lists the weekly digests."""

from fastapi import APIRouter, Response

from evaltap_service.base.errors import NotFound
from evaltap_service.health import stored_digests
from evaltap_service.health.digest.figures import Digest, compile_digest, theme_templates
from evaltap_service.health.digest.text import lines
from evaltap_service.shell.site import Context

pages = APIRouter()


@pages.get("/digests")
def digests_page(context: Context, due: int = 0) -> Response:
    with context.store.reading() as connection:
        kept = stored_digests.latest(connection, 104)
    chosen = next((row for row in kept if row.due == due), None)
    if due and not chosen:
        raise NotFound("there is no digest of that time")
    digest = (
        Digest.model_validate_json(chosen.body)
        if chosen
        else compile_digest(context.project, context.store)
    )
    content = list(lines(digest, theme_templates(digest, context.project, context.store)))
    return context.page("digests", content=content, kept=kept, chosen=chosen)
