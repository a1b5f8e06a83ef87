"""Requests to a tracing tool. No error quotes its answer, which may echo a key or a reason."""

from collections.abc import Container, Mapping
from typing import Any

import httpx

from evaltap.errors import EvaltapError
from evaltap_service.base.errors import Unavailable
from evaltap_service.sinks.score_delivery import Refused

_ANSWER_SECONDS = 30
_OF_THE_CONTENT = (400, 413, 422)
_ADVICE = {
    **dict.fromkeys((301, 302, 307, 308, 404, 405), "; check the sink's address"),
    **dict.fromkeys((401, 403), "; check the sink's keys and headers"),
}


class HttpReceiver:
    def __init__(self, product: str, endpoint: str, headers: Mapping[str, str]) -> None:
        self.name = f"{product} at {endpoint}"
        self._endpoint, self._headers = endpoint, headers
        self._client = httpx.Client(timeout=_ANSWER_SECONDS)

    def ask(
        self, method: str, path: str, *, expecting: Container[int] = (), **request: Any
    ) -> httpx.Response:
        """Returns a success, or an answer whose status is among those that it is `expecting`."""
        try:
            url = self._endpoint + path
            answer = self._client.request(method, url, headers=self._headers, **request)
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            # These quote the header at fault, which holds the secret.
            raise EvaltapError(
                f"{self.name}: its address, a key or a header has a character that HTTP forbids"
            ) from None
        except httpx.HTTPError as error:
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise Unavailable(f"{self.name} cannot be reached: {cause}") from None
        status = answer.status_code
        if answer.is_success and "html" in answer.headers.get("content-type", ""):
            raise Unavailable(f"{self.name} answered with a web page; check the sink's address")
        if answer.is_success or status in expecting:
            return answer
        said = f"{self.name} answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status in _OF_THE_CONTENT:
            raise Refused(said)
        raise Unavailable(said + _ADVICE.get(status, ""))

    def value_in(self, answer: httpx.Response, key: str) -> Any:
        try:
            return answer.json()[key]
        except (ValueError, LookupError, TypeError):
            raise Unavailable(
                f"{self.name} gave an answer with no `{key}`; check the sink's address"
            ) from None

    def close(self) -> None:
        self._client.close()
