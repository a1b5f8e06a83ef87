"""The detector alone, on more traffic than a test could log."""

from functools import partial

import numpy as np
import pytest

from benchmarks import drift as benchmark
from evaltap.drift.detector import Detector
from evaltap.drift.history import BUCKET, DAY
from evaltap.drift.signals import COVERAGE, PASS_RATE, Rules, Signal

MONDAY = 1772409600
NEW_RELEASE = Signal("slice", "release", "2")


def watched(days, losses, an_hour=2000, accept_on=None):
    """`losses` gives each signal's share of the traffic and its rate of loss, on a day."""
    detector, chance, found = Detector(), np.random.default_rng(1), {}
    for bucket in range(int(days * DAY // BUCKET)):
        day, seen = bucket * BUCKET / DAY, {}
        for signal, (share, rate) in losses(day).items():
            count = round(share * an_hour / 12)
            seen[signal] = count, int(chance.binomial(count, rate))
        changed = detector.observe(MONDAY + bucket * BUCKET, seen, seen[PASS_RATE][0], Rules())
        changed += detector.accept("someone", Rules()) if day == accept_on else []
        found |= {alarm.fired_at: alarm for alarm in changed}
    return detector, list(found.values())


def alarms(*arguments, **options):
    return [
        "accepted" if alarm.accepted_by else "resolved" if alarm.resolved_at else "firing"
        for alarm in watched(*arguments, **options)[1]
        if not alarm.is_withdrawn
    ]


def whole(rate):
    return lambda day: {PASS_RATE: (1, rate(day))}


def test_bad_weekends_are_no_slow_decline():
    assert alarms(45, whole(lambda day: 0.15 if day % 7 >= 5 else 0.05)) == []


def test_an_outage_does_not_resolve_in_hours_that_are_expected_to_be_bad():
    def rate(day):
        return 0.4 if day > 12.2 or (10 <= day < 12 and 0.5 < day % 1 < 0.67) else 0.05

    assert alarms(24, whole(rate)) == ["resolved", "resolved", "firing"]


def test_a_check_that_never_failed_before_does_not_flap():
    assert alarms(14, whole(lambda day: 0.015 * (day > 9)), an_hour=200) == ["firing"]


@pytest.mark.parametrize("signal", [PASS_RATE, COVERAGE])
def test_a_nightly_batch_that_is_all_loss_is_learned(signal):
    def losses(day):
        return {PASS_RATE: (1, 0.05), signal: (5, 1) if 0.1 < day % 1 < 0.15 else (1, 0.05)}

    assert alarms(12, losses) == []


@pytest.mark.parametrize("signal", [PASS_RATE, COVERAGE])
def test_a_fall_to_nothing_can_be_accepted(signal):
    def losses(day):
        return {PASS_RATE: (1, 0.05), signal: (1, 1 if day > 9 else 0.05)}

    assert alarms(13, losses, accept_on=9.5) == ["accepted"]


def test_a_new_release_can_be_accepted():
    def losses(day):
        return (
            {PASS_RATE: (1, 0.05)} if day < 9 else {PASS_RATE: (1, 0.118), NEW_RELEASE: (0.15, 0.5)}
        )

    assert alarms(13, losses, an_hour=200, accept_on=9.25) == ["accepted"]


def after_a_bad_release(*buckets):
    """Its alarm, after these buckets of the old and the new release's conversations and failures."""
    healthy = [(4, n % 8 == 0, 0, 0) for n in range(3 * DAY // BUCKET)]
    detector, found = Detector(), {}
    for n, (old, failed, new, new_failed) in enumerate([*healthy, *[(9, 0, 1, 1)] * 8, *buckets]):
        seen = {PASS_RATE: (old + new, failed + new_failed)}
        seen |= {NEW_RELEASE: (new, new_failed)} if new else {}
        changed = detector.observe(MONDAY + n * BUCKET, seen, old + new, Rules())
        found |= {alarm.fired_at: alarm for alarm in changed}
    (alarm,) = found.values()
    return alarm


def test_two_failures_beside_a_bad_release_are_no_fall_of_the_whole():
    alarm = after_a_bad_release((3, 2, 0, 0), *[(4, 0, 0, 0)] * 6)
    assert (alarm.signals, alarm.resolved_at) == ([NEW_RELEASE], None)


def test_a_burst_of_failures_beside_a_bad_release_does_not_make_a_lull_its_end():
    alarm = after_a_bad_release((5, 5, 0, 0), *[(4, 0, 0, 0)] * 6)
    assert (alarm.signals, alarm.resolved_at) == ([PASS_RATE, NEW_RELEASE], None)


@pytest.mark.parametrize(("silent_buckets", "is_over"), [(12, False), (24, True)])
def test_after_a_day_a_bad_release_needs_a_longer_silence_to_have_gone(silent_buckets, is_over):
    a_day = [(9, 0, 1, 1)] * (DAY // BUCKET)
    alarm = after_a_bad_release(*a_day, *[(10, 0, 0, 0)] * silent_buckets)
    assert bool(alarm.resolved_at) == is_over


def test_a_metric_that_seldom_applies_raises_only_a_real_coverage_alarm():
    def losses(share):
        return lambda day: {PASS_RATE: (1, 0.05), COVERAGE: (1, 1 if 9 < day < 10 else 1 - share)}

    assert alarms(13, losses(0.0003)) == []
    assert alarms(13, losses(0.003)) == ["resolved"]


def test_accepting_after_a_rollout_takes_the_present_rate():
    def rollout(day):
        share = 0 if day < 9 else 0.2 if day < 11 else 1
        new = {NEW_RELEASE: (share, 0.48)} if share else {}
        return {PASS_RATE: (1, 0.03 + 0.45 * share)} | new

    detector, found = watched(20, rollout, accept_on=11.25)
    assert all(alarm.accepted_by for alarm in found)
    assert found[-1].rate_after == pytest.approx(0.52, abs=0.02)
    assert 1 - detector.baseline.rate == pytest.approx(0.52, abs=0.02)


@pytest.mark.parametrize(("days", "firing"), [(10.5, 2), (11.5, 1), (12.5, 0)])
def test_a_far_larger_fall_is_another_alarm_and_each_ends_with_its_own_recovery(days, firing):
    failing = {9: 0.15, 10: 0.65, 11: 0.15}
    detector, found = watched(days, whole(lambda day: failing.get(int(day), 0.03)))
    rates = [rate for alarm in found for rate in (alarm.rate_before, alarm.rate_after)]
    assert rates == pytest.approx([0.97, 0.85, 0.85, 0.35], abs=0.02)
    assert len(detector.open) == firing


@pytest.mark.slow
def test_conversations_of_several_turns_raise_an_alarm_within_hours():
    traffic = benchmark.HEALTHY["five turns, and that point"]
    runs = [benchmark.incident(traffic, partial(benchmark.drop, 0.1), 0, n) for n in range(12)]
    assert np.mean([benchmark.day_of(found[0].fired_at) - at for at, found in runs]) < 4.5 / 24


@pytest.mark.parametrize(("mended", "again"), [(11, 15), (10.1, 11)])
def test_once_an_accepted_fall_is_mended_the_next_is_an_alarm_from_the_mended_rate(mended, again):
    rate = whole(lambda day: 0.5 if 9 <= day < mended else 0.4 if day >= again else 0.05)
    _, (_, second) = watched(again + 0.5, rate, an_hour=60, accept_on=10)
    assert (second.rate_before, second.rate_after) == pytest.approx((0.95, 0.6), abs=0.04)


def test_coming_most_of_the_way_back_from_a_large_fall_ends_no_alarm():
    rate = whole(lambda day: 0.05 if day < 9 else 0.6 if day < 10 else 0.2)
    assert alarms(12, rate, an_hour=60) == ["firing"]
