from datetime import UTC, datetime, timedelta

import pytest

from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.times import longest_gap, runs_per_month, trigger
from support.team import LOGS


def days_in_march(line):
    """Of 2026, when the 1st is a Sunday."""
    cron, time, days = trigger(line), datetime(2026, 3, 1, tzinfo=UTC), []
    while (time := cron.get_next_fire_time(None, time + timedelta(seconds=1))).month == 3:
        days.append(time.day)
    return days


@pytest.mark.parametrize(
    ("line", "days"),
    [
        ("0 9 4,13 * 5", [4, 6, 13, 20, 27]),
        ("0 9 1-31 * 5", list(range(1, 32))),
        ("0 9 4 * 0-6", list(range(1, 32))),
        ("0 9 4 * *", [4]),
        ("0 9 */2 * 5", [13, 27]),
        ("0 9 1-7 * */5", [1, 6]),
        ("0 9 4 jan-dec/2 *", [4]),
        ("0 9 4 feb-dec/2 *", []),
    ],
)
def test_a_day_and_a_weekday_mean_either_unless_one_starts_with_a_star(line, days):
    assert days_in_march(line) == days


@pytest.mark.parametrize(
    ("field", "days"),
    [
        ("0", [1]),
        ("7", [1]),
        ("01", [2]),
        ("5-7", [1, 6, 7]),
        ("0-7", [1, 2, 3, 4, 5, 6, 7]),
        ("*/3", [1, 4, 7]),
        ("SUN-tue,6", [1, 2, 3, 7]),
        ("fri-sun", [1, 6, 7]),
        ("mon-fri/2", [2, 4, 6]),
    ],
)
def test_weekdays_count_from_sunday(field, days):
    assert [day for day in days_in_march(f"0 9 * * {field}") if day <= 7] == days


@pytest.mark.parametrize("field", ["8", "5-9", "5-2", "*/0", "monday", "1,"])
def test_a_weekday_that_cron_would_not_take_is_refused(team, field):
    team.configure(LOGS | {"every": f"0 9 * * {field}"})
    assert "is not a schedule" in team.refusal("validate")


@pytest.mark.parametrize(
    ("line", "gap", "runs"),
    [
        ("0 9 1 * 1", 7 * DAY, 5),
        ("0 9 1,10 * *", 22 * DAY, 2),
        ("0 9,17 * * 1-5", 64 * HOUR, 43),
        ("0 1,23 * * *", 22 * HOUR, 60),
        ("*/5 * * * *", 300, 8640),
    ],
)
def test_the_longest_gap_is_that_of_a_whole_year(line, gap, runs):
    assert (longest_gap(line), runs_per_month(line)) == (gap, runs)
