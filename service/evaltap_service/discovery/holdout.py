"""Search one part of the rated conversations, and keep what holds on the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from evaltap.exchange import Exchange
from evaltap.hashing import unit_hash
from evaltap.timeline import Timeline
from evaltap_service.discovery.evidence import ALPHA_OF_RULES, HELD_OUT, exact_p_value, measured
from evaltap_service.discovery.likelihood import Finding
from evaltap_service.discovery.packed_exchanges import unpack
from evaltap_service.discovery.proposal import Evidence
from evaltap_service.discovery.rules import Condition, Rule
from evaltap_service.discovery.search import Search


class Example(NamedTuple):
    key: bytes
    is_bad: bool
    body: bytes
    """The conversation's last exchange, packed. The earlier turns are its history."""

    def read(self) -> Exchange:
        return unpack(self.body)


@dataclass(frozen=True)
class Confirmed:
    rule: Rule
    is_segment: bool
    evidence: Evidence
    flagged: list[Example]
    """Among the held-out conversations."""


def split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Return the searched and the held-out part. A hash keeps the split the same every week."""
    searched = list[Example]()
    held = list[Example]()
    for example in examples:
        is_held = unit_hash("held out of discovery", example.key.hex()) < HELD_OUT
        (held if is_held else searched).append(example)
    return searched, held


def flagged_by(rules: Sequence[Rule], examples: Sequence[Example]) -> list[list[bool]]:
    """For each rule, whether it flags each conversation."""
    found: list[list[bool]] = [[] for _ in rules]
    if rules:
        for example in examples:
            x = example.read()
            timeline = Timeline(x)
            for flags, rule in zip(found, rules, strict=True):
                flags.append(rule.flags(x, timeline))
    return found


def not_flagged_by(rules: Sequence[Rule], examples: Sequence[Example]) -> list[Example]:
    flags = flagged_by(rules, examples)
    return [each for place, each in enumerate(examples) if not any(row[place] for row in flags)]


def confirmed_rules(
    examples: Sequence[Example],
    is_fit_to_show: Callable[[Condition, Iterator[Exchange]], bool] = lambda *_: True,
) -> list[Confirmed]:
    searched, held = split(examples)
    found = Search(lambda n: searched[n].read(), [e.is_bad for e in searched], is_fit_to_show).run()
    flags = flagged_by([each.rule for each in found], held)
    is_bad = [each.is_bad for each in held]
    confirmed = []
    for number, finding in enumerate(found):
        p_value = exact_p_value(is_bad, flags[number], _strata(found, flags, number))
        if p_value <= ALPHA_OF_RULES / len(found):
            evidence = measured(is_bad, flags[number], p_value, len(found))
            flagged = list(compress(held, flags[number]))
            confirmed.append(Confirmed(finding.rule, finding.is_segment, evidence, flagged))
    return sorted(confirmed, key=lambda each: (each.is_segment, each.evidence.p_value))


def _strata(found: list[Finding], flags: list[list[bool]], tested: int) -> list[list[int]]:
    """The conversations on which to test one finding, grouped by the other segments.

    What an earlier check flags is left out, so that one fault gives one proposal.
    """
    checks = [n for n in range(tested) if not found[n].is_segment]
    segments = [n for n, each in enumerate(found) if each.is_segment and n != tested]
    strata: dict[int | None, list[int]] = {}
    for place in range(len(flags[tested])):
        if not any(flags[n][place] for n in checks):
            segment = next((n for n in segments if flags[n][place]), None)
            strata.setdefault(segment, []).append(place)
    return list(strata.values())
