"""Work out a conversation's part in every sum, as one pure function of its rows.

A correction is then the sums of the rows as they are, less the sums of the rows as they were.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import add
from typing import TypeVar

from evaltap.drift.history import BUCKET
from evaltap.stats import Tally
from evaltap_service.base.clock import HOUR
from evaltap_service.record.activity import latency_bin
from evaltap_service.record.rows import ExchangeRow, Measured, Slices
from evaltap_service.record.screen_sums import ScreenSums, parts_of

WHOLE = ("", "")
"""In the place of a label and its value, for all of the traffic."""

Key = TypeVar("Key")
_NOTHING = Tally()


def _five_numbers() -> list[float]:
    return [0, 0, 0, 0, 0]


_USAGE_SUMS = 7
"""As many as `usage.Usage` has fields."""


@dataclass
class Sums:
    """Each is by the start of a bucket of time."""

    tallies: dict[tuple[int, int, Slices], Tally] = field(
        default_factory=lambda: defaultdict(Tally)
    )
    """By metric version, bucket and labels."""
    ended: dict[tuple[int, int, Slices], list[float]] = field(
        default_factory=lambda: defaultdict(_five_numbers)
    )
    """By the same keys, the columns of `drift_sums`, where a conversation counts once, as it ends."""
    traffic: Counter[tuple[int, float]] = field(default_factory=Counter)
    """Exchanges, by the share of its traffic that the source delivered."""
    usage: dict[tuple[int, Slices], list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0.0] * _USAGE_SUMS)
    )
    activity: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    """By hour, measure, and the name of a tool or a bin of latency."""
    screened: dict[tuple[int, int, int], list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0.0] * len(ScreenSums._fields))
    )
    """By metric version, bucket and the screen's generation."""

    def add(self, conversation: Iterable[ExchangeRow]) -> None:
        rows = sorted((r for r in conversation if not r.grading.is_withdrawn), key=_time_of)
        if rows and rows[0].grading.calls is not None:
            self.activity[int(rows[0].time // HOUR) * HOUR, "conversations", ""] += 1
        tallies = self.tallies
        running: dict[int, list[float]] = {}
        in_base: dict[tuple[int, Slices], list[float]] = {}
        is_screened = False
        for row in rows:
            grading = row.grading
            bucket, labels = int(row.time // BUCKET) * BUCKET, grading.slices
            self.traffic[bucket, grading.probability] += 1
            is_screened = is_screened or bool(grading.screenings)
            if grading.calls is not None:
                self._add_activity(bucket, labels, row)
            for id, verdict in grading.verdicts.items():
                outcome, unusual = verdict.outcome, verdict.unusual_score
                so_far = running.get(id) or running.setdefault(id, [0.0, 0.0])
                tallies[id, bucket, labels].add(outcome, unusual, 1 / verdict.probability, so_far)
                if verdict.base and outcome in ("pass", "fail"):
                    part = in_base.get((id, labels)) or in_base.setdefault((id, labels), [0] * 4)
                    part[0] = bucket
                    part[1] += 1
                    if outcome == "fail":
                        part[2] += 1
                    elif unusual is not None:
                        part[3] += 1 - unusual
        self._add_endings(in_base)
        if is_screened:
            self._add_screenings(rows)

    def subtract(self, other: "Sums") -> None:
        """What comes to nothing is left out."""
        for key, tally in other.tallies.items():
            self.tallies[key].merge(tally, -1)
            if self.tallies[key] == _NOTHING:
                del self.tallies[key]
        _subtract(self.ended, other.ended)
        _subtract(self.usage, other.usage)
        _subtract(self.screened, other.screened)
        self.traffic.subtract(other.traffic)
        self.activity.subtract(other.activity)

    def _add_activity(self, bucket: int, labels: Slices, row: ExchangeRow) -> None:
        activity, hour = self.activity, bucket // HOUR * HOUR
        activity[hour, "exchanges", ""] += 1
        for tool, failed in row.grading.calls or ():
            activity[hour, "calls", tool] += 1
            if failed:
                activity[hour, "errors", tool] += 1
        if measured := row.grading.measured:
            _add_usage(self.usage[bucket, labels], measured)
            if measured[0] is not None:
                activity[hour, "latency", str(latency_bin(measured[0]))] += 1

    def _add_screenings(self, rows: list[ExchangeRow]) -> None:
        for id, generation, time, part in parts_of(rows):
            key = id, int(time // BUCKET) * BUCKET, generation
            self.screened[key] = list(map(add, self.screened[key], part))

    def _add_endings(self, parts: dict[tuple[int, Slices], list[float]]) -> None:
        """Each part has the last bucket, the verdicts, the failures and the passes' shortfall."""
        wholes: dict[int, list[float]] = {}
        for (id, labels), part in parts.items():
            if labels:
                self._add_ending(id, labels, part)
            if whole := wholes.get(id):  # its labels changed on the way
                more = (x + y for x, y in zip(whole[1:], part[1:], strict=True))
                part = [max(whole[0], part[0]), *more]
            wholes[id] = part
        for id, whole in wholes.items():
            self._add_ending(id, (WHOLE,), whole)

    def _add_ending(self, metric_id: int, labels: Slices, part: list[float]) -> None:
        bucket, verdicts, failures, shortfall = part
        sums = self.ended[metric_id, int(bucket), labels]
        sums[0] += 1
        sums[1] += failures / verdicts
        sums[2] += verdicts
        if passes := verdicts - failures:
            sums[3] += 1
            sums[4] += shortfall / passes


def _time_of(row: ExchangeRow) -> float:
    return row.time


def _add_usage(sums: list[float], measured: Measured) -> None:
    seconds, read, written, *cache = measured
    if seconds is not None:
        sums[0] += 1
        sums[1] += seconds
    if read is not None or written is not None:
        sums[2] += 1
        sums[3] += read or 0
        sums[4] += written or 0
    for place, tokens in enumerate(cache, start=5):
        sums[place] += tokens or 0


def _subtract(sums: dict[Key, list[float]], other: dict[Key, list[float]]) -> None:
    for key, numbers in other.items():
        sums[key] = [x - y for x, y in zip(sums[key], numbers, strict=True)]
        if not any(sums[key]):
            del sums[key]
