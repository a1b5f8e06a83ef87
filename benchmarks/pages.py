"""How long each page takes to answer, with 100,000 candidates in the latest week.

Run it from the project's root: PYTHONPATH=tests python -m benchmarks.pages
"""

# The test helpers have no annotations.
# mypy: allow-untyped-calls

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx

from support import planted
from support.team import LOGS, Team

CANDIDATES, DAYS, DECISIONS, REQUESTS = 100_000, 5, 200, 20
TARGET_SECONDS = 0.3
# Search scans the first 200 characters of a prompt and of a reply, so both are at least that long.
PADDING = " Thank you for your time, and for bearing with me over these past few days." * 3


def failures() -> Iterator[dict[str, Any]]:
    for day in range(DAYS):
        for record in planted.planted(CANDIDATES // DAYS, seed=day, days=day):
            padded = {part: record[part] + PADDING for part in ("prompt", "reply")}
            yield record | padded | {"conversation_id": record["id"]}


def fill(team: Team) -> None:
    team.write("metrics.py", planted.METRICS)
    team.configure(LOGS)
    team.log(failures())
    team.run("sweep")
    team.run("themes", "--search", "kettle")  # or the service would be busy indexing the backlog
    newest = team.json("candidates", "--limit", DECISIONS)["candidates"]
    team.run("dismiss", *(candidate["id"] for candidate in newest))


def triage_pages(client: httpx.Client) -> dict[str, str]:
    largest = client.get("/api/themes").json()["themes"][0]
    theme = largest["id"]
    return {
        "overview": "/",
        "inbox": "/inbox",
        "inbox, all weeks": "/inbox?week=all",
        "inbox, source and metric": "/inbox?source=logs&metric=policy",
        "inbox, label": "/inbox?label=model=a",
        "search, two words": "/inbox?q=refund+order",
        "search, no match": "/inbox?q=zeppelin",
        "search and label": "/inbox?q=refund+order&label=model=a",
        "largest theme": f"/themes/{theme}",
        "largest theme, search": f"/themes/{theme}?q=kettle",
        "candidate": f"/candidates/{largest['example']}",
        "digest": "/digests",
        "history": "/history",
        "API, themes": "/api/themes",
        "API, candidates": "/api/candidates",
        "API, candidates of a metric": "/api/candidates?metric=policy",
        "API, candidates of a theme": f"/api/candidates?theme={theme}",
    }


def timed(client: httpx.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - start


def measure(team: Team, pages: Callable[[httpx.Client], dict[str, str]]) -> None:
    with team.serving() as served, httpx.Client(base_url=served.url, trust_env=False) as client:
        print(f"{'':28}{'first':>8}{'median':>8}{'worst':>8}  ms, of {REQUESTS} after the first")
        for name, path in pages(client).items():
            first, *rest = (timed(client, path) for _ in range(1 + REQUESTS))
            figures = (first, statistics.median(rest), max(rest))
            verdict = "  over the target" if max(figures) > TARGET_SECONDS else ""
            print(f"{name:28}" + "".join(f"{1000 * each:8.0f}" for each in figures) + verdict)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(team := Team(Path(folder)))
        measure(team, triage_pages)
