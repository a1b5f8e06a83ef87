"""Erase a conversation from its page, or through the API."""

from fastapi import APIRouter, Response

from evaltap_service.retention import erasure
from evaltap_service.retention.erasure import Erased
from evaltap_service.shell.site import Context, Text

pages, api = APIRouter(), APIRouter(prefix="/api")


@api.delete("/conversations/{id:path}")
def erase(context: Context, id: str, source: str | None = None) -> Erased:
    """Remove a conversation's text from the store. `source` is needed where several have the id."""
    return erasure.erase(context.project, context.store, id, context.who, source)


@pages.post("/erase")
def erase_on_the_page(context: Context, conversation: Text) -> Response:
    erased = erasure.erase(context.project, context.store, conversation, context.who)
    return context.page("erased", erased=erased)
