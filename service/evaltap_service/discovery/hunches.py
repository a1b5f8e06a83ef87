"""What can be known without outcomes: habits that few conversations break, and new behaviour."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from evaltap.timeline import Timeline
from evaltap_service.discovery.examples import Example, flagged_by
from evaltap_service.discovery.packed_exchanges import pack
from evaltap_service.discovery.rules import Condition, Rule
from evaltap_service.discovery.search import IsFitToShow, Search

_MOST_HUNCHES = 5
# A habit is kept in at least this many conversations, and broken in at most this share.
_FEWEST_KEEPING = 20
_MOST_BREAKING = 0.05
# Behaviour is new if its share is at least the first now, and was at most the second before.
_LEAST_SHARE_NOW = 0.02
_MOST_SHARE_BEFORE = 0.002


class Hunch(NamedTuple):
    rule: Rule
    summary: str
    flagged: list[Example]


def broken_habits(sample: Sequence[Example]) -> list[Hunch]:
    """Habits that few conversations break: the firmest first, one of a kind for each tool."""
    using, slips = _count_slips(sample)
    ranks = {}
    for slip, broken in slips.items():
        users = using[slip.arguments[0]]
        if 0 < broken <= _MOST_BREAKING * users and users - broken >= _FEWEST_KEEPING:
            ranks[slip] = (broken / users, -users, repr(slip))
    firmest: dict[tuple[str, str], Condition] = {}
    for slip in sorted(ranks, key=ranks.__getitem__):
        firmest.setdefault((slip.kind, slip.arguments[0]), slip)
    chosen = list(firmest.values())[:_MOST_HUNCHES]
    rules = [Rule((slip,)) for slip in chosen]
    return [
        Hunch(
            rule,
            f"Untested. Of {using[slip.arguments[0]]:,} sampled conversations that call the tool, "
            f"all but {slips[slip]:,} keep to this.",
            list(compress(sample, flags)),
        )
        for slip, rule, flags in zip(chosen, rules, flagged_by(rules, sample), strict=True)
    ]


def _count_slips(sample: Sequence[Example]) -> tuple[Counter[str], Counter[Condition]]:
    """Count the conversations that use each tool, and those that make each slip with one."""
    using: Counter[str] = Counter()
    before: dict[str, Counter[str]] = defaultdict(Counter)
    slips: Counter[Condition] = Counter()
    for example in sample:
        timeline = Timeline(example.read())
        calls = timeline.tool_calls
        order = list(dict.fromkeys(call.name for call in calls.values()))
        using.update(order)
        for place, tool in enumerate(order):
            before[tool].update(order[:place])
        slips.update(
            {
                Condition("repeats_in_a_row", (calls[n].name,))
                for n in timeline.repeats(in_a_row=True)
            }
            | {Condition("invents", (calls[n].name, None)) for n in timeline.invents()}
        )
    for tool, earlier in before.items():
        for other, count in earlier.items():
            slips[Condition("calls_without", (tool, other))] = using[tool] - count
    return using, slips


def new_behaviour(
    old: Sequence[Example],
    new: Sequence[Example],
    is_fit_to_show: IsFitToShow,
) -> list[Hunch]:
    """Run the usual search, with being in the new release in place of a bad outcome."""
    both = [*old, *new]

    unlabelled = [
        Example(each.key, place >= len(old), pack(each.read().model_copy(update={"labels": {}})))
        for place, each in enumerate(both)
    ]
    found = Search(unlabelled, is_fit_to_show).run()
    rules = [
        each.rule for each in found if not each.is_segment or each.rule.any_of[0].kind == "calls"
    ]
    hunches = []
    for rule, flags in zip(rules, flagged_by(rules, both), strict=True):
        was, now = sum(flags[: len(old)]), sum(flags[len(old) :])
        if now >= _LEAST_SHARE_NOW * len(new) and was <= _MOST_SHARE_BEFORE * len(old):
            summary = (
                f"Untested. This is new: it is in {now:,} of {len(new):,} sampled conversations of "
                f"the latest release, and {was:,} of {len(old):,} of the one before."
            )
            hunches.append(Hunch(rule, summary, list(compress(new, flags[len(old) :]))))
    return hunches[:_MOST_HUNCHES]
