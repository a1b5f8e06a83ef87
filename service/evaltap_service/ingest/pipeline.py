"""The way from records to verdicts, for `sweep`, `backfill`, `grade` and `preview` alike.

Each of its three steps gives items to the workers, and saves what comes back in transactions.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import TypeVar

from evaltap_service.base import clock
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.conversations.examples import Examples
from evaltap_service.conversations.logged_turn import share_texts
from evaltap_service.conversations.shelf import PiecedTurn, Shelf, Waiting
from evaltap_service.ingest.held_pieces import HeldPieces
from evaltap_service.ingest.record_results import account, account_for_undecided
from evaltap_service.ingest.storage import Changes, Storage
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.ingest.transactions import in_transactions, overlapped
from evaltap_service.ingest.turn_filing import Filing, examples_link
from evaltap_service.sources.records import Batch
from evaltap_service.workers.pool import Pool
from evaltap_service.workers.tasks import (
    ConversationToGrade,
    Item,
    PiecesToJoin,
    PlacedTurns,
    Plan,
    Result,
)

Tag = TypeVar("Tag")
Sized = TypeVar("Sized", PiecedTurn, Waiting)

_ITEMS_A_JOB = 200
_BYTES_A_JOB = 1024 * 1024


@dataclass
class _HandedOut:
    """A waiting conversation as it was when a worker was given it."""

    waiting: Waiting
    version: int


@dataclass
class Pipeline:
    pool: Pool
    plan: Plan
    storage: Storage
    only: Collection[bytes] | None = None
    """If set, these conversations get their text back, and nothing is graded."""

    def run(
        self, batches: Iterable[Batch], cutoffs: Callable[[], Cutoffs] = Cutoffs
    ) -> Iterator[TransactionReport]:
        """Yields what became of each transaction. `cutoffs` is asked once the reading is over."""
        # 1. Records become turns, which are filed under their conversations, or pieces of turns.
        useful = (b for b in batches if b.records or b.moves or b.bytes_billed or b.lag is not None)
        jobs = ((replace(b, records=[]), self.plan, list[Item](b.records)) for b in useful)
        yield from self._step(jobs, self._save_records)
        due = cutoffs()
        # 2. Pieces are joined into turns, which are filed likewise.
        yield from self._step(self._turns_to_join(due), self._save_joined)
        # 3. In each conversation that has news, the turns are put in their places and graded.
        yield from self._step(self._conversations_to_grade(due), self._save_graded)

    def _step(
        self,
        jobs: Iterable[tuple[Tag, Plan, list[Item]]],
        save: Callable[[list[Tag], list[Result]], TransactionReport],
    ) -> Iterator[TransactionReport]:
        return overlapped(save, in_transactions(starmap(_with_all_texts, self.pool.map(jobs))))

    def _save_records(self, batches: list[Batch], results: list[Result]) -> TransactionReport:
        with self.storage.writing() as shelf:
            return self._file(shelf, batches, results)

    def _file(self, shelf: Shelf, batches: list[Batch], results: list[Result]) -> TransactionReport:
        filing = Filing(shelf, self.storage, self.plan, self.only)
        pieces = HeldPieces(shelf, self.storage, self.plan.namespace, results)
        report = account(results, filing, pieces)
        report.unread = next((b.lag for b in reversed(batches) if b.lag is not None), None)
        if self.only is None:
            report.graded = filing.take_lone_exchanges(results)
            self._grade_erased(filing, report)
        filing.write(self.storage.save(batches, report, filing.changes))
        pieces.write()
        return report

    def _grade_erased(self, filing: Filing, report: TransactionReport) -> None:
        tasks = list(filing.erased_conversations())
        for task, result in zip(tasks, self.pool.run(self.plan, list(tasks)), strict=True):
            assert result.placed is not None
            filing.note_graded(task.key, result.placed)
            for x in result.exchanges:
                x.details, x.gist, x.samples, x.guesses = None, None, (), ()
                report.graded.append(x)

    def _turns_to_join(self, due: Cutoffs) -> Iterator[tuple[list[PiecedTurn], Plan, list[Item]]]:
        after = -math.inf, b""
        while True:
            with self.storage.reading() as shelf:
                turns = _a_job_of(shelf.due_turns(self.storage.lane, due, after, _ITEMS_A_JOB))
                bodies = shelf.pieces_of(turn.key for turn in turns)
            if not turns:
                return
            after = turns[-1].held_from or 0, turns[-1].key
            items: list[Item] = [
                PiecesToJoin(
                    bodies[t.key], t.kept_from <= due.overdue or (t.held_from or 0) < due.begun
                )
                for t in turns
            ]
            yield turns, self.plan, items

    def _save_joined(
        self, jobs: list[list[PiecedTurn]], results: list[Result]
    ) -> TransactionReport:
        turns = [turn for job in jobs for turn in job]
        with self.storage.writing() as shelf:
            current = shelf.pieced_turns(turn.key for turn in turns)
            changed, joined, now = [], [], clock.now()
            for turn, result in zip(turns, results, strict=True):
                if current.get(turn.key) != turn:
                    continue  # it has another piece, or another process has joined it
                if result.is_waiting:
                    changed.append(turn._replace(tried=True))
                else:
                    result.records = turn.records
                    joined.append((turn, result))
                    changed.append(turn._replace(held_from=None, joined_at=now, records=0))
            shelf.put(changed, only=("held_from", "joined_at", "tried", "records"))
            report = self._file(shelf, [], [result for _, result in joined])
            self.storage.drop_erased_pieces(turn.key for turn, _ in joined)
            return report

    def _conversations_to_grade(
        self, due: Cutoffs
    ) -> Iterator[tuple[list[_HandedOut], Plan, list[Item]]]:
        with self.storage.reading() as shelf:
            examples = shelf.links([name := examples_link(self.plan)]).get(name)
        chains = Examples.decoded(examples).chains
        rules = replace(self.plan.rules, examples=chains, overdue=due.overdue, begun=due.begun)
        after = 0
        while True:
            with self.storage.reading() as shelf:
                page = _a_job_of(
                    shelf.due_conversations(self.storage.lane, due, after, _ITEMS_A_JOB)
                )
                if not page:
                    return
                looked, items = self._load(shelf, page, due)
            after = page[-1].position
            yield looked, replace(self.plan, rules=rules), items

    def _load(
        self, shelf: Shelf, page: list[Waiting], due: Cutoffs
    ) -> tuple[list[_HandedOut], list[Item]]:
        unjoined = shelf.pieces_held_from(self.storage.lane, (each.key for each in page))
        ready = [each for each in page if not _must_wait(each, unjoined.get(each.key), due)]
        stored = shelf.conversations(each.key for each in ready)
        bodies, shared = shelf.bodies(stored), shelf.shared_texts(stored.values())
        looked, items = [], list[Item]()
        for each in ready:
            key, row = each.key, stored[each.key]
            is_quiet = (
                each.quiet_from is not None and each.quiet_from <= due.quiet and key not in unjoined
            )
            looked.append(_HandedOut(each, row.version))
            items.append(ConversationToGrade(key, row.outline, bodies[key], shared[key], is_quiet))
        return looked, items

    def _save_graded(
        self, jobs: list[list[_HandedOut]], results: list[Result]
    ) -> TransactionReport:
        report, changes = TransactionReport(), Changes()
        looked = [each for job in jobs for each in job]
        with self.storage.writing() as shelf:
            versions = shelf.versions(each.waiting.key for each in looked)
            outlines, waiting, over = [], [], []
            for each, result in zip(looked, results, strict=True):
                key, placed = each.waiting.key, result.placed
                if placed is None or versions.get(key) != each.version:
                    continue  # it has had news since, or another process has graded it
                changes.placed[key] = placed
                report.graded += result.exchanges
                report.with_examples += placed.has_examples
                account_for_undecided(placed, report)
                outlines.append((key, each.version + 1, placed.outline))
                if still := _still_waiting(each.waiting, placed, bool(self.plan.of_conversations)):
                    waiting.append(still)
                else:
                    over.append(key)
            shelf.put_outlines(outlines)
            shelf.put(waiting)
            shelf.delete(Waiting, "key", over, self.storage.lane)
            shelf.note_news(self._for_the_live_lane(looked, changes))
            self.storage.save([], report, changes)
        return report

    def _for_the_live_lane(self, looked: list[_HandedOut], changes: Changes) -> list[Waiting]:
        """A backfill may have changed turns that other metrics than its own must grade again."""
        now = clock.now()
        return [
            each.waiting._replace(
                lane=self.plan.namespace, news_at=now, quiet_from=min(now, each.waiting.last_time)
            )
            for each in looked
            if (placed := changes.placed.get(each.waiting.key)) and placed.has_news_for_live_lane
        ]


def _with_all_texts(tag: Tag, results: list[Result]) -> tuple[Tag, list[Result]]:
    share_texts([turn for result in results for turn in result.turns])
    return tag, results


def _a_job_of(due: Sequence[Sized]) -> list[Sized]:
    size = 0
    for count, each in enumerate(due, start=1):
        if (size := size + each.size) >= _BYTES_A_JOB:
            return list(due[:count])
    return list(due)


def _must_wait(conversation: Waiting, unjoined: float | None, due: Cutoffs) -> bool:
    """Whether an earlier turn is likely to be whole soon, so that grading without it would be rash."""
    is_patient = conversation.news_at is not None and conversation.news_at > due.overdue
    return is_patient and unjoined is not None and due.recent < unjoined < conversation.last_time


def _still_waiting(before: Waiting, placed: PlacedTurns, concludes: bool) -> Waiting | None:
    quiet_from = before.quiet_from if concludes and placed.ends is None else None
    if not placed.waiting and quiet_from is None:
        return None
    arrivals, times, records = zip(*placed.waiting, strict=True) if placed.waiting else ((), (), ())
    return before._replace(
        news_at=None,
        quiet_from=quiet_from,
        pending_at=min(arrivals, default=None),
        pending_time=min(times, default=None),
        held_turns=len(placed.waiting),
        held_records=sum(records),
    )
