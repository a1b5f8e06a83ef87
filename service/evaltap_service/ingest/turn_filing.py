"""Save each turn that was read to its conversation's outline, unless it is a repeat."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from evaltap_service.base import clock
from evaltap_service.conversations.examples import Examples
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.open_conversation import (
    OpenConversation,
    is_ahead_of,
    is_completed_by,
    without_trace,
)
from evaltap_service.conversations.outline import Entry, Graded, decode_outline
from evaltap_service.conversations.shelf import Shelf
from evaltap_service.conversations.texts import encode
from evaltap_service.conversations.turn_tree import predecessors_first
from evaltap_service.ingest.open_conversations import Links, OpenConversations
from evaltap_service.ingest.storage import Changes, EarlierRow, Storage
from evaltap_service.ingest.turn_linking import Linker
from evaltap_service.record.graded import GradedExchange
from evaltap_service.record.keys import key_within, link_name
from evaltap_service.workers.tasks import ConversationToGrade, PlacedTurns, Plan, Result

Fate = Literal["used", "duplicate", "expired", "intermediate", "filtered", "undecided"]
"""`undecided` where the record's outcome depends on the rest of its conversation."""


def examples_link(plan: Plan) -> int:
    return link_name("examples", plan.namespace, "")


def _share_costs(calls: list[Entry]) -> None:
    """Whichever of a turn's records stays is to know what the others cost."""
    first: dict[int, Entry] = {}
    for entry in (entry for entry in calls if entry.step_costs):
        first.setdefault(entry.call_key, entry).take_costs(entry)
    for entry in calls:
        entry.take_costs(first.get(entry.call_key, entry))


class Filing:
    """For one transaction."""

    def __init__(
        self, shelf: Shelf, storage: Storage, plan: Plan, only: Collection[bytes] | None = None
    ) -> None:
        """With `only`, it gives back their text to those conversations, and does nothing else."""
        self._storage, self._plan, self._only = storage, plan, only
        self._is_live = plan.rules.within is None
        self._final_tools = frozenset(plan.options.final_tools)
        self.changes = Changes()
        self._links = Links(shelf)
        self._conversations = OpenConversations(shelf, storage, self.changes)
        self._linker = Linker(self._links, self._conversations)
        self._erased: set[bytes] = set()
        self._settled: set[bytes] = set()
        self._filed: list[tuple[LoggedTurn, OpenConversation]] = []
        self._now = clock.now()

    @property
    def superseded(self) -> int:
        """How many undecided records have proved to be in the middle of their turns."""
        return self._conversations.superseded

    def add(self, results: Sequence[Result]) -> list[Fate]:
        """The fate of each of their turns, in order."""
        turns = [turn for result in results for turn in result.turns]
        for result in results:
            if len(result.turns) == 1 and self._is_live and not result.passed_over:
                entry = result.turns[0].entry
                if entry.is_pending or entry.may_be_retried or not result.turns[0].segment.prompt:
                    entry.uncounted = result.records
        _share_costs([turn.entry for turn in turns if turn.entry.call_key])
        earlier_rows = self._prepare(turns)
        fates: list[Fate] = ["used"] * len(turns)
        for number in predecessors_first([turn.entry for turn in turns]):
            fates[number] = self._add(turns[number], earlier_rows.get(number))
        self._drop_outdated_runs()
        if self._plan.options.turns == "auto" and self._only is None:
            new = (turn for turn, fate in zip(turns, fates, strict=True) if fate != "duplicate")
            self._look_for_examples(list(new))
        return fates

    def take_lone_exchanges(self, results: Sequence[Result]) -> list[GradedExchange]:
        """The exchanges that were graded as they were read, and have proved to be alone."""
        graded: dict[tuple[bytes, int], list[GradedExchange]] = {}
        for result in results:
            if result.exchanges:
                for turn in result.turns:
                    its_own = [x for x in result.exchanges if x.key == turn.first_key]
                    graded[turn.first_key, turn.entry.identity] = its_own
        taken = []
        if graded:
            for turn, conversation in self._filed:
                own = graded.get((turn.first_key, turn.entry.identity))
                if (
                    own
                    and conversation.key not in self._settled
                    and self._is_alone(own[0], conversation)
                ):
                    self._keep_lone_grading(own, conversation)
                    taken += own
        return taken

    def erased_conversations(self) -> Iterator[ConversationToGrade]:
        """Erased conversations are graded at once, so that their text is never written."""
        for key, each in self._conversations.with_news.items():
            if each.outline.is_erased and key not in self._settled:
                shared = {a: self._conversations.shared_texts[a] for a in each.shared}
                yield ConversationToGrade(
                    key, each.outline.encoded(), [encode(each.new_texts)], shared, False
                )

    def note_graded(self, key: bytes, placed: PlacedTurns) -> None:
        self._conversations.get(key).outline = decode_outline(placed.outline)
        self.changes.placed[key], placed.is_whole = placed, False
        self._settled.add(key)

    def write(self, kept: Collection[bytes]) -> None:
        for key in self._settled:
            conversation = self._conversations.get(key)
            if conversation.outline.is_erased:
                conversation.outline = without_trace(key, conversation.outline)
                conversation.drop_all_texts()
            elif key not in kept and conversation.held == conversation.new_texts.keys():
                conversation.forget_histories()
                conversation.drop_all_texts()
        settled = self._settled if self._only is None else self._conversations.with_news
        concludes = bool(self._plan.of_conversations)
        self._conversations.write(settled, is_live=self._is_live, concludes=concludes)
        self._links.write()

    def _prepare(self, turns: list[LoggedTurn]) -> dict[int, EarlierRow]:
        """Load all that the turns need. Return the rows that some have already, by their places."""
        for turn in turns:
            turn.first_key = turn.entry.key
        self._linker.load(turns)
        if self._is_live:
            for turn in (turn for turn in turns if turn.copies):
                self._linker.count_copy(turn, self._plan.namespace)
        named = {turn.conversation for turn in turns if turn.conversation_id}
        self._conversations.load((turn.conversation for turn in turns), named)
        self._erased = self._storage.erased_among(turns)
        if self._plan.options.turns == "auto":
            self._linker.offer([turn for turn in turns if turn.is_loose])

        get = self._conversations.get
        unknown = [
            number
            for number, turn in enumerate(turns)
            if self._is_uncounted_copy(turn)
            or not get(turn.conversation).with_identity(turn.entry.identity)
        ]
        rows = self._storage.earlier_rows([turns[number] for number in unknown])
        found = {number: row for number, row in zip(unknown, rows, strict=True) if row}
        self._conversations.load(row.conversation for row in found.values())
        return found

    def _is_uncounted_copy(self, turn: LoggedTurn) -> bool:
        """Only the live lane counts equal records, so any other must find them by their places."""
        return bool(turn.copies) and not self._is_live

    def _add(self, turn: LoggedTurn, row: EarlierRow | None) -> Fate:
        entry = turn.entry
        if self._is_uncounted_copy(turn):
            if not row:
                return "filtered"
            if known := self._conversations.get(row.conversation).with_row(row.key):
                entry.identity = known.identity
            turn.take_keys(self._plan.namespace)
        conversation = self._conversation_for(turn)
        if self._only is not None and conversation.key not in self._only:
            return "filtered"
        if conversation.outline.is_erased and (entry.is_pending or not turn.segment.prompt):
            return "intermediate"

        if entry.origin and (fate := self._add_joined(turn, conversation)):
            return fate
        known = conversation.with_identity(entry.identity)
        if (known or row) and entry.call_key and not (entry.is_pending or self._is_live):
            self._drop_earlier_calls(turn, conversation)
        if known:
            known.call_key = known.call_key or entry.call_key
            return self._add_repeat(turn, known, conversation)
        if row:
            return self._adopt(turn, row, conversation)
        if self._only is not None:
            return "filtered"
        if entry.time < self._storage.expired_before:
            return "expired"
        if not self._is_furthest(turn, conversation):
            return "intermediate" if entry.is_pending else "duplicate"
        if turn.first_turn and not conversation.outline.is_erased:
            self._linker.adopt_first_turn(turn, conversation)
        conversation.add(turn, self._final_tools)
        return self._filed_as(turn, entry, conversation)

    def _conversation_for(self, turn: LoggedTurn) -> OpenConversation:
        entry, conversations = turn.entry, self._conversations
        found = conversations.get(turn.conversation)
        if (moved_to := found.outline.moved_to) and (
            conversations.get(moved_to).with_identity(entry.identity)
        ):
            return conversations.get(moved_to)
        opening = found.outline.opening
        if (
            opening
            and turn.opening not in (0, opening)
            and not (found.outline.is_named or entry.origin)
        ):
            found = conversations.get(key_within(found.key, turn.opening))
        if self._erased and found.key in self._erased:
            found.outline.is_erased = True
        if entry.follows or entry.known_as:
            found = self._linker.with_its_chain(turn, found)
        if found.outline.is_full and not (
            found.with_identity(entry.identity) or found.versions_of(entry)
        ):
            owner = found
            found = conversations.get(
                key_within(owner.key, entry.call_key or entry.origin or entry.identity)
            )
            found.outline.is_overflow, found.outline.is_erased = True, owner.outline.is_erased
            conversations.owners[found.key] = owner.key
        if found.key != turn.conversation:
            entry.key = key_within(found.key, entry.identity)
        return found

    def _is_furthest(self, turn: LoggedTurn, conversation: OpenConversation) -> bool:
        """Whether no record has more of its turn. Those that have less make way for it."""
        entry, outline = turn.entry, conversation.outline
        versions = conversation.versions_of(entry)
        self._conversations.pool_costs(entry, versions, conversation)
        if versions and any(is_ahead_of(outline, old, turn) for old in versions):
            return False
        if (
            turn.is_loose
            and entry.call_key
            and not self._linker.is_furthest_call(turn, conversation)
        ):
            return False
        for old in versions:
            if is_completed_by(outline, old, turn):
                if not old.is_pending:
                    entry.completes += (old.identity, *old.completes)
                self._conversations.hand_over(old, conversation, conversation)
        return True

    def _drop_earlier_calls(self, turn: LoggedTurn, conversation: OpenConversation) -> None:
        """A turn that has its row was finished before, whatever of it has just been read again."""
        if turn.is_loose:
            self._linker.is_furthest_call(turn, conversation)
        for old in conversation.versions_of(turn.entry):
            if old.is_pending and old.call_key == turn.entry.call_key:
                self._conversations.hand_over(old, conversation, conversation)

    def _add_joined(self, turn: LoggedTurn, conversation: OpenConversation) -> Fate | None:
        """A turn that has been joined before is replaced, if it now has more pieces or other text."""
        entry = turn.entry
        old = next(
            (
                e
                for e in conversation.versions_of(entry)
                if e.origin == entry.origin and e.id == entry.id
            ),
            None,
        )
        if old is None:
            return None
        is_same = old.identity == entry.identity and old.fields in (0, entry.fields)
        if entry.pieces < old.pieces and not is_same:
            return "duplicate"
        if is_same and entry.pieces <= old.pieces:
            return self._add_repeat(turn, old, conversation)
        self._conversations.superseded += old.uncounted
        conversation.replace(old, turn, self._final_tools)
        return self._filed_as(turn, entry, conversation)

    def _drop_outdated_runs(self) -> None:
        """A trace that has gained spans may prove to have fewer turns than it had seemed to."""
        for turn, conversation in self._filed:
            new = turn.entry
            if new.origin:
                for old in conversation.outline.entries:
                    if old.origin == new.origin and old.pieces < new.pieces:
                        self._conversations.hand_over(old, conversation, conversation)

    def _add_repeat(self, turn: LoggedTurn, known: Entry, conversation: OpenConversation) -> Fate:
        if self._is_live and (known.is_swept or turn.is_context):
            return "intermediate" if known.is_pending else "duplicate"
        known.take_costs(turn.entry)
        conversation.hold(turn, known, self._final_tools)
        known.uncounted += turn.entry.uncounted
        return self._filed_as(turn, known, conversation)

    def _adopt(self, turn: LoggedTurn, row: EarlierRow, conversation: OpenConversation) -> Fate:
        """The record has been read before, in another way. It keeps the row that it got then."""
        entry, former = turn.entry, self._conversations.get(row.conversation)
        if row.is_erased and not conversation.outline.is_erased:
            if not (conversation.outline.is_named and row.time == entry.time and entry.is_dated):
                return "duplicate"  # under its new name it would get its text back
            # It was erased as a conversation of its own, and later histories would repeat it.
            conversation.outline.is_erased = True
            self._storage.mark_as_erased(conversation.key)
        was_swept, entry.key = row.is_swept, row.key
        if old := former.with_row(row.key):
            entry.key, was_swept = old.key, old.is_swept
            self._conversations.hand_over(old, former, conversation)
        else:
            conversation.outline.graded[row.key] = Graded(0, turn.segment.prompt, row.is_swept)
            self._conversations.move_row(row.key, former.key, conversation.key)
            conversation.forget_unknown_turns()
        if not entry.is_dated:
            entry.time = row.time
        entry.is_swept = was_swept
        is_repeat = self._is_live and was_swept
        entry.uncounted = 0 if is_repeat else entry.uncounted
        conversation.add(turn, self._final_tools, keeps_key=True)
        if turn.is_loose and not row.has_outline:
            conversation.outline.cover(entry.before)
        fate = self._filed_as(turn, entry, conversation)
        return "duplicate" if is_repeat else fate

    def _filed_as(self, turn: LoggedTurn, entry: Entry, conversation: OpenConversation) -> Fate:
        entry.is_swept = entry.is_swept or (self._is_live and not turn.is_context)
        if entry.is_pending or entry.follows or not turn.segment.prompt:
            entry.arrived_at = entry.arrived_at or self._now
        if entry.before and self._plan.options.turns == "auto":
            if self._storage.may_have_counted_the_history_of(turn):
                conversation.outline.cover(entry.before)
            self._linker.cover(turn, conversation)
        for address in (entry.system, entry.tools):
            if address:
                self._conversations.shared_texts[address] = turn.texts[address]
        self._conversations.note_news(conversation)
        self._filed.append((turn, conversation))
        return "undecided" if turn.entry.uncounted else "used"

    def _look_for_examples(self, turns: list[LoggedTurn]) -> None:
        name = examples_link(self._plan)
        if not turns or not (self._links.get(name) or any(turn.history for turn in turns)):
            return
        examples = Examples.decoded(self._links.get(name))
        before, earlier = examples.chains, Examples(recent=examples.recent[:])
        examples.add(turns)
        self._links.set(name, examples.encoded())
        if changed := before ^ examples.chains:
            self._conversations.load(keys := earlier.conversations_with(changed))
            for key in keys:
                self._conversations.note_news(self._conversations.get(key))

    def _is_alone(self, x: GradedExchange, conversation: OpenConversation) -> bool:
        outline = conversation.outline
        if len(outline.entries) != 1 or outline.is_erased or outline.is_overflow:
            return False
        (entry,) = outline.entries
        if entry.has_short_history or entry.step_costs:  # the worker knew of neither
            return False
        has_no_other_turns = outline.covered.issuperset(outline.told)
        known = outline.graded.get(entry.key)
        return (
            (x.key, x.conversation) == (entry.key, conversation.key)
            and (has_no_other_turns or self._plan.options.turns == "last")
            and (outline.graded.keys() <= {entry.key} and not (known and known.row))
            and (not known or known.basis in (0, x.basis))
        )

    def _keep_lone_grading(
        self, graded: list[GradedExchange], conversation: OpenConversation
    ) -> None:
        outline, key = conversation.outline, graded[0].key
        known = outline.graded.get(key)
        for x in graded:
            x.had_a_row = known is not None or x.is_conclusion
        by_live_lane = self._is_live or (known is not None and known.by_live_lane)
        prompt = outline.segment_of(outline.entries[0].text).prompt
        outline.graded[key] = Graded(graded[0].basis, prompt, by_live_lane)
        self.changes.placed[conversation.key] = PlacedTurns(b"", is_whole=True)
        self._settled.add(conversation.key)
