"""The service's one clock. Nothing else reads the time of day, so a test can set it here."""

import time
from datetime import UTC, datetime

HOUR, DAY = 3600, 86400

_offset = 0.0


def now() -> float:
    """In epoch seconds."""
    return time.time() + _offset  # noqa: TID251


def utcnow() -> datetime:
    return datetime.fromtimestamp(now(), UTC)


def advance(seconds: float) -> None:
    global _offset
    _offset += seconds
