"""Find the rules that best explain which conversations went badly.

A rule's score is the log of its likelihood ratio, less the log of how many rules like it there are
to choose from (Rissanen's minimum description length). So a plain rule beats an elaborate one, and
a topic beats a phrase that merely goes with it. What a check catches is set aside before the next
is looked for. A segment is not: it gets a base rate of its own, so that faults in it still show.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from evaltap.exchange import Exchange
from evaltap_service.discovery.examples import Example
from evaltap_service.discovery.features import Features
from evaltap_service.discovery.likelihood import FEWEST_BAD, Finding, Floats, Unexplained, count
from evaltap_service.discovery.rules import PHRASE_KINDS, RESULT_KINDS, Condition, Link, Rule

_MOST_RULES = 16
_MOST_SEGMENTS = 3
_MOST_ALTERNATIVES = 4
_MOST_EQUIVALENTS = 40
_ANCHORS = 6
"""How many of the best single conditions are paired with every other one."""
_PHRASES_PAIRED = 200
_FEWEST_OF_A_WORDING = 3
_WORTH_A_TEST = -2.0
"""The lowest score with which a rule is kept, and so set aside while the next is looked for."""
_COST_OF_A_CHECK = 2.0
_COST_OF_A_PAIR = 1.0
_COST_OF_A_COUNT = 3.0
"""A number of calls may only stand in for the one that was left out, which is the better check."""
_MOSTLY_INSIDE = 0.9
_LARGEST_PART = 0.75
_ORDINARY = 0.15
"""A value that tools return in more of the conversations than this describes the task."""

Rows = NDArray[np.intp]
IsFitToShow = Callable[[Condition, Iterator[Exchange]], bool]
"""It is given a condition, and the conversations that it holds in."""


class Search:
    def __init__(
        self, examples: Sequence[Example], is_fit_to_show: IsFitToShow = lambda *_: True
    ) -> None:
        """Each source has a base rate of its own, so that no rule is found for telling them apart."""
        self._examples = examples
        self._is_fit_to_show = is_fit_to_show
        self.features = features = Features(self._read, len(examples))
        self.sources = [
            features.bits(each.source == source for each in examples)
            for source in sorted({each.source for each in examples})
        ]
        self._bad = features.bits(each.is_bad for each in examples)
        self._rows = features.matrix
        self._conditions = features.conditions
        self._row_of = {condition: row for row, condition in enumerate(self._conditions)}
        self._kinds = np.array([each.kind for each in self._conditions], "U32")
        self._is_phrase = np.isin(self._kinds, PHRASE_KINDS)
        self._is_result = np.isin(self._kinds, RESULT_KINDS)
        self._calls = np.flatnonzero(self._kinds == "calls")
        is_ordinary = count(self._rows) > _ORDINARY * len(examples)
        is_topic = np.array([each.is_topic for each in self._conditions], bool)
        self._is_topic = is_topic | (is_ordinary & (self._kinds == "returns"))
        sizes = Counter(each.kind for each in self._conditions)
        self._costs = np.array([math.log(sizes[each.kind]) + 1 for each in self._conditions])
        self._costs += _COST_OF_A_COUNT * (self._kinds == "steps_beyond")
        self._cleared_rows: set[int] = set()

    def _read(self, place: int) -> Exchange:
        return self._examples[place].read()

    def rated(self, is_bad: Iterable[bool], *, is_shown: bool = True) -> "Search":
        """The same search, with other ratings. What is not shown needs no check for privacy."""
        other = copy(self)
        other._bad = self.features.bits(is_bad)
        if not is_shown:
            other._cleared_rows = set(range(len(self._conditions)))
        return other

    def run(self) -> list[Finding]:
        if not self._conditions:
            return []
        found = self._extended([])
        if len(found) < 2:
            return found
        # Search again for each fault with the others set aside, which may give it a better rule.
        for old in found.copy():
            others = [each for each in found if each is not old]
            best = self._best(others, old)
            found = others + (self._split_if_better(others, best) if best else [])
        return self._extended(found)

    def next_best(self, found: list[Finding]) -> Finding | None:
        """The best check after these, however weak."""
        return self._best(found, least=-np.inf, allow_segment=False) if self._conditions else None

    def beside(self, finding: Finding, found: Sequence[Finding]) -> Unexplained:
        """What the other findings leave for this one to explain."""
        return self._unexplained_by([each for each in found if each is not finding])

    def _split_if_better(self, others: list[Finding], whole: Finding) -> list[Finding]:
        """Replace a check with two plain ones, if it only joins two faults by what they share."""
        if whole.is_segment:
            return [whole]
        inside = count(self._rows & whole.bits)
        is_part = inside >= _MOSTLY_INSIDE * count(self._rows)
        is_part &= inside <= _LARGEST_PART * count(whole.bits)
        rows = np.flatnonzero(is_part & ~self._is_topic)
        if not len(rows):
            return [whole]
        costs = self._costs[rows] + _COST_OF_A_CHECK
        parts: list[Finding] = []
        for _ in range(2):
            unexplained = self._unexplained_by(others + parts)
            evidence = unexplained.evidence(unexplained.counts(self._rows[rows]))
            best = int(np.argmax(evidence - costs))
            rule = Rule((self._conditions[rows[best]],))
            part = Finding(rule, False, self._rows[rows[best]], costs[best])
            if unexplained.score(part) < _WORTH_A_TEST or not self._passes_privacy_check(rule):
                return [whole]
            parts.append(part)
        first, second = parts
        cost = first.cost + second.cost - _COST_OF_A_CHECK
        both = Finding(whole.rule, False, first.bits | second.bits, cost)
        score = self._unexplained_by(others).score
        return parts if score(both) >= score(whole) else [whole]

    def _unexplained_by(self, found: Sequence[Finding]) -> Unexplained:
        return Unexplained(self.sources, self._bad, found)

    def _extended(self, found: list[Finding]) -> list[Finding]:
        """Add the best next rule until none is worth a test."""
        while len(found) < _MOST_RULES and (best := self._best(found)):
            found = [*found, best]
        return found

    def _best(
        self,
        found: list[Finding],
        incumbent: Finding | None = None,
        least: float = _WORTH_A_TEST,
        allow_segment: bool = True,
    ) -> Finding | None:
        unexplained = self._unexplained_by(found)
        allow_segment &= sum(each.is_segment for each in found) < _MOST_SEGMENTS
        while True:
            options = list(self._options(unexplained, allow_segment))
            if incumbent:
                options.append(incumbent)
            best = max(options, key=unexplained.score)
            if unexplained.score(best) <= least:
                return None
            best = self._widened(unexplained, best)
            if self._passes_privacy_check(best.rule):
                return best

    def _options(self, unexplained: Unexplained, allow_segment: bool) -> Iterator[Finding]:
        """Yield the best single condition, then the best pairs."""
        rows = self._rows
        conditions = self._conditions
        is_topic = self._is_topic
        counts = unexplained.counts(rows)
        costs = self._costs + np.where(is_topic, 0 if allow_segment else np.inf, _COST_OF_A_CHECK)
        scores = (
            unexplained.evidence(counts) - costs - np.where(is_topic, 0, unexplained.overlap(rows))
        )
        top = int(np.argmax(scores))
        yield Finding(Rule((conditions[top],)), bool(is_topic[top]), rows[top], costs[top])
        ranked = np.argsort(-scores, kind="stable")
        results = ranked[self._is_result[ranked]][:_ANCHORS]
        anchors = np.unique([*ranked[:_ANCHORS], *results, *self._calls])
        # A pair has no more bad conversations than its first half, so rarer rows cannot score.
        live = ranked[counts[1, ranked] >= FEWEST_BAD]
        is_phrase = self._is_phrase[live]
        partners = np.sort([*live[~is_phrase], *live[is_phrase][:_PHRASES_PAIRED]])
        if len(partners):
            yield from self._best_pairs(unexplained, counts, anchors, partners)

    def _best_pairs(
        self, unexplained: Unexplained, counts: Floats, anchors: Rows, partners: Rows
    ) -> Iterator[Finding]:
        """For each way to link two conditions, the best of the anchors with the best partner."""
        rows = self._rows[partners]
        both = np.stack([unexplained.counts(rows & self._rows[each]) for each in anchors], axis=1)
        anchor_is_topic, partner_is_topic = self._is_topic[anchors, None], self._is_topic[partners]
        costs = self._costs[anchors, None] + self._costs[partners]
        costs += _COST_OF_A_CHECK + _COST_OF_A_PAIR
        # Two topics say nothing of what the agent did, so they make no check.
        costs[anchor_is_topic & partner_is_topic] = np.inf
        ways: list[tuple[Link, Floats, bool, Floats]] = [
            ("and", both, False, costs),
            (
                "and not",
                counts[:, None, partners] - both,
                False,
                costs + _COST_OF_A_CHECK * partner_is_topic,
            ),
            (
                "and not",
                counts[:, anchors, None] - both,
                True,
                costs + _COST_OF_A_CHECK * anchor_is_topic,
            ),
        ]
        for link, pair_counts, anchor_leads, cost in ways:
            best = np.unravel_index(np.argmax(unexplained.evidence(pair_counts) - cost), cost.shape)
            anchor, partner = anchors[best[0]], partners[best[1]]
            first, second = (anchor, partner) if anchor_leads else (partner, anchor)
            yield self._pair(first, second, link, cost[best])

    def _pair(self, first: int, second: int, link: Link, cost: float) -> Finding:
        is_result = [self._conditions[row].kind in RESULT_KINDS for row in (first, second)]
        if link == "and" and (is_result == [False, True] or self._is_topic[first]):
            first, second = second, first
        bits = self._rows[first] & (self._rows[second] if link == "and" else ~self._rows[second])
        return Finding(
            Rule((self._conditions[first],), link, self._conditions[second]), False, bits, cost
        )

    def _widened(self, unexplained: Unexplained, finding: Finding) -> Finding:
        """Add alternatives to a pair's first half, such as other wordings of one claim."""
        rule = finding.rule
        if (
            not rule.other
            or rule.link not in ("and", "and not")
            or len(rule.any_of) >= _MOST_ALTERNATIVES
        ):
            return finding
        alike = np.flatnonzero(self._kinds == rule.any_of[0].kind)
        other = self._rows[self._row_of[rule.other]]
        wider = finding.bits | (self._rows[alike] & (other if rule.link == "and" else ~other))
        scores = unexplained.evidence(unexplained.counts(wider)) - self._costs[alike] - finding.cost
        best = int(np.argmax(scores))
        # The new wording must be harmless without the second half, or it is a fault of its own.
        added = unexplained.counts(wider[best] & ~finding.bits)
        without_link = unexplained.counts(self._rows[alike[best]] & ~wider[best])
        is_specific = (
            without_link[0] >= _FEWEST_OF_A_WORDING
            and unexplained.evidence(without_link) < _COST_OF_A_CHECK
        )
        if scores[best] <= unexplained.score(finding) or not (
            is_specific and added[1] >= _FEWEST_OF_A_WORDING
        ):
            return finding
        rule = Rule((*rule.any_of, self._conditions[alike[best]]), rule.link, rule.other)
        return self._widened(
            unexplained, Finding(rule, False, wider[best], finding.cost + self._costs[alike[best]])
        )

    def in_order(self, unexplained: Unexplained, finding: Finding) -> Finding:
        """Turn `and` into `then` after a tool's result, unless that explains less."""
        rule = finding.rule
        if rule.link not in ("and", "and not") or rule.any_of[0].kind not in RESULT_KINDS:
            return finding
        ordered = Rule(rule.any_of, "then" if rule.link == "and" else "then not", rule.other)
        with_result = np.bitwise_or.reduce([self._rows[self._row_of[c]] for c in rule.any_of])
        flagged = {n for n in self.features.places(with_result) if ordered.flags(self._read(n))}
        bits = self.features.bits(place in flagged for place in range(self.features.size))
        return max(Finding(ordered, False, bits, finding.cost), finding, key=unexplained.score)

    def _passes_privacy_check(self, rule: Rule) -> bool:
        """A condition that fails gives way to an equivalent, or is given an infinite cost."""
        for row in {self._row_of[each] for each in rule.conditions} - self._cleared_rows:
            fit = self._first_fit_to_show(row)
            if fit is None:
                self._costs[row] = np.inf
                return False
            self._cleared_rows.add(row)
            if fit != self._conditions[row]:
                self._conditions[row], self._row_of[fit], self._kinds[row] = fit, row, fit.kind
                self._is_phrase[row] = fit.kind in PHRASE_KINDS
                self._is_result[row] = fit.kind in RESULT_KINDS
                return False
        return True

    def _first_fit_to_show(self, row: int) -> Condition | None:
        places, first = self.features.places(self._rows[row]), self._conditions[row]
        alike = (each for each in self.features.equivalents[row] if each.is_topic == first.is_topic)
        tried = islice(alike, _MOST_EQUIVALENTS)
        return next((c for c in tried if self._is_fit_to_show(c, map(self._read, places))), None)
