"""A screen as workers get it: a linear model over hashed pieces of an exchange, and a threshold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Screen:
    generation: int
    """Counts up each time that its judge's screen is learnt again."""
    weights: bytes
    """Half-precision numbers, one for each hash."""
    threshold: float
