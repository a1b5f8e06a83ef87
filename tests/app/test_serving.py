import pytest

from support.processes import eventually
from support.team import LOGS, POLITE, ago, chat, counts, outcomes


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.process
def test_series_start_at_zero_follow_the_log_and_use_the_exchange_s_time(team):
    team.configure(LOGS | {"every": "200ms"}, project="support")
    with team.serving() as served:
        assert served.get("/-/healthy").is_success
        assert served.value("verdicts_total", project="support", outcome="fail") == 0
        assert served.value("pass_rate") is None

        team.log(
            [
                chat(1),
                chat(2, "rude", timestamp=ago(hours=5)),
                chat(3, "rude", timestamp=ago(days=3)),
            ]
        )

        eventually(lambda: served.value("exchanges_total") == 3)
        rates = [served.value("pass_rate", window=window) for window in ("1h", "1d", "7d")]
        assert rates == pytest.approx([1, 1 / 2, 1 / 3])
        assert (
            served.value("pass_rate_lower", window="1d")
            < 0.5
            < served.value("pass_rate_upper", window="1d")
        )
        assert served.value("open_candidates") == 2
        assert served.stop() == 0


@pytest.mark.usefixtures("on_each_database")
def test_a_new_version_starts_its_own_rates_and_the_counters_never_fall(team):
    team.log([chat(1, "rude")])
    team.json("sweep")
    team.write("metrics.py", POLITE.replace('"rude"', '"curt"'))
    team.log([chat(2, "rude")])
    assert counts(team.json("sweep")) == (2, 0, 0, 0)
    with team.serving() as served:
        assert served.value("pass_rate", window="1d") == 1
        assert [served.value("verdicts_total", outcome=o) for o in ("pass", "fail")] == [2, 1]


@pytest.mark.process
def test_a_stop_in_the_middle_of_a_sweep_loses_nothing_and_repeats_nothing(team):
    team.write(
        "metrics.py", POLITE + "    \nimport time\nslow = metric(lambda x: time.sleep(0.001))"
    )
    team.log({"prompt": "Hi", "reply": str(number)} for number in range(3000))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total"))
        assert served.stop() == 0
    assert outcomes(team.json("sweep")) == {"used": 3000}


def test_a_port_that_is_taken_is_explained(team):
    with team.serving() as served:
        assert "cannot listen" in team.refusal("serve", "--port", served.url.rpartition(":")[2])
