"""Set aside a check that keeps hanging or killing its worker, and try it again later."""

import logging
import threading
from dataclasses import dataclass, field

from evaltap_service.base import clock
from evaltap_service.workers.tasks import Plan, Result

log = logging.getLogger(__name__)

_IN_A_ROW = 3
_IN_A_ROW_IF_IT_ALSO_ANSWERS = 10
"""A check that also answers may only have met a few bad exchanges that lie together."""
_LONGEST_PAUSE_FACTOR = 16


@dataclass
class _Suspect:
    failures: list[tuple[float, float]] = field(default_factory=list)
    """The recent ones: when each happened, and the seconds that it cost."""
    in_a_row: int = 0
    has_answered: bool = False
    pause: float = 0
    """The length of the check's latest pause, or 0 if it has answered since."""
    until: float = 0
    reason: str = ""


class CircuitBreaker:
    def __init__(self, timeout: float) -> None:
        self._first_pause = max(120, 12 * timeout)  # so that trying again takes under a tenth
        self._window = 5 * self._first_pause
        self._lock = threading.Lock()
        self._suspects: dict[str, _Suspect] = {}

    def set_aside(self) -> dict[str, str]:
        """The metrics not to run now, each with the reason for its `error` verdicts."""
        with self._lock:
            return {n: s.reason for n, s in self._suspects.items() if clock.now() < s.until}

    def note_failure(self, name: str, cause: str, seconds_lost: float) -> None:
        with self._lock:
            now, suspect = clock.now(), self._suspects.setdefault(name, _Suspect())
            recent = [each for each in suspect.failures if each[0] > now - self._window]
            if not recent:
                suspect.in_a_row, suspect.has_answered = 0, False
            suspect.failures = [*recent, (now, seconds_lost)]
            suspect.in_a_row += 1
            if now < suspect.until or not self._is_too_costly(suspect):
                return
            suspect.reason = (
                f"it was set aside for a while, because it repeatedly {cause}; "
                "once it is fixed, `evaltap backfill --since 7d` grades these exchanges again"
            )
            if not suspect.pause:
                log.warning("metric `%s`: %s", name, suspect.reason)
            longest = _LONGEST_PAUSE_FACTOR * self._first_pause
            suspect.pause = min(2 * suspect.pause or self._first_pause, longest)
            suspect.until = now + suspect.pause

    def _is_too_costly(self, suspect: _Suspect) -> bool:
        allowed = _IN_A_ROW_IF_IT_ALSO_ANSWERS if suspect.has_answered else _IN_A_ROW
        share_of_time = sum(seconds for _, seconds in suspect.failures) / self._window
        return suspect.pause > 0 or suspect.in_a_row >= allowed or share_of_time >= 0.2

    def note_answers(self, plan: Plan, results: list[Result], not_run: set[str]) -> None:
        with self._lock:
            for name in self._suspects.keys() & {*plan.run, *plan.sample} - not_run:
                suspect = self._suspects[name]
                if clock.now() < suspect.until or not _has_answered(name, plan, results):
                    continue
                if suspect.pause:
                    log.warning("metric `%s` answers again, and is no longer set aside", name)
                suspect.in_a_row, suspect.has_answered, suspect.pause = 0, True, 0


def _has_answered(name: str, plan: Plan, results: list[Result]) -> bool:
    """A skip does not count, since the check may hang wherever it applies."""
    # Not a search for a verdict: a judge's `when` leaves none where it lets the exchange through.
    return any(
        not any(verdict[:2] == (name, "skip") for verdict in x.verdicts)
        for result in results
        for x in result.exchanges
        if x.is_conclusion == (name in plan.of_conversations)
    )
