"""Label judged exchanges without seeing the verdict, and see where each judge is wrong."""

import secrets
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Response, UploadFile

from evaltap.errors import EvaltapError
from evaltap_service.audit import label_actions, label_log, lists
from evaltap_service.audit.api import KEY
from evaltap_service.audit.judge_audit import Audit, audits
from evaltap_service.audit.label_import import import_labels
from evaltap_service.base.errors import NotFound
from evaltap_service.shell.access import NAME_COOKIE
from evaltap_service.shell.site import Context, RequestContext, Text

pages = APIRouter()

View = Literal["sample", "second", "disagreements", "labels", "spreadsheet"]
SHOWN = 100
_BROWSER_COOKIE = "evaltap_reviewer"
"""Tells apart two people who have one name, as all do where nobody signs in."""
_A_YEAR = 365 * 86400


@pages.get("/audit")
def audit_page(
    context: Context, metric: str = "", view: View = "sample", label: int = 0
) -> Response:
    """`label` is one that was just given or undone."""
    chosen = next(iter(audits(context.project, context.store, metric or None)), None)
    if chosen is None:
        return context.page("audit", audit=None)
    try:
        with context.store.reading() as connection:
            last = label_log.find(connection, label)
    except NotFound:
        last = None
    return _page(context, chosen, view, last=last)


def _page(
    context: RequestContext, audit: Audit, view: View, status: int = 200, **notices: Any
) -> Response:
    items = []
    browser = context.request.cookies.get(_BROWSER_COOKIE) or secrets.token_hex(8)
    if view in ("sample", "second"):
        items = lists.sample(audit, 1, context.who if view == "second" else "", browser)
    elif view != "spreadsheet":
        items = lists.labelled(context.store, audit, view == "disagreements", SHOWN + 1)
    page = context.page(
        "audit",
        status,
        problems=[p for p in context.site.problems() if p.touches(None, audit.metric.name)],
        can_choose_a_name=context.request.state.is_open,
        audit=audit,
        names=[each.metric.name for each in audits(context.project, context.store)],
        found=audit.findings(),
        view=view,
        items=items[:SHOWN],
        more=len(items) > SHOWN,
        **dict.fromkeys(("last", "imported", "refused")) | notices,
    )
    page.set_cookie(_BROWSER_COOKIE, browser, _A_YEAR, httponly=True)
    return page


@pages.post("/audit/name")
def choose_a_name(context: Context, name: Text, back: Text = "/audit") -> Response:
    """It counts only where nobody signs in."""
    response = context.redirect(back)
    response.set_cookie(NAME_COOKIE, quote(name.strip()[:100]), _A_YEAR, httponly=True)
    return response


@pages.post("/audit")
def give_label(
    context: Context,
    metric: Annotated[str, Form()],
    key: Annotated[str, Form(pattern=KEY)],
    label: Annotated[label_actions.Word, Form()],
    version: Annotated[str, Form()] = "",
    view: Annotated[View, Form()] = "sample",
) -> Response:
    (audit,) = audits(context.project, context.store, metric)
    given = label_actions.give(
        context.store, audit, bytes.fromhex(key), label, context.who, version, view == "second"
    )
    return context.redirect("/audit", metric=metric, view=view, label=given.label.id)


@pages.post("/audit/undo/{id}")
def undo_label(
    context: Context,
    id: int,
    view: Annotated[View, Form()] = "sample",
    whole_import: Annotated[bool, Form()] = False,
) -> Response:
    undone = label_actions.undo(context.store, id, context.who, whole_import)
    named = None if whole_import else id
    return context.redirect("/audit", metric=undone[0].metric, view=view, label=named)


@pages.post("/audit/import")
def import_file(
    context: Context,
    metric: Annotated[str, Form()],
    file: UploadFile,
    random: Annotated[bool, Form()] = False,
) -> Response:
    (audit,) = audits(context.project, context.store, metric)
    content, name = file.file.read(), file.filename or "the file"
    try:
        imported = import_labels(context.store, [audit], content, name, context.who, random)
    except EvaltapError as error:
        return _page(context, audit, "spreadsheet", 400, refused=str(error))
    return _page(context, audit, "spreadsheet", imported=imported)
