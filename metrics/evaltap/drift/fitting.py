"""Fit a baseline to a history: its level, its daily and weekly pattern, and its wobble."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evaltap.drift.baseline import Baseline
from evaltap.drift.history import BUCKET, BUCKETS_A_DAY, DAY, MEMORY_DAYS, WEEK, History, Period

Floats = NDArray[np.float64]

_A_WEEK = 7 * BUCKETS_A_DAY
_REACHES = (0, 6, 24, 72)
"""A pattern is looked for in windows of so many buckets to each side."""
_PATTERN_EVIDENCE = 9.0
"""The log-likelihood ratio at which a window differs from the rest by more than chance."""
_SLACK = 12
"""A pattern may come an hour early or late, as a job does when the clocks change."""
_YOUNG_WOBBLE = 0.01
_MOST_WOBBLE = 0.05
_TAILS = 0.25
"""The share added to a conversation's variance, as its worst cases are commoner than that implies."""


@dataclass(frozen=True)
class Past:
    """Which parts of a history a baseline may use."""

    now: float
    until: float
    """Later than this a change may be under way, so it is used only if there is too little else."""
    alarms: Iterable[Period] = ()
    daily: Iterable[Period] = ()
    weekly: Iterable[Period] = ()
    """Both lists are of alarms that ended by themselves, and are expected again."""


def fit(
    history: History,
    past: Past,
    least: float,
    tolerance: float | None,
    turns: float = 1,
    part: float = 1,
) -> Baseline | None:
    """From the latest week, or as much more as holds `least` conversations. None if nothing does.

    `turns` is the mean number of verdicts in a conversation, and `part` the share of the metric's
    failures that this signal counts.
    """
    today = int(past.now // DAY)
    days = range(max(today - MEMORY_DAYS, min(history.buckets)), today + 1)
    packed = b"".join(history.buckets.get(day) or bytes(8 * BUCKETS_A_DAY) for day in days)
    every = np.frombuffer(packed, "<f4").reshape(-1, 2).T.astype(float, order="C")
    times = days[0] * DAY + BUCKET * np.arange(every.shape[1])
    calm = ~_within(times, past.alarms) & (times < past.now)
    chosen = _latest(every[0] * calm, times, past.until, least)
    count, loss = (every * (chosen & calm)).sum(axis=1)
    if count < max(least * 0.999, 1):
        return None
    rate, start = loss / count, times[chosen & calm & (every[0] > 0)][0]
    seasons = _seasons(every, times, calm, chosen, past, rate)
    smoothed = (loss + 1) / (count + 2)
    dispersion = max(1 / turns, _dispersion(every * (chosen & calm), smoothed))
    variance = dispersion * smoothed * (1 - smoothed)
    error = math.sqrt(variance / count)
    # A baseline of few days may have caught only good ones.
    youth = max(0, 1 / max(1, (past.until - start) / DAY) - 1 / 6.9)
    assumed = tolerance or part * _YOUNG_WOBBLE
    margin = max(assumed, 2 * error) + assumed * youth if tolerance or youth else 0
    if tolerance is None:
        settled = every * (calm & (times < past.until))
        margin = max(margin, error, _wobble(settled, variance), assumed * bool(seasons))
    return Baseline(float(start), float(rate), float(margin), seasons, dispersion)


def _within(times: NDArray[np.int64], periods: Iterable[Period]) -> NDArray[np.bool_]:
    inside = np.zeros(times.size, bool)
    for start, end in periods:
        inside[slice(*np.searchsorted(times, (start, end)))] = True
    return inside


def _latest(
    counts: Floats, times: NDArray[np.int64], until: float, least: float
) -> NDArray[np.bool_]:
    """The week to `until`, with earlier and then later buckets until it holds enough."""
    older = counts * (times < until)
    chosen: NDArray[np.bool_] = (times < until) & (
        (times >= until - WEEK) | (older[::-1].cumsum()[::-1] - older < least)
    )
    chosen |= (times >= until) & (counts.cumsum() - counts < least)
    return chosen


def _seasons(
    every: Floats,
    times: NDArray[np.int64],
    calm: NDArray[np.bool_],
    chosen: NDArray[np.bool_],
    past: Past,
    rate: float,
) -> bytes:
    """Only where the past differs from its level by more than chance, so steady traffic loses nothing."""

    def folded(buckets: NDArray[np.bool_], period: int) -> Floats:
        slots = times[buckets] // BUCKET % period
        return np.array([np.bincount(slots, each[buckets], period) for each in every])

    last_week = (times >= past.now - WEEK) & (times < past.until)
    lately = times >= past.now - WEEK
    of_the_week = last_week & calm | lately & _within(times, past.weekly)
    # Where last week had an alarm, the week before stands in.
    of_the_week[:-_A_WEEK] |= (last_week & ~of_the_week)[_A_WEEK:] & calm[:-_A_WEEK]
    flat = np.full(BUCKETS_A_DAY, rate)
    usual, highest = _departures(folded(chosen & calm, BUCKETS_A_DAY), flat, both_ways=True)
    for buckets, period in (
        (_within(times, past.daily) & (times >= past.now - 2 * DAY), BUCKETS_A_DAY),
        (of_the_week, _A_WEEK),
    ):
        usual, highest = np.resize(usual, period), np.resize(highest, period)
        more, most = _departures(folded(buckets, period), usual)
        usual, highest = more, np.maximum(highest, most * (most > _widened(usual, _SLACK)))
    if (usual == rate).all():
        return b""
    # Recovery is measured against the usual rate, which must therefore err on the low side.
    return np.stack([-_widened(-usual, _SLACK), highest], axis=1).astype("<f4").tobytes()


def _departures(
    sums: Floats, expected: Floats, *, both_ways: bool = False
) -> tuple[Floats, Floats]:
    """The usual rate of each bucket, by the narrowest window that is odd; and the highest nearby."""
    usual, highest, most = expected.copy(), np.zeros(expected.size), max(_REACHES) + 1
    left = np.ones(expected.size, bool)
    sums = np.vstack([sums, sums[0] * expected.clip(1e-3, 1 - 1e-3)])
    if sums[0].any() and (expected.any() or sums[1].any()):
        for reach in _REACHES:
            rest = sums * left
            running = np.concatenate([rest[:, -most:], rest, rest[:, :most]], axis=1).cumsum(axis=1)
            ends, starts = (running[:, most + n :][:, : left.size] for n in (reach, -reach - 1))
            count, loss, due = ends - starts
            # Chi-square is never less than the log-likelihood ratio, and is quicker to work out.
            maybe = (loss - due) ** 2 * count > _PATTERN_EVIDENCE * due * (count - due) + 1e-6
            (at,) = np.nonzero(
                maybe & left & (count > 0.1) & ((loss > due) | (both_ways and reach > 0))
            )
            if not at.size:
                continue
            seen, level = np.clip(loss[at] / count[at], 1e-9, 1 - 1e-9), due[at] / count[at]
            ratio = seen * np.log(seen / level) + (1 - seen) * np.log((1 - seen) / (1 - level))
            odd = count[at] * ratio > _PATTERN_EVIDENCE
            at, seen, level = at[odd], seen[odd], level[odd]
            usual[at] = np.clip(expected[at] + seen - level, 0, 1)
            doubtful = np.zeros(left.size)
            doubtful[at] = usual[at] + np.sqrt(np.maximum(seen, level) * (1 - seen) / count[at])
            highest, left[at] = np.maximum(highest, _widened(doubtful, reach // 2)), False
    return usual, _widened(np.maximum(highest, usual), _SLACK)


def _widened(values: Floats, reach: int) -> Floats:
    """The highest value within that reach, round the week."""
    covered = 0
    while covered < reach:
        step = min(2 * covered + 1, reach - covered)
        values = np.maximum(values, np.maximum(np.roll(values, step), np.roll(values, -step)))
        covered += step
    return values


def _dispersion(sums: Floats, rate: float) -> float:
    """On the high side, since it comes from few failures, and whole conversations do fail at once."""
    count, loss = sums
    seen = np.sum((loss - count * rate) ** 2) / (count.sum() * rate * (1 - rate))
    return min(1.0, float(seen) * (1 + _TAILS + 2 / math.sqrt(loss.sum() + 1e-9)) or 1.0)


def _wobble(sums: Floats, variance: float) -> float:
    """A margin for how far whole days, and hours, differ from each other beyond chance."""
    count, loss = sums.reshape(2, -1, 24, BUCKETS_A_DAY // 24).sum(axis=3)
    by_hour = loss.sum(axis=0) / np.maximum(count.sum(axis=0), 1)
    surplus = loss - count * by_hour  # over what is usual at that time of day
    of_days = _spread(count.sum(axis=1), surplus.sum(axis=1), variance, doubt=0.5)
    of_its_day = surplus.sum(axis=1) / np.maximum(count.sum(axis=1), 1)
    of_hours = _spread(
        count.ravel(), (surplus - count * of_its_day[:, None]).ravel(), variance, doubt=2.5
    )
    return min(_MOST_WOBBLE, max(min(1.5 * of_days, 0.02), 2 * of_hours))


def _spread(count: Floats, surplus: Floats, variance: float, doubt: float) -> float:
    """The standard deviation of true rates, less `doubt` times its error (DerSimonian and Laird, 1986)."""
    count, surplus = count[count > 0], surplus[count > 0]
    if (free := count.size - 1) < 2:
        return 0
    # The cap keeps a few very odd stretches, which are a pattern or an incident, from counting as wobble.
    squares = surplus**2 / (count * variance)
    total = np.minimum(squares, 10 * max(1, float(np.median(squares)))).sum()
    return math.sqrt(max(0, total - free - doubt * math.sqrt(2 * free)) * variance / count.sum())
