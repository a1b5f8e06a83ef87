"""In a worker: turn a record, or the pieces of a turn, into turns that are ready to be filed."""

import math
import re

from evaltap import jsontext
from evaltap.formats.assembly import joined
from evaltap.formats.reader import Reader, Reading
from evaltap.formats.turns import Turn
from evaltap_service.conversations.logged_turn import LoggedTurn, Packer
from evaltap_service.record.keys import hash_of
from evaltap_service.sources.records import RawRecord
from evaltap_service.workers.tasks import PackedPiece, PiecesToJoin, Plan, Result, unpack_pieces

EXCERPT_CHARACTERS = 2000
_MOST_MENTIONS = 1000
_ID_KEYS = "id|session|conversation|thread"


class RecordReader:
    """For one task."""

    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._plan, self._reader, self._packer = plan, reader, Packer(plan.namespace)
        self.turns: list[Turn] = []
        """The turns of the latest result, before they were packed."""

    def read(self, record: RawRecord) -> Result:
        if record.problem:
            return self.rejected(record, record.problem)
        if record.filtered:
            return Result(passed_over="filtered", reason=record.filtered, place=record.place)
        reading = self._reader.read(record.data, record.place, record.time)
        log = record.log if self._plan.for_the_store else None
        result = self._result(reading, record.time.timestamp(), log)
        if result.passed_over or result.pieces:
            result.place = record.place
        if result.passed_over == "rejected":
            self._quote(record, result)
        return result

    def join(self, held: PiecesToJoin) -> Result:
        if not (pieces := unpack_pieces(held.bodies)):
            return Result(passed_over="filtered", reason="it has been erased")
        if (reading := joined(pieces, self._reader, overdue=held.is_overdue)) is None:
            return Result(is_waiting=True)
        result = self._result(reading, 0, None, hash_of(pieces[0].turn))
        result.place = f"turn {pieces[0].turn}"
        for turn in result.turns:
            turn.entry.pieces = len(pieces)
            if pieces[0].is_of_a_conversation:  # a later joining may lack the earlier turns
                turn.entry.origin = hash_of(turn.id, turn.entry.origin)
        if result.passed_over == "rejected":
            result.mentions = list({piece.conversation_id or piece.turn for piece in pieces})
        return result

    def rejected(self, item: RawRecord | PiecesToJoin, reason: str) -> Result:
        result = Result(passed_over="rejected", reason=reason)
        if isinstance(item, RawRecord):
            result.place = item.place
            self._quote(item, result)
        return result

    def _result(
        self, reading: Reading, delivered: float, log: tuple[str, str] | None, origin: int = 0
    ) -> Result:
        turns: list[LoggedTurn] = []
        result = Result(reading.format, turns)
        result.passed_over, result.reason = reading.passed_over, reading.reason
        result.dropped, result.ambiguous = reading.dropped or (), reading.ambiguous or ()
        self.turns, has_any_wanted = [], False
        try:
            if reading.pieces:
                result.pieces = list(map(PackedPiece.of, reading.pieces))
                result.size = sum([len(piece.body) for piece in result.pieces])
                result.newest = max([piece.time or math.inf for piece in result.pieces])
            for turn in reading.turns:
                time = turn.details["timestamp"].timestamp()
                result.newest = max(result.newest, time if turn.is_dated else math.inf)
                is_wanted = self._plan.graded.holds(time)
                has_any_wanted |= is_wanted
                # An undated turn may have been read before, at a time that is in the range.
                if is_wanted or self._plan.context.holds(time) or not turn.is_dated:
                    turns.append(logged := self._packer.packed(turn, delivered, log, origin))
                    logged.is_context = not is_wanted
                    self.turns.append(turn)
                    result.size += sum(map(len, logged.texts.values()))
        except ValueError as error:  # pydantic's refusal to write what is nested too deeply
            result.passed_over, result.reason = "rejected", f"it cannot be stored: {error}"
        if reading.turns and not (has_any_wanted or result.passed_over):
            result.passed_over, result.reason = "filtered", "it is outside the time range"
        return result

    def _quote(self, record: RawRecord, result: Result) -> None:
        if isinstance(record.data, bytes):
            text = record.data.decode(errors="backslashreplace")
        else:
            text = jsontext.encodable(jsontext.dumps(record.data))
        result.excerpt = text[:EXCERPT_CHARACTERS].replace("\0", "\\x00")
        if self._plan.for_the_store:
            result.mentions = ids_in(text, self._plan.options.fields)


def ids_in(text: str, fields: dict[str, str]) -> list[str]:
    """The values of keys that name an id, in JSON that may be broken or inside a string."""
    mapped = (fields[name].rpartition(".")[2] for name in fields.keys() & {"id", "conversation_id"})
    keys = "|".join((_ID_KEYS, *map(re.escape, mapped)))
    # The second form of a key is that of OTLP's attributes.
    separator = r"""\\*"\s*(?::|,\s*\\*"value\\*"\s*:\s*\{\s*\\*"\w+\\*"\s*:)\s*"""
    value = r"""(?:\\*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\/){1,200})\\*"|(-?\d+))"""
    found = re.findall(rf"(?i:{keys}){separator}{value}", text)
    spelt = list(dict.fromkeys(quoted or number for quoted, number in found))[:_MOST_MENTIONS]
    return [
        jsontext.loads(f'"{each}"') if "\\" in each and each.isprintable() else each
        for each in spelt
    ]
