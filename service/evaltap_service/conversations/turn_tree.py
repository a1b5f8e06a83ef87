"""Put each turn of a conversation in its place, whichever records brought it.

The result is a tree, since a reply may be regenerated or a prompt edited. It depends only on what
the outline holds, and not on the order in which that arrived.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import groupby

from msgspec import Struct

from evaltap_service.conversations.alignment import KnownTurn, is_alike, paired
from evaltap_service.conversations.outline import Entry, Outline, Segment
from evaltap_service.record.keys import chained, key_within

_LONGEST_RETRY = 120
"""The seconds after a failed call within which the same request counts as its retry."""
_LOOK_BACK = 200
"""How many turns that a history leaves out may lie among those that it tells."""


class Node(Struct, eq=False):
    """A turn, or messages of a history that are none, such as a greeting."""

    key: bytes
    segment: Segment
    text: int
    """The address of its messages."""
    parent: "Node | None"
    entry: Entry | None = None
    """None if only a history tells of it."""
    teller: Entry | None = None
    """The first record whose history has it."""
    chain: int = 0
    """The hash of the teller's history, up to and with this turn."""
    told_text: int = 0
    """The messages as that history has them, unless it leaves some out."""
    continues: "Node | None" = None
    """The earlier model call of the same turn, whose messages come before its own."""
    is_continued: bool = False
    is_guessed: bool = False
    """The record says nothing of what came before, so the turn was put after the latest turn."""
    is_counted_elsewhere: bool = False
    """A history tells it before a turn that is known only by its row, as it once may have been."""
    lacks_parent: bool = False
    """The record continues one that is not in the log."""
    path: int = 0
    """A hash of its history and of itself, as later turns see them."""
    depth: int = 0

    @property
    def record(self) -> Entry:
        """The entry that gives it its time."""
        entry = self.entry or self.teller
        assert entry is not None
        return entry

    @property
    def own_path(self) -> int:
        """A hash of its history, and of its messages as its own record has them."""
        before = self.continues or self.parent
        return chained(before.path if before else 0, self.text)


def place(conversation: bytes, outline: Outline) -> list[Node]:
    """Every node, each after its parent, and otherwise in order of time."""
    tree = _Tree(conversation, outline)
    entries = _without_retried(_in_order(outline.entries), outline)
    for number in predecessors_first(entries):
        tree.add(entries[number])
    return _parents_first(tree.nodes)


def predecessors_first(entries: Sequence[Entry]) -> Sequence[int]:
    """The entries' places in order, except that one which follows another by name is after it."""
    if not any(entry.follows for entry in entries):
        return range(len(entries))
    names = {name for entry in entries for name in entry.known_as}
    blocked: dict[int, list[int]] = defaultdict(list)
    ordered = []
    for first, entry in enumerate(entries):
        if entry.follows in names:
            blocked[entry.follows].append(first)
            continue
        ready = [first]
        for number in ready:
            for name in entries[number].known_as:
                names.discard(name)
                ready += blocked.pop(name, ())
        ordered += ready
    return ordered + [number for circle in blocked.values() for number in circle]


def _without_retried(entries: list[Entry], outline: Outline) -> list[Entry]:
    """A failed call that a later one repeats is part of that one's turn."""
    if not any(entry.may_be_retried for entry in entries):
        return entries
    kept = []
    later: dict[tuple[int, int, int], Entry] = {}
    # Where times are in whole seconds, a success counts as later than the failures beside it.
    for entry in sorted(entries, key=lambda e: (e.time, not e.may_be_retried))[::-1]:
        request = entry.before, entry.follows, outline.segment_of(entry.text).prompt
        retry = later.get(request) if entry.may_be_retried else None
        if not (retry and _repeats(retry, entry)):
            kept.append(entry.key)
        later[request] = entry
    stays = set(kept)
    return [entry for entry in entries if entry.key in stays]


def _repeats(later: Entry, failed: Entry) -> bool:
    """A turn that is begun anew does not repeat the tool calls that the failed one had made."""
    if failed.call_key:
        return failed.call_key == later.call_key
    return later.time - failed.time <= _LONGEST_RETRY


def _in_order(entries: list[Entry]) -> list[Entry]:
    if len(entries) < 2:
        return entries
    ordered = sorted(entries, key=lambda entry: (entry.time, entry.delivered))
    if len({entry.time if entry.is_dated else 0 for entry in entries}) == len(entries):
        return ordered
    ties = groupby(ordered, lambda entry: entry.time if entry.is_dated else 0)
    return [entry for _, tied in ties for entry in _by_numbers(list(tied))]


def _by_numbers(tied: list[Entry]) -> list[Entry]:
    """Ids that count up tell the order of turns whose times do not."""
    numbers = {entry.number for entry in tied if entry.number is not None}
    if len(numbers) == len(tied) == max(numbers, default=0) - min(numbers, default=0) + 1:
        return sorted(tied, key=lambda entry: entry.number or 0)
    return tied


def _is_document(segment: Segment) -> bool:
    """A message in the user's role that nothing answers."""
    return bool(segment.prompt) and not segment.is_answered_turn


def _parents_first(nodes: list[Node]) -> list[Node]:
    ordered = []
    for last in nodes:
        waiting, node = [], last
        while not node.depth:
            waiting.append(node)
            if (before := node.continues or node.parent) is None:
                break
            node = before
        for node in reversed(waiting):
            if before := node.continues:
                node.parent = before.parent
            before = before or node.parent
            node.path = chained(before.path if before else 0, node.told_text or node.text)
            node.depth = node.parent.depth + 1 if node.parent else 1
            ordered.append(node)
    return ordered


class _Tree:
    def __init__(self, conversation: bytes, outline: Outline) -> None:
        self._conversation, self._outline = conversation, outline
        self.nodes: list[Node] = []
        self._latest: Node | None = None
        self._by_chain: dict[int, Node | None] = {0: None}
        self._children: dict[tuple[Node | None, int, int], Node] = {}
        self._by_name: dict[int, Node] = {}
        self._by_call: dict[int, Node] = {}
        self._by_id: dict[int, Node | None] = {}
        """None for an id that different prompts have, which so names no turn."""
        self._only_told: list[Node] = []
        self._said_again: set[Node] = set()

    def add(self, entry: Entry) -> None:
        segment = self._outline.segment_of(entry.text)
        if entry.follows:
            node = self._following(entry, segment)
        elif before := self._earlier_call(entry, segment):
            node = self._new(Node(entry.key, segment, entry.text, before.parent, entry))
            node.continues, before.is_continued = before, True
        elif entry.before and not self._tells_only_examples(entry, segment):
            node = self._after_its_history(entry, segment)
        else:
            node = self._with_no_history(entry, segment)
        self._latest = node
        for call in entry.calls:
            self._by_call[call] = node
        for name in entry.known_as:
            self._by_name[name] = node

    def _tells_only_examples(self, entry: Entry, segment: Segment) -> bool:
        """Whether a later turn's record has the examples again, and no word of the turns before."""
        latest = self._latest
        if not (latest and self._outline.is_named and entry.before in self._outline.examples):
            return False
        is_first_again = not latest.is_guessed and latest.segment.prompt == segment.prompt
        return latest.record.before == entry.before and not is_first_again

    def _earlier_call(self, entry: Entry, segment: Segment) -> Node | None:
        """The unfinished call that made the step with which this record's turn seems to start."""
        before = self._by_call.get(entry.first_call)
        return before if before and segment.prompt in (0, before.segment.prompt) else None

    def _following(self, entry: Entry, segment: Segment) -> Node:
        parent = before = self._by_name.get(entry.follows)
        for chain, text in self._told_since(entry.before, {0})[1]:
            parent = self._new_told(chain, text, parent, entry)
            parent.lacks_parent = parent.parent is None
        node = self._new(Node(entry.key, segment, entry.text, parent, entry))
        node.lacks_parent = parent is None
        if before and not segment.prompt:
            node.continues, node.parent, before.is_continued = before, before.parent, True
        return node

    def _after_its_history(self, entry: Entry, segment: Segment) -> Node:
        if twin := self._logged_alone_just_before(entry, segment):
            self._latest = twin.parent  # so that it is not taken for a turn of the history
        parent = self._last_told(entry)
        if twin:
            twin.parent, twin.is_guessed = parent, False
            self._children[parent, segment.prompt, segment.reply] = twin
        same = self._child(parent, segment)
        if same and entry.echoes_history and self._is_said_again(same, entry):
            self._said_again.add(node := Node(entry.key, segment, entry.text, same, entry))
            return self._new(node)
        if same and same.entry:
            is_retold = same.text == entry.text or not (same.entry.before or same.teller)
            if is_retold and segment.reply and not self._both_have_rows(same, entry):
                return same  # saved again under another id, or once more as part of the whole
            same = None
        if same := same or self._told_too_early(entry, segment, parent):
            return self._claimed(same, entry, segment)
        return self._new(Node(entry.key, segment, entry.text, parent, entry))

    def _logged_alone_just_before(self, entry: Entry, segment: Segment) -> Node | None:
        """The record's own turn, if another record has just given that with no history."""
        latest, last_told = (
            self._latest,
            self._outline.segment_of(self._outline.told[entry.before][1]),
        )
        if not (latest and latest.is_guessed and segment.reply) or last_told.said == segment.said:
            return None
        return latest if latest.segment.said == segment.said else None

    def _is_said_again(self, same: Node, entry: Entry) -> bool:
        """Whether the record's history meant `same`, and so the user has asked the same twice.

        A logger that adds each turn to the history before it writes did so for `same` as well.
        """
        if same.entry is None or (same.entry.id and same.entry.id == entry.id):
            return False
        return not same.entry.echoes_history or same in self._said_again

    def _told_too_early(self, entry: Entry, segment: Segment, parent: Node | None) -> Node | None:
        """The turn in another form, from a history whose time does not show that it came later."""
        told = self._only_told
        if not told or (entry.is_dated and told[-1].record.time < entry.time):
            return None
        return next((n for n in told if n.parent is parent and is_alike(n.segment, segment)), None)

    def _with_no_history(self, entry: Entry, segment: Segment) -> Node:
        for told in self._only_told:
            if segment.reply and told.segment.said == segment.said:
                return self._claimed(told, entry, segment)

        if (only := self._latest) and self._is_its_transcript(entry, segment, only):
            return only
        if end := self._end_of_a_whole(entry, segment):
            end.key, end.entry, end.text, end.segment = entry.key, entry, entry.text, segment
            return end
        parent = self._latest if self._outline.is_named and not entry.is_first_turn else None
        twin = self._by_id.get(entry.id)
        is_regenerated = twin is not None and twin.segment.prompt == segment.prompt
        if twin and is_regenerated:
            parent = twin.parent
        node = self._new(Node(entry.key, segment, entry.text, parent, entry, is_guessed=True))
        if entry.id:
            self._by_id[entry.id] = node if is_regenerated or entry.id not in self._by_id else None
        return node

    def _is_its_transcript(self, entry: Entry, segment: Segment, turn: Node) -> bool:
        """Whether a conversation of one turn is logged again as a whole. Only one of the two has an id."""
        if turn.parent or not turn.entry or not segment.reply or self._both_have_rows(turn, entry):
            return False
        return turn.segment.said == segment.said and bool(turn.entry.id) != bool(entry.id)

    def _end_of_a_whole(self, entry: Entry, segment: Segment) -> Node | None:
        """The node of this turn, if it was the last of a record that has all of the conversation."""
        latest = self._latest
        if not (latest and segment.reply):
            return None
        for node in (self._child(latest, segment), self._child(latest.parent, segment)):
            if node and node.entry and node.entry.before and not self._both_have_rows(node, entry):
                before = node.parent and node.parent.entry
                return None if before and before.before else node
        return None

    def _both_have_rows(self, node: Node, entry: Entry) -> bool:
        """An earlier release counted each record, and what people decided of either must stay."""
        return node.key in self._outline.graded and entry.key in self._outline.graded

    def _claimed(self, node: Node, entry: Entry, segment: Segment) -> Node:
        """The turn's own record is dated after one whose history has it."""
        self._only_told.remove(node)
        told = node.text
        node.key, node.entry, node.text, node.segment = entry.key, entry, entry.text, segment
        self._keep_telling(node, told)
        return node

    def _last_told(self, entry: Entry) -> Node | None:
        """Place whatever is new in the record's history, and return the turn with which it ends."""
        if window := self._as_a_window(entry):
            previous = None
            for node, chain, text in window:
                previous = self._told_again(node, chain, text, previous, entry)
            return previous

        known, told = self._told_since(entry.before, self._by_chain)
        previous, segment_of = self._by_chain[known], self._outline.segment_of
        while told and (child := self._child(previous, segment_of(told[0][1]))):
            previous = self._told_again(child, *told.pop(0), previous, entry)
        if not told:
            return previous

        line = self._line_since(previous, len(told) + _LOOK_BACK)
        pairs = paired(
            [KnownTurn(node.segment, node.entry is not None) for node in line],
            [segment_of(text) for _, text in told],
        )
        # What a history puts before a turn whose place is sure, such as a summary, did not happen.
        sure = [at for at, place in pairs.items() if not line[place].is_guessed]
        only_rows = [at for at, place in pairs.items() if not line[place].text]
        # But documents that are fetched for each turn, and put before the history, were shown.
        has_summary = len({*pairs.values()}) < sum(n.segment.is_answered_turn for n in line)
        takes_documents = not has_summary or any(
            _is_document(n.segment) and not n.entry for n in line
        )
        documents = []
        for at, (chain, text) in enumerate(told):
            if at in pairs:
                node = line[pairs[at]]
                node = self._child(node.parent, segment_of(text)) or node
                previous = self._told_again(node, chain, text, previous, entry)
            elif at > max(sure, default=-1):
                child = self._child(previous, segment_of(text))
                previous = self._by_chain[chain] = child or self._new_told(
                    chain, text, previous, entry
                )
                previous.is_counted_elsewhere |= at < max(only_rows, default=-1)
            elif takes_documents and _is_document(segment_of(text)):
                documents.append((chain, text))
        for chain, text in documents:
            previous = self._by_chain[entry.before] = self._new_told(chain, text, previous, entry)
        return previous

    def _as_a_window(self, entry: Entry) -> list[tuple[Node, int, int]]:
        """The latest turns, if they are just what the history tells, though earlier ones were too."""
        window, node, chain = [], self._latest, entry.before
        if node and self._by_chain.get(self._outline.told[chain][0], node) is node.parent:
            return []  # it goes on from the start, which is quicker to find
        while chain:
            before, text = self._outline.told[chain]
            if node is None or node.segment.said != self._outline.segment_of(text).said:
                return []
            window.append((node, chain, text))
            node, chain = node.parent, before
        return window[::-1]

    def _told_since(self, chain: int, known: Container[int]) -> tuple[int, list[tuple[int, int]]]:
        """The longest start of a history that is known, and the chain and text of what follows."""
        told = []
        while chain not in known:
            before, text = self._outline.told[chain]
            told.append((chain, text))
            chain = before
        told.reverse()
        return chain, told

    def _line_since(self, start: Node | None, most: int) -> list[Node]:
        """The turns after `start`, up to the latest. None of them, if that is on another branch."""
        line: list[Node] = []
        node = self._latest
        while node is not start:
            if node is None:
                return []
            if len(line) < most:
                line.append(node)
            elif start is None:
                break
            node = node.parent
        return line[::-1]

    def _told_again(
        self, node: Node, chain: int, text: int, previous: Node | None, teller: Entry
    ) -> Node:
        if node.is_guessed:
            node.is_guessed, node.parent = False, previous
            self._children[previous, node.segment.prompt, node.segment.reply] = node
        if node.teller is None:
            node.teller, node.chain = teller, chain
            self._keep_telling(node, text)
        self._by_chain[chain] = node
        return node

    def _keep_telling(self, node: Node, text: int) -> None:
        if text != node.text and not node.continues:
            told = self._outline.segment_of(text)
            if told.size >= node.segment.size and (not node.text or is_alike(told, node.segment)):
                node.told_text = text

    def _child(self, parent: Node | None, segment: Segment) -> Node | None:
        child = self._children.get((parent, segment.prompt, segment.reply))
        return child if child and child.parent is parent else None

    def _new_told(self, chain: int, text: int, parent: Node | None, teller: Entry) -> Node:
        key = key_within(self._conversation, chain ^ teller.follows)
        node = Node(key, self._outline.segment_of(text), text, parent, None, teller, chain)
        self._only_told.append(node)
        return self._new(node)

    def _new(self, node: Node) -> Node:
        self.nodes.append(node)
        self._children[node.parent, node.segment.prompt, node.segment.reply] = node
        return node
