"""When a source's silence is a problem, and what else is not one."""

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from support.team import LOGS, POLITE, ago, chat, chats, lines

MONDAY = 4 * DAY
"""The epoch began on a Thursday."""


def kinds(team, *command):
    return [problem["kind"] for problem in team.json(*command or ["sweep"])["problems"]]


def in_the_office(hour):
    return hour // 24 % 7 < 5 and 9 <= hour % 24 < 17


def always(_):
    return True


@pytest.mark.parametrize(
    ("busy", "ends", "fine_until", "stale_at"),
    [
        pytest.param(always, (2, 12), (2, 14.5), (2, 15.5), id="day and night"),
        pytest.param(in_the_office, (2, 17), (3, 11.5), (3, 12.5), id="a night in the first week"),
        pytest.param(in_the_office, (11, 17), (14, 11.5), (14, 12.5), id="a weekend"),
        pytest.param(in_the_office, (15, 15), (16, 9.5), (16, 10.5), id="an early finish"),
        pytest.param(in_the_office, (15, 11), (15, 13.5), (15, 14.5), id="a morning's outage"),
        pytest.param(lambda hour: hour % 24 == 3, (9, 4), (11, 12), (12, 5), id="a nightly job"),
        pytest.param(always, (0, 3), (1, 2), (1, 4), id="under a day of history"),
    ],
)
def test_only_unusual_silence_is_stale(team, busy, ends, fine_until, stale_at):
    """Moments are a day and an hour, from a Monday's midnight."""
    start = (clock.now() - MONDAY) // (7 * DAY) * 7 * DAY + MONDAY

    def go_to(day, hour):
        clock.advance(start + day * DAY + hour * HOUR - clock.now())

    hours = filter(busy, range(ends[0] * 24 + ends[1]))
    team.log(
        chat(f"{h} {n}", timestamp=start + h * HOUR + 900 * n) for h in hours for n in range(4)
    )
    go_to(*fine_until)
    assert kinds(team) == []
    go_to(*stale_at)
    assert kinds(team) == ["source_stale"]


def test_stale_after_sets_the_silence(team):
    team.log(chats(5, timestamp=ago(days=2)))
    for limit, expected in (("3d", []), ("1d", ["source_stale"])):
        team.configure(LOGS | {"stale_after": limit})
        assert kinds(team) == expected


def test_a_service_that_never_ran_or_has_stopped_is_not_all_clear(team):
    team.log(chats(5))
    assert kinds(team, "status") == ["source_stale"]
    assert kinds(team) == []
    clock.advance(2 * HOUR)
    assert "No sweep has finished since" in team.run("status", "--check", code=3).stdout
    team.configure(LOGS | {"every": "0 3 * * *"})
    assert kinds(team, "status") == []


def test_a_project_without_a_source_is_not_all_clear(team):
    team.write("evaltap.yaml", "project: shop")
    assert kinds(team, "status") == ["source_missing"]


@pytest.mark.usefixtures("on_each_database")
def test_a_few_odd_records_are_no_problem(team):
    team.write(
        "metrics.py", POLITE.replace("    return", "    assert x.reply != 'odd'\n    return")
    )
    team.log(chats(30))
    team.run("sweep")
    team.log([chat("future", timestamp="2099-01-01T00:00:00Z"), chat("raises", "odd")])
    team.log("not JSON\n")
    assert kinds(team) == []


@pytest.mark.usefixtures("on_each_database")
def test_a_problem_of_one_source_leaves_the_other_clear(team):
    team.configure(LOGS, LOGS | {"name": "other", "path": "other/*"})
    team.log(chats(5))
    team.run("sweep")
    team.run("status", "--check", "--source", "logs")
    team.run("status", "--check", "--source", "other", code=3)
    with team.serving() as served:
        assert served.value("problem", kind="source_missing", source="other", metric="") == 1
        assert served.get("/").text.count("⚠") == 1


def test_an_error_s_words_stay_text_and_stay_out_of_the_digest(team):
    team.write(
        "metrics.py", POLITE.replace("    return", "    raise ValueError(x.reply)\n    return")
    )
    team.log([chat(1, "<script>`secret`</script>")])
    team.run("sweep")
    assert "secret" not in team.run("digest").stdout
    with team.serving() as served:
        assert "&lt;script&gt;`secret`" in served.get("/").text


def test_a_record_from_long_before_does_not_hide_a_dead_source(team):
    team.log([chat("trial", timestamp=ago(days=14))])
    team.log(chat(n, timestamp=ago(days=6, minutes=-15 * n)) for n in range(384))
    assert kinds(team) == ["source_stale"]


def test_it_is_the_end_of_a_large_batch_that_counts(team):
    team.log(chats(120))
    team.log("".join(lines([chat(f"late {n}")]) + "not JSON\n" * 3 for n in range(25)))
    team.log([chat("last")])
    assert kinds(team) == ["mostly_rejected"]
