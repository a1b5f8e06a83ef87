"""GPT-4o's recorded airline conversations, through every way in and all the way round the loop."""

import json
import subprocess
import sys

import pytest
import yaml

from servers.prometheus import prometheus
from support.processes import eventually, free_port, program, provided
from support.team import LOGS, counts, outcomes

METRICS = """
from evaltap import checks, metric

no_tool_error = checks.no_tool_errors("^Error")
few_steps = checks.max_steps(4)

@metric
def brief(x):
    return len(x.reply) <= 1000
"""


def output_of(script, *arguments):
    return subprocess.check_output([sys.executable, script, *arguments], text=True)


@pytest.fixture(scope="module")
def bench():
    return provided("EVALTAP_TEST_BENCH", "the reference scripts")


@pytest.fixture(scope="module")
def log(bench, recordings, tmp_path_factory):
    path = tmp_path_factory.mktemp("airline") / "log.jsonl"
    path.write_text(output_of(bench / "make_log.py", recordings / "tau-bench-airline.json", "0"))
    return path


@pytest.fixture(scope="module")
def right(bench, log):
    """What a plain loop over the JSON counts."""
    printed = json.loads(output_of(bench / "bare_loop.py", log))
    assert printed["passed"] == {"no_tool_error": 714, "few_steps": 744, "brief": 754}
    return {name: (n, printed["exchanges"] - n, 0, 0) for name, n in printed["passed"].items()}


@pytest.fixture
def airline(team, log):
    team.write("metrics.py", METRICS)
    team.log(log.read_text())
    return team


@pytest.mark.parametrize("kind", ["file", "kafka", "bigquery"])
def test_every_source_gives_the_counts_of_a_plain_loop(kind, airline, log, right, request):
    records = [json.loads(line) for line in log.read_text().splitlines()]
    if kind == "kafka":
        broker = request.getfixturevalue("broker")
        broker.send(topic := broker.topic(partitions=8), records)
        airline.configure(broker.source(topic))
    elif kind == "bigquery":
        warehouse = request.getfixturevalue("warehouse")
        texts = {"id": "STRING", "conversation_id": "STRING", "labels": "JSON", "messages": "JSON"}
        table = warehouse.table(texts | {"timestamp": "TIMESTAMP"}, partitioned_on="timestamp")
        warehouse.insert(table, records)
        airline.configure(warehouse.source(table))

    graded, swept = airline.json("grade", log), airline.json("sweep")

    assert {name: counts(graded, name) for name in right} == right
    assert swept["metrics"] == graded["metrics"]
    again = airline.json("sweep")
    assert (again["metrics"], outcomes(again)) == (swept["metrics"], {"used": 760})


def test_prometheus_sees_the_counts_before_and_after_a_restart(airline, right, tmp_path):
    wanted = {
        (name, outcome): count
        for name, numbers in right.items()
        for outcome, count in zip(("pass", "fail", "skip", "error"), numbers, strict=True)
    }
    port = free_port()
    with prometheus(tmp_path / "prometheus", port) as server:

        def scraped():
            series = server.query('evaltap_verdicts_total{project="default", source="logs"}')
            return {(labels["metric"], labels["outcome"]): value for labels, value in series}

        with airline.serving(port=port) as served:
            eventually(lambda: scraped() == wanted)
            lint = subprocess.run(
                [program("promtool"), "check", "metrics"],
                input=served.get("/metrics").content,
                capture_output=True,
            )
            assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
            assert served.stop() == 0
        eventually(lambda: not scraped())
        with airline.serving(port=port):
            assert eventually(scraped) == wanted
            ((_, rate),) = server.query('evaltap_pass_rate{metric="brief", window="1d"}')
            assert rate == pytest.approx(754 / 760)


def test_a_promoted_failure_tells_an_agent_that_repeats_it_from_one_that_does_not(airline):
    airline.configure(LOGS, agent="agent.py:repeats")
    production = airline.json("sweep")["metrics"]["no_tool_error"]["version"]
    (candidate,) = airline.json("candidates", "--metric", "no_tool_error", "--limit", 1)[
        "candidates"
    ]

    (path,) = airline.json("promote", candidate["id"])["cases"]

    case = yaml.safe_load((airline.folder / path).read_text())
    calls = [(call["name"], call["arguments"]) for call in case["recorded_tools"]]
    airline.write(
        "agent.py",
        f"""
        def repeats(request):
            for name, arguments in {calls!r}:
                request.replay(name, arguments)
            return "That did not work."

        async def asks_first(request):
            return "Which payment method should I use?"
        """,
    )
    before = airline.json("eval")
    after = airline.json("eval", "--agent", "agent.py:asks_first")
    assert (before["cases"], after["cases"]) == ({case["id"]: "fail"}, {case["id"]: "pass"})
    assert counts(before, "no_tool_error") == (0, 1, 0, 0)
    assert after["metrics"]["no_tool_error"]["version"] == production
    assert production in [failure["version"] for failure in case["origin"]["failed"]]
