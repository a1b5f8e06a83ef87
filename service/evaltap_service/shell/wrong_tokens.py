"""Slow down whoever is guessing the token, without shutting anyone out."""

import ipaddress

from evaltap_service.base import clock

FREE_TRIES = 10
SECONDS_A_TRY = 1.0
LONGEST_WAIT = 20.0
_MOST_ADDRESSES = 10_000


class WrongTokens:
    """A leaky bucket for each address.

    The right token waits as long as a wrong one would, or a quick answer would give it away.
    It is never refused, since behind a proxy everyone shares an address with the guesser.
    """

    def __init__(self) -> None:
        self._empty_at: dict[str, float] = {}

    def wait_for(self, address: str, is_right: bool) -> float:
        """Note a try, and say for how many seconds its answer must be held back."""
        now, network = clock.now(), _network(address)
        allowance = (FREE_TRIES - 1) * SECONDS_A_TRY
        owed = min(max(0.0, self._empty_at.get(network, 0) - now), allowance + LONGEST_WAIT)
        if not is_right:
            self._empty_at.pop(network, None)  # so that the first in the dict is the least recent
            self._empty_at[network] = now + owed + SECONDS_A_TRY
            if len(self._empty_at) > _MOST_ADDRESSES:
                del self._empty_at[next(iter(self._empty_at))]
        return max(0.0, owed - allowance)


def _network(address: str) -> str:
    """One machine can have a whole /64 of IPv6 addresses."""
    if ":" not in address or "." in address:
        return address
    return str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
