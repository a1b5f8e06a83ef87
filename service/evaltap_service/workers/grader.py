"""In a worker: run the checks on exchanges, and make their rows."""

from collections.abc import Mapping

from evaltap import jsontext
from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.formats.trace_ids import TraceIds
from evaltap.grading import grade, rule_out
from evaltap.hashing import unit_hash
from evaltap.verdict import Verdict
from evaltap_service.conversations.due_turns import Selection
from evaltap_service.conversations.histories import Conversation, basis_of
from evaltap_service.conversations.logged_turn import LoggedTurn, decode_fields
from evaltap_service.conversations.outline import Entry, decode_outline
from evaltap_service.conversations.texts import texts_in
from evaltap_service.conversations.turn_tree import Node
from evaltap_service.record.activity import calls_of
from evaltap_service.record.gist import gist_of
from evaltap_service.record.graded import GradedExchange, Guess, Ticket
from evaltap_service.record.keys import chained, plain_key
from evaltap_service.record.rows import details_of, measured_in
from evaltap_service.workers.tasks import (
    ConversationToGrade,
    LateOutcome,
    PlacedTurns,
    Plan,
    Result,
)

ITEM, STEP = 0, 1
"""Places in the shared progress: the item in hand (-1 for none) and the step within it."""
MAX_SLICE_CHARACTERS = 64


def metric_at(plan: Plan, step: int) -> str | None:
    """Step 0 reads the item. Then each of its exchanges takes one step for each metric."""
    names = (*plan.run, *plan.sample)
    return names[(step - 1) % len(names)] if step else None


class Grader:
    """For one task. It reports each step, so that the supervisor knows which check has hung."""

    def __init__(
        self,
        plan: Plan,
        metrics: Mapping[str, Metric],
        progress: memoryview,
        fatal: dict[int, str],
        set_aside: dict[str, str],
    ) -> None:
        """`fatal` gives the steps that killed an earlier worker on this item, with the causes."""
        self._plan, self._progress, self._fatal = plan, progress, fatal
        self._set_aside = {name: Verdict.error(reason) for name, reason in set_aside.items()}
        self._metrics = [
            (name, metrics[name], name in plan.of_conversations, name in plan.sample)
            for name in (*plan.run, *plan.sample)
        ]
        self._item = self._step = 0

    def begin(self, item: int) -> None:
        self._item, self._step = item, 0
        self._progress[ITEM], self._progress[STEP] = item, 0

    def exchange(self, x: Exchange) -> GradedExchange:
        """For a plan that has no metrics `of_conversations`, as the caller has chosen the turn."""
        return self._graded(x, "", b"", b"", 0)

    def alone(self, turn: LoggedTurn, x: Exchange, trace: TraceIds | None) -> list[GradedExchange]:
        """As `conversation` would grade it, if the turn should prove to be all that there is."""
        entry = turn.entry
        basis = basis_of(chained(entry.before, entry.text), entry)
        about = x, turn.place, entry.key, turn.conversation, basis, trace
        if not self._plan.of_conversations:
            return [self._graded(*about)]
        return [self._graded(*about), self._graded(*about, is_conclusion=True)]

    def conversation(self, task: ConversationToGrade) -> Result:
        self._progress[ITEM] = -1  # placing its turns is no check, and has no time limit
        outline = decode_outline(task.outline)
        outline.examples = self._plan.rules.examples.intersection(outline.told)
        conversation = Conversation(task.key, outline, texts_in(task.bodies) | task.shared)
        selection = Selection(conversation, self._plan.rules)
        exchanges = self._turns(conversation, selection)
        placed = PlacedTurns(b"", all(map(conversation.has_text, selection.turns)))

        is_over = (task.is_quiet and not selection.waiting) or not outline.is_named
        if self._plan.of_conversations and is_over and not outline.is_erased:
            ends = selection.ends()
            placed.ends = [outline.graded[node.key].row or node.key for node in ends]
            for node, key in zip(ends, placed.ends, strict=True):
                if selection.is_in_range(node) and conversation.has_text(node):
                    exchanges.append(self._conclusion(conversation, node, key))
        if self._plan.rules.within is None:
            placed.outcomes = [
                LateOutcome(outcome, records, reason, _place_of(conversation, entry))
                for entry, records, outcome, reason in selection.count_records()
            ]
        placed.outline, placed.withdrawn = outline.encoded(), selection.withdrawn
        placed.waiting = [
            (each.arrived_at, each.time, each.uncounted) for each in selection.waiting
        ]
        placed.has_news_for_live_lane = selection.has_news_for_live_lane
        placed.has_examples = selection.examples > 0
        return Result(exchanges=exchanges, placed=placed)

    def _turns(self, conversation: Conversation, selection: Selection) -> list[GradedExchange]:
        exchanges = []
        rows = conversation.outline.graded
        for node in selection.to_grade():
            place, x = conversation.placed_exchange(node)
            basis, row = conversation.basis(node), rows.get(node.key)
            if selection.note_graded(node, basis, bool(x.history_omitted)):
                key = (row and row.row) or node.key
                about = x, place, key, conversation.key, basis, conversation.trace_of(node)
                exchanges.append(graded := self._graded(*about))
                graded.had_a_row = row is not None
                if node.entry and not node.entry.fields:
                    graded.details = b""  # a history told it, and its row knows better
        return exchanges

    def _conclusion(self, conversation: Conversation, node: Node, key: bytes) -> GradedExchange:
        x, basis = conversation.whole(node), conversation.basis(node)
        trace = conversation.trace_of(node)
        graded = self._graded(x, "", key, conversation.key, basis, trace, is_conclusion=True)
        graded.had_a_row, graded.details = True, graded.details and details_of(x, "", trace)
        return graded

    def _graded(
        self,
        x: Exchange,
        place: str,
        key: bytes,
        conversation: bytes,
        basis: int,
        trace: TraceIds | None = None,
        *,
        is_conclusion: bool = False,
    ) -> GradedExchange:
        plan, progress = self._plan, self._progress
        graded = GradedExchange(
            key, conversation, x.id, x.timestamp.timestamp() if x.timestamp else 0, []
        )
        graded.is_conclusion, graded.omitted, failed = is_conclusion, x.omitted, False
        progress[ITEM] = self._item
        for name, metric, is_of_conversations, is_sampled in self._metrics:
            progress[STEP] = self._step = self._step + 1
            if is_of_conversations != is_conclusion:
                continue
            verdict: Verdict | None
            if self._fatal and self._step in self._fatal:
                verdict = Verdict.error(f"it {self._fatal[self._step]}")
            elif self._set_aside and name in self._set_aside:
                verdict = self._set_aside[name]
            else:
                verdict = rule_out(metric, x) if is_sampled else grade(metric, x)
            if verdict is not None:
                outcome = verdict.outcome
                graded.verdicts.append((name, outcome, verdict.score, verdict.reason))
                failed = failed or outcome == "fail"
            else:
                self._enter_the_draw(graded, x, _ticket(name, x, key, plan, failed))

        if gap := x.history_omitted:
            graded.is_partial = True
            if any(reason == gap for *_, reason in graded.verdicts):
                graded.omitted, graded.lacks_history = gap, True
        if plan.with_details or plan.for_the_store:
            graded.details = details_of(x, place, trace)
        if plan.for_the_store:
            graded.basis = basis
            self._add_the_rest_of_its_row(graded, x, failed)
        return graded

    def _enter_the_draw(self, graded: GradedExchange, x: Exchange, ticket: Ticket) -> None:
        if sample := ticket.sample(ticket.rate):
            graded.samples = [*graded.samples, sample]
        if screen := self._plan.screens.get(ticket.metric):
            # numpy is slow to load, and most projects have no screen.
            from evaltap_service.workers.screen_features import features_of, score_of

            failed = [name for name, outcome, *_ in graded.verdicts if outcome == "fail"]
            score = score_of(screen, features_of(x, failed))
            guess = Guess(ticket, screen.generation, score, score >= screen.threshold)
            graded.guesses = [*graded.guesses, guess]

    def _add_the_rest_of_its_row(self, graded: GradedExchange, x: Exchange, failed: bool) -> None:
        if labels := x.labels:
            graded.slices = tuple(
                [
                    (name, jsontext.storable(labels[name][:MAX_SLICE_CHARACTERS]))
                    for name in self._plan.slice_by
                    if labels.get(name)
                ]
            )
        if x.tool_calls:
            graded.calls = calls_of(x)
        graded.measured = measured_in(x)
        if failed or graded.samples or (graded.guesses and _has_a_suspect(graded)):
            graded.gist = gist_of(x)


def _place_of(conversation: Conversation, entry: Entry) -> str:
    if (fields := conversation.texts.get(entry.fields)) is None:
        return ""
    place, details = decode_fields(fields)
    return place or f"exchange {details['id']}"


def _has_a_suspect(graded: GradedExchange) -> bool:
    return any(guess.is_suspect for guess in graded.guesses)


def _ticket(metric: str, x: Exchange, key: bytes, plan: Plan, failed_a_check: bool) -> Ticket:
    # Many exchanges may have one id, but only one of them has the id's plain key.
    name = x.id if key in (b"", plain_key(plan.namespace, x.id)) else key.hex()
    flagged = failed_a_check or x.error or (x.feedback or 0) < 0
    factors = [plan.oversample_flagged if flagged else 1]
    factors += (by.get(x.labels.get(name, ""), 1) for name, by in plan.oversample_labels.items())
    return Ticket(metric, unit_hash("judge sample", name), plan.sample[metric], max(factors))
