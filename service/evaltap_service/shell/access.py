"""Who may see the pages, which show customers' conversations."""

import asyncio
import hmac
import ipaddress
import os
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from urllib.parse import unquote, urlsplit

from fastapi import Request

from evaltap.errors import EvaltapError
from evaltap_service.base.wording import local_user
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.shell.sessions import Sessions
from evaltap_service.shell.wrong_tokens import WrongTokens

OPEN_PATHS = ("/metrics", "/-/healthy", "/-/ready")
OTLP_PATHS = ("/v1/", "/otlp/")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


NAME_COOKIE = "evaltap_name"
"""With no sign-in, people who share a service tell it who they are."""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _name_from_header(value: str) -> str:
    """Headers are read as Latin-1, but proxies send UTF-8: raw, percent-encoded or by RFC 2047."""
    with suppress(UnicodeError, LookupError, HeaderParseError):
        if not value.isascii():
            return value.encode("latin-1").decode()
        if value.startswith("=?"):
            return str(make_header(decode_header(value)))
        if re.search("%[c-f][0-9a-f]%[89ab]", value, re.IGNORECASE):
            return unquote(value, errors="strict")
    return value


class Access:
    def __init__(self, project: Project, host: str) -> None:
        project.config.require("server")
        self._settings = settings = project.settings.server
        self._token = settings.token or os.environ.get("EVALTAP_TOKEN", "").strip()
        self._external = urlsplit(project.external_url or "")
        self.takes_token = bool(self._token)
        self.is_open = not (self._token or settings.identity_header)
        if self.is_open and not is_loopback(host):
            raise EvaltapError(
                f"the pages show customers' conversations, so serving on {host or 'every address'} "
                "needs `server.token` (or EVALTAP_TOKEN), or a proxy's `server.identity_header`"
            )
        if 0 < len(self._token) < 8:
            raise EvaltapError("EVALTAP_TOKEN is too easy to guess; give it at least 8 characters")
        self._project_name = project.settings.project
        self._wrong_tokens = WrongTokens()

    def sessions_in(self, store: Store) -> Sessions:
        return Sessions(store, self._token, self._project_name)

    async def pace(self, request: Request, token: str) -> bool:
        """Wait, if the address has sent too many wrong tokens. Returns whether it had."""
        address = request.client.host if request.client else ""
        if wait := self._wrong_tokens.wait_for(address, self.is_token(token)):
            await asyncio.sleep(wait)
        return bool(wait)

    async def pace_bearer(self, request: Request) -> bool:
        """A proxy may pass on a bearer token of its own, which is no guess at ours."""
        token = _bearer(request)
        if not (token and self.takes_token) or self._proxy_user(request):
            return False
        return await self.pace(request, token)

    def refusal(self, request: Request) -> str | None:
        """Why a request may have been made by another site, in a signed-in person's browser."""
        if self._has_bearer(request):
            return None
        host = request.url.hostname or ""
        # With neither a name nor a token to go by, another site could point its own name at us.
        any_name = not self._external.hostname and (
            self.takes_token or self._behind_remote_proxy(request)
        )
        if not (any_name or is_loopback(host) or host == self._external.hostname):
            return "This host name is not the service's; set `server.external_url` to use it."
        if request.method in ("GET", "HEAD"):
            return None
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        ours = {request.headers.get("host"), self._external.netloc} - {""}
        if site not in (None, "same-origin", "none") or (
            origin and urlsplit(origin).netloc not in ours
        ):
            return "This request came from another site."
        return None

    def user(self, request: Request, sessions: Sessions) -> tuple[str | None, bool]:
        """Who is asking, and whether signing out would do anything."""
        if name := self._proxy_user(request):
            return name, False
        if self.is_open:
            return unquote(request.cookies.get(NAME_COOKIE, ""))[:100] or local_user(), False
        if self._has_bearer(request):
            return "the API", False
        session = sessions.of(request) if self.takes_token else None
        return (session.name, True) if session else (None, False)

    def is_token(self, given: str) -> bool:
        return self.takes_token and hmac.compare_digest(
            given.strip().encode(), self._token.encode()
        )

    def _has_bearer(self, request: Request) -> bool:
        return self.is_token(_bearer(request))

    def _proxy_user(self, request: Request) -> str | None:
        header = self._settings.identity_header
        if header and self._from_proxy(request) and (name := request.headers.get(header)):
            return _name_from_header(name)[:100]
        return None

    def _from_proxy(self, request: Request) -> bool:
        peer = request.client.host if request.client else ""
        if not (networks := self._settings.trusted_proxies):
            return is_loopback(peer)
        return any(ipaddress.ip_address(peer) in network for network in networks)

    def _behind_remote_proxy(self, request: Request) -> bool:
        on_this_machine = request.client is None or is_loopback(request.client.host)
        return bool(self._settings.identity_header) and not on_this_machine
