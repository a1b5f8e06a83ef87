"""How well each metric predicts each outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evaltap.stats import Estimate, weighted_share
from evaltap_service.conversations import ratings
from evaltap_service.conversations.ratings import Flag, is_caught
from evaltap_service.db.queries import Connection
from evaltap_service.outcomes import stored_outcomes
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import metric_names, outcome_ids

NOT_A_RANDOM_SAMPLE = (
    "People who rate are not a random sample, so these figures hold for rated conversations, "
    "and may not for the rest."
)
_FEWEST_TO_TELL = 10
_FEWEST_CAUGHT = 5
Worth = Literal["predicts", "predicts nothing", "too few to tell"]


@dataclass(frozen=True)
class Prediction:
    """How well one metric predicts one outcome. A conversation fails if any turn does."""

    graded: int
    failed: int
    caught: int
    """Conversations that failed the metric and had a bad outcome."""
    precision: Estimate | None
    recall: Estimate | None
    base_rate: float | None

    @classmethod
    def of(cls, seen: Iterable[tuple[bool, Flag, int]]) -> "Prediction":
        """Each item is a group of conversations: (were bad, the metric's flag, how many)."""
        seen = list(seen)
        failed = [(bad, flag, n) for bad, flag, n in seen if flag.failed]
        base = weighted_share((flag.graded, flag.graded * bad, n) for bad, flag, n in seen)
        return cls(
            graded=sum(n for _, _, n in seen),
            failed=sum(n for _, _, n in failed),
            caught=sum(n for bad, _, n in failed if bad),
            precision=weighted_share(
                (flag.failed, flag.failed * bad, n) for bad, flag, n in failed
            ),
            recall=weighted_share((flag.graded, flag.failed, n) for bad, flag, n in seen if bad),
            base_rate=base and base.rate,
        )

    @property
    def worth(self) -> Worth:
        base = self.base_rate or 0
        if not self.precision:  # a rule that nobody broke may still be a good one
            return "too few to tell"
        lowest, highest = self.precision.interval
        if lowest > base:
            return "predicts" if self.caught >= _FEWEST_CAUGHT else "too few to tell"
        # Unclear while a failure might still double the bad rate, or halve the good rate.
        is_unclear = highest >= min(2 * base, (1 + base) / 2) or self.failed < _FEWEST_TO_TELL
        return "too few to tell" if is_unclear or not self.recall else "predicts nothing"

    def as_json(self) -> dict[str, Any]:
        figures = {"precision": self.precision, "recall": self.recall}
        return {
            **{name: each and each.rate for name, each in figures.items()},
            **{f"{name}_interval": each and each.interval for name, each in figures.items()},
            **{name: getattr(self, name) for name in ("graded", "failed", "caught", "worth")},
        }


@dataclass(frozen=True)
class Score:
    """Counts are of conversations."""

    name: str
    rated: int
    bad: int
    uncaught: int
    unmatched: int
    metrics: dict[str, Prediction]

    @property
    def bad_rate(self) -> Estimate | None:
        return weighted_share([(1, 1, self.bad), (1, 0, self.rated - self.bad)])

    def as_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("rated", "bad", "uncaught", "unmatched")}
        useless = [name for name, each in self.metrics.items() if each.worth == "predicts nothing"]
        metrics = {name: each.as_json() for name, each in self.metrics.items()}
        return counts | {"metrics": metrics, "predict_nothing": useless}


def scores(
    project: Project,
    connection: Connection,
    metric_ids: dict[str, int],
    sources: Sequence[str],
    since: float = 0,
) -> list[Score]:
    names = metric_names(connection)
    unmatched = stored_outcomes.unmatched(connection)
    found = []
    for name in outcome_ids(connection):
        groups = ratings.groups(connection, name, sources, since)
        bad = [group for group in groups if group.is_bad]
        predictions = {
            metric: Prediction.of((g.is_bad, g.flags[id], g.size) for g in groups if id in g.flags)
            for metric, id in metric_ids.items()
            if metric in project.metrics
        }
        if groups or unmatched[name]:
            score = Score(
                name,
                rated=sum(g.size for g in groups),
                bad=sum(g.size for g in bad),
                uncaught=sum(g.size for g in bad if not is_caught(g.flags, names, project.metrics)),
                unmatched=unmatched[name],
                metrics=predictions,
            )
            found.append(score)
    return found
