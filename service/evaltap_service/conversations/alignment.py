"""Find which known turns a record's history tells of, though it may shorten or reword them."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from evaltap_service.conversations.outline import Segment


class KnownTurn(NamedTuple):
    segment: Segment
    has_record: bool
    """The turn has a record of its own, so that a history which differs may still mean it."""


def paired(line: Sequence[KnownTurn], told: Sequence[Segment]) -> dict[int, int]:
    """For each place in `told` that is one of the turns of `line`, that turn's place."""
    # Backwards, so that of several equal turns the latest is meant.
    known = [(each.segment.prompt, each.segment.reply) for each in reversed(line)]
    tells = [(segment.prompt, segment.reply) for segment in reversed(told)]
    pairs: dict[int, int] = {}
    for kind, *ends in SequenceMatcher(None, known, tells, autojunk=False).get_opcodes():
        in_line = range(len(line) - ends[1], len(line) - ends[0])
        in_told = range(len(told) - ends[3], len(told) - ends[2])
        if kind == "equal":
            pairs |= dict(zip(in_told, in_line, strict=True))
        elif kind == "replace":
            candidates = [place for place in in_line if line[place].has_record]
            pairs |= _alike(line, candidates, told, in_told) or _by_position(
                line, in_line, told, in_told
            )
    return pairs


def _alike(
    line: Sequence[KnownTurn], candidates: list[int], told: Sequence[Segment], places: range
) -> dict[int, int]:
    """By the prompt alone or the reply alone, as where a template was put around the prompt."""
    pairs = {}
    for place in reversed(places):
        for count in range(len(candidates), 0, -1):
            if is_alike(line[candidates[count - 1]].segment, told[place]):
                pairs[place] = candidates[count - 1]
                del candidates[count - 1 :]
                break
    return pairs


def is_alike(one: Segment, other: Segment) -> bool:
    same_reply = one.reply and one.reply == other.reply
    return bool(same_reply or (one.prompt and one.prompt == other.prompt))


def _by_position(
    line: Sequence[KnownTurn], in_line: range, told: Sequence[Segment], in_told: range
) -> dict[int, int]:
    """Turns that have nothing in common are the same only if each has its record in the log."""
    answered = [place for place in in_told if told[place].is_answered_turn]
    if in_line.start and in_told.start:  # they come after a turn on which both agree
        pairs = dict(zip(answered, in_line, strict=False))
    else:
        pairs = dict(zip(reversed(answered), reversed(in_line), strict=False))
    return pairs if all(line[place].has_record for place in pairs.values()) else {}
