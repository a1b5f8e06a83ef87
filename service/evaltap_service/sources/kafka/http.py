"""Requests to the services beside a Kafka cluster: its schema registry and its token endpoint."""

import ssl
from pathlib import Path
from typing import Any

import httpx

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sources.kafka import HttpService
from evaltap_service.base.errors import Unavailable

_ANSWER_SECONDS = 10


def ask(
    name: str, service: HttpService, root: Path, method: str, url: str, **request: Any
) -> tuple[int, dict[str, Any]]:
    """The status, and the body if that is a JSON object. `name` is the service's, for errors."""
    try:
        context = _tls(service, root)
    except OSError as error:
        raise EvaltapError(f"{name}: its `ssl_` files cannot be loaded: {error}") from error
    try:
        response = httpx.request(method, url, verify=context, timeout=_ANSWER_SECONDS, **request)
    except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
        # These quote the header at fault, which holds the secret.
        raise EvaltapError(f"{name}: its URL or login has a character that HTTP forbids") from None
    except httpx.HTTPError as error:
        raise Unavailable(f"{name} cannot be reached: {str(error) or repr(error)}") from error
    try:
        body = response.json()
    except ValueError:
        body = None
    return response.status_code, body if isinstance(body, dict) else {}


def _tls(service: HttpService, root: Path) -> ssl.SSLContext:
    authority, key = service.ssl_cafile, service.ssl_keyfile
    context = ssl.create_default_context(cafile=root / authority if authority else None)
    if service.ssl_certfile:
        # Without a password, OpenSSL would ask at the terminal for that of an encrypted key.
        context.load_cert_chain(root / service.ssl_certfile, root / key if key else None, "")
    return context
