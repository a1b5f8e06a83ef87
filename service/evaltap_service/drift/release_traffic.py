"""One release's rows, summed up by conversation and hour, for the canary."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from evaltap.canary import Moments
from evaltap_service.base.clock import HOUR
from evaltap_service.drift.labelled_rows import LabelledRow
from evaltap_service.project import Project

COSTS = ("latency_seconds", "input_tokens", "output_tokens", "cost_usd")

_Hour = tuple[int, int]
"""A source's id, and an hour's number."""


class ReleaseTraffic:
    """Each conversation counts once, in the hour in which it began."""

    def __init__(
        self, project: Project, rows: Iterable[LabelledRow], screened: Container[int | str]
    ) -> None:
        """The verdicts of `screened` metrics count by their weights, so that the suspects' count too."""
        self._screened = screened
        self.outcomes: dict[int, Counter[str]] = defaultdict(Counter)
        began: dict[bytes, _Hour] = {}
        sums: dict[tuple[bytes, int | str], list[float]] = defaultdict(lambda: [0.0, 0])
        for row in rows:
            hour = row.source_id, int(row.time // HOUR)
            began[row.conversation] = min(hour, began.get(row.conversation, hour))
            for measure, value in self._measures(project, row):
                weight = self._weight(row, measure)
                both = sums[row.conversation, measure]
                both[0] += weight * value
                both[1] += weight
        self.conversations = Counter(began.values())
        self.moments: dict[int | str, dict[_Hour, Moments]] = defaultdict(
            lambda: defaultdict(Moments)
        )
        for (conversation, measure), (total, weight) in sums.items():
            moments = self.moments[measure][began[conversation]]
            moments.add(total / weight, weight if measure in screened else 1)

    def count(self, hours: Iterable[_Hour]) -> int:
        return sum(self.conversations[hour] for hour in hours)

    def always_skipped(self, metric_id: int) -> bool:
        return self.outcomes[metric_id].keys() == {"skip"} and (
            self.outcomes[metric_id]["skip"] >= self.conversations.total()
        )

    def _weight(self, row: LabelledRow, measure: int | str) -> float:
        is_weighted = isinstance(measure, int) and measure in self._screened
        return row.grading.verdicts[int(measure)].weight if is_weighted else 1

    def _measures(self, project: Project, row: LabelledRow) -> Iterator[tuple[int | str, float]]:
        """Each is a metric's id, or one of COSTS."""
        for id, verdict in row.grading.verdicts.items():
            if verdict.base or id in self._screened:  # oversampling picks out failures
                self.outcomes[id][verdict.outcome] += 1
                if verdict.outcome in ("pass", "fail"):
                    yield id, verdict.outcome == "pass"
        details = row.details
        for name in COSTS[:3]:
            if (value := getattr(details, name)) is not None:
                yield name, value
        if details.input_tokens is not None and (
            price := project.agent_price(details.labels.get("model"))
        ):
            yield (
                "cost_usd",
                price.of(
                    details.input_tokens,
                    details.output_tokens or 0,
                    details.cached_tokens,
                    details.cache_write_tokens,
                ),
            )


def paired(
    old: ReleaseTraffic, new: ReleaseTraffic, measure: int | str
) -> Iterator[tuple[Moments, Moments]]:
    theirs = old.moments[measure]
    return ((theirs[hour], ours) for hour, ours in new.moments[measure].items() if hour in theirs)
