"""Which verdicts go on an exchange's row, and which earlier ones they replace.

A verdict stands unless it is an error, or the exchange is no longer what it was given for.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from evaltap_service.judges import judge_queue
from evaltap_service.judges.judge_queue import Priority
from evaltap_service.judges.screens.steering import Steering
from evaltap_service.record import faults
from evaltap_service.record.graded import GradedExchange, Sample
from evaltap_service.record.metric_versions import OUTCOME_PREFIX
from evaltap_service.record.rows import ExchangeRow, RowVerdict, unpacked_details
from evaltap_service.record.writer import ExchangeWriter
from evaltap_service.workers.tasks import PlacedTurns

Replaced = Mapping[int, RowVerdict]
"""By metric version, the verdicts that were removed to make way for new ones."""


@dataclass(frozen=True)
class Lane:
    """One pass over a source, live or a backfill, with a position and held turns of its own."""

    source: str
    name: str
    metric_ids: dict[str, int]
    conversation_metrics: frozenset[str]
    probability: float
    """The share of its traffic that the source delivers."""
    priority: Priority
    sample_size: int = 0
    """How many conversations of each day have their text kept."""
    reading: str = ""
    """A hash of the options by which records are read; empty if a function reads them."""

    @property
    def is_backfill(self) -> bool:
        return self.priority is Priority.BACKFILL


class Verdicts:
    """The verdicts of one transaction."""

    def __init__(self, rows: ExchangeWriter, lane: Lane) -> None:
        self._rows, self._lane = rows, lane
        self._samples: list[tuple[bytes, int, Sample, bool]] = []
        self._cancelled: set[bytes] = set()
        self._moved_on: list[tuple[bytes, int]] = []
        self._errors: dict[faults.Fault, list[bool]] = defaultdict(list)
        self.changed = 0

    def add(self, graded: Sequence[GradedExchange], placed: Mapping[bytes, PlacedTurns]) -> None:
        rows, lane = self._rows, self._lane
        for key, each in placed.items():
            for outdated in filter(None, map(rows.rows[key].get, each.withdrawn)):
                rows.withdraw(outdated)
                self._cancelled.add(outdated.key)
        rows.expect(graded)
        arrivals = [x for x in graded if x.guesses and self._meets_its_screens(x)]
        self._arrivals = {(x.key, x.is_conclusion) for x in arrivals}
        self._steering = Steering(rows.connection, lane.source, lane.metric_ids, arrivals)
        for x in graded:
            if (row := rows.row_for(x, lane.probability)) is None:
                continue
            if x.is_conclusion:
                self._conclude(x, row, placed[x.conversation].ends or [x.key])
            else:
                self._add_turn(x, row)

    def write(self) -> None:
        rows, lane = self._rows, self._lane
        judge_queue.cancel_all(rows.connection, self._cancelled)
        judge_queue.cancel(rows.connection, self._moved_on)
        rows.write()
        faults.add_faults(rows.connection, lane.source, self._errors)
        judge_queue.enqueue(
            rows.connection, lane.source, self._samples, lane.probability, lane.priority
        )

    def _meets_its_screens(self, x: GradedExchange) -> bool:
        """Only live traffic does, once: a screen may have learnt from any exchange that came before."""
        if self._lane.is_backfill:
            return False
        row = self._rows.rows[x.conversation].get(x.key)
        if not (row and x.is_conclusion):
            return row is None and (x.is_conclusion or not x.had_a_row)
        drawn_for = {*row.grading.verdicts, *(row.grading.screenings or ())}
        return drawn_for.isdisjoint(self._lane.metric_ids[g.ticket.metric] for g in x.guesses)

    def _add_turn(self, x: GradedExchange, row: ExchangeRow) -> None:
        lane, grading, is_new = self._lane, row.grading, row.number is None
        replaced = {} if is_new or row.details is None else self._make_way(x, row)
        if lane.probability > grading.probability or not (grading.swept or lane.is_backfill):
            grading.probability = max(grading.probability, lane.probability)
            grading.swept |= not lane.is_backfill
            self._rows.note_change(row)
        is_news = self._add(x, row, grading.final, replaced)
        grading.is_partial |= x.is_partial and is_news
        self.changed += is_news or not x.had_a_row

    def _make_way(self, x: GradedExchange, row: ExchangeRow) -> Replaced:
        """Remove the verdicts that were given on something other than what the exchange now is."""
        grading, names = row.grading, self._rows.metric_names
        ours = [self._lane.metric_ids[name] for name, *_ in x.verdicts]
        if grading.basis and grading.basis != x.basis:
            outdated = [id for id in grading.verdicts if not names[id].startswith(OUTCOME_PREFIX)]
            grading.is_partial = False
            self._cancelled.add(row.key)
        elif x.is_partial:
            return {}
        elif not grading.basis:  # what an older release saw is not known, and a check costs nothing
            outdated = [id for id in ours if id in grading.verdicts]
            if _has_joined_a_conversation(row, x):
                whole = self._lane.conversation_metrics
                outdated += [id for id in grading.verdicts if names[id] in whole]
        elif grading.is_partial:
            lanes = self._lane.metric_ids.values()
            outdated = [
                id for id, v in grading.verdicts.items() if v.outcome == "skip" and id in lanes
            ]
        else:
            return {}
        self._rows.describe(row, x)
        return {id: self._rows.remove_verdict(row, id) for id in outdated}

    def _conclude(self, x: GradedExchange, row: ExchangeRow, ends: Collection[bytes]) -> None:
        """A conversation's verdicts move to its last turn, unless that could not see the others."""
        rows, lane = self._rows, self._lane
        ids = [lane.metric_ids[name] for name in lane.conversation_metrics]
        replaced = {}
        for other in rows.rows[x.conversation].values():
            is_end = other.key in ends
            if is_end and (other is not row or x.is_partial):
                continue
            for id, verdict in list(other.grading.verdicts.items()):
                is_ours = rows.metric_names[id] in lane.conversation_metrics
                if is_ours and (verdict.outcome == "skip" or not (is_end or x.is_partial)):
                    replaced[id] = rows.remove_verdict(other, id)
            if not (is_end or x.is_partial):
                self._moved_on += ((other.key, id) for id in ids)
                rows.remove_screenings(other, ids)
        final = row.grading.final | rows.final_for(x.conversation)
        self._add(x, row, final, replaced)

    def _add(
        self, x: GradedExchange, row: ExchangeRow, final: Collection[int], replaced: Replaced
    ) -> bool:
        """Whether there was any news. `final` are the metric versions to leave alone."""
        lane, stored, is_news, keep_text = self._lane, row.grading.verdicts, False, False
        for name, outcome, score, reason in x.verdicts:
            id = lane.metric_ids[name]
            if outcome != "skip":
                self._errors["error", id].append(outcome == "error")
            if id in final:
                continue
            verdict = RowVerdict.of(outcome, score, lane.probability, True)
            if (old := stored.get(id)) and (old.outcome != "error" or outcome == "error"):
                verdict = old.also_drawn_as(verdict)
                if verdict == old and not self._has_other_version(row, id):
                    continue
            why = reason if verdict.outcome == outcome else None
            self._rows.set_verdict(row, x, id, verdict, why, before := replaced.get(id))
            is_news, keep_text = is_news or verdict != before, keep_text or outcome == "fail"

        samples = x.samples
        if x.guesses:
            is_arrival = (x.key, x.is_conclusion) in self._arrivals
            samples, is_worth_listing = self._steering.draws(x, row.grading, is_arrival=is_arrival)
            keep_text |= is_worth_listing
            if is_arrival:
                self._rows.note_change(row)
        for sample in samples:
            if (id := lane.metric_ids[sample.metric]) in final or not row.details:
                continue
            old, chance = stored.get(id), sample.probability * lane.probability
            answered = old is not None and old.outcome != "error"
            is_drawn = old is not None and answered and old.probability >= chance
            if is_drawn and not self._has_other_version(row, id):
                continue
            # One that has its answer queues too, so that it is thinned and weighted like the rest.
            self._samples.append((x.key, id, sample, answered))
            is_news = keep_text = True
        if keep_text and row.details:
            self._rows.kept.keep(x)
        return is_news

    def _has_other_version(self, row: ExchangeRow, metric_id: int) -> bool:
        """Then an edit may have been undone, and the inbox must be told this version's verdict."""
        names = self._rows.metric_names
        return any(id != metric_id and names[id] == names[metric_id] for id in row.grading.verdicts)


def _has_joined_a_conversation(row: ExchangeRow, x: GradedExchange) -> bool:
    """Whether the row was graded as a conversation of its own, which it has proved not to be."""
    if not (row.details and x.details):
        return False
    before, now = (unpacked_details(each).conversation_id for each in (row.details, x.details))
    return before != now
