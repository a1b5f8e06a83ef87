"""Which slice of the traffic accounts for an alarm, and which exchanges are behind it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from evaltap.stats import Tally
from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.wording import iso
from evaltap_service.db.queries import Connection
from evaltap_service.drift.stored_alarms import StoredAlarm, listed_alarms
from evaltap_service.record import rates, slices
from evaltap_service.record.rollups import FINE
from evaltap_service.record.slices import Part
from evaltap_service.triage import candidates
from evaltap_service.triage.candidates import Candidate

EXAMPLES = 10


@dataclass(frozen=True)
class SliceChange:
    label: str
    value: str
    how: Literal["worse", "grew", "new"]
    share_of_drop: float
    traffic_before: float
    traffic_after: float
    rate_before: float | None
    rate_after: float

    @property
    def stands_out(self) -> bool:
        """A slice that was nearly all of the traffic has most of any drop, which says nothing."""
        return self.share_of_drop >= max(0.5, self.traffic_before + 0.15)

    def describe(self) -> str:
        traffic = f"{self.traffic_after:.0%} of the traffic"
        story = {
            "new": f"is new: it is {traffic}, and passes {self.rate_after:.1%}",
            "worse": f"got worse: from {self.rate_before or 0:.1%} to {self.rate_after:.1%}, on {traffic}",
            "grew": (
                f"merely grew: from {self.traffic_before:.0%} to {traffic}, "
                f"passing {self.rate_before or 0:.1%} before and {self.rate_after:.1%} now"
            ),
        }[self.how]
        share = f"{min(1, self.share_of_drop):.0%}"
        return f"{self.label}={self.value} accounts for {share} of the drop. It {story}."


@dataclass(frozen=True)
class Explanation:
    alarm: StoredAlarm
    slices: list[SliceChange]
    """The slices that add to the drop, the most telling first."""
    examples: list[Candidate]

    @property
    def culprit(self) -> SliceChange | None:
        if self.alarm.kind == "slice":
            return self.slices[0]
        return next((change for change in self.slices if change.stands_out), None)

    def describe(self) -> str:
        if self.alarm.kind == "coverage":
            return (
                "It skips exchanges that it used to grade, so its pass rate says little. "
                "A tool or a field that it looks for may have been renamed."
            )
        if self.alarm.kind == "score":
            return "The exchanges that pass do so more narrowly than they did."
        if self.culprit:
            return self.culprit.describe()
        if self.slices:
            return "No slice stands out: the drop is spread over the traffic."
        return "There are no rates by label for that time; see the source's `labels`."

    def as_json(self) -> dict[str, Any]:
        times = ("began_at", "fired_at", "resolved_at")
        facts = (
            "kind",
            "state",
            "source",
            "metric",
            "version",
            "rate_before",
            "rate_after",
            "accepted_by",
        )
        return {
            **{name: getattr(self.alarm, name) for name in facts},
            **{name: iso(getattr(self.alarm, name)) for name in times},
            "slice": self.culprit and asdict(self.culprit),
            "explanation": self.describe(),
            "examples": [{"id": c.id, "exchange_id": c.exchange_id} for c in self.examples],
        }


def explain(connection: Connection, alarm: StoredAlarm) -> Explanation:
    if alarm.kind in ("coverage", "score"):
        return Explanation(alarm, [], [])
    until = alarm.ended_at or clock.now() + FINE
    whole_before, before = _period(
        connection, alarm, _calm_since(connection, alarm), alarm.began_at
    )
    whole_after, after = _period(connection, alarm, alarm.began_at, until)
    changes = [
        change
        for which, part in after.items()
        if (change := _change(which, before.get(which), part, whole_before, whole_after))
    ]
    changes.sort(key=lambda c: (c.stands_out, c.share_of_drop - c.traffic_after), reverse=True)
    if alarm.kind == "slice":
        which = alarm.label, alarm.value
        shares = [
            parts[which].weight / whole.weight if which in parts and whole.weight else 0
            for whole, parts in ((whole_before, before), (whole_after, after))
        ]
        own = next((c for c in changes if (c.label, c.value) == which), None)
        own = own or SliceChange(
            *which, "worse", 1, shares[0], shares[1], alarm.rate_before, alarm.rate_after
        )
        changes = [own, *(change for change in changes if change is not own)]
    found = Explanation(alarm, changes, []).culprit
    culprit = (found.label, found.value) if found else None
    behind = candidates.Filter(
        [alarm.source], None, alarm.metric, alarm.began_at, until, label=culprit
    )
    return Explanation(alarm, changes, candidates.listed(connection, behind, EXAMPLES))


def _calm_since(connection: Connection, alarm: StoredAlarm) -> float:
    """What came before is told from the end of any earlier incident, which the baseline leaves out."""
    earlier = listed_alarms(connection, [alarm.source], [alarm.metric_id], alarm.baseline_from)
    before = [each for each in earlier if each.began_at < alarm.began_at - HOUR]
    # One that was still open is the level from which this one fell.
    starts = (
        a.ended_at if a.ended_at and a.ended_at < alarm.began_at - HOUR else a.began_at
        for a in before
    )
    return max([alarm.baseline_from, *starts])


def _period(
    connection: Connection, alarm: StoredAlarm, since: float, until: float
) -> tuple[Tally, dict[tuple[str, str], Part]]:
    """In five-minute buckets, or in hours where those have been pruned."""
    for span in (FINE, HOUR):
        start, end = since // span * span, until // span * span
        whole = rates.tally_between(connection, [alarm.source], alarm.metric_id, start, end, span)
        if whole.weight:
            break
    parts = slices.between(connection, span, start, end, [alarm.metric_id])
    return whole, {key[2:]: part for key, part in parts.items() if key[0] == alarm.source}


def _change(
    which: tuple[str, str], before: Part | None, after: Part, old: Tally, new: Tally
) -> SliceChange | None:
    """Splits the slice's part of the drop into its own fall, and its growth at the rest's expense."""
    if old.pass_rate is None or new.pass_rate is None or old.pass_rate <= new.pass_rate:
        return None
    past = before or Part()
    was, now = past.weight / old.weight, after.weight / new.weight
    others = old.weight - past.weight
    rest = (old.weight_passed - past.weight_passed) / others if was < 0.999 else old.pass_rate
    # A few exchanges from just before the estimated start do not give a slice a past.
    own_rate = past.pass_rate if past.graded >= 20 and was >= now / 50 else None
    fell = now * ((rest if own_rate is None else own_rate) - after.pass_rate)
    grew = 0.0 if own_rate is None else max(0.0, now - was) * (rest - own_rate)
    if fell + grew <= 0:
        return None
    how: Literal["worse", "grew", "new"] = (
        "new" if own_rate is None else "grew" if grew > fell else "worse"
    )
    share = (fell + grew) / (old.pass_rate - new.pass_rate)
    return SliceChange(*which, how, share, was, now, own_rate, after.pass_rate)
