"""What a judge's screen is doing on one source, in figures and in a sentence."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from evaltap_service.base.clock import DAY
from evaltap_service.db.queries import Connection
from evaltap_service.judges.screens import stored_screens
from evaltap_service.judges.screens.learning import FEWEST_FAILURES, FEWEST_VERDICTS

State = Literal["steering", "on trial", "learning", "off"]
_STATES: list[State] = ["steering", "on trial", "learning", "off"]


@dataclass(frozen=True)
class ScreenReport:
    state: State = "learning"
    lift: float | None = None
    screened_a_day: int = 0
    """In the past 24 hours."""

    def describe(self) -> str:
        if self.state == "off":
            return "It has no screen."
        if self.state == "learning":
            needs = f"{FEWEST_VERDICTS} verdicts, with {FEWEST_FAILURES} failures among them"
            return f"Sampling uniformly; its screen is learnt from {needs}."
        traffic = f"all {self.screened_a_day:,} a day" if self.screened_a_day else "all that comes"
        if self.lift is None:
            return f"Screening {traffic}, on trial: too few of its suspects are judged to trust it."
        often = f"its suspects fail {self.lift:.{int(self.lift < 5)}f} times as often"
        if self.state == "steering":
            return f"Screening {traffic}; {often}."
        return f"Screening {traffic}, on trial: {often}, which has not earned it any calls."

    def as_json(self) -> dict[str, Any]:
        return {"state": self.state, "lift": self.lift, "message": self.describe()}


OFF = ScreenReport("off")


def screen_reports(
    connection: Connection, metric_ids: Collection[int], now: float
) -> dict[tuple[str, int], ScreenReport]:
    """By source and metric, for the screens that have been learnt."""
    return {
        which: ScreenReport(
            "steering" if stored.is_steering else "on trial",
            stored.lift,
            stored_screens.screened_since(connection, stored, now - DAY),
        )
        for which, stored in stored_screens.find_all(connection, metric_ids).items()
    }


def foremost(reports: Iterable[ScreenReport]) -> ScreenReport:
    """For a metric as a whole: of its sources' screens, the furthest on, and then the busiest."""
    return min(
        reports, key=lambda each: (_STATES.index(each.state), -each.screened_a_day), default=OFF
    )
