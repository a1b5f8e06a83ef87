"""Handle the forms on triage's pages. One that has a mistake comes back as it was typed."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import Field

from evaltap.errors import EvaltapError
from evaltap.exchange import Expected
from evaltap_service.base.errors import Changed, FieldError, NotFound, Unavailable
from evaltap_service.shell.site import Text
from evaltap_service.triage import stored_cases
from evaltap_service.triage.actions import MOST_PASSING, NOT_WORTH_A_CASE, is_theme_id
from evaltap_service.triage.case_drafts import Edits
from evaltap_service.triage.context import TriageContext
from evaltap_service.triage.pages import candidate_form, theme_editor
from evaltap_service.triage.query_parameters import Shown

pages = APIRouter()


def expectations_in(typed: dict[str, str]) -> Edits:
    if not re.fullmatch(r"[0-9]{0,6}", max_steps := typed["max_steps"].strip()):
        raise FieldError("max_steps", f"the most steps must be a whole number, not `{max_steps}`")
    expected = Expected(
        reply=typed["reply"].replace("\r\n", "\n").strip() or None,
        tools=re.findall(r"[^\s,]+", typed["tools"]),
        forbidden_tools=re.findall(r"[^\s,]+", typed["forbidden_tools"]),
        max_steps=int(max_steps) if max_steps else None,
    )
    return Edits(expected=expected)


def mistakes_in(error: EvaltapError) -> dict[str, str]:
    """By field. One that is about the whole form has the key `form`."""
    return {error.field if isinstance(error, FieldError) else "form": str(error)}


@pages.post("/promote/{id}")
def promote(
    context: TriageContext,
    id: str,
    shown: Shown,
    back: Text = "/inbox",
    example: Text = "",
    tools: Text = "",
    forbidden_tools: Text = "",
    max_steps: Text = "",
    reply: Text = "",
) -> Response:
    typed = {
        "tools": tools,
        "forbidden_tools": forbidden_tools,
        "max_steps": max_steps,
        "reply": reply,
    }
    try:
        edits, seen = expectations_in(typed), shown.seen(context)
        promotion = context.triage.promote(id, context.who, edits, example, seen)
    except EvaltapError as error:
        if (
            isinstance(error, NotFound)
            or not any(typed.values())
            or (is_theme_id(id) and not example)
        ):
            raise
        # The message gives the new count, so a second try need not be refused for it.
        again = vars(shown) | ({"open": None} if isinstance(error, Changed) else {})
        form = {"typed": typed, "mistakes": mistakes_in(error), "here": back}
        return candidate_form(context, example or id, id, again, 400, **form)
    return context.redirect(back, done=promotion.decision)


@pages.post("/promote-passing")
def promote_passing(
    context: TriageContext,
    count: Annotated[int, Form(ge=1, le=MOST_PASSING)],
    source: Text = "",
    back: Text = "/inbox",
) -> Response:
    promotions = context.triage.promote_passing(count, context.who, source)
    return context.redirect(back, done=promotions[0].decision)


@pages.post("/dismiss/{id}")
def dismiss(
    context: TriageContext,
    id: str,
    shown: Shown,
    back: Text = "/inbox",
    reason: Text = NOT_WORTH_A_CASE,
) -> Response:
    decision = context.triage.dismiss(id, context.who, reason, shown.seen(context))
    return context.redirect(back, done=decision.id)


@pages.post("/themes/{id}/{change}")
def change_theme(
    context: TriageContext,
    id: str,
    change: Literal["rename", "merge", "split"],
    title: Text = "",
    into: Text = "",
    kinds: Annotated[list[Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]] | None, Form()] = None,
) -> Response:
    triage, who = context.triage, context.who
    try:
        if change == "rename":
            decision = triage.rename(id, title, who)
        elif change == "merge":
            decision = triage.merge(id, into, who)
        else:
            decision = triage.split(id, who, kinds=list(map(bytes.fromhex, kinds or ())))
    except EvaltapError as error:
        typed = {"title": title, "into": into, "kinds": kinds or []}
        form = {"typed": typed, "mistakes": mistakes_in(error), "here": f"/themes/{id}/edit"}
        return theme_editor(context, id, 400, **form)
    return context.redirect(f"/themes/{id}", week="all", done=decision.id)


@pages.post("/undo/{id}")
def undo(context: TriageContext, id: int, back: Text = "/inbox") -> Response:
    return context.redirect(back, done=context.triage.undo(id, context.who).id)


@pages.post("/push")
def push(context: TriageContext, back: Text = "/inbox") -> Response:
    error = context.triage.delivery.push(look=True)
    with context.store.reading() as connection:
        if error and not stored_cases.unpushed(connection):  # otherwise every page shows it
            raise Unavailable(error)
    return context.redirect(back)
