"""Give every record exactly one outcome, and let nothing count twice."""

from collections import Counter

from evaltap.formats.assembly import Draft
from evaltap.formats.unfinished import UNFINISHED, turn_with_id
from evaltap.hashing import digest
from evaltap_service.model.accounts import PIECE_ID_BYTES, Accounted, Known, KnownTurn, TurnState
from evaltap_service.model.tasks import GradedExchange, PackedPiece, RecordResult

MAX_PIECES = 10_000
"""Of one turn: its spans, events or model calls."""


def account(results: list[RecordResult], known: Known) -> Accounted:
    accounted = Accounted(formats=Counter(r.format for r in results if r.format))
    for result in results:
        if result.dropped:
            accounted.dropped.update(result.dropped)
        if len(result.exchanges) == 1 and not (result.pieces or result.passed_over):  # most records
            fate = _admit_exchange(result.exchanges[0], known, accounted)
            accounted.outcomes[fate] += result.records
            continue
        fates = [_admit_exchange(exchange, known, accounted) for exchange in result.exchanges]
        held = [_admit_piece(piece, known, accounted) for piece in result.pieces]
        if "one too many" in held and not (fates or "held" in held):
            result.passed_over = "rejected"
            result.reason = f"its turn has more than the limit of {MAX_PIECES:,} pieces"
        if result.passed_over:
            accounted.passed_over.append(result)
            outcome = result.passed_over
        elif "used" in fates:
            outcome = "used"
        elif "held" in held and not fates:
            accounted.waiting_records[known.turn_key(result.pieces[held.index("held")].turn)] += (
                result.records
            )
            continue
        else:
            outcome = next(
                fate for fate in ("late", "expired", "duplicate") if fate in (fates or held)
            )
        accounted.outcomes[outcome] += result.records
    wanted = (result for result in results if result.passed_over != "filtered")
    accounted.were_rejected = [result.passed_over == "rejected" for result in wanted]
    return accounted


def stand_for_turn(result: RecordResult, released: Draft, records: int) -> None:
    """Make the result of a released turn carry the outcome of the records that were held for it."""
    result.records, result.place = records, f"turn {released.turn}"
    if released.format == UNFINISHED.name:
        for exchange in result.exchanges:
            exchange.turn = None  # this is not the model call that the turn was waiting for


def final_state(released: Draft) -> TurnState:
    return "timed out" if released.format == UNFINISHED.name else "closed"


def _admit_exchange(exchange: GradedExchange, known: Known, accounted: Accounted) -> str:
    if exchange.key in known.repeats:
        return "duplicate"
    if exchange.time < known.expired_before and exchange.key not in known.stored:
        return "expired"
    known.repeats.add(exchange.key)
    if known.turns and (started := known.turn_key(turn_with_id(exchange.id))) in known.turns:
        _close_start(started, known, accounted)
    if exchange.turn:
        key = known.turn_key(exchange.turn)
        turn = known.turns.setdefault(key, KnownTurn("closed"))
        graded_as_unfinished, turn.state = turn.state == "timed out", "closed"
        accounted.closed.add(key)
        accounted.pieces.pop(key, None)
        if graded_as_unfinished:
            return "late"
    accounted.fresh.append(exchange)
    return "used"


def _close_start(key: bytes, known: Known, accounted: Accounted) -> None:
    """An end record has the whole turn, so its start record need wait no longer."""
    if known.turns[key].state == "held":
        known.turns[key].state = "closed"
        accounted.closed.add(key)
        accounted.pieces.pop(key, None)


def _admit_piece(piece: PackedPiece, known: Known, accounted: Accounted) -> str:
    key, piece_id = known.turn_key(piece.turn), digest("piece", piece.id)[:PIECE_ID_BYTES]
    if key not in known.turns and piece.time is not None and piece.time < known.expired_before:
        return "expired"
    turn = known.turns.setdefault(key, KnownTurn("held"))
    if piece_id in turn.piece_ids:
        return "duplicate"
    if turn.state != "held":
        return "late"
    if len(turn.piece_ids) >= MAX_PIECES * PIECE_ID_BYTES:
        return "one too many"
    turn.piece_ids += piece_id
    accounted.pieces.setdefault(key, {})[piece_id] = piece
    return "held"
