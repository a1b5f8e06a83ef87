"""Give each of a metric's signals a fresh baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evaltap.drift.alarm import Alarm
from evaltap.drift.fitting import Past, fit
from evaltap.drift.history import DAY
from evaltap.drift.signals import COVERAGE, FEWEST_OF_A_SLICE, PASS_RATE, SCORE, Signal
from evaltap.drift.watch import Watch

_LARGEST_SLICE = 1 / 3
"""A larger one is watched well enough as part of the whole."""
_ENOUGH_OF_A_SLICE = 200
_SLICE_MARGIN, _SCORE_MARGIN = 0.02, 0.01
_COVERAGE_MARGIN = 0.4
"""As a share of how often the metric usually applies."""


def refit(
    watches: Mapping[Signal, Watch],
    ended: Sequence[Alarm],
    now: float,
    age: float,
    enough: float,
    tolerance: float | None,
    turns: float,
) -> None:
    """`enough` is the conversations that the whole needs, and `age` how long it has been watched."""
    past = past_of(ended, now, age)
    whole = watches[PASS_RATE]
    whole.baseline = fit(whole.history, past, enough, tolerance, turns) or whole.baseline
    for signal, watch in watches.items():
        if signal.kind == "slice":
            _refit_slice(watch, whole, past, tolerance)
        elif signal in (SCORE, COVERAGE):
            watch.baseline = found = fit(watch.history, past, enough / 10, tolerance)
            if found and signal == SCORE:
                watch.baseline = found.with_margin(max(1.5 * found.margin, _SCORE_MARGIN))
            elif found:
                least = _COVERAGE_MARGIN * (1 - found.rate)
                watch.baseline = found.with_margin(max(found.margin, least))


def past_of(ended: Sequence[Alarm], now: float, age: float) -> Past:
    return Past(
        now,
        now - min(DAY, age / 4),
        [alarm.period for alarm in ended],
        [alarm.period for alarm in ended if alarm.repeats_every == DAY],
        [alarm.period for alarm in ended if alarm.repeats_every],
    )


def _refit_slice(watch: Watch, whole: Watch, past: Past, tolerance: float | None) -> None:
    past = replace(past, until=max(past.until, watch.accepted_at))
    # Its latest conversations may be those of a bad release, so they give it no past.
    settled = watch.history.count - watch.history.between(past.until, past.now).count
    ours, everyone = (each.history.in_the_week_to(past.now) for each in (watch, whole))
    watch.baseline, watch.is_borrowed = None, False
    if settled < FEWEST_OF_A_SLICE and not watch.accepted_at:
        watch.borrow(whole.baseline)
    elif ours <= _LARGEST_SLICE * everyone:
        own = fit(watch.history, past, min(settled, _ENOUGH_OF_A_SLICE), tolerance)
        watch.baseline = own and own.with_margin(max(1.5 * own.margin, _SLICE_MARGIN))
