"""An exchange's verdicts as a worker hands them over, ready to become its row."""

from collections.abc import Sequence

from msgspec import Struct

from evaltap.verdict import Outcome, Verdict
from evaltap_service.record.activity import Calls
from evaltap_service.record.gist import Gist
from evaltap_service.record.rows import Measured, Slices


class Sample(Struct, array_like=True, omit_defaults=True, gc=False):
    metric: str
    probability: float
    rank: float
    """Uniform in [0, 1) among the exchanges that were picked. The highest are dropped first."""
    base_rank: float
    """The rank had there been no oversampling. From 1 up, it is outside the base sample."""


class Ticket(Struct, array_like=True, gc=False):
    """An exchange's lot in a metric's draw. A lower number is picked at a smaller chance."""

    metric: str
    number: float
    rate: float
    """The metric's sample rate."""
    factor: float
    """By how much it is oversampled."""

    def sample(self, base: float, least: float = 0) -> Sample | None:
        """With `base` as the chance of any exchange, and `least` as this one's at the lowest."""
        oversampled = min(1.0, self.rate * self.factor) if self.factor != 1 else 0
        probability = max(oversampled or base, least)
        if self.number >= probability:
            return None
        return Sample(self.metric, probability, self.number / probability, self.number / base)


class Guess(Struct, array_like=True, gc=False):
    """What a screen made of an exchange. The draw is left to the process that knows the reserve."""

    ticket: Ticket
    generation: int
    score: float
    is_suspect: bool


Graded = tuple[str, Outcome, float | None, str]
"""The metric's name, then its verdict's outcome, score and reason."""


class GradedExchange(Struct, array_like=True, omit_defaults=True, gc=False):
    """An exchange's finished row, without its text."""

    key: bytes
    conversation: bytes
    id: str
    time: float
    verdicts: list[Graded]
    details: bytes | None = b""
    """See `rows.Details`. Empty where the row has them already, and None if it has been erased."""
    basis: int = 0
    """A hash of all that it was graded on."""
    slices: Slices = ()
    calls: Calls = ()
    measured: Measured | None = None
    samples: Sequence[Sample] = ()
    gist: Gist | None = None
    """Set if it failed or is to be judged, so that its text is to be kept."""
    had_a_row: bool = False
    is_conclusion: bool = False
    """The verdicts are those of conversation metrics."""
    is_partial: bool = False
    """Some of its history was missing."""
    omitted: str | None = None
    """Why metrics skipped it, if that is because the log or the store lacks something."""
    lacks_history: bool = False
    """What is lacking is some of its history."""
    guesses: Sequence[Guess] = ()
    """For a metric that has one of these, `samples` has the draw as it would be with no screen."""


def verdict_of(graded: Graded) -> Verdict:
    _, outcome, score, reason = graded
    if outcome in ("skip", "error"):
        return Verdict(reason=reason, ungraded=outcome)
    return Verdict(outcome == "pass", score, reason)
