"""Find the options that read a log. Each is tried on the sample, and kept only if it does well."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evaltap.errors import EvaltapError
from evaltap.exchange import Exchange
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.guessing import COULD_EACH_BE, Fields, rivals_in, text_fields
from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from evaltap.formats.turns import NEVER_FINISHED
from evaltap_service.app.onboarding import labels
from evaltap_service.app.onboarding.ratings import numbering_of, rating_column
from evaltap_service.ingest.preview import Preview
from evaltap_service.project import Project
from evaltap_service.sources.base import BATCH_RECORDS
from evaltap_service.sources.records import Batch, RawRecord
from evaltap_service.workers.tasks import Result

_RECORDS_GUESSED_FROM = 20
_RECORDS_COMPARED = 200


_HANDS_OVER = re.compile(r"(?i)transfer_?to|hand_?(off|over)|escalat|hang_?up|^end_")


# Each is tied to the start, since a result that works may well tell of an error further on.
_ERROR_SHAPES = (
    r"^\s*(error|exception|traceback)\b",
    r"^\s*(failed|failure)(:| to\b)",
    r'^\s*\{\s*"error":\s*(true|"[^"]|\{\s*")',
    r'^\s*\{\s*"status":\s*"error"',
    r'^\s*\{\s*"(ok|success)":\s*false',
)


@dataclass
class Trial:
    """What the sample becomes under some options."""

    records: list[RawRecord]
    preview: Preview
    exchanges: list[Exchange]

    @property
    def options(self) -> ReadOptions:
        return self.preview.options

    @property
    def objects(self) -> list[Record]:
        return _objects(self.records)

    @property
    def gradable(self) -> list[Exchange]:
        return [x for x in self.exchanges if not x.omitted]

    @property
    def rejected(self) -> list[Result]:
        return [each for each in self.preview.passed_over if each.passed_over == "rejected"]

    def again(self, **changes: Any) -> "Trial":
        options = ReadOptions(**dict(self.options) | changes)
        return _run(self.preview.project, options, self.records)

    def or_better(self, **changes: Any) -> "Trial":
        """With the changes, unless they lose a turn or bring a value that cannot be read."""
        other = self.again(**changes)
        drops_more = other.preview.dropped.total() > self.preview.dropped.total()
        return self if drops_more or other._whole_turns() < self._whole_turns() else other

    def _whole_turns(self) -> int:
        return len({(x.prompt, x.reply) for x in self.gradable if x.error != NEVER_FINISHED})


def best_trial(project: Project, records: list[RawRecord]) -> Trial:
    """Raises if no options give an exchange that can be graded."""
    trial = _run(project, ReadOptions(fields=_text_fields(records)), records)
    for ours, path in trial.preview.further_fields().items():
        trial = trial.or_better(fields=trial.options.fields | {ours: path})
    if not trial.gradable:
        raise EvaltapError(_why_nothing(trial))
    fields = trial.options.fields
    if trial.preview.is_plain and (
        more := labels.further_details(_objects(records), fields, trial.exchanges)
    ):
        trial = trial.or_better(fields=fields | more)
    ratings = rating_column(trial.objects, trial.exchanges, trial.options.fields)
    if ratings and not ratings.has_id and (numbering := numbering_of(trial.objects)):
        trial = trial.or_better(fields=trial.options.fields | {"id": numbering})
    if tools := final_tools(trial.gradable):
        trial = trial.or_better(final_tools=tools)
    if pattern := tool_error_pattern(trial.gradable):
        trial = trial.or_better(tool_error_pattern=pattern)
    return trial


def reads_any(options: ReadOptions, records: list[RawRecord]) -> bool:
    return _count_read(options, records[:_RECORDS_COMPARED]) > 0


def _run(project: Project, options: ReadOptions, records: list[RawRecord]) -> Trial:
    preview, starts = Preview(project, options), range(0, len(records), BATCH_RECORDS)
    batches = (Batch(records[start : start + BATCH_RECORDS]) for start in starts)
    return Trial(records, preview, list(preview.exchanges(batches, 0, None)))


def _text_fields(records: list[RawRecord]) -> Fields:
    """The mapping under which most records are read; none if that does as well."""
    some = records[:: len(records) // _RECORDS_COMPARED + 1]
    plain, guesses = Reader(ReadOptions()), [Fields()]
    unread = [raw for raw in some if not _count_read(plain.options, [raw])]
    objects = _objects(unread)
    # Two fields that agree in one record may still differ in the next.
    contested = {path for each in objects for paths in rivals_in(each).values() for path in paths}
    for record in objects[:_RECORDS_GUESSED_FROM]:
        guess = text_fields(record, plain.trial_of(record))
        if guess and guess not in guesses and contested.isdisjoint(guess.values()):
            guesses.append(guess)
    # Of two that read as many, the longer has found the tool calls too.
    return max(guesses, key=lambda g: (_count_read(ReadOptions(fields=g), some), not g, len(g)))


def _count_read(options: ReadOptions, records: list[RawRecord]) -> int:
    reader = Reader(options)
    sound = (raw for raw in records if not (raw.problem or raw.filtered))
    return sum(reader.read(r.data, r.place, r.time).passed_over != "rejected" for r in sound)


def _objects(records: list[RawRecord]) -> list[Record]:
    reader, found = Reader(ReadOptions()), []
    for raw in records:
        with suppress(PassedOver, ValueError):
            found.append(reader.decoded(raw.data))
    return found


def _why_nothing(trial: Trial) -> str:
    if trial.exchanges:
        return f"metrics would skip every exchange: {trial.exchanges[0].omitted}"
    undecided = [each for each in trial.rejected if COULD_EACH_BE in each.reason]
    first = next(iter(undecided or trial.rejected or trial.preview.passed_over), None)
    if first is not None:
        return f"no exchange was found. {first.place}: {first.reason}"
    return "no exchange was found" if trial.records else "it holds no record"


def final_tools(exchanges: list[Exchange]) -> list[str]:
    """The tools after which a reply hardly ever comes. One or two such turns may just have crashed."""
    turns = Counter(name for x in exchanges for name in {call.name for call in x.tool_calls})
    ended = Counter(
        x.tool_calls[-1].name
        for x in exchanges
        if x.tool_calls and x.error == NEVER_FINISHED and not x.reply
    )
    return sorted(
        name
        for name, count in ended.items()
        if count >= 0.9 * turns[name] and (count >= 3 or _HANDS_OVER.search(name))
    )


def tool_error_pattern(exchanges: list[Exchange]) -> str | None:
    """For the results that read like errors, and that the log does not mark as such."""
    results = {call.text for x in exchanges for call in x.tool_calls if not call.error}
    seen = [s for s in _ERROR_SHAPES if any(map(re.compile(s, re.IGNORECASE).match, results))]
    return "(?i)" + "|".join(seen) if seen else None
