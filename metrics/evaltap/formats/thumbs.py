"""A person's thumb up or down, wherever a tracing tool or a chat app keeps it."""

import re
from collections.abc import Iterable
from typing import Any

_UP = re.compile(r"(thumbs?[ _-]?)?up|true|yes|good|positive|like|\N{THUMBS UP SIGN}|1(\.0)?")
_DOWN = re.compile(
    r"(thumbs?[ _-]?)?down|false|no|bad|negative|dislike|\N{THUMBS DOWN SIGN}|-1(\.0)?"
)
_OF_THE_USER = re.compile(r"(?i)thumb|feedback|user.?(score|rating|satisf)|helpful|like")


def read_thumb(value: Any) -> float | None:
    text = str(value).strip().lower()
    return 1.0 if _UP.fullmatch(text) else -1.0 if _DOWN.fullmatch(text) else None


def thumb_among(scores: Iterable[tuple[Any, Any]]) -> float | None:
    """From people's scores as (name, value). Others, such as `is_toxic`, may run the other way."""
    thumbs = [
        -1.0 if value == 0 else read_thumb(value)
        for name, value in scores
        if _OF_THE_USER.search(str(name)) and "dislike" not in str(name)
    ]
    return next(filter(None, reversed(thumbs)), None)
