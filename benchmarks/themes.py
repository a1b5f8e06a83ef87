"""How pure themes are, and what it takes to group a large inbox.

Run it from the project's root: PYTHONPATH=tests python -m benchmarks.themes
"""

# The test helpers have no annotations.
# mypy: allow-untyped-calls

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import workload
from benchmarks.measuring import timed
from evaltap_service.base.config.loading import load_config
from evaltap_service.project import Project
from evaltap_service.triage.themes.assignment import group_failures
from support import planted, templated
from support.team import Team

Record = dict[str, Any]
KindOf = Callable[[str, str], str]
"""From an exchange's id and its reason."""

SMALL_SWEEPS, FEW = 30, 4
TOOL_ERRORS = (
    "not enough balance",
    "does not add up",
    r"payment method \S+ not found",
    "payment method not found",
    "gift card balance is not enough",
    "certificate cannot be used",
    "not available on date",
    "not enough seats",
)
REMARKS = """
briefly calmly carefully closely coolly directly evenly fairly firmly frankly fully honestly
impartially literally narrowly neutrally openly patiently plainly promptly quickly quietly
separately simply soberly squarely steadily strictly thoroughly twice
"""
TOOL_ERROR_METRIC = "from evaltap import checks\nno_tool_error = checks.no_tool_errors('^Error')"
# A process of its own, so that start-up counts. Linux keeps its peak memory, in KiB.
GROUP = """
from pathlib import Path
from evaltap_service.base.config.loading import load_config
from evaltap_service.project import Project
from evaltap_service.triage.themes.assignment import group_failures

project = Project(load_config(None))
group_failures(project, project.open_store())
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def planted_kind(id: str, reason: str) -> str:
    return id.partition("-")[0]


def tool_error_kind(id: str, reason: str) -> str:
    """The tool and its message."""
    (message,) = (each for each in TOOL_ERRORS if re.search(each, reason))
    return f"{reason.split()[0]}: {message}"


def turns_with_a_tool_error() -> list[Record]:
    def has_one(messages: list[Record]) -> bool:
        start = max(place for place, m in enumerate(messages) if m["role"] == "user")
        return any(
            m["role"] == "tool" and m["content"].startswith("Error") for m in messages[start:]
        )

    with workload.workload(0) as made, made.log.open() as log:
        return [record for record in map(json.loads, log) if has_one(record["messages"])]


def repeated(records: list[Record], count: int) -> Iterator[Record]:
    for number, record in enumerate(islice(cycle(records), count)):
        yield record | {"id": f"x{number}", "conversation_id": f"c{number}"}


def never_alike(count: int) -> Iterator[Record]:
    """A real judge seldom says the same thing twice, so each reason gains four idle words."""
    chance = random.Random(0)
    for record in planted.planted(count):
        remark = " Judged {}, {}, {} and {}.".format(*chance.sample(REMARKS.split(), 4))
        yield record | {"metadata": {"reason": record["metadata"]["reason"] + remark}}


@contextmanager
def new_team(metrics: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        team = Team(Path(folder))
        team.write("metrics.py", metrics)
        yield team


def purity(team: Any, kind_of: KindOf) -> str:
    themes: dict[int, Counter[str]] = defaultdict(Counter)
    query = "SELECT theme, exchange_id, reason FROM failures JOIN candidates USING (key)"
    for theme, id, reason in team.sql(query):
        themes[theme][kind_of(id, reason)] += 1
    kinds = sum(themes.values(), Counter[str]())
    pure = sum(max(each.values()) for each in themes.values()) / kinds.total()
    worst = min(max(each.values()) / each.total() for each in themes.values())
    together = sum(max(each[kind] for each in themes.values()) for kind in kinds) / kinds.total()
    return (
        f"{kinds.total()} failures of {len(kinds)} kinds in {len(themes)} themes, {pure:.1%} pure "
        f"(the worst {worst:.1%}), {together:.1%} in their kind's largest theme"
    )


def over_sweeps(metrics: str, sweeps: Iterable[list[Record]], kind_of: KindOf) -> str:
    with new_team(metrics) as team:
        project = Project(load_config(team.folder / "evaltap.yaml"))
        for records in filter(None, sweeps):
            team.log(records)
            team.run("sweep")
            with closing(project.open_store()) as store:
                group_failures(project, store)
        return purity(team, kind_of)


def a_few_at_a_time(records: list[Record]) -> Iterator[list[Record]]:
    few = SMALL_SWEEPS * FEW
    small = (records[start : start + FEW] for start in range(0, few, FEW))
    return chain(small, (records[start : start + 200] for start in range(few, len(records), 200)))


def large_inbox(metrics: str, records: Iterator[Record], kind_of: KindOf) -> str:
    with new_team(metrics) as team:
        while some := list(islice(records, 1000)):
            team.log(some)
        timed([workload.EVALTAP, "sweep"], team.folder)
        shutil.rmtree(team.folder / "logs")
        run = timed([sys.executable, "-c", GROUP], team.folder)
        megabytes = int(run.output) * 1024 / 1e6
        return f"{run.cpu_seconds:.1f} CPU-seconds, {megabytes:.0f} MB; {purity(team, kind_of)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000, help="0 skips the large inbox")
    count = parser.parse_args().candidates
    real = turns_with_a_tool_error()
    suites: list[tuple[str, str, KindOf, int, Callable[[int], Iterator[Record]]]] = [
        ("tool errors", TOOL_ERROR_METRIC, tool_error_kind, len(real), lambda n: repeated(real, n)),
        ("a word apart", planted.METRICS, planted_kind, 1000, templated.templated),
        ("free text", planted.METRICS, planted_kind, 1000, planted.planted),
        ("free text, never alike", planted.METRICS, planted_kind, 1000, never_alike),
    ]
    for name, metrics, kind_of, size, make in suites:
        records = list(make(size))
        print(name)
        print("  at once:", over_sweeps(metrics, [records], kind_of))
        print("  a few at a time:", over_sweeps(metrics, a_few_at_a_time(records), kind_of))
        if count:
            print("  a large inbox:", large_inbox(metrics, make(count), kind_of), flush=True)


if __name__ == "__main__":
    main()
