"""How long a scrape and an idle sweep take as the store grows to five million verdicts.

PYTHONPATH=tests python -m benchmarks.large_store
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.measuring import timed
from evaltap_service.base.config.loading import load_config
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from support.processes import eventually
from support.team import EVALTAP, LOGS, Team

STAGES, REPEATS, WEEK = (100_000, 1_000_000), 50, 7 * 86400
"""Exchanges in all. Each gets five verdicts, and each check fails one in a hundred."""
METRICS = "from evaltap import checks\n" + "".join(
    f"check_{n} = checks.excludes('mistake {n};')\n" for n in range(5)
)


def traffic(start: int, end: int) -> Iterator[dict[str, Any]]:
    """Over the last week, in conversations of five turns, from three models."""
    draw, now = random.Random(start), time.time()
    for number in range(start, end):
        yield {
            "id": number,
            "conversation_id": number // 5,
            "timestamp": now - WEEK * (end - number) / (end - start),
            "labels": {"model": f"model-{number // 5 % 3}"},
            "prompt": "Hi",
            "reply": f"mistake {draw.randrange(100)};",
        }


def milliseconds(work: Callable[[], object]) -> str:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return f"median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"


def measure(team: Team) -> None:
    project = Project(load_config(team.folder / "evaltap.yaml"))
    with Monitor(project) as monitor:
        print("  idle sweep:", milliseconds(lambda: monitor.sweep(monitor.configs[0])))
    print(f"  the same as a command: {timed([EVALTAP, 'sweep'], team.folder).seconds:.2f} s")
    timed([EVALTAP, "themes"], team.folder)  # or the service would be busy grouping the backlog
    with team.serving() as served, httpx.Client(base_url=served.url, trust_env=False) as client:
        eventually(lambda: served.value("drift_warming_up") == 0)
        time.sleep(5)
        print("  /metrics:", milliseconds(lambda: client.get("/metrics").raise_for_status()))
        print(f"  with {served.value('verdicts_total'):,.0f} verdicts")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        team = Team(Path(folder))
        team.write("metrics.py", METRICS)
        team.configure(LOGS, workers=2)
        for start, end in zip((0, *STAGES), STAGES, strict=False):
            team.log(traffic(start, end))
            seconds = timed([EVALTAP, "sweep"], team.folder).seconds
            print(
                f"{end:,} exchanges; the last were swept at {(end - start) / seconds:,.0f} a second"
            )
            measure(team)
