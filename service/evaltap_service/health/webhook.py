"""Post a message to a Slack-compatible webhook."""

from http import HTTPStatus

import httpx

from evaltap_service.base.errors import Unavailable

ANSWER_SECONDS = 30


class NoAnswer(Unavailable):
    """The webhook took the message, and may well have posted it."""


class ServerError(Unavailable):
    """The webhook failed or hung up, though it may have posted the message first."""


def post(webhook: str, key: str, message: dict[str, object]) -> None:
    """The URL is a secret, so errors name its `key` in the config."""
    try:
        response = httpx.post(webhook, json=message, timeout=ANSWER_SECONDS)
    except httpx.ReadTimeout:
        raise NoAnswer(f"`{key}` gave no answer in time; it may have arrived") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        hung_up = isinstance(error, httpx.ReadError | httpx.RemoteProtocolError)
        kind = ServerError if hung_up else Unavailable
        raise kind(f"`{key}` cannot be reached: {type(error).__name__}") from None
    if not response.is_success:
        kind = ServerError if response.is_server_error else Unavailable
        kind = NoAnswer if response.status_code == HTTPStatus.GATEWAY_TIMEOUT else kind
        raise kind(f"`{key}` answered {response.status_code}")
