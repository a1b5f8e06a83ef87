"""The one grading path. Development and production both end in `grade`."""

import reprlib
from contextlib import suppress
from typing import Any

from evaltap.awaiting import resolved
from evaltap.definition import Metric
from evaltap.errors import describe_exception
from evaltap.exchange import Exchange, Expected
from evaltap.jsontext import storable
from evaltap.verdict import Verdict

MAX_REASON_CHARACTERS = 4000


class _HistoryNeeded(BaseException):
    """Not an Exception, so that a metric's own `except` lets it through."""


class _WithoutHistory(Exchange):
    """Stops the metric that reads a history of which some is missing, and lets the others grade."""

    def __getattribute__(self, name: str) -> Any:
        if name in _READ_THE_HISTORY:
            raise _HistoryNeeded
        return super().__getattribute__(name)


_READ_THE_HISTORY = frozenset(
    ("history", "earlier_turns", "all_tool_calls", "agent_said", "model_dump", "model_dump_json")
)


class _AbsentExpectations:
    """Behaves as None does, and notes the attribute that it was asked for."""

    asked_for = ""

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        self.asked_for = name
        raise AttributeError(name)


def grade(metric: Metric, exchange: Exchange) -> Verdict:
    """Grade one exchange. Whatever the metric raises or returns becomes a verdict."""
    ruled_out = rule_out(metric, exchange)
    return apply(metric, exchange) if ruled_out is None else ruled_out


def rule_out(metric: Metric, exchange: Exchange) -> Verdict | None:
    """The first half of `grade`: a verdict if the metric does not apply, at no cost."""
    if exchange.omitted:
        # Skipping only the failures would push the pass rate up.
        return Verdict.skip(exchange.omitted)
    if metric.needs_reference and not (exchange.expected and exchange.expected.reply):
        return Verdict.skip("it needs a case's `expected.reply`")
    try:
        if metric.when is None or resolved(metric.when(_guarded(exchange))):
            return _unless_whole(exchange) if metric.scope == "conversation" else None
    except KeyboardInterrupt:
        raise
    except _HistoryNeeded:
        return _unless_whole(exchange)
    except BaseException as error:
        return Verdict.error(f"`when` raised {_clipped(describe_exception(error))}")
    return Verdict.skip()


def apply(metric: Metric, exchange: Exchange) -> Verdict:
    """The second half of `grade`, for an exchange that `rule_out` let through."""
    # A judge of one turn is shown the latest turns in any case, so it can do without the first.
    if exchange.history_omitted and metric.kind == "check":
        exchange = _guarded(exchange)
    try:
        return _as_verdict(metric.function(exchange), metric.pass_score)
    except KeyboardInterrupt:
        raise
    except _HistoryNeeded:
        return Verdict.skip(exchange.history_omitted or "")
    except BaseException as error:
        if _needs_expectations(metric, exchange, error):
            return Verdict.skip("it needs a case's expectations")
        return Verdict.error(_clipped(describe_exception(error)))


def _guarded(exchange: Exchange) -> Exchange:
    if not exchange.history_omitted:
        return exchange
    return _WithoutHistory.from_valid(vars(exchange))


def _unless_whole(exchange: Exchange) -> Verdict | None:
    return Verdict.skip(exchange.history_omitted) if exchange.history_omitted else None


def _needs_expectations(metric: Metric, exchange: Exchange, error: BaseException) -> bool:
    """Whether the None that had no such attribute was `x.expected`, which a second run tells."""
    is_of_none = isinstance(error, AttributeError) and error.obj is None
    name: str | None = getattr(error, "name", None)
    if not (is_of_none and exchange.expected is None and name in Expected.model_fields):
        return False
    stand_in = _AbsentExpectations()
    with suppress(Exception, _HistoryNeeded):
        resolved(metric.function(Exchange.from_valid(vars(exchange) | {"expected": stand_in})))
    return stand_in.asked_for == name


def _as_verdict(result: Any, pass_score: float) -> Verdict:
    if result is True or result is False:
        return Verdict(result, float(result))
    if not isinstance(result, Verdict):
        result = resolved(result)
        if result is None:
            return Verdict.skip()
        if not isinstance(result, Verdict):
            result = Verdict(score=result)
    reason = _clipped(str(result.reason)) if result.reason else ""
    if result.ungraded:
        return Verdict(reason=reason, ungraded=result.ungraded, call=result.call)
    if result.score is None and result.passed is not None:
        passed = bool(result.passed)
        return Verdict(passed, float(passed), reason, call=result.call)
    score = _plain(result.score)
    if not (isinstance(score, float | int) and 0 <= score <= 1):
        return Verdict.error(
            f"it gave {reprlib.repr(score)}, not a Verdict, a bool, a score from 0 to 1 or None"
        )
    passed = bool(score >= pass_score if result.passed is None else result.passed)
    return Verdict(passed, float(score), reason, call=result.call)


def _plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if getattr(value, "shape", None) == () else value


def _clipped(reason: str) -> str:
    return storable(reason[:MAX_REASON_CHARACTERS])
