"""A team's code that hangs, dies or leaks."""

import json
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from evaltap_service.base import clock
from evaltap_service.record.graded import GradedExchange
from evaltap_service.workers.circuit_breaker import CircuitBreaker
from evaltap_service.workers.tasks import Plan, Result
from support.developer import develop, replying
from support.processes import eventually
from support.team import EVALTAP, LOGS, chat, counts

pytestmark = pytest.mark.slow

METRICS = """
import os, pathlib, re, time
from evaltap import metric

HERE, KEPT = pathlib.Path(__file__).parent, []

def hang(x):
    with open(HERE / "tries", "a") as tries:
        tries.write(f"{{os.getpid()}}\\n")
    re.match(r"(a+)+$", "a" * 64 + "b")  # holds the interpreter's lock

def keep(megabytes):
    KEPT.append(b"x" * (megabytes << 20))
    time.sleep(0.02)

@metric(scope="conversation")
def first(x):
    return True

@metric({options})
def unruly(x):
    {body}
    return True

@metric
def calm(x):
    return True
"""


def prepare(team, body, options="", records=40, **settings):
    team.write("metrics.py", METRICS.format(body=body, options=options))
    team.configure(**{"check_timeout": "1s", **settings})
    return team.log(chat(n) for n in range(records))


def tries(team):
    path = team.folder / "tries"
    return path.read_text().split() if path.exists() else []


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ("hang(x)", "", "timed out"),
        ("pass", "when=hang", "timed out"),
        ("pass", "when=hang, sampled=True", "timed out"),
        ("hang(x)", "when=lambda x: int(x.id) % 2", "timed out"),
        ("os._exit(9)", "", "exit code 9"),
    ],
)
def test_a_check_that_never_answers_is_set_aside(team, body, options, cause):
    log = prepare(team, body, options)
    done = team.run("grade", log, "--judges", 40, "--verdicts", "out.jsonl")
    assert done.stderr.count("metric `unruly`: it was set aside") == 1
    assert len(tries(team)) == (3 if cause == "timed out" else 0)
    lines = (team.folder / "out.jsonl").read_text().splitlines()
    assert sum('"calm"' in line and '"pass"' in line for line in lines) == 40
    aside = [line for line in lines if "set aside" in line]
    assert len(aside) > 30
    assert all(w in line for line in aside for w in ("unruly", cause, "evaltap backfill"))


@pytest.mark.parametrize("bad", [(0, 13, 27, 39), (20, 21, 22, 23, 24, 25), (0, 1, 2)])
def test_a_check_that_hangs_on_a_few_exchanges_is_not(team, bad):
    graded = team.json("grade", prepare(team, f"int(x.id) in {bad} and hang(x)"))
    assert counts(graded, "unruly") == (40 - len(bad), 0, 0, len(bad))


def test_a_check_that_hangs_too_often_is_set_aside_though_it_answers_in_between():
    breaker, plan = CircuitBreaker(timeout=10), Plan(run=("unruly",))
    answer = GradedExchange(b"", b"", "1", 0, [("unruly", "pass", 1, "")])

    def is_set_aside_by_hangs(every):
        for _ in range(12):
            clock.advance(every)
            breaker.note_answers(plan, [Result(exchanges=[answer])], set())
            breaker.note_failure("unruly", "timed out", 10)
        return "unruly" in breaker.set_aside()

    assert not is_set_aside_by_hangs(every=70)
    assert is_set_aside_by_hangs(every=30)


def test_eval_sets_nothing_aside(team):
    metrics = METRICS.format(body="x.reply == 'hang' and hang(x)", options="")
    develop(team, "a", "b", metrics=metrics, check_timeout="1s")
    replying(team, a="hang")
    assert counts(team.json("eval", "--trials", 4, code=3), "unruly") == (4, 0, 0, 4)


def test_it_is_tried_again_after_longer_and_longer_pauses(team, caplog):
    prepare(team, "(HERE / 'broken').exists() and hang(x)", records=0)
    team.configure(LOGS | {"every": "100ms"}, check_timeout="1s")
    broken, sent = team.write("broken", ""), 0
    with team.serving() as served:

        def tries_after(seconds):
            nonlocal sent
            clock.advance(seconds)
            team.log(chat(sent + n) for n in range(10))
            sent += 10
            eventually(lambda: served.value("verdicts_total", metric="calm") == sent)
            return len(tries(team))

        assert [tries_after(seconds) for seconds in (0, 0, 121, 121, 121)] == [3, 3, 4, 4, 5]
        broken.unlink()
        tries_after(1800)
        assert served.value("verdicts_total", metric="unruly", outcome="pass") == 10
    assert caplog.text.count("it was set aside") == caplog.text.count("answers again") == 1


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_stuck_worker_ends_with_its_supervisor(team):
    prepare(team, "hang(x)", check_timeout="300s")
    with subprocess.Popen([EVALTAP, "sweep"], cwd=team.folder) as supervisor:
        try:
            worker = psutil.Process(int(eventually(lambda: tries(team))[0]))
        finally:
            supervisor.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    try:
        eventually(has_ended, seconds=20)
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


@pytest.mark.parametrize(
    ("body", "replaced"),
    [("keep(5)", True), ("int(x.id) > 4 and not KEPT and keep(150)", False)],
    ids=["a leak", "a model that loads on first use"],
)
def test_a_worker_that_keeps_growing_is_replaced_in_mid_batch(team, body, replaced):
    log = prepare(team, f"{body}; assert len(KEPT) < 15", worker_memory_mb=50, check_timeout="60s")
    done = team.run("grade", log, "--json")
    assert counts(json.loads(done.stdout), "unruly") == (40, 0, 0, 0)
    assert ("worker_memory_mb" in done.stderr) == replaced
