import subprocess

import pytest

from support.processes import eventually
from support.team import EVALTAP, LOGS, POLITE, ago, chat, counts

OLD = [chat(f"old {n}", f"rude {n}", timestamp=ago(days=3, minutes=n)) for n in range(4)]
RECORDS = [chat("older", timestamp=ago(days=9)), *OLD, chat("new")]


@pytest.fixture(params=["file", "kafka", "bigquery"])
def add(request, team):
    """Configures a source that starts a day back, and gives the function that writes to it."""
    if request.param == "file":
        team.configure(LOGS | {"since": "1d"})
        return team.log
    if request.param == "kafka":
        broker = request.getfixturevalue("broker")
        team.configure(broker.source(topic := broker.topic(), since="1d"))
        return lambda records: broker.send(topic, records)
    warehouse = request.getfixturevalue("warehouse")
    table = warehouse.table(dict.fromkeys(OLD[0], "STRING") | {"timestamp": "TIMESTAMP"})
    team.configure(warehouse.source(table))
    return lambda records: warehouse.insert(table, records)


@pytest.mark.usefixtures("on_each_database")
def test_a_range_is_graded_once_and_the_live_position_stays(team, add):
    add(RECORDS)
    assert counts(team.json("sweep")) == (1, 0, 0, 0)
    add([chat("newer")])
    for _ in range(2):
        assert counts(team.json("backfill", "--since", "5d", "--until", "2d")) == (1, 4, 0, 0)
    summary = team.json("sweep")
    assert (counts(summary), summary["exchanges"]) == ((2, 4, 0, 0), 6)


@pytest.mark.usefixtures("on_each_database")
def test_one_metric_is_regraded_under_its_new_version(team):
    other = "\n@metric\ndef other(x):\n    return True\n"
    team.log(RECORDS)
    team.run("sweep")
    team.write("metrics.py", POLITE.replace('"rude" not', '"rude"') + other)
    summary = team.json("backfill", "--since", "30d", "--metric", "polite")
    assert (counts(summary), counts(summary, "other")) == ((4, 2, 0, 0), (0, 0, 0, 0))
    assert summary["exchanges"] == 6


def test_the_estimate_calls_no_judge_and_the_backfill_makes_those_calls(team, model):
    team.write("metrics.py", "from evaltap import judge\nkind = judge(rubric='It is kind.')")
    team.configure(judge=model.settings(price={"input": 1000, "output": 0}))
    team.log(RECORDS)
    estimate = team.json("backfill", "--since", "5d", "--estimate")["estimates"]["logs"]
    assert estimate["calls"] == {"kind": 5} and 1 < estimate["dollars"]["kind"] < 3
    assert not model.requests
    assert "up to 5 calls, about $" in team.run("backfill", "--since", "5d").stderr
    assert len(model.requests) == 5


@pytest.mark.slow
def test_a_killed_backfill_resumes(team):
    team.write(
        "metrics.py",
        """
        import os, time
        from evaltap import metric

        @metric
        def polite(x):
            while x.id == "2500" and os.environ.get("STALL"):
                time.sleep(0.1)
            return True
        """,
    )
    team.configure(check_timeout="100s")
    team.log(chat(number) for number in range(3000))
    command = ["env", "STALL=1", EVALTAP, "backfill", "--since", "1d"]
    with subprocess.Popen(command, cwd=team.folder) as stalled:
        eventually(lambda: team.json("status")["exchanges"] >= 1000)
        stalled.kill()
    resumed = team.run("backfill", "--since", "1d")
    assert "resuming" in resumed.stderr and "duplicate" not in resumed.stderr
    assert counts(team.json("status")) == (3000, 0, 0, 0)
