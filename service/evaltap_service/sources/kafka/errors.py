"""Why a Kafka client failed, in words that name the fix and repeat no secret."""

import logging
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from kafka import errors

from evaltap_service.sources.kafka.options import TOKENS


class TopicHidden(errors.TopicAuthorizationFailedError):  # type: ignore[misc]
    """The broker would not even say whether the topic exists."""


class LastComplaint(logging.Handler):
    """The client retries refused connections and logins in silence, but for its log."""

    def __init__(self, is_ours: Callable[[int | None], bool]) -> None:
        """`is_ours` tells the client's thread from those of other sources, which share the log."""
        super().__init__(logging.WARNING)
        self._is_ours = is_ours
        self.error: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if not self._is_ours(record.thread):
            return
        for each in record.args or ():
            if not isinstance(each, Exception):
                continue
            is_news = each.args or isinstance(each, errors.BrokerResponseError)
            if is_news and _weight(each) >= max(1, _weight(self.error)):
                self.error = each


def _weight(error: Exception | None) -> int:
    """A broker hangs up after it refuses a login, and what follows from giving up says even less."""
    if error is None or isinstance(
        error, errors.KafkaTimeoutError | errors.RequestTimedOutError | errors.Cancelled
    ):
        return 0
    return 1 if _is_a_hang_up(error) else 2


def _is_a_hang_up(error: Exception) -> bool:
    return any(words in str(error) for words in ("disconnected", "reset by peer"))


def explain(
    error: Exception,
    complaint: Exception | None,
    topic: str,
    options: dict[str, Any],
    right: str = "Read",
) -> str:
    def quoted(cause: Exception) -> str:
        return _without_secrets(str(cause), options)[:300]

    name = options.get("sasl_plain_username")
    user = f"the user `{name}`" if name else "this client"
    if isinstance(error, TopicHidden):
        return (
            f"{user} lacks the right Describe on the topic `{topic}`; "
            f"check the name, and grant {right} on it, which includes Describe"
        )
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return f"{user} lacks the right {right} on the topic `{topic}`; grant it"
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return (
            f"{user} lacks the right Read on the group `{options['group_id']}`; "
            "grant it, or set `group_id` to a group that it may use"
        )
    timed_out = isinstance(error, errors.KafkaTimeoutError)
    cause = complaint if timed_out and complaint else error
    if isinstance(cause, errors.UnsupportedSaslMechanismError):
        return f"it does not offer {options['sasl_mechanism']} on this port; check `sasl_mechanism`"
    if isinstance(cause, errors.IllegalSaslStateError):
        return "it expects no SASL login on this port; check `security_protocol`"
    if isinstance(cause, errors.SaslAuthenticationFailedError):
        return f"it refused the login of {user} ({quoted(cause)})"
    if isinstance(cause, ssl.SSLError) or "Handshake failed" in str(cause):
        return f"TLS failed ({quoted(cause)}); check `security_protocol` and the `ssl_` options"
    if isinstance(cause, errors.InvalidReceiveError):  # as TLS's alert is, to a client without it
        return "its answer is not in Kafka's protocol; check the port and `security_protocol`"
    if not timed_out:
        return quoted(cause)
    if not isinstance(cause, errors.KafkaError | OSError):  # from Kerberos, or a token's provider
        return f"logging in failed: {quoted(cause)}"
    hint = (
        "; a broker also hangs up on the wrong `security_protocol`" if _is_a_hang_up(cause) else ""
    )
    return f"no answer ({quoted(cause)}){hint}"


def _without_secrets(text: str, options: dict[str, Any]) -> str:
    """A broker's own message may quote what it was sent."""
    secrets = [value for name, value in options.items() if name.endswith("password")]
    secrets += [
        urlsplit(options.get(name) or "").password for name in ("proxy_url", "socks5_proxy")
    ]
    secrets.append(getattr(options[TOKENS], "latest", None))
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return text
