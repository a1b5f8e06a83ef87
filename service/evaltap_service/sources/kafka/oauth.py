"""Tokens for SASL's OAUTHBEARER: from a token endpoint, or from the team's own code."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from evaltap.awaiting import resolved, within_seconds
from evaltap.errors import describe_exception
from evaltap_service.base import clock
from evaltap_service.base.config.sources.kafka import OAuth
from evaltap_service.base.errors import Unavailable
from evaltap_service.sources.kafka.http import ask

_SHARE_OF_LIFETIME = 0.8
"""The client logs in again once 85% of a session has passed, and must then bring a new token."""
_OWN_CODE_SECONDS = 10


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """The grant of RFC 6749, section 4.4."""

    def __init__(self, config: OAuth, root: Path) -> None:
        self._config, self._root = config, root
        self.latest = ""
        self._renew_at = -math.inf

    def token(self) -> str:
        if (now := clock.now()) >= self._renew_at:
            self.latest, lifetime = self._fetch()
            self._renew_at = now + _SHARE_OF_LIFETIME * lifetime
        return self.latest

    def extensions(self) -> dict[str, str]:
        return self._config.extensions

    def _fetch(self) -> tuple[str, float]:
        config = self._config
        name = f"the token endpoint at {config.token_url.partition('?')[0]}"
        wanted = {"scope": config.scope, "audience": config.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in wanted.items() if v}
        login = config.client_id, config.client_secret
        status, body = ask(
            name, config, self._root, "POST", config.token_url, data=form, auth=login
        )
        if status == 200 and isinstance(token := body.get("access_token"), str) and token:
            lifetime = str(body.get("expires_in"))  # optional, and some providers send it as text
            return token, float(lifetime) if lifetime.replace(".", "", 1).isdecimal() else 0
        # Only the error's code is repeated: its description may quote what we sent.
        code = str(body.get("error", ""))
        why = f", {code}" if re.fullmatch(r"(invalid|un[a-z]+|access)_[a-z_]+", code) else ""
        raise Unavailable(f"{name} gave no token (HTTP {status}{why}); check `oauth`")


class OwnTokens(AbstractTokenProvider):  # type: ignore[misc]
    """From a function that returns a token, or from a class such as kafka-python takes."""

    def __init__(self, target: str, function: Callable[[], Any]) -> None:
        self._target, self._function = target, function
        self._provider: Any = None
        self.latest = ""

    def token(self) -> str:
        try:
            token = within_seconds(_OWN_CODE_SECONDS, self._call)
        except Exception as error:
            raise Unavailable(
                f"`{self._target}` gave no token: {describe_exception(error)}"
            ) from error
        if not (token and isinstance(token, str)):
            raise Unavailable(f"`{self._target}` returned {type(token).__name__}, not a token")
        self.latest = token
        return token

    def extensions(self) -> dict[str, str]:
        return dict(getattr(self._provider, "extensions", dict)())

    def _call(self) -> Any:
        if not isinstance(self._function, type):
            return resolved(self._function())
        self._provider = self._provider or self._function()
        return self._provider.token()
