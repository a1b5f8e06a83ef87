"""What a screen gains over uniform sampling, through the service, on public recorded verdicts.

Run it from the project's root: PYTHONPATH=tests python -m benchmarks.screens SET [PART...]
SET is a file of `judged/` in $EVALTAP_TEST_DATA, such as `xstest`. The parts are the keys of PARTS.

A scripted model gives each transcript its recorded verdict. The screen learns from 3,000 calls on
half of the tasks, and for `new_agent` without the agent that fails most. Traffic comes from the
other half, reweighted so that 5% fail. It repeats those transcripts, which a screen could learn by
heart, so only `steady` lets it go on learning.
"""

import gzip
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evaltap import Exchange
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.workers.screen_features import HASHES, STORED_AS, features_of, score_of
from servers.scripted_model import ScriptedModel, in_background, score, transcript
from support.screened import SteppedService
from support.team import TONE, Team

BASE, WORSE = 0.05, 0.10
AN_HOUR, RATE = 2000, 0.01
SETTLING_DAYS, STEADY_DAYS, LONGEST_WAIT = 10, 30, 6 * DAY
TRIALS = int(os.environ.get("TRIALS", "7"))
CHANCE = np.random.default_rng(0)


class Recordings:
    def __init__(self, name: str, *, without_the_worst_agent: bool) -> None:
        with gzip.open(Path(os.environ["EVALTAP_TEST_DATA"], f"judged/{name}.jsonl.gz")) as file:
            self.rows = [json.loads(line) for line in file]
        for row in self.rows:  # WildBench has no prompts, and some of its failures have no reply
            row["prompt"] = row["prompt"] or "Do the task."
        self.failed = np.array([not row["passed"] for row in self.rows])
        self.unseen = np.array([zlib.crc32(row["task"].encode()) % 2 == 0 for row in self.rows])
        agents = np.array([row["agent"] for row in self.rows])
        self.new_agent = agents == max(set(agents), key=lambda a: self.failed[agents == a].mean())
        self.new_agent &= without_the_worst_agent
        self.usual = self.failing_at(BASE, self.unseen & ~self.new_agent)

    def failing_at(self, rate: float, among: Any) -> Any:
        bad, good = among & self.failed, among & ~self.failed
        return rate * bad / bad.sum() + (1 - rate) * good / good.sum()

    def worse_by(self, more: Any) -> Any:
        """The usual traffic, with so much of these rows that failures double."""
        share = (WORSE - BASE) / (self.failed[more].mean() - BASE)
        return (1 - share) * self.usual + share * more / more.sum()

    def draw(self, count: int, shares: Any) -> list[dict[str, str]]:
        """The screen does not read the system prompt, which tells the scripted model the row."""
        return [
            {
                "system": f"row {n}.",
                "prompt": self.rows[n]["prompt"],
                "reply": self.rows[n]["reply"],
            }
            for n in CHANCE.choice(len(self.rows), count, p=shares)
        ]

    def answer(self, request: Any) -> Any:
        return score(1 - int(self.failed[int(re.findall(r"row (\d+)\.", transcript(request))[0])]))


class Run:
    """One store, settled on the usual traffic, of which each experiment takes a copy."""

    def __init__(self, folder: Path, data: Recordings, model: ScriptedModel, screen: str) -> None:
        self.folder, self.data, self.model, self.screen = folder, data, model, screen
        # With no screen the unjudged traffic has no part, so a tenth of it at ten times the rate is the same.
        self.an_hour, self.rate = (
            (AN_HOUR, RATE) if screen == "auto" else (AN_HOUR // 10, RATE * 10)
        )
        clock.advance(-clock.now() % DAY)
        if screen == "auto":
            with closing(self._service("settled", 0.1)) as service:
                seen = data.failing_at(BASE, ~data.unseen & ~data.new_agent)
                for _ in range(8):
                    service.step(DAY, data.draw(4000, seen))
                    service.tend()
                clock.advance(29 * DAY)  # the detector forgets those, and the screen is due
                service.tend()
        with closing(self._service("settled", self.rate)) as service:
            for _ in range(SETTLING_DAYS * 4):
                self.step(service, 6 * HOUR, data.usual)
                service.review()
            self.now, self.last_days = (
                clock.now(),
                service.tally(clock.now() - 4 * DAY, clock.now()),
            )
            self.alarms = len(service.alarms())

    def _service(self, name: str, rate: float) -> SteppedService:
        team = Team(self.folder / name)
        team.write("metrics.py", TONE)
        judge = self.model.settings(sample_rate=rate, screen=self.screen, daily_budget_usd=1e6)
        team.configure(judge=judge, conversations={"per_day": 0})
        return SteppedService(team)

    def step(self, service: SteppedService, seconds: float, shares: Any) -> None:
        service.step(seconds, self.data.draw(round(self.an_hour * seconds / HOUR), shares))

    @contextmanager
    def copy(self) -> Iterator[SteppedService]:
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        shutil.copytree(self.folder / "settled", self.folder / "copy")
        clock.advance(self.now - clock.now())
        with closing(self._service("copy", self.rate)) as service:
            yield service

    def delays(self, shares: Any, fine_steps: int = 0, trials: int = TRIALS) -> str:
        """Sweeps come every ten minutes at first. Alarms are dated by their buckets, whatever the step."""
        hours = []
        for _ in range(trials):
            with self.copy() as service:
                steps, alarms = iter([600] * fine_steps), []
                while not alarms and clock.now() < self.now + LONGEST_WAIT:
                    self.step(service, next(steps, 6 * HOUR), shares)
                    service.review()
                    alarms = [each for each in service.alarms() if each.fired_at > self.now]
                hours.append(((alarms[0].fired_at if alarms else clock.now()) - self.now) / HOUR)
        return (
            f"a median of {statistics.median(hours):.1f} h, of {sorted(round(h, 1) for h in hours)}"
        )


def uniform(run: Run) -> str:
    return run.delays(run.data.failing_at(WORSE, run.data.usual > 0), trials=3 * TRIALS)


def found(run: Run) -> str:
    calls = run.last_days.passed + run.last_days.failed
    low, high = run.last_days.interval
    alike = 2 * 1.96 * (BASE * (1 - BASE) / calls) ** 0.5
    return (
        f"{run.last_days.failed / calls / BASE:.1f}x the failures, in {calls / 4:.0f} calls a day; "
        f"an interval {(high - low) / alike:.2f}x as wide; {run.alarms} false alarms in settling"
    )


def doubled(run: Run) -> str:
    return run.delays(run.data.failing_at(WORSE, run.data.usual > 0), fine_steps=36)


def hidden(run: Run) -> str:
    with run.copy() as service:
        model = service.model()
    exchanges = (Exchange(prompt=row["prompt"], reply=row["reply"]) for row in run.data.rows)
    missed = np.array([score_of(model, features_of(x, ())) < model.threshold for x in exchanges])
    return run.delays(run.data.worse_by(missed & run.data.failed & (run.data.usual > 0)))


def new_agent(run: Run) -> str:
    return run.delays(run.data.worse_by(run.data.new_agent & run.data.unseen), fine_steps=36)


def steady(run: Run) -> str:
    with run.copy() as service:
        for _ in range(STEADY_DAYS * 8):
            run.step(service, 3 * HOUR, run.data.usual)
            service.tend()
        alarms, generations = len(service.alarms()) - run.alarms, service.screen().generation
        coverage = _coverage(run, service)
    return f"{alarms} false alarms in {STEADY_DAYS} days and {generations} generations; {coverage}"


def bad_screens(run: Run) -> str:
    said = []
    for name in ("useless", "misleading"):
        with run.copy() as service:
            model = service.model()
            learnt = np.frombuffer(model.weights, STORED_AS)
            weights = -learnt if name == "misleading" else CHANCE.normal(0, 1, HASHES)
            model = replace(model, weights=weights.astype(STORED_AS).tobytes(), generation=9)
            service.force(_suspecting_three_percent(run, model))
            for _ in range(5 * 4):
                run.step(service, 6 * HOUR, run.data.usual)
            service.review()
            after = "still steers" if service.screen().is_steering else "loses its share"
            said.append(f"{name}: {_coverage(run, service)}, and at its review it {after}")
    return "; ".join(said)


def cost(run: Run) -> str:
    with run.copy() as service:
        model = service.model()
    exchanges = [Exchange(prompt=row["prompt"], reply=row["reply"]) for row in run.data.rows]
    began = time.process_time()
    for x in exchanges:
        score_of(model, features_of(x, ()))
    return f"{(time.process_time() - began) / len(exchanges) * 1e6:.0f} µs an exchange"


def _suspecting_three_percent(run: Run, model: Any) -> Any:
    drawn = (Exchange(**each) for each in run.data.draw(2000, run.data.usual))
    scores = [score_of(model, features_of(x, ())) for x in drawn]
    return replace(model, threshold=float(np.quantile(scores, 0.97)))


def _coverage(run: Run, service: SteppedService) -> str:
    said = []
    for hours in (3, 24):
        starts = np.arange(run.now, clock.now() - hours * HOUR + 1, hours * HOUR)
        intervals = [service.tally(start, start + hours * HOUR).interval for start in starts]
        held = sum(low <= 1 - BASE <= high for low, high in intervals)
        said.append(f"{held} of {len(intervals)} over {hours} h")
    return f"intervals hold the truth in {' and '.join(said)}"


PARTS: dict[str, Callable[[Run], str]] = {
    each.__name__: each
    for each in (found, cost, doubled, new_agent, hidden, bad_screens, steady, uniform)
}

if __name__ == "__main__":
    name, *parts = sys.argv[1:]
    runs = {}
    with tempfile.TemporaryDirectory() as scratch, in_background(ScriptedModel()) as scripted:
        for part in parts or PARTS:
            kind = part if part in ("uniform", "new_agent") else "usual"
            recordings = Recordings(name, without_the_worst_agent=kind == "new_agent")
            scripted.script, screen = recordings.answer, "off" if kind == "uniform" else "auto"
            if kind not in runs:
                runs[kind] = Run(Path(scratch, kind), recordings, scripted, screen)
            print(f"{name}, {part}: {PARTS[part](runs[kind])}", flush=True)
