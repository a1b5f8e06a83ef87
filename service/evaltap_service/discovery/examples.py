"""A conversation as the search reads it, and which of them a rule flags."""

from collections.abc import Sequence
from typing import NamedTuple

from evaltap.exchange import Exchange
from evaltap.timeline import Timeline
from evaltap_service.discovery.packed_exchanges import unpack
from evaltap_service.discovery.rules import Rule


class Example(NamedTuple):
    key: bytes
    is_bad: bool
    body: bytes
    """The conversation's last exchange, packed. The earlier turns are its history."""
    source: str = ""

    def read(self) -> Exchange:
        return unpack(self.body)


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
