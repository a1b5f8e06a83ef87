"""Whether a screen has earned its share of the calls, by verdicts that came after its training."""

from operator import add

from evaltap.stats import score_interval
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.db.queries import Connection
from evaltap_service.judges.screens import stored_screens
from evaltap_service.record import source_states
from evaltap_service.record.rates import FAR_FUTURE
from evaltap_service.record.screen_sums import ScreenSums

_EARNS, _LOSES = 2.5, 2.0
"""Lifts. They are apart so that a screen near one does not keep changing its standing."""
_SURELY = 1.5
_FEWEST_SUSPECTS, _LATEST_SUSPECTS, _LATEST_FAILURES = 5, 100, 15
_LONGEST_MEMORY = 14 * DAY


def review(connection: Connection, source: str, metric_id: int) -> None:
    if not (stored := stored_screens.find(connection, source, metric_id)):
        return
    if (calibration := stored.calibration) and not calibration.missing:
        stored = stored._replace(generation=stored.generation + 1, calibration=None)
        stored.reserve.begin_with(calibration.share)
        stored_screens.update(connection, stored, threshold=calibration.threshold())
    newest = source_states.find(connection, source).newest_exchange or clock.now()
    buckets = stored_screens.sums_between(
        connection, source, metric_id, newest - _LONGEST_MEMORY, FAR_FUTURE
    )
    # Each rate comes from the latest buckets that hold enough for it.
    of_suspects = of_all = ScreenSums()
    for _, _, sums in reversed(buckets):
        if of_suspects.judged_suspects < _LATEST_SUSPECTS:
            of_suspects = of_all = ScreenSums(*map(add, of_suspects, sums))
        elif of_all.failed_uniformly < _LATEST_FAILURES:
            of_all = ScreenSums(*map(add, of_all, sums))
    lift, least = _lift(of_suspects, of_all)
    is_enough = lift is not None and lift >= (_LOSES if stored.is_steering else _EARNS)
    is_steering = is_enough and (stored.is_steering or least >= _SURELY)
    stored_screens.update(connection, stored._replace(is_steering=is_steering, lift=lift))


def _lift(of_suspects: ScreenSums, of_all: ScreenSums) -> tuple[float | None, float]:
    """How many times as often as all exchanges the suspects fail, and the least that that may be."""
    judged = of_suspects.judged_suspects
    if judged < _FEWEST_SUSPECTS or not of_all.judged_uniformly:
        return None, 0
    rate = min(1.0, max(0.0, of_suspects.failed_suspects / judged))
    usual = max(1, of_all.failed_uniformly) / of_all.judged_uniformly
    lowest, _ = score_interval(rate, rate * (1 - rate) / judged, judged)
    return rate / usual, lowest / usual
