"""The input and output files of OpenAI's and Anthropic's batch APIs, joined by `custom_id`."""

from collections.abc import Iterator

from evaltap import jsontext
from evaltap.formats import bodies
from evaltap.formats.base import Filtered, Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.details import filled, first, read_error
from evaltap.formats.model_calls import model_call, without_conversation
from evaltap.hashing import digest

_SENT, _ANSWERED = ("body", "params"), ("response", "result")


def _recognises(record: Record) -> bool:
    has_half = not record.keys().isdisjoint((*_SENT, *_ANSWERED))
    return (
        "custom_id" in record
        and has_half
        and record.keys().isdisjoint(("request", "messages", "prompt"))
    )


def _read(record: Record) -> Iterator[Piece]:
    id = digest("half of a batch's call", jsontext.dumps(record)).hex()
    yield Piece(str(record["custom_id"]), id, record)


def _assemble(pieces: list[Piece]) -> list[Transcript]:
    sent = [each.data for each in pieces if first(each.data, *_SENT)]
    answered = [each.data for each in pieces if not first(each.data, *_SENT)]
    if not sent:
        raise PassedOver("it is a batch's output; give the source the batch's input file too")
    if not answered:
        raise Filtered("it is a batch's input, whose output has not been read")
    if len(sent) > 1:
        raise PassedOver(
            f"{len(sent)} different requests have the `custom_id` {pieces[0].turn}, so their "
            "replies cannot be told apart; give each batch a source, or ids, of its own"
        )
    return [_call(jsontext.parsed(first(sent[0], *_SENT)), each) for each in answered]


def _call(request: Record, output: Record) -> Transcript:
    if "embed" in str(request.get("model")) or request.keys().isdisjoint(bodies.INPUT_KEYS):
        raise without_conversation(None)
    result = jsontext.parsed(output.get("result")) or {}
    failure = read_error(output.get("error"))
    if result.get("type") not in (None, "succeeded"):
        error = result.get("error") or {}
        failure = read_error(error.get("error") or error) or f"the request was {result['type']}"
    details = filled(id=output["custom_id"], error=failure)
    call = model_call(request, result.get("message") or output.get("response"), details)
    # Nothing runs a batch's tool calls, so no later record will.
    call.may_continue, call.ended = False, True
    return call


BATCH = Format(
    "batch", _recognises, _read, ("custom_id", *_SENT, *_ANSWERED, "error"), assemble=_assemble
)
