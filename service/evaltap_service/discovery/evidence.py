"""The statistics that are reported of a finding."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from evaltap.stats import Z95, Estimate, weighted_share
from evaltap_service.discovery.examples import Example
from evaltap_service.discovery.proposal import Evidence

# These two add up to the chance that a look proposes anything when outcomes are pure noise.
ALPHA_OF_RULES = 0.04
ALPHA_OF_JUDGES = 0.01

_USUAL_FAULT = 0.05
"""The share of conversations that a typical fault is in."""
_USUAL_HARM = 2 / 3
"""The share of those that it spoils, among the ones that would have gone well."""
_EVIDENCE_NEEDED = 16


class Selection(NamedTuple):
    """How a finding passed its test."""

    p_value: float
    margin: int | None = None
    """How many fewer bad conversations would still have passed; None if no search chose it."""


def measured(
    searched: Sequence[Example],
    flagged: Sequence[Example],
    selection: Selection,
    good_weight: float = 1,
) -> Evidence:
    """A good conversation stands for `good_weight` as many as a bad one, where fewer were read."""
    size, bad = len(searched), sum(each.is_bad for each in searched)
    seen = sum(each.is_bad for each in flagged)
    others = size - len(flagged)
    hits = _without_optimism(seen, len(flagged), (bad - seen) / max(1, others), selection.margin)

    def bad_share(of_bad: float, of_all: int) -> Estimate | None:
        return weighted_share([(1, 1, of_bad), (good_weight, 0, of_all - of_bad)])

    precision, rest = bad_share(hits, len(flagged)), bad_share(bad - seen, others)
    figures = {
        "precision": precision,
        "recall": weighted_share([(1, 1, hits), (1, 0, bad - seen)]),
        # A half is added to an empty cell, as is usual.
        "lift": _ratio(precision, hits, bad_share(bad - seen or 0.5, others), bad - seen or 0.5)
        if others
        else None,
    }
    named: dict[str, Any] = {name: each and each.rate for name, each in figures.items()}
    named |= {f"{name}_interval": each and each.interval for name, each in figures.items()}
    counts = {"rated": size, "bad": bad, "flagged": len(flagged), "flagged_bad": seen}
    return Evidence.model_validate(
        {"p_value": selection.p_value, "rest": rest and rest.rate, **counts, **named}
    )


def _without_optimism(hits: int, flagged: int, base_rate: float, margin: int | None) -> float:
    """The bad ones to expect among as many new conversations.

    A rule is shown only if it was lucky enough to pass, so its likelihood is taken given that it did.
    """
    from scipy.stats import binom

    if margin is None or hits <= base_rate * flagged:
        return hits
    rates = np.linspace(max(base_rate, 0.01), hits / flagged, 201)
    given_that_it_passed = binom.logpmf(hits, flagged, rates)
    given_that_it_passed -= binom.logsf(hits - margin - 1, flagged, rates)
    likelihood = np.exp(np.nan_to_num(given_that_it_passed, posinf=-np.inf))
    unconditional = binom.pmf(hits, flagged, rates)
    shift = np.average(rates, weights=unconditional) - np.average(rates, weights=likelihood)
    return float(hits - shift * flagged)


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
    return math.ceil(_EVIDENCE_NEEDED / (divergence * _USUAL_FAULT) / 100) * 100


def _ratio(
    first: Estimate | None, first_bad: float, second: Estimate | None, second_bad: float
) -> Estimate | None:
    """Of two bad rates, with Katz's interval."""
    if not (first and second and first_bad):
        return None
    ratio = first.rate / second.rate
    spread = Z95 * math.sqrt((1 - first.rate) / first_bad + (1 - second.rate) / second_bad)
    return Estimate(ratio, (ratio * math.exp(-spread), ratio * math.exp(spread)))
