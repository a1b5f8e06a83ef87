"""`grade` and `sweep` beside a bare loop and other tools, as whole processes, and their memory.

    source .ci/environment
    python -m benchmarks.speed [--records N] [--rounds N] [--peer NAME=PYTHON ...]

NAME is one that the reference script peers.py takes, and PYTHON has that tool installed.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

from benchmarks.measuring import Timed, peak_megabytes, side_by_side
from benchmarks.workload import EVALTAP, Workload, passes, reference, workload


def compare(work: Workload, peers: dict[str, str], rounds: int) -> None:
    runs: dict[str, Callable[[], Timed]] = {
        "bare loop": lambda: work.timed(work.bare_loop()),
        "two at once": lambda: work.timed(work.two_bare_loops()),
        "grade": lambda: work.timed(work.grade()),
        "sweep": lambda: work.timed(work.first_sweep()),
    }
    results = side_by_side(rounds, runs)
    for name, python in peers.items():  # once each, as they take minutes
        results[name] = work.timed([python, reference("peers.py"), name, work.log])
    bare, ours = results["bare loop"], results["grade"]
    print(f"{work.records:,} records{'seconds':>10}{'CPU':>8}{'/ bare':>8}{'/ grade':>8}")
    for name, run in results.items():
        if passes(run) != passes(bare):
            raise SystemExit(f"{name} counts {passes(run)}, and the bare loop {passes(bare)}")
        ratios = f"{run.seconds / bare.seconds:8.2f}{run.seconds / ours.seconds:8.2f}"
        print(f"{name:15}{run.seconds:10.2f}{run.cpu_seconds:8.2f}{ratios}")


def weigh(work: Workload) -> None:
    # It shows whether a larger log is slower merely to read, as when it has left the page cache.
    print(f"bare loop of {work.records:,}: {work.timed(work.bare_loop()).seconds:.2f} s")
    for name, command in (("grade", work.grade), ("sweep", work.first_sweep)):
        seconds = work.timed(command()).seconds
        megabytes = peak_megabytes(command(), work.folder)
        print(f"{name} of {work.records:,}: {seconds:.2f} s, {megabytes:.0f} MB")
    stored = sum(file.stat().st_size for file in (work.folder / ".evaltap").iterdir())
    print(f"the store holds {stored / work.records:.0f} bytes an exchange")


def start_up(work: Workload) -> None:
    runs: dict[str, Callable[[], Timed]] = {
        "evaltap --help": partial(work.timed, [EVALTAP, "--help"]),
        "grade of one record": partial(work.timed, work.grade()),
        "import evaltap": partial(work.timed, [sys.executable, "-c", "import evaltap"]),
    }
    for name, run in side_by_side(7, runs).items():
        print(f"{name}: {run.seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with workload(1) as work:
        start_up(work)
    with workload(arguments.records) as work:
        compare(work, dict(peer.split("=", 1) for peer in arguments.peer), arguments.rounds)
        weigh(work)
    for records in (arguments.records // 10, arguments.records * 10):
        with workload(records) as work:
            weigh(work)
