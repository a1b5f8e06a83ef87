"""Find the records of a conversation that lack its id, by the turns that they have in common.

A turn shows that two exchanges are one customer's only if no other customer has had it: it has at
most one record of its own, and every history agrees on what came before it and after it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from evaltap_service.base.clock import DAY
from evaltap_service.conversations.outline import Outline, decode_outline
from evaltap_service.conversations.tables import conversations
from evaltap_service.conversations.texts import encode
from evaltap_service.db.queries import Connection, contains
from evaltap_service.record.keys import Said, opening_key, sequel_key

_TURNS_A_QUERY = 50


@dataclass
class Lineage:
    conversations: set[bytes] = field(default_factory=set)
    tombstones: set[bytes] = field(default_factory=set)
    """For records that carry the conversation on later."""
    doubtful: set[bytes] = field(default_factory=set)
    """Conversations that carry on from the same words, which several customers have said."""


class _Step(NamedTuple):
    before: Said | None
    said: Said
    is_own: bool
    """The turn has its record in this outline, and is not only in a history."""


@dataclass
class _Uses:
    """Where one turn occurs, in all the outlines of a source."""

    records: set[bytes] = field(default_factory=set)
    tellers: set[bytes] = field(default_factory=set)
    before: set[Said] = field(default_factory=set)
    next_prompts: set[int] = field(default_factory=set)
    named: set[bytes] = field(default_factory=set)

    @property
    def is_one_customers(self) -> bool:
        return (
            max(len(self.records), len(self.before), len(self.next_prompts), len(self.named)) <= 1
        )


def lineage_of(connection: Connection, source: str, key: bytes, start: Outline) -> Lineage:
    lineage, outlines = Lineage({key}), {key: start}
    uses: dict[Said, _Uses] = {}
    while new := {s.said for k in lineage.conversations for s in _steps(outlines[k])} - uses.keys():
        found = _outlines_with(connection, source, new)
        outlines |= {k: each for k, each in found.items() if start.is_named or not each.is_named}
        uses |= _uses_of(new, outlines)
        for each in (uses[said] for said in new if uses[said].is_one_customers):
            lineage.conversations |= (each.records | each.tellers) - each.named

    time = max((e.time for k in lineage.conversations for e in outlines[k].entries), default=0)
    for before, said, is_own in {s for k in lineage.conversations for s in _steps(outlines[k])}:
        if not uses[said].is_one_customers:
            continue
        if before:
            lineage.tombstones.add(sequel_key(before, said))
        if is_own and not (uses[said].tellers or uses[said].named):
            lineage.tombstones |= {opening_key(said, time), opening_key(said, time + DAY)}
    if lineage.conversations == {key}:
        own = (uses[step.said] for step in _steps(start) if step.is_own)
        lineage.doubtful = {teller for each in own for teller in each.tellers - each.named} - {key}
    return lineage


def _steps(outline: Outline) -> Iterator[_Step]:
    def said(text: int) -> Said:
        return outline.segment_of(text).said

    told = [(before, text, False) for before, text in outline.told.values()]
    for chain, text, is_own in (*told, *((e.before, e.text, True) for e in outline.entries)):
        before = said(outline.told[chain][1]) if chain in outline.told else None
        if said(text)[0]:
            yield _Step(before if before and before[0] else None, said(text), is_own)


def _uses_of(turns: Collection[Said], outlines: dict[bytes, Outline]) -> dict[Said, _Uses]:
    uses: dict[Said | None, _Uses] = defaultdict(_Uses)
    for key, outline in outlines.items():
        for before, said, is_own in _steps(outline):
            (uses[said].records if is_own else uses[said].tellers).add(key)
            if outline.is_named:
                uses[said].named.add(key)
            if before:
                uses[said].before.add(before)
                uses[before].next_prompts.add(said[0])
    return {said: uses[said] for said in turns}


def _outlines_with(
    connection: Connection, source: str, turns: Collection[Said]
) -> dict[bytes, Outline]:
    # An outline has each turn's two hashes side by side, so the database can look for them.
    spelt = [encode(prompt) + encode(reply) for prompt, reply in turns]
    query = sa.select(*conversations.c["key", "outline"]).where(conversations.c.source == source)
    found = {}
    for start in range(0, len(spelt), _TURNS_A_QUERY):
        some = spelt[start : start + _TURNS_A_QUERY]
        has_one = sa.or_(*(contains(connection, conversations.c.outline, each) for each in some))
        for key, packed in connection.execute(query.where(has_one)):
            found[key] = decode_outline(packed)
    return found
