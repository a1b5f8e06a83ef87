"""Sign in and out, and keep a form that was sent after its sign-in had expired.

The form travels in the sign-in page's hidden fields, so the service holds nothing for a stranger.
"""

import re
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from evaltap_service.shell.access import OTLP_PATHS, Access
from evaltap_service.shell.sessions import SESSION_SECONDS, Sessions
from evaltap_service.shell.site import Context, RequestContext

PATHS = ("/sign-in", "/sign-out")
TOO_MANY = "Too many wrong tokens have come from this address, so each answer is now delayed."
_MOST_FIELDS = 20_000
_NEVER_TYPED = ("back", "example", "key", "turn", "kinds", "version", "view")


@dataclass(frozen=True)
class HeldForm:
    action: str
    fields: list[tuple[str, str]]
    files: list[tuple[str, str]]
    """Only their names: a page cannot fill in a file."""

    @classmethod
    def sent_to(cls, action: str, form: FormData) -> "HeldForm":
        items = form.multi_items()
        return cls(
            action,
            [(name, value) for name, value in items if isinstance(value, str)],
            [(name, value.filename or "") for name, value in items if not isinstance(value, str)],
        )

    @classmethod
    def carried_by(cls, form: FormData) -> "HeldForm | None":
        def under(prefix: str) -> list[tuple[str, str]]:
            items = form.multi_items()
            return [(k.removeprefix(prefix), str(v)) for k, v in items if k.startswith(prefix)]

        action = str(form.get("action_held", ""))
        is_ours = re.match(r"/(?![/\\\s])", action)
        return cls(action, under("field."), under("file.")) if is_ours else None

    @property
    def back(self) -> str:
        """The page that the form was on, if it says."""
        path = dict(self.fields).get("back", "")
        return path if re.match(r"/(?![/\\\s])", path) else "/"

    def shows(self, name: str, value: str) -> bool:
        return bool(value) and name not in _NEVER_TYPED


async def not_signed_in(request: Request, access: Access, slowed: bool) -> Response:
    """A program gets JSON, and a person the way back in."""
    context = RequestContext(request)
    is_get, to_api = (
        request.method == "GET",
        context.here.startswith(("/api/", "/mcp", *OTLP_PATHS)),
    )
    is_download = is_get and "text/html" in request.headers.get("accept", "")
    if slowed:
        return JSONResponse({"detail": f"not signed in. {TOO_MANY}"}, 429, {"Retry-After": "1"})
    if access.takes_token and is_get and (is_download or not to_api):
        return context.redirect("/sign-in", back=context.here)
    if request.method == "POST" and not to_api:
        try:
            async with request.form(max_fields=_MOST_FIELDS) as form:
                held = HeldForm.sent_to(context.here, form)
        except HTTPException as error:
            return JSONResponse({"detail": error.detail}, error.status_code)
        if access.takes_token:
            return _form(context, 401, held.back, held=held)
        return context.page("resume", 401, held=held)
    if is_download:
        return context.page("error", 401, message="You are not signed in; come through the proxy.")
    wanted = (
        "send the token as `Authorization: Bearer`"
        if access.takes_token
        else "come through the proxy"
    )
    return JSONResponse({"detail": f"not signed in; {wanted}"}, 401)


def _form(context: RequestContext, status: int, back: str, **given: Any) -> Response:
    values = {"held": None, "name": "", "complaint": ""} | given
    return context.page("sign_in", status, back=back, **values)


def routes(access: Access, sessions: Sessions) -> APIRouter:
    router = APIRouter()

    @router.get("/sign-in")
    def sign_in_page(context: Context, back: str = "/") -> Response:
        return context.redirect(back) if context.who else _form(context, 200, back)

    @router.post("/sign-in")
    async def sign_in(context: Context) -> Response:
        request = context.request
        async with request.form(max_fields=_MOST_FIELDS + 4) as form:
            token, name, back = (str(form.get(field, "")) for field in ("token", "name", "back"))
            held = HeldForm.carried_by(form)
        slowed = await access.pace(request, token)
        if not access.is_token(token):
            complaint = f"That is not this service's token. {TOO_MANY * slowed}"
            status = 429 if slowed else 401
            return _form(context, status, back, held=held, name=name, complaint=complaint)
        name = name.strip()[:100] or "someone"
        response: Response = context.redirect(back)
        if held:
            request.state.user, request.state.has_session = name, True
            response = await run_in_threadpool(RequestContext(request).page, "resume", held=held)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            sessions.cookie, sessions.begin(name), SESSION_SECONDS, httponly=True, secure=secure
        )
        return response

    @router.post("/sign-out")
    def sign_out(context: Context) -> Response:
        sessions.end(context.request)
        response = context.redirect("/sign-in")
        response.delete_cookie(sessions.cookie, httponly=True)
        return response

    return router
