"""The pages and the API of conversations."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from evaltap.errors import EvaltapError
from evaltap_service.base.config.times import epoch_of
from evaltap_service.base.errors import NotFound, ReadOnlyStore
from evaltap_service.base.wording import iso
from evaltap_service.conversations import search
from evaltap_service.conversations.search_index import index_some_conversations
from evaltap_service.conversations.transcript import MISSING_TEXT
from evaltap_service.record import activity_counts, slices
from evaltap_service.record.activity import OTHER_TOOLS
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.shell.lookup import find_conversation
from evaltap_service.shell.site import RequestContext, Text
from evaltap_service.transcripts import listing
from evaltap_service.transcripts.listing import list_conversations
from evaltap_service.triage.actions import Promotion
from evaltap_service.triage.case_drafts import Edits
from evaltap_service.triage.context import TriageContext
from evaltap_service.triage.forms import expectations_in, mistakes_in

pages, api = APIRouter(), APIRouter(prefix="/api")

Asked = Annotated[listing.Query, Depends()]
Start = Annotated[int, Query(ge=0, le=10**7, description="The `next` of the page before.")]
_SHOWN = 30


@pages.get("/conversations")
def conversations_page(context: TriageContext, asked: Asked, start: Start = 0) -> Response:
    page, unindexed = _listed(context, asked, _SHOWN, start)
    project = context.project
    with context.store.reading() as connection:
        choices = {
            "source": project.source_names(),
            "metric": list(project.metrics),
            "label": list(map("=".join, slices.known_values(connection, project.source_names()))),
            "outcome": list(outcome_ids(connection)),
            "tool": sorted(
                {t for each in activity_counts.all_time(connection).values() for t in each.calls}
                - {OTHER_TOOLS}
            ),
        }
    period = [(iso(epoch_of(each)) or "")[:16] for each in (asked.since, asked.until)]
    return context.page(
        "conversations",
        page=page,
        asked=asked,
        choices=choices,
        unindexed=unindexed,
        period=period,
        has_screens=any(map(project.is_screened, project.metrics.values())),
    )


@pages.get("/conversations/{id:path}")
def conversation_page(context: TriageContext, id: str) -> Response:
    return _conversation_page(context, id)


@pages.post("/promote-conversation/{id}")
def promote_turn(
    context: TriageContext,
    id: str,
    turn: Text = "",
    back: Text = "/conversations",
    tools: Text = "",
    forbidden_tools: Text = "",
    max_steps: Text = "",
    reply: Text = "",
) -> Response:
    found = find_conversation(context.project, context.store, id)[0]
    typed = {
        "tools": tools,
        "forbidden_tools": forbidden_tools,
        "max_steps": max_steps,
        "reply": reply,
    }
    try:
        chosen = next((t for t in found.turns if t.key.hex() == turn), None)
        if not chosen:
            raise NotFound("that turn is no longer in the store")
        promotion = context.triage.promote_turn(found, chosen, context.who, expectations_in(typed))
    except EvaltapError as error:
        form = {"typed": typed | {"turn": turn}, "mistakes": mistakes_in(error), "here": back}
        return _conversation_page(context, id, 400, **form)
    return context.redirect(back, done=promotion.decision)


@api.get("/conversations")
def get_conversations(
    context: TriageContext,
    asked: Asked,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    start: Start = 0,
) -> dict[str, Any]:
    """The conversations whose text is kept, the newest first."""
    page, unindexed = _listed(context, asked, limit, start)
    found = [each.as_json() for each in page.conversations]
    return {"conversations": found, "next": page.next, "unindexed": unindexed}


@api.post("/conversations/{id:path}/promote")
def promote_conversation(context: TriageContext, id: str, edits: Edits | None = None) -> Promotion:
    """Make a case of its last turn, or of the exchange that has this id."""
    found = find_conversation(context.project, context.store, id)
    return context.triage.promote_turn(*found, context.who, edits)


@api.get("/conversations/{id:path}")
def get_conversation(context: TriageContext, id: str) -> dict[str, Any]:
    """What `evaltap show --json` prints."""
    found = find_conversation(context.project, context.store, id)[0]
    return found.as_json() | {"exchanges": [turn.as_json() for turn in found.turns]}


def _listed(
    context: RequestContext, asked: listing.Query, limit: int, start: int
) -> tuple[listing.Page, int]:
    """Return a page, and how many conversations a text search has yet to index."""
    unindexed = 0
    is_behind = False
    if asked.q.strip():
        try:
            is_behind = index_some_conversations(context.store)
        except ReadOnlyStore:
            is_behind = True
    if is_behind:
        with context.store.reading() as connection:
            unindexed = len(search.unindexed_conversations(connection, None))
    return list_conversations(context.project, context.store, asked, limit, start), unindexed


def _conversation_page(
    context: RequestContext, id: str, status: int = 200, **form: Any
) -> Response:
    found, turn = find_conversation(context.project, context.store, id)
    missing = found.missing and MISSING_TEXT[found.missing]
    values: dict[str, Any] = {"typed": {}, "mistakes": {}, "missing": missing}
    return context.page("conversation", status, conversation=found, chosen=turn, **values | form)
