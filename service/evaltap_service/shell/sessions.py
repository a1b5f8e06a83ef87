"""Sign-ins: a signed cookie of this service's own, which a sign-out ends on every replica."""

import secrets
from typing import NamedTuple

import sqlalchemy as sa
from fastapi import Request
from itsdangerous import BadData, URLSafeTimedSerializer

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.db.queries import upsert, values_among
from evaltap_service.db.store import Store
from evaltap_service.shell.tables import ended_sessions

SESSION_SECONDS = 14 * DAY


class Session(NamedTuple):
    id: str
    name: str


class Sessions:
    def __init__(self, store: Store, token: str, project: str) -> None:
        self._store = store
        # Browsers keep cookies by host name, whatever the port, so each service has its own name.
        self.cookie = f"evaltap_session_{digest('cookie', store.id, project).hex()[:8]}"
        # If the token alone signed them, forged cookies would be a way to guess it unslowed.
        self._signer = URLSafeTimedSerializer(token, salt=f"evaltap sign-in {store.id}")

    def begin(self, name: str) -> str:
        """Returns the cookie's value."""
        return self._signer.dumps(Session(secrets.token_hex(16), name))

    def of(self, request: Request) -> Session | None:
        try:
            signed = request.cookies.get(self.cookie, "")
            session = Session(*self._signer.loads(signed, max_age=SESSION_SECONDS))
        except BadData:
            return None
        with self._store.reading() as connection:
            has_ended = values_among(connection, ended_sessions.c.session, [session.id])
        return None if has_ended else session

    def end(self, request: Request) -> None:
        if session := self.of(request):
            expired = ended_sessions.c.ended_at < clock.now() - SESSION_SECONDS
            with self._store.writing() as connection:
                connection.execute(sa.delete(ended_sessions).where(expired))
                upsert(
                    connection, ended_sessions, [{"session": session.id, "ended_at": clock.now()}]
                )
