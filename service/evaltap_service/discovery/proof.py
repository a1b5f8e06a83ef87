"""Tell the rules that the ratings prove from those that chance could have given.

The whole search is run again on shuffled ratings, and a rule is proved if it scores more than the
best of nearly every such run (Westfall and Young). So all the ratings serve both to find and to test.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evaltap_service.discovery.evidence import ALPHA_OF_RULES, Selection
from evaltap_service.discovery.examples import Example
from evaltap_service.discovery.likelihood import Finding
from evaltap_service.discovery.rules import Rule
from evaltap_service.discovery.search import IsFitToShow, Search

MOST_LEADS = 5
_SHUFFLES = ((2000, 199), (5000, 99), (math.inf, 49))
"""Up to so many conversations, so many shuffles. Any number keeps the promise; more find more."""
_MOST_TO_SETTLE = 20
_FEWEST_IN_A_GROUP = 3


@dataclass(frozen=True)
class Result:
    rule: Rule
    is_segment: bool
    flagged: list[Example]
    selection: Selection
    ratings_to_settle: int = 0
    """For a lead: about how many more of the conversations that it flags would prove it, if true."""


@dataclass(frozen=True)
class Results:
    proved: list[Result]
    """The checks, the strongest first, and then the segments."""
    leads: list[Result]
    """The best checks that are not proved."""


def searched_and_tested(
    examples: Sequence[Example],
    is_fit_to_show: IsFitToShow = lambda *_: True,
    groups: Sequence[set[bytes]] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Results:
    """`groups` are bad conversations with like comments. A rule that picks one out is a first lead."""
    if len({each.is_bad for each in examples}) < 2:
        return Results([], [])
    search = Search(examples, is_fit_to_show)
    found = search.run()
    by_chance = _best_scores_by_chance(search, examples, progress)
    bar = by_chance[math.floor(ALPHA_OF_RULES * (len(by_chance) + 1)) - 1]

    def strength(finding: Finding) -> float:
        return search.beside(finding, found).score(finding)

    def result(finding: Finding, others: Sequence[Finding], p_value: float = 1) -> Result:
        unexplained = search.beside(finding, others)
        shown = search.in_order(unexplained, finding)
        flagged = [examples[place] for place in search.features.places(shown.bits)]
        selection = Selection(
            p_value, None if shown.is_segment else unexplained.margin(finding, bar)
        )
        to_settle = unexplained.ratings_to_reach(finding, bar, _MOST_TO_SETTLE)
        return Result(shown.rule, shown.is_segment, flagged, selection, to_settle)

    def p_value(finding: Finding) -> float:
        return (1 + int(np.sum(by_chance >= strength(finding)))) / (1 + len(by_chance))

    ranked = sorted(found, key=lambda each: (each.is_segment, -strength(each)))
    proved = [each for each in ranked if p_value(each) <= ALPHA_OF_RULES]
    weak = [each for each in ranked if p_value(each) > ALPHA_OF_RULES]
    leads = _leads(search, proved, [*_of_groups(search, examples, groups), *weak])
    return Results(
        [result(each, found, p_value(each)) for each in proved],
        [result(each, proved) for each in leads],
    )


def _best_scores_by_chance(
    search: Search, examples: Sequence[Example], progress: Callable[[str], None]
) -> np.ndarray:
    """The highest first. Ratings are shuffled within each source, as each has its own base rate."""
    shuffles = next(n for most, n in _SHUFFLES if len(examples) <= most)
    chance = np.random.default_rng(0)
    is_bad = np.array([each.is_bad for each in examples])
    sources = [search.features.places(each) for each in search.sources]
    scores = []
    for number in range(shuffles):
        progress(f"testing against shuffled ratings, {number + 1} of {shuffles}")
        for places in sources:
            is_bad[places] = chance.permutation(is_bad[places])
        shuffled = search.rated(is_bad, is_shown=False)
        found = shuffled.run()
        scores.append(max((shuffled.beside(f, found).score(f) for f in found), default=-np.inf))
    return np.sort(scores)[::-1]


def _of_groups(
    search: Search, examples: Sequence[Example], groups: Sequence[set[bytes]]
) -> list[Finding]:
    """Other faults are no noise to a group, so its rule shows in far fewer ratings."""
    found = []
    for group in (each for each in groups if len(each) >= _FEWEST_IN_A_GROUP):
        of_group = search.rated(each.key in group for each in examples)
        best = of_group.next_best([])
        if best and of_group.beside(best, []).score(best) > 0:
            found.append(best)
    return found


def _leads(search: Search, proved: list[Finding], weak: list[Finding]) -> list[Finding]:
    """The first of `weak` that each add something, and then the best that are left."""
    chosen = proved.copy()
    for finding in weak:
        if search.beside(finding, chosen).is_news(finding):
            chosen.append(finding)

    def checks() -> list[Finding]:
        weighed = (each for each in chosen[len(proved) :] if not each.is_segment)
        return [each for each in weighed if search.beside(each, proved).is_news(each)]

    for _ in range(2 * MOST_LEADS):
        if len(checks()) < MOST_LEADS and (best := search.next_best(chosen)):
            chosen.append(best)
    return checks()[:MOST_LEADS]
