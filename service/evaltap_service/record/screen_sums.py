"""The sums of what screens saw, and of what their judges then said."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evaltap_service.record.rows import ExchangeRow, RowVerdict, Screening


class ScreenSums(NamedTuple):
    screened: float = 0
    suspects: float = 0
    exposure: float = 0
    """The sum, over all that were screened, of the chance that each would have had as a suspect."""
    clustered_exposure: float = 0
    """The same, with each weighted by how many of its conversation would be judged with it."""
    drawn: float = 0
    answered: float = 0
    """Of those drawn. The rest wait, were shed for the budget, or got an error."""
    judged_suspects: float = 0
    failed_suspects: float = 0
    judged_uniformly: float = 0
    failed_uniformly: float = 0


def parts_of(conversation: Sequence[ExchangeRow]) -> Iterator[tuple[int, int, float, ScreenSums]]:
    """For each screening of its rows: the metric's id, the generation, the time and the sums."""
    seen = [
        (row, id, screening)
        for row in conversation
        for id, screening in (row.grading.screenings or {}).items()
    ]
    exposures: dict[int, float] = {}
    for _, id, screening in seen:
        exposures[id] = exposures.get(id, 0) + screening.suspects_chance
    for row, id, screening in seen:
        sums = _part(screening, row.grading.verdicts.get(id), exposures[id])
        yield id, screening.generation, row.time, sums


def _part(screening: Screening, verdict: RowVerdict | None, of_conversation: float) -> ScreenSums:
    chance, is_drawn = screening.suspects_chance, screening.worth > 0
    seen = 1, screening.is_suspect, chance, chance * (1 + of_conversation - chance), is_drawn
    if not (is_drawn and verdict and verdict.outcome != "error"):
        return ScreenSums(*seen)
    failed, worth = verdict.outcome == "fail", screening.worth * screening.is_suspect
    return ScreenSums(*seen, 1, worth, worth * failed, verdict.base, verdict.base and failed)
