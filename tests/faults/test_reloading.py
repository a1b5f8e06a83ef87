import json
import signal

import pytest

from faults.workload import OFTEN, assert_caught_up, held, traffic
from support.processes import eventually
from support.team import POLITE, chat

pytestmark = pytest.mark.process


def reload(served):
    """What the service says of it."""

    def answers():
        return [line for line in served.process.output().splitlines() if "reloaded" in line]

    before = len(answers())
    served.process.send_signal(signal.SIGHUP)
    return eventually(lambda: answers()[before:])[0]


def test_a_changed_config_metric_and_helper_take_effect(team):
    team.write("words.py", "BAD = 'rude'")
    team.write("metrics.py", "from words import BAD" + POLITE.replace('"rude"', "BAD"))
    team.configure(OFTEN)
    team.log([chat(1, "curt")])
    with team.serving() as served:
        eventually(lambda: served.value("pass_rate", window="1d") == 1)
        team.write("words.py", "BAD = 'curt'")
        team.configure(OFTEN, OFTEN | {"name": "more", "path": "more/*"})

        assert "reloaded the config and the metrics" in reload(served)

        version = team.json("status")["metrics"]["polite"]["version"]
        assert served.value("metric_info", version=version) == 1
        eventually(lambda: served.value("pass_rate", source="logs", window="1d") == 0)
        team.log([chat(2, "curt")], "more/chat.jsonl")
        eventually(lambda: served.value("pass_rate", source="more", window="1d") == 0)
        assert served.stop() == 0


def test_a_bad_file_leaves_the_old_running_and_says_so(team, broker):
    kafka = {"sources": [broker.source("chats", client={"api_version": "new"})]}
    mistakes = [
        ("evaltap.yaml", "sources: [", "not valid YAML"),
        ("evaltap.yaml", "sorces: []", "did you mean `sources`"),
        ("evaltap.yaml", "store: sqlite:///metrics.py", "not a database"),
        ("evaltap.yaml", json.dumps(kafka), "write it as 2.8"),
        ("metrics.py", "def polite(", "SyntaxError"),
        ("metrics.py", "raise SystemExit(1)", "SystemExit"),
    ]
    team.configure(OFTEN)
    with team.serving() as served:
        for name, content, cause in mistakes:
            good = (team.folder / name).read_bytes()
            team.write(name, content)
            said = reload(served)
            assert "not reloaded, so the old config and metrics stay" in said and cause in said
            assert served.value("config_reload_successful") == 0
            assert served.value("problem", kind="reload_failed") == 1
            if cause != "SystemExit":
                team.write(name, good)

        team.log([chat(1, "rude")])  # the first worker starts now, with the bad file on disk
        eventually(lambda: served.value("verdicts_total", outcome="fail") == 1)
        team.write("metrics.py", POLITE)
        reload(served)
        assert served.value("config_reload_successful") == 1
        assert "Traceback" not in served.process.output()


@pytest.mark.usefixtures("on_postgresql")
def test_reloads_in_the_middle_of_a_batch_lose_nothing_and_leave_no_connections(wired, broker):
    broker.send(topic := broker.topic(), traffic(2000, gate=1000))
    wired.configure(broker.source(topic, every="200ms"), check_timeout="300s")
    with wired.serving() as served:
        held(wired)
        for _ in range(5):
            assert "reloaded the config" in reload(served)
        assert_caught_up(wired, served)
        ours = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        eventually(lambda: len(wired.sql(ours)) <= 6)  # one pool, and this query
