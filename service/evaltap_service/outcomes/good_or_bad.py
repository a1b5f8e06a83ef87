"""Tell whether an outcome's value is good or bad, and when that would only be a guess."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Literal

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sources.outcomes import BadValues

Doubt = Literal["direction", "only bad"]
LISTED = "(listed)"
"""The value of a row of a list of bad conversations."""

_IS_BAD = {
    **dict.fromkeys(("up", "good", "\N{THUMBS UP SIGN}"), False),
    **dict.fromkeys(("down", "bad", "\N{THUMBS DOWN SIGN}"), True),
}
_AS_NUMBERS = {
    **dict.fromkeys(("true", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "no", "n"), 0.0),
}
_NO_PART_OF_A_NUMBER = re.compile(r"[$€£¥\s]|,(?=.*\.)|\.(?=.*,)")
"""A currency's sign, and what parts the thousands where something else parts the decimals."""
_FEWEST_TO_DOUBT = 10
_MISHAPS = re.compile(r"escalat|refund|charge.?back|churn|complain|abandon|reopen|hand.?off", re.I)


def is_bad(value: str, rule: BadValues) -> bool:
    """`value` is in lower case. Raises EvaltapError if the rule does not settle it."""
    number = _number(value)
    if rule.bad and any(value == each or _is_same_number(each, number) for each in rule.bad):
        return True
    has_bounds = (rule.bad_below, rule.bad_above) != (None, None)
    if rule.bad and not has_bounds:
        # Where `yes` is bad, a "maybe" or a 3 is not known to be good.
        if not set(rule.bad) <= _AS_NUMBERS.keys() or number in (0, 1):
            return False
    elif number is not None and has_bounds:
        if value in _AS_NUMBERS and rule.bad_above is None:
            return not number
        is_low = rule.bad_below is not None and number < rule.bad_below
        return is_low or (rule.bad_above is not None and number > rule.bad_above)
    elif number in (0, 1):
        return not number
    if value in _IS_BAD:
        return _IS_BAD[value]
    if number is not None:
        raise EvaltapError(
            f"the value is {value}; set `bad_below` or `bad_above` to say which numbers are bad"
        )
    raise EvaltapError(
        f"the value {value[:40]!r} is not up or down, true or false, yes or no, good or bad, "
        "or a number; list the values that are bad under `bad`"
    )


def depends_on_a_rule(value: str) -> bool:
    return value not in _IS_BAD


def doubt_about(assumed: Mapping[str, int], called: Iterable[str]) -> Doubt | None:
    """`assumed` counts the values that no rule covers. `called` are the outcome's and its column's names."""
    if LISTED in assumed:  # by a source that is no list any more
        return "only bad"
    yes, no = (sum(n for value, n in assumed.items() if _number(value) == each) for each in (1, 0))
    if (yes + no >= _FEWEST_TO_DOUBT and no > yes) or (
        yes + no and any(map(_MISHAPS.search, called))
    ):
        return "direction"
    is_all_bad = all(_IS_BAD.get(value) for value in assumed)
    return "only bad" if is_all_bad and sum(assumed.values()) >= _FEWEST_TO_DOUBT else None


def _is_same_number(text: str, number: float | None) -> bool:
    return number is not None and _number(text) == number


def _number(text: str) -> float | None:
    if text in _AS_NUMBERS:
        return _AS_NUMBERS[text]
    try:
        number = float(_NO_PART_OF_A_NUMBER.sub("", text).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
