"""The statistics with which a finding is tested on held-out conversations."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from evaltap.stats import Z95, Estimate, weighted_share
from evaltap_service.discovery.proposal import Evidence

# These two add up to the chance that a look proposes anything when outcomes are pure noise.
ALPHA_OF_RULES = 0.04
ALPHA_OF_JUDGES = 0.01
HELD_OUT = 0.4

_USUAL_FAULT = 0.05
"""The share of conversations that a typical fault is in."""
_USUAL_HARM = 2 / 3
"""The share of those that it spoils, among the ones that would have gone well."""
_EVIDENCE_NEEDED = 20


def measured(is_bad: Sequence[bool], flags: Sequence[bool], p_value: float, tests: int) -> Evidence:
    size = len(is_bad)
    bad = sum(is_bad)
    flagged = sum(flags)
    hits = sum(each and flag for each, flag in zip(is_bad, flags, strict=True))
    figures = {
        "precision": weighted_share([(1, 1, hits), (1, 0, flagged - hits)]),
        "recall": weighted_share([(1, 1, hits), (1, 0, bad - hits)]),
        "lift": _risk_ratio(hits, flagged, bad - hits, size - flagged),
    }
    named: dict[str, Any] = {name: each and each.rate for name, each in figures.items()}
    named |= {f"{name}_interval": each and each.interval for name, each in figures.items()}
    counts = {"held_out": size, "bad": bad, "flagged": flagged, "flagged_bad": hits}
    return Evidence.model_validate({"p_value": p_value, "tests": tests, **counts, **named})


def exact_p_value(
    is_bad: Sequence[bool], flags: Sequence[bool], strata: Collection[Collection[int]]
) -> float:
    """The chance of at least this many bad ones among the flagged: Birch's stratified test."""
    from scipy.stats import hypergeom

    distribution = np.ones(1)
    hits = 0
    for places in filter(None, strata):
        bad = sum(is_bad[place] for place in places)
        flagged = sum(flags[place] for place in places)
        hits += sum(is_bad[place] and flags[place] for place in places)
        in_stratum = hypergeom.pmf(np.arange(flagged + 1), len(places), bad, flagged)
        distribution = np.convolve(distribution, in_stratum)
    return min(1.0, float(distribution[hits:].sum()))


def ratings_needed(bad_rate: float) -> int:
    """Roughly how many ratings reveal a typical fault, given the bad rate without it."""
    usual = min(max(bad_rate, 0.02), 0.95)
    faulty = usual + (1 - usual) * _USUAL_HARM
    divergence = sum(p * math.log(p / q) for p, q in ((faulty, usual), (1 - faulty, 1 - usual)))
    return math.ceil(_EVIDENCE_NEEDED / (divergence * _USUAL_FAULT * (1 - HELD_OUT)) / 100) * 100


def _risk_ratio(hits: int, flagged: int, others_bad: int, others: int) -> Estimate | None:
    """With Katz's interval. A half is added to an empty cell, as is usual."""
    if not (hits and others):
        return None
    others_bad_at_least = others_bad or 0.5
    ratio = (hits / flagged) / (others_bad_at_least / others)
    spread = Z95 * math.sqrt(1 / hits - 1 / flagged + 1 / others_bad_at_least - 1 / others)
    return Estimate(ratio, (ratio * math.exp(-spread), ratio * math.exp(spread)))
