"""The way from records to verdicts, for `sweep`, `backfill`, `grade` and `preview` alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from evaltap.formats.assembly import Memory, draft, finish
from evaltap.formats.reader import Reader
from evaltap_service.ingest.accounting import account, final_state, stand_for_turn
from evaltap_service.ingest.batching import in_transactions, overlapped
from evaltap_service.ingest.conversations import whole_conversation
from evaltap_service.ingest.plans import conversation_plan
from evaltap_service.model.accounts import Accounted, Known, TurnState
from evaltap_service.model.records import Batch
from evaltap_service.model.tasks import GradedExchange, Item, Plan, RecordResult, as_item
from evaltap_service.model.waiting import Conversation, Cutoffs, HeldTurn
from evaltap_service.workers.pool import Pool

_ITEMS_A_JOB = 50
"""Few, since each may hold a whole conversation."""


class State(Protocol):
    """What the pipeline remembers between batches: in the store, or in memory."""

    def due_turns(self, cutoffs: Cutoffs) -> list[HeldTurn]: ...
    def histories(self, names: Iterable[str]) -> Memory: ...
    def quiet_conversations(self, since: float) -> list[Conversation]: ...

    def transaction(self) -> AbstractContextManager[object]:
        """The methods below are called inside one, and take effect together or not at all."""

    def known(self, results: list[RecordResult]) -> Known: ...
    def save(self, batches: Sequence[Batch], known: Known, accounted: Accounted) -> None: ...
    def save_conversations(self, quiet: list[Conversation], last: list[GradedExchange]) -> None: ...
    def release(
        self, due: list[HeldTurn], released: Mapping[bytes, TurnState], histories: Memory
    ) -> None: ...


@dataclass
class Pipeline:
    pool: Pool
    reader: Reader
    plan: Plan
    """May be replaced between batches."""
    state: State

    def run(
        self, batches: Iterable[Batch], cutoffs: Callable[[], Cutoffs] = Cutoffs
    ) -> Iterator[Accounted]:
        """Yields what became of each transaction. `cutoffs` is asked once the reading is over."""
        # 1. Workers turn records into exchanges, run the checks and draw the judges' sample.
        jobs = ((replace(b, records=[]), self.plan, list[Item](b.records)) for b in batches)
        graded = in_transactions(self.pool.map(jobs))
        # 2. Each record gets its outcome, and is saved while the workers go on to the next.
        yield from overlapped(self._save_batches, graded)
        due = cutoffs()
        # 3. Turns that came in pieces are joined, and take the same two steps.
        while turns := self.state.due_turns(due):
            yield self._grade_turns(turns, due)
        # 4. Conversations that have gone quiet get their conversation metrics.
        while conversations := self.state.quiet_conversations(due.quiet):
            yield self._grade_conversations(conversations)

    def _save_batches(self, batches: list[Batch], results: list[RecordResult]) -> Accounted:
        with self.state.transaction():
            return self._save(batches, results)

    def _save(self, batches: list[Batch], results: list[RecordResult]) -> Accounted:
        known = self.state.known(results)
        accounted = account(results, known)
        accounted.unread = next((b.lag for b in reversed(batches) if b.lag is not None), None)
        self.state.save(batches, known, accounted)
        return accounted

    def _grade_turns(self, turns: list[HeldTurn], due: Cutoffs) -> Accounted:
        ignored = self.reader.options.ignore
        drafts = [draft(t.pieces, overdue=due.is_overdue(t), ignored=ignored) for t in turns]
        histories = self.state.histories(name for each in drafts for name in each.memory_names)
        finish(drafts, self.reader, histories)
        ready = [(turn, each) for turn, each in zip(turns, drafts, strict=True) if each.reading]
        results = self._grade(self.plan, [each.reading for _, each in ready if each.reading])
        for (turn, each), result in zip(ready, results, strict=True):
            stand_for_turn(result, each, turn.records)
        with self.state.transaction():
            self.state.release(turns, {t.key: final_state(each) for t, each in ready}, histories)
            return self._save([], results)

    def _grade_conversations(self, quiet: list[Conversation]) -> Accounted:
        items: list[Item] = [as_item(whole_conversation(each)) for each in quiet]
        last = [x for r in self._grade(conversation_plan(self.plan), items) for x in r.exchanges]
        with self.state.transaction():
            self.state.save_conversations(quiet, last)
        return Accounted(conversations=last)

    def _grade(self, plan: Plan, items: list[Item]) -> list[RecordResult]:
        starts = range(0, len(items), _ITEMS_A_JOB)
        jobs = ((None, plan, items[start : start + _ITEMS_A_JOB]) for start in starts)
        return [result for _, results in self.pool.map(jobs) for result in results]
