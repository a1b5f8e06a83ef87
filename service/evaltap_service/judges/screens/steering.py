"""Make one transaction's draws for the judges that have a screen."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from evaltap_service.base.wording import is_release_label
from evaltap_service.db.queries import Connection
from evaltap_service.judges.screens import stored_screens
from evaltap_service.judges.screens.reserve import Chances
from evaltap_service.record.graded import GradedExchange, Guess, Sample
from evaltap_service.record.rows import Grading, Screening


class Draws(NamedTuple):
    samples: list[Sample]
    is_worth_listing: bool
    """A screen that steers has just suspected it, so its text is kept whether or not it is judged."""


class Steering:
    def __init__(
        self,
        connection: Connection,
        source: str,
        metric_ids: Mapping[str, int],
        arrivals: Iterable[GradedExchange],
    ) -> None:
        """`arrivals` are the exchanges that meet their screens for the first time."""
        self._metric_ids = metric_ids
        self._chances: dict[str, Chances] = {}
        self._steering: set[str] = set()
        guesses, labels = defaultdict(list), set[tuple[str, str]]()
        for x in arrivals:
            labels.update(x.slices)
            for guess in x.guesses:
                guesses[guess.ticket.metric].append(guess)
        releases = {_hash(*label) for label in labels if is_release_label(label[0])}
        for name, each in guesses.items():
            if stored := stored_screens.find(connection, source, metric_ids[name]):
                if stored.calibration:
                    stored.calibration.add(
                        g.score for g in each if g.generation == stored.generation
                    )
                stored.reserve.note_releases(releases)
                suspects = sum(guess.is_suspect for guess in each)
                self._chances[name] = stored.reserve.allot(
                    each[0].ticket.rate, len(each), suspects, steering=stored.is_steering
                )
                self._steering.update([name] * stored.is_steering)
                stored_screens.update(connection, stored)

    def draws(self, x: GradedExchange, grading: Grading, *, is_arrival: bool) -> Draws:
        """An arrival's screenings go on its row. Any later draw goes by those, and so picks the same."""
        samples = {sample.metric: sample for sample in x.samples}
        is_worth_listing = False
        for guess in x.guesses:
            ticket, id = guess.ticket, self._metric_ids[guess.ticket.metric]
            if is_arrival and (chances := self._chances.get(ticket.metric)):
                screening = _screening(guess, chances)
                grading.screenings = {**(grading.screenings or {}), id: screening}
                is_worth_listing |= guess.is_suspect and ticket.metric in self._steering
            if grading.screenings and (known := grading.screenings.get(id)):
                samples.pop(ticket.metric, None)
                if x.gist and (sample := _drawn(guess, known)):
                    samples[ticket.metric] = sample
        return Draws(list(samples.values()), is_worth_listing)


def _screening(guess: Guess, chances: Chances) -> Screening:
    chance, base_share = chances.of_a_suspect, min(1.0, chances.base / guess.ticket.rate)
    undrawn = Screening(guess.generation, guess.is_suspect, chance, base_share, 0)
    if not (sample := _drawn(guess, undrawn)):
        return undrawn
    worth = chance / sample.probability if guess.is_suspect else 1
    return Screening(guess.generation, guess.is_suspect, chance, base_share, worth)


def _drawn(guess: Guess, screening: Screening) -> Sample | None:
    least = screening.suspects_chance if screening.is_suspect else 0
    return guess.ticket.sample(screening.base_share * guess.ticket.rate, least)


def _hash(label: str, value: str) -> int:
    return zlib.crc32(f"{label}={value}".encode())
