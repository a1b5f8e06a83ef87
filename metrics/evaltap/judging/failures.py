"""Whose fault a failed request is. The error's words are no guide: they may quote the exchange.

litellm picks some of its exception types by those words too, so the response itself counts first.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress

from evaltap.verdict import ModelCall

_GEMINI_S_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


def failed_call(error: BaseException) -> ModelCall:
    import httpx
    from litellm.exceptions import ContentPolicyViolationError, ContextWindowExceededError, Timeout

    status = status_of(error)
    # An account with no credit gets a 429 too, which no waiting mends.
    if status == 401 or any(
        getattr(c, "code", None) == "insufficient_quota" for c in _causes(error)
    ):
        return ModelCall(0, 0, "refused")
    if status in (409, 429):
        return ModelCall(0, 0, "outage", _retry_after(error))
    if isinstance(error, ContextWindowExceededError | ContentPolicyViolationError):
        return ModelCall(0, 0)
    if status and 400 <= status < 500 and status != 408:
        return ModelCall(0, 0, "unclear")
    if status == 408 or isinstance(error, Timeout):
        # The provider may have done the work, and charged for it: the usage is unknown.
        return ModelCall(trouble="outage")
    on_the_way = httpx.RequestError | OSError | json.JSONDecodeError
    if status or any(isinstance(cause, on_the_way) for cause in _causes(error)):
        return ModelCall(0, 0, "outage", _retry_after(error))
    return ModelCall(0, 0, "unclear")  # nothing was sent, as for want of a key


def status_of(error: BaseException) -> int | None:
    """The response's own status, or else that of the error which the others only wrap."""
    import httpx

    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, httpx.HTTPStatusError):
            return cause.response.status_code
    status = getattr(causes[-1], "status_code", None)
    return status if isinstance(status, int) else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(error: BaseException) -> float | None:
    from email.utils import parsedate_to_datetime

    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", {})
    value = headers.get("retry-after", "")
    if not value and (in_the_body := _GEMINI_S_DELAY.search(str(error))):
        value = in_the_body[1]
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
