"""Numbers as logs spell them."""

import math
import re
from typing import Any

from evaltap.formats import notes

# In `1,200` the comma may as well set off thousands.
_DECIMAL_COMMA = re.compile(r"\s*-?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*")


def read_number(value: Any, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        value = value.replace(",", ".")
    number = float(str(value))  # by way of text, which refuses a boolean
    if not (math.isfinite(number) and least <= number <= most):
        raise ValueError
    return number


def read_amount(name: str, value: Any, per: float = 1) -> float | None:
    """A count or a duration; None, with a note, for anything else."""
    try:
        return None if value in (None, "") else read_number(value) / per
    except (ValueError, TypeError):
        notes.dropped(name, value)
        return None
