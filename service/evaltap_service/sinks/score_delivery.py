"""Put a page's scores on their traces, so that one that cannot go holds up no other."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from dataclasses import dataclass, field

from evaltap_service.base.errors import Unavailable
from evaltap_service.sinks.scores import Score

SCORES_AT_ONCE = 100
_TOO_MANY_REFUSALS = 20
"""If a receiver refuses so many of a page and takes none, the fault is not the verdicts'."""


class Refused(Unavailable):
    """The receiver objects to what a request holds, and would do so again."""


@dataclass
class Receipt:
    delivered: int = 0
    waiting: list[Score] = field(default_factory=list)
    """To be sent again at the next delivery."""
    lost: Counter[str] = field(default_factory=Counter)
    """How many will never be sent again, by the cause."""
    failure: Unavailable | None = None
    """It ends the delivery, once the rest of this is saved."""

    def add(self, other: "Receipt") -> None:
        self.delivered += other.delivered
        self.waiting += other.waiting
        self.lost += other.lost


class TraceSink(ABC):
    """A tracing tool that takes scores. It serves one delivery."""

    @abstractmethod
    def check(self) -> str:
        """What is there. This writes nothing."""

    @abstractmethod
    def write(self, scores: list[Score]) -> Receipt:
        """Raises `Refused` if the receiver takes none of them because of one."""

    @abstractmethod
    def delete(self, score: Score) -> bool:
        """False if the receiver cannot delete. One that never had the score has nothing to do."""

    @abstractmethod
    def close(self) -> None: ...


def put_scores(sink: TraceSink, scores: list[Score]) -> Receipt:
    standing = [score for score in scores if score.stands]
    batches = deque(
        standing[at : at + SCORES_AT_ONCE] for at in range(0, len(standing), SCORES_AT_ONCE)
    )
    batches += ([score] for score in scores if not score.stands)
    receipt, has_got_anywhere = Receipt(), False
    refusals: list[str] = []
    while batches:
        batch = batches.popleft()
        try:
            receipt.add(_put(sink, batch))
            has_got_anywhere = True
        except Refused as refusal:
            if len(batch) > 1:
                batches.extendleft([score] for score in reversed(batch))
            else:
                refusals.append(f"{refusal}, for the metric `{batch[0].metric}`")
        except Unavailable as failure:
            if not (has_got_anywhere or refusals):
                raise
            # A page that began again each time might never get past a rate limit.
            receipt.waiting += (score for each in (batch, *batches) for score in each)
            receipt.failure = failure
            break
    if len(refusals) >= _TOO_MANY_REFUSALS and not has_got_anywhere:
        return Receipt(waiting=scores, failure=Unavailable(f"{refusals[0]}, and took no verdict"))
    receipt.lost.update(refusals)
    return receipt


def _put(sink: TraceSink, batch: list[Score]) -> Receipt:
    if batch[0].stands:
        return sink.write(batch)
    return Receipt(int(sink.delete(batch[0]) and batch[0].outcome not in ("skip", "error")))
