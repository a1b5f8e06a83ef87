"""Recorded airline conversations as a log of any length, with three checks to run on them."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measuring import Command, Timed, timed

EVALTAP = Path(sys.executable).with_name("evaltap")
FILE_SOURCE = {"name": "logs", "kind": "file", "path": "log.jsonl"}
METRICS = """
from evaltap import checks, metric

no_tool_error = checks.no_tool_errors("^Error")
few_steps = checks.max_steps(4)

@metric
def brief(x):
    return len(x.reply) <= 1000
"""


def reference(script: str) -> Path:
    return Path(os.environ["EVALTAP_TEST_BENCH"]) / script


def passes(run: Timed) -> dict[str, int]:
    """From the last object that evaltap or a reference script printed."""
    printed = json.loads(run.output[run.output.rfind("\n{") + 1 :])
    return printed.get("passed") or {name: m["pass"] for name, m in printed["metrics"].items()}


@dataclass
class Workload:
    folder: Path
    records: int

    @property
    def log(self) -> Path:
        return self.folder / "log.jsonl"

    def write_log(self, shape: str) -> None:
        recordings = Path(os.environ["EVALTAP_TEST_DATA"]) / "tau-bench-airline.json"
        with self.log.open("wb") as log:
            command = sys.executable, reference("make_log.py"), recordings, str(self.records), shape
            subprocess.run(command, stdout=log, check=True)
            os.fsync(log)  # or writing it out would slow the first run

    def configure(self, source: dict[str, Any], **settings: Any) -> None:
        config = {"sources": [source], **settings}
        (self.folder / "evaltap.yaml").write_text(yaml.safe_dump(config))

    def grade(self) -> Command:
        return EVALTAP, "grade", self.log, "--json"

    def first_sweep(self) -> Command:
        shutil.rmtree(self.folder / ".evaltap", ignore_errors=True)
        return EVALTAP, "sweep", "--json"

    def bare_loop(self) -> Command:
        return sys.executable, reference("bare_loop.py"), self.log

    def timed(self, command: Command) -> Timed:
        return timed(command, self.folder)


@contextmanager
def workload(records: int, shape: str = "plain") -> Iterator[Workload]:
    for package in ("metrics", "service"):  # as pip does, or each start would compile them
        compileall.compile_dir(package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        made = Workload(Path(folder), records)
        made.write_log(shape)
        (made.folder / "metrics.py").write_text(METRICS)
        made.configure(FILE_SOURCE)
        yield made
