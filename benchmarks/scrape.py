"""The processor time of `/metrics`, with 20 metrics, 3 sources and every slot of 3 labels in use.

Run it from the project's root: PYTHONPATH=tests python -m benchmarks.scrape
"""

# The test helpers have no annotations.
# mypy: allow-untyped-calls

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prometheus_client import generate_latest

from benchmarks.measuring import timed
from evaltap_service.base.config.loading import load_config
from evaltap_service.health.collector import Process, StoreCollector
from evaltap_service.project import Project
from evaltap_service.record.slices import MAX_VALUES
from support.team import EVALTAP, Team

SOURCES, LABELS, WEEK = ("a", "b", "c"), ("model", "release", "language"), 7 * 86400
EXCHANGES = 168 * MAX_VALUES
"""Of each source: every value is seen in every hour of the week."""
METRICS = "from evaltap import checks\n" + "".join(
    f"check_{n} = checks.excludes('mistake {n};')\n" for n in range(20)
)


def exchange(id: str, when: float, reply: str, value: int = 0) -> dict[str, Any]:
    labels = dict.fromkeys(LABELS, f"value-{value}")
    return {"id": id, "timestamp": when, "labels": labels, "prompt": "Hi", "reply": reply}


def traffic(source: str) -> Iterator[dict[str, Any]]:
    draw, now = random.Random(source), time.time()
    for number in range(EXCHANGES):
        when, reply = now - WEEK * (1 - number / EXCHANGES), f"mistake {draw.randrange(400)};"
        yield exchange(str(number), when, reply, number % MAX_VALUES)


def fill(team: Team) -> None:
    team.write("metrics.py", METRICS)
    files = {"kind": "file", "labels": list(LABELS)}
    team.configure(*({"name": name, "path": f"{name}.jsonl"} | files for name in SOURCES))
    for name in SOURCES:
        team.log(traffic(name), f"{name}.jsonl")
    timed([EVALTAP, "sweep"], team.folder)


def measure(team: Team) -> None:
    project = Project(load_config(team.folder))
    collector, seconds = StoreCollector(project, project.open_store(), Process("")), []
    for number in range(5):
        for name in SOURCES:  # as between two scrapes of a live service
            team.log([exchange(f"new {number}", time.time(), "fine")], f"{name}.jsonl")
        timed([EVALTAP, "sweep"], team.folder)
        start = time.process_time()
        lines = generate_latest(collector).count(b"\n")
        seconds.append(time.process_time() - start)
    first, median = seconds[0], statistics.median(seconds)
    print(f"{lines:,} lines: {first:.2f} CPU-seconds at first, and a median of {median:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(team := Team(Path(folder)))
        measure(team)
