"""Share a judge's calls out between all exchanges, its screen's suspects and a reserve.

Chances depend on the traffic and on earlier verdicts, never on an exchange's own ticket or verdict.
So weights by their inverse give unbiased rates, however bad the screen is.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct, field

UNIFORM_SHARE = 0.75
"""Of the calls. These find the failures that the screen has never seen."""
FULL = 300
"""Calls: about what it takes to confirm that a screen's suspects have doubled, with some to spare."""
_FOR_A_RELEASE, _OVERDRAFT = 150, 20
_RISE, _SURPRISING, _MOST_SURPRISE = 1.4, 4.0, 7.0
"""A CUSUM looks for suspects to rise by this factor, and opens the reserve at this log-likelihood ratio."""
_LATELY, _USUALLY = 30, 1500
"""The share of suspects is averaged over about so many of them."""
_TAPER = 25
"""The last of the reserve is spread over so many suspects, so that chances do not jump about."""
_RELEASES_REMEMBERED = 100


class Chances(NamedTuple):
    base: float
    of_a_suspect: float


class Reserve(Struct):
    calls: float = 0
    """Saved out of the sample rate. It may dip a little below 0, and is then paid back."""
    recent_share: float = 0
    usual_share: float = 0
    usual_from: float = 0
    """The exchanges that `usual_share` rests on."""
    surprise: float = 0
    for_a_release: float = 0
    """How many more suspects are to be judged at once, because a release is new."""
    releases: list[int] = field(default_factory=list)

    @property
    def is_surprised(self) -> bool:
        return self.surprise > _SURPRISING

    def begin_with(self, share: float) -> None:
        """For a new generation of the screen, which is expected to suspect this share."""
        self.recent_share = self.usual_share = share
        self.usual_from, self.surprise = 10 / share, 0

    def note_releases(self, hashes: Collection[int]) -> None:
        if self.releases and not {*hashes} <= {*self.releases}:
            self.for_a_release = _FOR_A_RELEASE
        earlier = [each for each in self.releases if each not in hashes]
        self.releases = [*earlier, *hashes][-_RELEASES_REMEMBERED:]

    def allot(self, rate: float, exchanges: int, suspects: int, *, steering: bool) -> Chances:
        """The chances for a batch, with the calls that they are expected to cost taken off."""
        self._observe(exchanges, suspects)
        if not steering:
            return Chances(rate, rate)
        even, share = UNIFORM_SHARE * rate, max(self.recent_share, 1e-6)
        spare = (rate - even) * (1 if self.calls > 0.9 * FULL else 0.5)
        steady = min(1.0, even + spare / share)
        base = even + spare - (steady - even) * share  # what the suspects cannot use
        chance = min(1.0, steady + max(0, self._open_calls()) / max(suspects, _TAPER))
        left = self.calls + exchanges * rate - (exchanges - suspects) * base
        chance = max(base, min(chance, (left + _OVERDRAFT) / max(1, suspects)))
        self.calls = min(FULL, left - suspects * chance)
        self.for_a_release = max(0, self.for_a_release - suspects)
        return Chances(base, chance)

    def _open_calls(self) -> float:
        """Releases leave half, since some teams make many a day."""
        if self.is_surprised:
            return self.calls
        return min(self.for_a_release, self.calls - FULL / 2)

    def _observe(self, exchanges: int, suspects: int) -> None:
        share, usual = suspects / exchanges, max(self.usual_share, 1e-4)
        evidence = suspects * math.log(_RISE) - (_RISE - 1) * exchanges * usual
        self.surprise = min(max(0, self.surprise + evidence), _MOST_SURPRISE)
        fresh = -math.expm1(-exchanges * usual / _LATELY)
        self.recent_share += fresh * (share - self.recent_share)
        self.usual_from = min(self.usual_from, _USUALLY / usual) + exchanges
        self.usual_share += (share - self.usual_share) * exchanges / self.usual_from
