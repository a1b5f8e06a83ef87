"""Tell a proxy's or a provider's error, logged where the reply should be, from a reply."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from evaltap import jsontext
from evaltap.messages import Message, as_text

_STATUS_PHRASES = (
    *("Bad Gateway", "Service Unavailable", "Service Temporarily Unavailable", "Gateway Timeout"),
    *("Gateway Time-out", "Internal Server Error", "Too Many Requests"),
)
_PROXY_BODIES = (
    *("no healthy upstream", "upstream request timeout", "upstream max stream duration reached"),
    *("stream timeout", "downstream duration timeout", "local_rate_limited", "envoy overloaded"),
    *("drop overload", "unconditional drop overload", "fault filter abort", "RBAC: access denied"),
    *("no available server", "default backend - 404"),
)
ERROR_STARTS = (
    *("50", "429", "upstream connect error", "error code"),
    *_STATUS_PHRASES,
    *_PROXY_BODIES,
)
"""How a body in plain text begins, which is quicker to look for than its pattern."""

_PHRASE = "|".join(_STATUS_PHRASES)
_ERROR_PAGE = re.compile(
    rf"(?is)<(?:!doctype|html)\b.{{0,2000}}?>[^<]*?\b({_PHRASE}"
    r"|(?:error )?(?:40[0-9]|429|50[0-4]|52[0-6])(?-i:(?= [A-Z]|:|<)))"
)
# The whole text must match, since a reply that explains such an error may begin with its words.
_ERROR_LINE = re.compile(
    r"(?i)(upstream connect error)(?: or disconnect/reset before headers)?\.?"
    r"(?: (?:retried and the latest )?reset reason: .*)?"
    rf"|((?:(?:429|50[0234]) )?(?:{_PHRASE})|error code: 5\d\d|{'|'.join(_PROXY_BODIES)})"
)
_NAMES_AN_ERRORS_TEXT = re.compile(
    r"(?i)\b(?:error|[45]\d\d) (?:page|response|object|body|payload)\b"
)
_NAMES_AN_ERROR = re.compile(rf"(?i)\b(?:errors?|[45]\d\d|maintenance|{_PHRASE})\b")
_NAMES_OF_FORMS = {"<": "html", "{": "json"}


def with_gateway_errors(messages: list[Message]) -> Iterator[Message]:
    prompt = ""
    for message in messages:
        prompt = message.content if message.role == "user" else prompt
        body = message.content.strip() if message.role == "assistant" else ""
        error = _error_in(body) if body.startswith(("<", "{", *ERROR_STARTS)) else None
        if error and not _asks_for(prompt, body):
            yield replace(message, content="", error=error)
        else:
            yield message


def _error_in(body: str) -> str | None:
    if found := _ERROR_PAGE.match(body) or _ERROR_LINE.fullmatch(body):
        return f"a gateway answered with an error: {next(filter(None, found.groups()))}"
    value = jsontext.parsed(body)
    if isinstance(value, dict) and value.keys() <= {"error", "type", "request_id"}:
        error = value.get("error")
        if isinstance(error, dict) and "message" in error and error.keys() & {"type", "status"}:
            return as_text(error["message"]) or "the provider answered with an error"
    return None


def _asks_for(prompt: str, body: str) -> bool:
    """A prompt's subject is not enough: a question on JSON or on proxies can meet an outage too."""
    form = _NAMES_OF_FORMS.get(body[0])
    names_the_form = form is not None and form in prompt.lower()
    return bool(
        _NAMES_AN_ERRORS_TEXT.search(prompt) or (names_the_form and _NAMES_AN_ERROR.search(prompt))
    )
