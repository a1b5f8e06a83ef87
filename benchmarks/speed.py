"""`grade` and `sweep` beside a bare loop and other tools, as whole processes, and their memory.

    source .ci/environment
    python -m benchmarks.speed [--records N] [--rounds N] [--growth] [--peer NAME=PYTHON ...]

NAME is one that the reference script peers.py takes, and PYTHON has that tool installed.
"""

import argparse
import json
import re
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks.measuring import Command, Timed, peak_megabytes, side_by_side
from benchmarks.workload import EVALTAP, METRICS, Workload, passes, reference, workload

SHAPES = ("plain", "blocks", "sdk", "own-turn")
_TIME = re.compile(rb'"timestamp": "[^"]*"')


def compare(plain: Workload, shape: str, rounds: int) -> None:
    """The bare loop always reads the plain spelling, and so gives the right counts for all."""
    with workload(plain.records, shape) as work:
        commands = {"grade": work.grade, "sweep": work.first_sweep}
        runs = {name: partial(_timed, work, command) for name, command in commands.items()}
        results = side_by_side(rounds, {"bare": partial(_timed, plain, plain.bare_loop)} | runs)
        bare = results.pop("bare")
        for name, run in results.items():
            megabytes = peak_megabytes(commands[name](), work.folder)
            print(f"{_row(f'{name}, {shape}', run, bare)}{megabytes:8.0f}", flush=True)


def compare_peers(work: Workload, peers: dict[str, str]) -> None:
    for name, python in peers.items():  # once each, as they take minutes
        run = work.timed([python, reference("peers.py"), name, work.log])
        print(_row(name, run, work.timed(work.bare_loop())))


def _timed(work: Workload, command: Callable[[], Command]) -> Timed:
    return work.timed(command())


def _row(name: str, run: Timed, bare: Timed) -> str:
    if passes(run) != passes(bare):
        raise SystemExit(f"{name} counts {passes(run)}, and the bare loop {passes(bare)}")
    figures = run.seconds, run.cpu_seconds, bare.seconds, run.seconds / bare.seconds
    return f"{name:18}" + "".join(f"{figure:8.2f}" for figure in figures)


def backfill_an_hour(work: Workload) -> None:
    """Of a log that covers a hundred, with a check that is new."""
    start, spread = time.time() - 100 * 3600, work.folder / "spread.jsonl"
    with work.log.open("rb") as log, spread.open("wb") as out:
        for number, line in enumerate(log):
            moment = start + 100 * 3600 * number / work.records
            out.write(_TIME.sub(b'"timestamp": %f' % moment, line, count=1))
    spread.replace(work.log)
    sweep = work.timed(work.first_sweep())
    (work.folder / "metrics.py").write_text(f"{METRICS}finishes = checks.no_error()\n")
    backfill = work.timed([EVALTAP, "backfill", "--since", "1h", "--json"])
    print(
        f"backfill of {passes(backfill)['finishes']:,}: {backfill.seconds:.2f} s, "
        f"1/{sweep.seconds / backfill.seconds:.0f} of a sweep"
    )


def weigh(work: Workload) -> None:
    # It shows whether a larger log is slower merely to read, as when it has left the page cache.
    print(f"bare loop of {work.records:,}: {work.timed(work.bare_loop()).seconds:.2f} s")
    for name, command in (("grade", work.grade), ("sweep", work.first_sweep)):
        seconds = work.timed(command()).seconds
        megabytes = peak_megabytes(command(), work.folder)
        print(f"{name} of {work.records:,}: {seconds:.2f} s, {megabytes:.0f} MB")
    print(f"the store holds {_stored_bytes(work) / work.records:.0f} bytes an exchange")


def _stored_bytes(work: Workload) -> int:
    with closing(sqlite3.connect(work.folder / ".evaltap/store.db")) as store:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(store.execute(size).fetchone()[0])


def one_long_record(work: Workload, turns: int) -> None:
    """Every turn fails, so all of them are kept."""
    said = (("user", "Question {0}. " * 20), ("assistant", "Answer {0}. " * 200))
    messages = [
        {"role": role, "content": text.format(turn)} for turn in range(turns) for role, text in said
    ]
    work.log.write_text(json.dumps({"messages": messages}) + "\n")
    seconds = work.timed(work.first_sweep()).seconds
    megabytes = peak_megabytes(work.first_sweep(), work.folder)
    log, store = work.log.stat().st_size / 1e6, _stored_bytes(work) / 1e6
    print(
        f"sweep of one record of {turns:,} turns, {log:.1f} MB: "
        f"{seconds:.2f} s, {megabytes:.0f} MB, and a store of {store:.1f} MB"
    )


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
    parser.add_argument("--growth", action="store_true", help="also weigh ten times the records")
    arguments = parser.parse_args()
    with workload(1) as work:
        start_up(work)
        for turns in (300, 6000):
            one_long_record(work, turns)
    with workload(arguments.records) as work:
        print(f"{work.records:<18,}{'seconds':>8}{'CPU':>8}{'bare':>8}{'/ bare':>8}{'MB':>8}")
        for shape in SHAPES:
            compare(work, shape, arguments.rounds)
        compare_peers(work, dict(peer.split("=", 1) for peer in arguments.peer))
        backfill_an_hour(work)
    for records in (arguments.records, arguments.records * 10) if arguments.growth else ():
        with workload(records) as work:
            weigh(work)
