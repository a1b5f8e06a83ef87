"""The time zone of times that name none: UTC, unless the source being read says otherwise."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo

_assumed: ContextVar[tzinfo] = ContextVar("assumed zone", default=UTC)


def with_zone(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=_assumed.get()).astimezone(UTC)


@contextmanager
def assuming(zone: tzinfo) -> Iterator[None]:
    """The zone holds for every format, and for exchanges that a team's own function builds."""
    token = _assumed.set(zone)
    try:
        yield
    finally:
        _assumed.reset(token)
