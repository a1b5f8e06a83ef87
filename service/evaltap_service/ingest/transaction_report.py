"""What became of the records and the conversations of one transaction of the pipeline."""

import math
from collections import Counter
from dataclasses import dataclass, field

from evaltap_service.base.wording import counted
from evaltap_service.record.graded import GradedExchange
from evaltap_service.workers.tasks import Result

RECORD_OUTCOMES = ("used", "duplicate", "filtered", "intermediate", "late", "expired", "rejected")


def describe_examples(conversations: int) -> str:
    return (
        f"The turns that open {counted(conversations, 'conversation')} alike are taken for examples "
        "in the prompt, and not graded. If customers said them, set `turns: all`."
    )


@dataclass
class TransactionReport:
    outcomes: Counter[str] = field(default_factory=Counter)
    graded: list[GradedExchange] = field(default_factory=list)
    """The exchanges of each conversation lie together."""
    turns: int = 0
    """How many were filed under their conversations, to be graded later."""
    with_examples: int = 0
    """How many conversations open with turns that were taken for examples."""
    passed_over: list[Result] = field(default_factory=list)
    were_rejected: list[bool] = field(default_factory=list)
    """A flag for each record in order, but for the filtered ones."""
    ambiguities: list[str] = field(default_factory=list)
    """What was ambiguous in each of the same records, or an empty text."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Optional values that could not be read."""
    formats: Counter[str] = field(default_factory=Counter)
    newest: float = -math.inf
    """No record had a later time. Infinite if one had none."""
    unread: int | None = None
    """Records that the source has yet to deliver, where it can tell."""

    @property
    def rejected(self) -> list[Result]:
        return [result for result in self.passed_over if result.passed_over == "rejected"]

    def pass_over(self, result: Result, outcome: str, reason: str) -> None:
        result.passed_over, result.reason = outcome, reason
        self.passed_over.append(result)
        self.outcomes[outcome] += result.records
