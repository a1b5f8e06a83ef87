"""How one judge's provider has been answering, and so when and how much to ask of it."""

from dataclasses import dataclass

from evaltap.judging.retrying import back_off
from evaltap.verdict import ModelCall
from evaltap_service.record.faults import Trouble

PAUSE_SECONDS = 120
FAILED_ROUNDS = 3
"""So many in a row are an outage: it is reported, and one call at a time probes for its end."""


@dataclass
class Health:
    closed_until: float = 0.0
    failed_rounds: int = 0
    last_success: float = 0.0
    trouble: Trouble | None = None

    @property
    def paused(self) -> bool:
        return self.trouble is not None and self.trouble.state == "paused"

    def note(self, call: ModelCall, reason: str, now: float) -> None:
        if call.trouble is None:
            if self.paused:
                self.closed_until = 0.0
            self.trouble, self.failed_rounds, self.last_success = None, 0, now
        elif call.trouble == "refused":
            self.trouble = self.trouble if self.paused else Trouble("paused", reason)
            self.closed_until = now + PAUSE_SECONDS
        elif call.trouble == "outage":
            if now >= self.closed_until:  # calls that failed together are one round
                self.closed_until = now + back_off(call, self.failed_rounds)
                self.failed_rounds += 1
            if self.failed_rounds >= FAILED_ROUNDS:
                self.trouble = self.trouble or Trouble("failing", reason)
            self.closed_until = max(self.closed_until, now + (call.retry_after or 0))
