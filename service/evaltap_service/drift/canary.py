"""Is one release worse than another on live traffic, by the metrics that gated it?"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from evaltap.canary import Comparison, Decision, compare, overall
from evaltap.definition import Metric
from evaltap.errors import EvaltapError, suggest
from evaltap.jsontext import encodable
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import iso, when
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.drift import labelled_rows
from evaltap_service.drift.release_traffic import COSTS, ReleaseTraffic, paired
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, ids_of_metrics, outcome_ids

MARGIN = 0.03
LONGEST = 7 * DAY
"""Releases that run side by side for longer are compared on the latest week."""
_MOST_ERRORS, _LEAST_COVERAGE = 0.25, 0.5


@dataclass(frozen=True)
class Question:
    label: str
    baseline: str
    candidate: str
    margin: float = MARGIN
    source: str | None = None
    metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class MetricVerdict:
    verdict: Decision
    comparison: Comparison | None
    needed: int | None = None
    """About how many more of the candidate's conversations it would take to decide."""
    reason: str | None = None


@dataclass
class Canary:
    question: Question
    metrics: dict[str, MetricVerdict] = field(default_factory=dict)
    outcomes: dict[str, MetricVerdict] = field(default_factory=dict)
    """Outcomes come late, so one can make the verdict `worse`, but nobody waits for it."""
    not_applied: list[str] = field(default_factory=list)
    """Metrics that skipped every exchange of both."""
    costs: dict[str, Comparison] = field(default_factory=dict)
    period: tuple[float, float] | None = None
    conversations: tuple[int, int] = (0, 0)
    obstacle: str | None = None
    """Why nothing can be compared."""
    hours: int = 0
    problems: list[Problem] = field(default_factory=list)

    @property
    def verdict(self) -> Decision:
        if any(each.verdict == "worse" for each in self.outcomes.values()):
            return "worse"
        verdict = overall([each.verdict for each in self.metrics.values()])
        return "undecided" if verdict == "no_worse" and self._unread else verdict

    @property
    def rows(self) -> dict[str, MetricVerdict]:
        return self.metrics | {OUTCOME_PREFIX + name: each for name, each in self.outcomes.items()}

    @property
    def _unread(self) -> str:
        return ", ".join({p.subject: None for p in self.problems if p.is_behind})

    @property
    def needed(self) -> int | None:
        waiting = [each.needed for each in self.metrics.values() if each.verdict == "undecided"]
        known = self.verdict == "undecided" and waiting and None not in waiting
        return max(filter(None, waiting), default=1) if known else None

    def describe(self) -> str:
        asked, decisive = self.question, self.rows if self.verdict == "worse" else self.metrics
        named = ", ".join(m for m, each in decisive.items() if each.verdict == self.verdict)
        if self.verdict == "worse":
            return f"{asked.candidate} is worse than {asked.baseline} on {named}."
        if self.verdict == "no_worse":
            within = f"within {100 * asked.margin:g} points on every metric"
            return f"{asked.candidate} is no worse than {asked.baseline}, {within}."
        if self._unread and not self.obstacle:
            return f"Undecided, as the latest traffic of {self._unread} has not been read."
        if self.obstacle or not named:
            return f"Undecided: {self.obstacle or 'no metric applied to this traffic'}."
        if not (self.needed and self.hours):
            return f"Undecided on {named}."
        pace = self.conversations[1] / self.hours
        more = f"{self.needed:,} more conversations of {asked.candidate}"
        return f"Undecided on {named}: it needs about {more}, {self.needed / pace:,.1f} hours at this pace."

    def as_json(self) -> dict[str, Any]:
        since, until = self.period or (None, None)
        return {
            "verdict": self.verdict,
            "message": self.describe(),
            **{
                name: getattr(self.question, name)
                for name in ("label", "baseline", "candidate", "margin", "source")
            },
            "since": iso(since),
            "until": iso(until),
            "conversations": dict(zip(("baseline", "candidate"), self.conversations, strict=True)),
            "conversations_needed": self.needed,
            "metrics": {
                name: {"verdict": each.verdict, **_figures(each.comparison)}
                | {"conversations_needed": each.needed, "reason": each.reason}
                for name, each in self.metrics.items()
            },
            "outcomes": {
                name: {"verdict": each.verdict, **_figures(each.comparison)}
                for name, each in self.outcomes.items()
            },
            "not_applied": self.not_applied,
            "problems": [problem.as_json() for problem in self.problems],
            **{name: _figures(self.costs[name]) if name in self.costs else None for name in COSTS},
        }


def _figures(found: Comparison | None) -> dict[str, Any]:
    return {
        n: found and getattr(found, n) for n in ("difference", "interval", "baseline", "candidate")
    }


def ask(project: Project, store: Store, question: Question, problems: list[Problem]) -> Canary:
    metrics, names = _checked(project, question), project.source_names(question.source)
    ids, canary = ids_of_metrics(store, metrics), Canary(question)
    canary.problems = [problem for problem in problems if problem.touches(question.source)]
    label, values = question.label, (question.baseline, question.candidate)
    with store.reading() as connection:
        canary.period, canary.obstacle = _overlap(connection, names, question)
        outcomes = {} if question.metrics else outcome_ids(connection)
        old, new = (
            ReleaseTraffic(
                project,
                labelled_rows.rows(connection, names, label, value, *canary.period)
                if canary.period
                else (),
                {ids[metric.name] for metric in metrics if project.is_screened(metric)},
            )
            for value in values
        )
    shared = old.conversations.keys() & new.conversations.keys()
    if canary.period and not shared:
        canary.obstacle = "the releases never had traffic in the same hour, on the same source"
    elif canary.period:  # one of them may have run for longer, on another source
        canary.period = min(hour for _, hour in shared) * HOUR, canary.period[1]
    canary.conversations = old.count(shared), new.count(shared)
    canary.hours = len({hour for _, hour in shared})
    for metric in metrics:
        id = ids[metric.name]
        if shared and old.always_skipped(id) and new.always_skipped(id):
            canary.not_applied.append(metric.name)
            continue
        found = compare(paired(old, new, id), among=len(metrics))
        canary.metrics[metric.name] = _verdict(
            metric, found, canary, old.outcomes[id], new.outcomes[id]
        )
    for name, id in outcomes.items():
        if found := compare(paired(old, new, id), among=len(metrics) + len(outcomes)):
            canary.outcomes[name] = MetricVerdict(found.decide(question.margin), found)
    for name in COSTS:
        if found := compare(paired(old, new, name), is_rate=False):
            canary.costs[name] = found
    return canary


def _checked(project: Project, question: Question) -> list[Metric]:
    if question.baseline == question.candidate:
        raise EvaltapError("the baseline and the candidate are the same; name two releases")
    if not 0 <= question.margin < 1:
        raise EvaltapError("the margin is a share, from 0 to under 1: write 3 points as 0.03")
    if any(
        encodable(text) != text for text in (question.label, question.baseline, question.candidate)
    ):
        raise EvaltapError("the label and its values must be valid text")
    unknown = min(set(question.metrics) - project.metrics.keys(), default=None)
    if unknown is not None:
        raise EvaltapError(f"there is no metric `{unknown}`; {suggest(unknown, project.metrics)}")
    sources = set(project.source_names(question.source))
    return [
        project.metrics[name]
        for name in dict.fromkeys(question.metrics or project.metrics)
        if sources.intersection(project.sources_running(name))
    ]


def _overlap(
    connection: Connection, names: list[str], question: Question
) -> tuple[tuple[float, float] | None, str | None]:
    """The time in which both had traffic, or why there is none."""
    label, values = question.label, (question.baseline, question.candidate)
    spans = labelled_rows.spans(connection, names, label, values, clock.now() + HOUR)
    if absent := [value for value in values if value not in spans]:
        known = labelled_rows.latest_labels(connection, names)
        if known and label not in known and not spans:
            raise EvaltapError(f"no exchange has the label `{label}`; {suggest(label, known)}")
        seen = (
            f"; lately it has been {', '.join(sorted(known[label])[:10])}" if label in known else ""
        )
        return None, f"no exchange has {label}={absent[0]} yet{seen}"
    starts, ends = zip(*spans.values(), strict=True)
    if max(starts) > min(ends):
        earlier, later = sorted(spans, key=lambda value: spans[value])
        return None, (
            f"the releases never overlap in time. {earlier} ended {when(min(ends))} and {later} "
            f"began {when(max(starts))}, so a difference could be the time's; run them side by side"
        )
    until = (min(ends) // HOUR + 1) * HOUR
    return (max(max(starts) // HOUR * HOUR, until - LONGEST), until), None


def _verdict(
    metric: Metric, found: Comparison | None, canary: Canary, *outcomes: Counter[str]
) -> MetricVerdict:
    margin, names = canary.question.margin, (canary.question.baseline, canary.question.candidate)
    verdict = found.decide(margin, strict=metric.critical) if found else "undecided"
    for name, counts in zip(names, outcomes, strict=True):
        graded = counts["pass"] + counts["fail"]
        if verdict != "worse" and counts["error"] > _MOST_ERRORS * (graded + counts["error"]):
            return MetricVerdict("undecided", found, reason=f"it could not grade much of {name}")
        if not (graded or canary.obstacle):
            why = "did not apply to" if counts["skip"] else "has no verdict on"
            return MetricVerdict("undecided", None, reason=f"it {why} {name}")
    if found and verdict != "worse":
        before, now = (n / of for n, of in zip(found.counts, canary.conversations, strict=True))
        if now < _LEAST_COVERAGE * before:
            return MetricVerdict(
                "undecided", found, reason=f"it applied far less often to {names[1]}"
            )
    if verdict != "undecided" or not found:
        return MetricVerdict(verdict, found)
    needed = found.conversations_needed(margin)
    # A metric that seldom applies, or is sampled, needs more traffic than verdicts.
    return MetricVerdict(
        verdict, found, needed and needed * canary.conversations[1] // found.counts[1]
    )
