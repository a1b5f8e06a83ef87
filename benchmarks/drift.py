"""False alarms and delays of the shipped detector, with all its kinds of alarm and four slices.

Usage: python -m benchmarks.drift [scale]
"""

import math
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import mean, median

import numpy as np

from benchmarks import traffic as sim
from benchmarks.traffic import MONDAY, Day, Traffic
from evaltap.drift.alarm import Alarm
from evaltap.drift.detector import Detector
from evaltap.drift.history import BUCKETS_A_DAY, DAY
from evaltap.drift.signals import Rules

PER_BUCKET = 200 / 12
LEARNING_DAYS, SCORED_DAYS = 8, 90
HEALTHY = {
    "steady": Traffic(),
    "conversations of five turns": Traffic(turns=5),
    "a point higher or lower each day": Traffic(changes=(sim.wobble,)),
    "five turns, and that point": Traffic(turns=5, changes=(sim.wobble,)),
    "a point of noise each hour": Traffic(changes=(sim.hourly_wobble,)),
    "a swinging mix": Traffic(changes=(sim.swinging_mix,)),
    "a nightly batch": Traffic(changes=(sim.nightly_batch,)),
    "weekends": Traffic(changes=(sim.weekends,)),
    "all three, and the wobble": Traffic(
        changes=(sim.swinging_mix, sim.nightly_batch, sim.weekends, sim.wobble)
    ),
}


def alarms(traffic: Traffic, days: int, seed: int, *, stop_after: float = math.inf) -> list[Alarm]:
    """Withdrawn ones too. It stops at the first that fires after that many days."""
    detector, rules, found = Detector(), Rules(), {}
    for start, seen, verdicts in traffic.buckets(days, np.random.default_rng(seed)):
        for alarm in detector.observe(start, seen, verdicts, rules):
            found[alarm.fired_at] = alarm
            if day_of(alarm.fired_at) > stop_after:
                return list(found.values())
    return list(found.values())


def day_of(time: float) -> float:
    return (time - MONDAY) / DAY


def false_alarms(traffic: Traffic, seed: int) -> tuple[int, int]:
    """While it is learning, and in the 90 days after that."""
    fired = [day_of(a.fired_at) for a in alarms(traffic, LEARNING_DAYS + SCORED_DAYS, seed)]
    early = sum(day <= LEARNING_DAYS for day in fired)
    return early, len(fired) - early


def drop(size: float, at: float, day: Day, _: object) -> None:
    day.failing[day.from_(at)] += size


def slice_falls(at: float, day: Day, _: object) -> None:
    day.failing[day.from_(at), -1] = 0.5


def declines(at: float, day: Day, _: object) -> None:
    day.failing += 0.002 * max(0, day.number - at)


def stops_applying(at: float, day: Day, _: object) -> None:
    day.applies[day.from_(at)] = 0


def scores_fall(at: float, day: Day, _: object) -> None:
    day.score[day.from_(at)] = 0.75


def incident(
    traffic: Traffic, change: Callable[..., None], days: int, seed: int
) -> tuple[float, list[Alarm]]:
    """When it began, in the second or third week, and the alarms in `days`; or the first, for 0."""
    at = round(np.random.default_rng(seed).uniform(9, 16) * BUCKETS_A_DAY) / BUCKETS_A_DAY
    changed = replace(traffic, changes=(*traffic.changes, partial(change, at)))
    found = alarms(changed, 16 + (days or 30), seed, stop_after=math.inf if days else at)
    if any(day_of(a.fired_at) <= at < day_of(a.resolved_at or math.inf) for a in found):
        return incident(traffic, change, days, seed + 10**6)  # a false alarm was firing
    return at, [alarm for alarm in found if day_of(alarm.fired_at) > at]


def oracle_delay(rate: float, size: float, chance: np.random.Generator) -> float:
    """Of the CUSUM that knows both rates, tuned to one day with a false alarm in 90."""
    on_fail, on_pass = math.log(1 + size / rate), math.log(1 - size / (1 - rate))

    def step(total: np.ndarray, true_rate: float) -> np.ndarray:
        failed = chance.poisson(PER_BUCKET * true_rate, total.size)
        passed = chance.poisson(PER_BUCKET * (1 - true_rate), total.size)
        return np.maximum(total, 0) + failed * on_fail + passed * on_pass

    total, highest = np.zeros(36_000), np.zeros(36_000)
    for bucket in range(2 * BUCKETS_A_DAY):
        total = step(total, rate)
        highest = np.maximum(highest, total) * (bucket >= BUCKETS_A_DAY)
    threshold = np.quantile(highest, 1 - 1 / 90)
    total, waited, buckets = total[total <= threshold], 0, int((total <= threshold).sum())
    while total.size:
        waited += total.size
        total = (total := step(total, rate + size))[total <= threshold]
    return waited / buckets * PER_BUCKET


def show_false_alarms(pool: ProcessPoolExecutor, series: int) -> None:
    print("false alarms in 90 days (and in the first 8), at 200, 2,000 and 20,000 an hour")
    for name, healthy in (*HEALTHY.items(), ("steady at 0.80", Traffic(failing=0.2))):
        cells = []
        for an_hour in (200, 2000, 20_000)[: 2 if healthy.turns > 1 else 3]:
            counts = list(
                pool.map(partial(false_alarms, replace(healthy, an_hour=an_hour)), range(series))
            )
            early, later = np.mean(counts, axis=0)
            cells.append(f"{later:5.2f} ({early:.1f})")
        print(f"  {name:34}", *cells, flush=True)


def show_delays(pool: ProcessPoolExecutor, runs: int) -> None:
    print("mean exchanges until the alarm, at 200 an hour")
    for rate in (0.05, 0.2):
        for size in (0.05, 0.1):
            one = partial(incident, Traffic(failing=rate), partial(drop, size), 0)
            ours = 4800 * mean(day_of(a[0].fired_at) - at for at, a in pool.map(one, range(runs)))
            best = oracle_delay(rate, size, np.random.default_rng(5))
            print(
                f"  {size} from {1 - rate}: {ours:.0f}, {ours / best:.2f}x the oracle's", flush=True
            )


def show_delays_by_pattern(pool: ProcessPoolExecutor, runs: int) -> None:
    print("mean hours until the alarm for a drop of 10 points, at 200 an hour")
    for name, healthy in HEALTHY.items():
        results = pool.map(partial(incident, healthy, partial(drop, 0.1), 0), range(runs))
        hours = 24 * mean(day_of(found[0].fired_at) - at for at, found in results)
        print(f"  {name:34} {hours:.1f}", flush=True)


def show_incidents(pool: ProcessPoolExecutor, runs: int) -> None:
    print(
        "incidents that last: the median and longest wait; runs with one alarm, open, of the right kind"
    )
    seasonal = HEALTHY["all three, and the wobble"]
    for name, traffic, change, days, kind, unit, a_day in (
        (
            "a 5% slice falls to 0.5",
            Traffic(),
            slice_falls,
            10,
            "slice",
            "of its conversations",
            240,
        ),
        (
            "the same at 2,000 an hour",
            Traffic(2000),
            slice_falls,
            10,
            "slice",
            "of its conversations",
            2400,
        ),
        ("a decline of 0.2 points a day", Traffic(), declines, 35, "pass_rate", "days", 1),
        ("the metric stops applying", Traffic(), stops_applying, 10, "coverage", "exchanges", 9600),
        ("scores fall from 0.9 to 0.75", Traffic(), scores_fall, 10, "score", "exchanges", 4800),
        ("a drop of 5 points", Traffic(), partial(drop, 0.05), 10, "pass_rate", "exchanges", 4800),
        (
            "10 points under all the patterns",
            seasonal,
            partial(drop, 0.1),
            10,
            "pass_rate",
            "hours",
            24,
        ),
    ):
        results = list(pool.map(partial(incident, traffic, change, days), range(runs)))
        waits = [a_day * (day_of(a[0].fired_at) - at) if a else math.inf for at, a in results]
        right = sum(
            [(alarm.signals[0].kind, alarm.resolved_at) for alarm in found] == [(kind, None)]
            for _, found in results
        )
        print(
            f"  {name:34} {median(waits):,.0f} and {max(waits):,.0f} {unit}; {right} of {runs}",
            flush=True,
        )


if __name__ == "__main__":
    scale = float(sys.argv[1]) if sys.argv[1:] else 1
    with ProcessPoolExecutor() as processes:
        show_false_alarms(processes, math.ceil(20 * scale))
        show_delays(processes, math.ceil(250 * scale))
        show_delays_by_pattern(processes, math.ceil(100 * scale))
        show_incidents(processes, math.ceil(40 * scale))
