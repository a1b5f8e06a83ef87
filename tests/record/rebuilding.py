"""Work out from the rows alone what the store's sums should be, the slow and plain way."""

from collections import defaultdict
from dataclasses import astuple

import numpy as np
import pytest

from evaltap.stats import TALLY_FIELDS, Tally
from evaltap_service.record.rows import Grading

ROWS = """
SELECT name, time, coalesce(conversation, key), grading
FROM exchanges JOIN sources ON id = source_id ORDER BY time, number
"""
CACHES = {
    "rollups": ("span, start, source, metric_id", ", ".join(TALLY_FIELDS)),
    "slices": ("span, start, source, metric_id, label, value", "graded, weight, weight_passed"),
    "drift_sums": (
        "source, metric_id, start, label, value",
        "conversations, failed, verdicts, scored, shortfall",
    ),
    "traffic": ("start, source", "exchanges, weight"),
}


def rebuilt(team):
    rollups, slices, traffic = defaultdict(Tally), defaultdict(Tally), defaultdict(lambda: [0, 0])
    running, in_base = defaultdict(lambda: [0.0, 0.0]), defaultdict(list)
    for source, time, conversation, packed in team.sql(ROWS):
        if (grading := Grading.unpack(packed)).is_withdrawn:
            continue
        starts = {span: time // span * span for span in (300, 3600)}
        traffic[starts[300], source][0] += 1
        traffic[starts[300], source][1] += 1 / grading.probability
        for metric, verdict in grading.verdicts.items():
            unit, one = (source, metric, bytes(conversation)), Tally()
            one.add(verdict.outcome, verdict.score, 1 / verdict.probability, running[unit])
            for span, start in (*starts.items(), (0, 0)):
                rollups[span, start, source, metric].merge(one)
                for label in grading.slices if span else ():
                    slices[span, start, source, metric, *label].merge(one)
            if verdict.base and verdict.outcome in ("pass", "fail"):
                for labels in ((("", ""),), grading.slices):
                    in_base[*unit, labels].append((starts[300], verdict))
    ended = defaultdict(lambda: np.zeros(5))
    for (source, metric, _, labels), turns in in_base.items():
        scores = [verdict.score for _, verdict in turns if verdict.outcome == "pass"]
        shortfall = 1 - np.mean(scores) if scores else 0
        for label in labels:
            sums = 1, 1 - len(scores) / len(turns), len(turns), bool(scores), shortfall
            ended[source, metric, turns[-1][0], *label] += sums
    return {
        "rollups": {key: astuple(tally) for key, tally in rollups.items()},
        "slices": {k: (t.passed + t.failed, t.weight, t.weight_passed) for k, t in slices.items()},
        "drift_sums": ended,
        "traffic": traffic,
    }


def assert_the_sums_follow_from_the_rows(team):
    for table, expected in rebuilt(team).items():
        key, values = CACHES[table]
        width = len(key.split())
        stored = {
            row[:width]: row[width:] for row in team.sql(f"SELECT {key}, {values} FROM {table}")
        }
        assert _numbers(stored) == pytest.approx(_numbers(expected), abs=1e-6), table


def _numbers(rows):
    return {(*key, n): x for key, row in rows.items() for n, x in enumerate(row) if abs(x) > 1e-6}
