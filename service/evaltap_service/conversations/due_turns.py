"""Decide which turns of a conversation are to be graded now, and which rows no longer stand."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from evaltap_service.conversations.histories import Conversation, is_farewell
from evaltap_service.conversations.outline import Entry, Graded
from evaltap_service.conversations.turn_tree import Node

_CARRIES_ON_NOTHING = "it continues a call or a start record that is not in the log"


@dataclass(frozen=True)
class Rules:
    turns: str = "auto"
    """The source's option of that name."""
    examples: frozenset[int] = frozenset()
    within: tuple[float, float] | None = None
    """The times that a backfill grades. None for the live lane, which grades all that it read."""
    overdue: float = math.inf
    """A turn waits no longer for its end if it had arrived by this time."""
    begun: float = -math.inf
    """Nor if it began before this time."""


class Counted(NamedTuple):
    """The outcome of records that had to wait for one."""

    entry: Entry
    records: int
    outcome: str
    reason: str = ""


class Selection:
    """The turns of one conversation that are due. Noting a grading updates the outline's `graded`."""

    def __init__(self, conversation: Conversation, rules: Rules) -> None:
        self._conversation, self._rules = conversation, rules
        self._outline = conversation.outline
        self.waiting: list[Entry] = []
        """The records that need another one, and may yet get it."""
        self.examples = 0
        """How many turns of its history are left ungraded as examples."""
        self.turns = [node for node in conversation.nodes if self._is_turn(node)]
        self.withdrawn = self._hand_on_rows()
        """The keys of rows whose turns have proved to be none, or to be other turns."""
        self.has_news_for_live_lane = False

    def to_grade(self) -> list[Node]:
        wanted = self._is_wanted_live if self._rules.within is None else self._is_wanted_again
        return [n for n in self.turns if wanted(n) and self._conversation.has_text(n)]

    def note_graded(self, node: Node, basis: int, is_partial: bool) -> bool:
        """Return whether that is news, which a second grading with a partial history is not."""
        before = self._outline.graded.get(node.key)
        is_live = self._rules.within is None
        if before is None:
            self._outline.graded[node.key] = Graded(basis, _prompt_of(node), is_live, is_partial)
            return True
        is_same = before.basis in (0, basis)
        is_mended = before.is_partial and not is_partial
        if is_live and is_same and before.by_live_lane and not is_mended:
            return False
        was_by_live_lane = before.by_live_lane
        before.by_live_lane = is_live or (was_by_live_lane and is_same and not is_mended)
        self.has_news_for_live_lane |= was_by_live_lane and not before.by_live_lane
        before.is_partial = is_partial and (before.is_partial or not is_same)
        before.basis, before.prompt = basis, _prompt_of(node)
        return True

    def ends(self) -> list[Node]:
        """The turns whose rows take the verdicts of conversation metrics."""
        graded = [node for node in self.turns if node.key in self._outline.graded]
        if self._outline.is_overflow:
            return []
        if self._outline.is_named:
            return sorted(graded, key=lambda node: node.record.time)[-1:]
        parents = {node.parent for node in graded}
        return [node for node in graded if node not in parents]

    def is_in_range(self, node: Node) -> bool:
        within = self._rules.within
        return within is None or within[0] <= node.record.time < within[1]

    def count_records(self) -> list[Counted]:
        if not (entries := [entry for entry in self._outline.entries if entry.uncounted]):
            return []
        brought = {node.record.key for node in self.turns if not node.record.is_pending}
        brought |= {node.record.key for node in self.turns if not node.entry}
        waiting = {entry.key for entry in self.waiting}
        placed = {node.key for node in self._conversation.nodes}
        counted = []
        for entry in entries:
            if entry.key in brought:
                outcome, reason = "used", ""
            elif entry.is_pending:
                outcome, reason = "intermediate", why_intermediate(entry)
            elif entry.may_be_retried and entry.key not in placed:
                outcome, reason = "intermediate", "the call failed, and a later record repeats it"
            elif entry.key in waiting:
                continue
            elif entry.key in placed:
                outcome, reason = "rejected", _CARRIES_ON_NOTHING
            else:
                outcome, reason = "duplicate", ""
            counted.append(Counted(entry, entry.uncounted, outcome, reason))
            entry.uncounted = 0
        return counted

    def _is_turn(self, node: Node) -> bool:
        entry = node.entry
        if entry is None:
            return self._is_told_turn(node)
        if not node.text or (node.segment.is_answered_turn and not entry.is_pending):
            return True
        if node.is_continued and entry.is_pending:
            return False
        if not _prompt_of(node):
            self._must_wait(entry)
            return False
        if node.parent and not node.parent.entry and is_farewell(self._outline, entry):
            return not self._is_told_turn(node.parent) and not self._is_waiting(node, entry)
        return not self._is_waiting(node, entry)

    def _is_told_turn(self, node: Node) -> bool:
        if node.chain in self._outline.covered or node.is_counted_elsewhere or node.record.follows:
            return False
        if self._rules.turns == "last":
            return node.key in self._outline.graded
        is_example = self._rules.turns == "auto" and node.chain in self._rules.examples
        self.examples += is_example
        return node.segment.is_answered_turn and not is_example

    def _is_waiting(self, node: Node, entry: Entry) -> bool:
        if not entry.is_pending or node.key in self._outline.graded:
            return False
        return not self._conversation.is_finished_by_a_history(node) and self._must_wait(entry)

    def _must_wait(self, entry: Entry) -> bool:
        if entry.arrived_at <= self._rules.overdue or entry.time < self._rules.begun:
            return False
        if entry.is_swept or self._rules.within:
            self.waiting.append(entry)
        return True

    def _hand_on_rows(self) -> list[bytes]:
        """A turn takes over the row of an earlier version of itself, with what people decided."""
        graded = self._outline.graded
        if not graded or not (gone := graded.keys() - {node.key for node in self.turns}):
            return []
        free: dict[int, list[Graded]] = defaultdict(list)
        for key in sorted(gone):
            row = graded.pop(key)
            row.row = row.row or key
            free[row.prompt].append(row)
        for node in self.turns:
            if node.key not in graded and free.get(prompt := _prompt_of(node)):
                graded[node.key] = row = free[prompt].pop()
                row.basis = row.basis or 1  # whatever it was graded on, it was not this
        return [row.row for rows in free.values() for row in rows]

    def _is_wanted_live(self, node: Node) -> bool:
        graded = self._outline.graded.get(node.key)
        if graded is None or not graded.by_live_lane:
            return node.record.is_swept
        return graded.is_partial or self._has_changed(node, graded)

    def _is_wanted_again(self, node: Node) -> bool:
        graded = self._outline.graded.get(node.key)
        return self.is_in_range(node) or (graded is not None and self._has_changed(node, graded))

    def _has_changed(self, node: Node, graded: Graded) -> bool:
        return graded.basis not in (0, self._conversation.basis(node))


def why_intermediate(entry: Entry) -> str:
    end = "ends on a tool call" if entry.call_key or entry.follows else "has no reply"
    return f"it {end}, so a later record should hold the reply"


def _prompt_of(node: Node) -> int:
    while node.continues:
        node = node.continues
    return node.segment.prompt
