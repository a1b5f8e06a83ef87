"""`grade` on the same turns in each format, beside a loop that only parses the file.

Run it from the project's root: python -m benchmarks.formats [TURNS [ROUNDS]]
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks import logs, parsing_loop
from benchmarks.measuring import peak_megabytes, side_by_side
from benchmarks.workload import EVALTAP, passes, workload

WRITERS = {
    "bodies.jsonl": logs.as_lines(logs.provider_bodies),
    "otlp.jsonl": logs.as_lines(logs.otlp_spans),
    "adk.jsonl": logs.as_lines(logs.adk_events),
    "events.jsonl": logs.as_lines(logs.message_events),
    "log.csv": logs.as_csv,
    "log.jsonl.gz": logs.as_gzip,
    "log.parquet": logs.as_parquet,
}


def compare(turns: int = 100_000, rounds: int = 3) -> None:
    with workload(turns) as work:
        right = passes(work.timed(work.bare_loop()))
        print(f"{turns:,} turns{'loop':>8}{'grade':>8}{'ratio':>8}{'MB':>8}")
        for name, write in WRITERS.items():
            write(work.log, path := work.folder / name)
            grade: list[str | Path] = [EVALTAP, "grade", path, "--json"]
            loop: list[str | Path] = [sys.executable, Path(parsing_loop.__file__), path]
            runs = {"loop": partial(work.timed, loop), "grade": partial(work.timed, grade)}
            bare, ours = side_by_side(rounds, runs).values()
            if passes(ours) != right:
                raise SystemExit(f"{name} counts {passes(ours)}, and the bare loop {right}")
            figures = f"{bare.seconds:8.1f}{ours.seconds:8.1f}{ours.seconds / bare.seconds:8.2f}"
            print(f"{name:13}{figures}{peak_megabytes(grade, work.folder):8.0f}", flush=True)
            path.unlink()


if __name__ == "__main__":
    compare(*map(int, sys.argv[1:]))
