"""The row that every exchange leaves in the store. It holds none of the exchange's text."""

from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from evaltap.exchange import Exchange, Usage
from evaltap.formats.trace_ids import TraceIds
from evaltap.verdict import OUTCOMES, Outcome
from evaltap_service.base.wording import iso
from evaltap_service.record.activity import Calls

MAX_LABEL_CHARACTERS = 200

Slices = tuple[tuple[str, str], ...]
"""The labels that rates are sliced by, with an exchange's values."""

Measured = tuple[float | None, ...]
"""An exchange's seconds of latency, its tokens in and out, and then any cached and cache-write ones."""
_USUAL_SCORES = {"pass": 1.0, "fail": 0.0, "skip": None, "error": None}


class Details(Struct, array_like=True, gc=False):
    id: str
    conversation_id: str | None
    place: str
    """Where its record lies in the source; empty for a turn that was logged in pieces."""
    labels: dict[str, str]
    latency_seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    trace_id: str | None = None
    span_id: str | None = None
    """The turn's root span."""


_UNMEASURED = (None, None, None, 0, 0)
"""The defaults of the fields between `labels` and `trace_id`."""


def details_of(x: Exchange, place: str = "", trace: TraceIds | None = None) -> bytes:
    """A packed `Details`, without the last fields where they are empty."""
    labels = {name: value[:MAX_LABEL_CHARACTERS] for name, value in x.labels.items()}
    fields: list[object] = [x.id, x.conversation_id, place, labels]
    if x.usage:
        fields += (
            x.latency_seconds,
            x.usage.input_tokens,
            x.usage.output_tokens,
            *_cache_use(x.usage),
        )
    elif x.latency_seconds is not None:
        fields.append(x.latency_seconds)
    if trace:
        fields += (*_UNMEASURED[len(fields) - 4 :], *trace)
    return msgspec.json.encode(fields)


def measured_in(x: Exchange) -> Measured | None:
    if not x.usage:
        return None if x.latency_seconds is None else (x.latency_seconds, None, None)
    read, written = x.usage.input_tokens, x.usage.output_tokens
    cache = map(float, _cache_use(x.usage))
    return x.latency_seconds, read and float(read), written and float(written), *cache


def _cache_use(usage: Usage) -> tuple[int, ...]:
    counts = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return counts if any(counts) else ()


class RowVerdict(Struct, array_like=True, frozen=True, cache_hash=True, gc=False):
    outcome: Outcome
    unusual_score: float | None = None
    """None for a plain 1 with a pass, or 0 with a failure."""
    probability: float = 1
    """The chance that the exchange had of getting this verdict. Its weight is the inverse."""
    base: bool = True
    """False if only oversampling picked it. Drift detection leaves those out."""

    @classmethod
    def of(
        cls, outcome: Outcome, score: float | None, probability: float, base: bool
    ) -> "RowVerdict":
        unusual = None if score == _USUAL_SCORES[outcome] else score
        if unusual is None and probability == 1 and base:
            return _PLAIN[outcome]
        # A whole number takes one byte, where a float takes nine.
        return cls(outcome, unusual, 1 if probability == 1 else probability, base)

    @property
    def score(self) -> float | None:
        return _USUAL_SCORES[self.outcome] if self.unusual_score is None else self.unusual_score

    @property
    def weight(self) -> float:
        return 1 if self.probability == 1 else 1 / self.probability

    def also_drawn_as(self, other: "RowVerdict") -> "RowVerdict":
        """Samples are nested, so an exchange that two draws picked had the better chance."""
        probability = max(self.probability, other.probability)
        return self.of(self.outcome, self.score, probability, self.base or other.base)


_PLAIN = {outcome: RowVerdict(outcome) for outcome in OUTCOMES}
_PLAIN_CODES = {verdict: code for code, verdict in enumerate(_PLAIN.values())}


class Screening(Struct, array_like=True, frozen=True, gc=False):
    """How a screen saw an exchange as it arrived, and the draw that followed."""

    generation: int
    is_suspect: bool
    suspects_chance: float
    """The chance of being judged that any suspect then had."""
    base_share: float
    """The share of the sample rate that was then spent on all exchanges alike."""
    worth: float
    """0 if it was not drawn, and 1 if it was; less for a suspect that oversampling favoured too."""


class Grading(Struct, array_like=True, omit_defaults=True, gc=False):
    """The part of a row that the sums are built from, and that may change."""

    slices: Slices = ()
    verdicts: dict[int, RowVerdict] = field(default_factory=dict)
    """By the id of the metric's version."""
    swept: bool = True
    """False while only a backfill has seen the exchange."""
    probability: float = 1
    """The share of its traffic that the source delivered."""
    final: frozenset[int] = frozenset()
    """Metric versions whose verdicts are only in the sums, so that they cannot be replaced."""
    basis: int = 0
    """A hash of all that it was graded on; 0 if that is not known."""
    calls: Calls | None = None
    """None if these and `measured` are only in the sums."""
    measured: Measured | None = None
    is_partial: bool = False
    """Some verdicts were given without all of its history."""
    is_withdrawn: bool = False
    """The turn proved to be no exchange. The row stays so that sinks can be told."""
    screenings: dict[int, Screening] | None = None
    """By the id of the judge's version."""

    @property
    def unjudged_suspicions(self) -> list[int]:
        """The judges' versions whose screens suspect it, but which have given it no verdict."""
        screenings = (self.screenings or {}).items()
        return [id for id, each in screenings if each.is_suspect and id not in self.verdicts]

    def pack(self) -> bytes:
        """Most verdicts are plain, and take one byte."""
        verdicts = {id: _PLAIN_CODES.get(each, each) for id, each in self.verdicts.items()}
        return _encode(replace(self, verdicts=verdicts))

    @classmethod
    def unpack(cls, packed: bytes) -> "Grading":
        stored = _decode(packed)
        grading = cls(*astuple(stored))
        grading.verdicts = {
            id: _PLAIN[OUTCOMES[v]] if isinstance(v, int) else v
            for id, v in stored.verdicts.items()
        }
        return grading


class _PackedGrading(Grading):
    verdicts: dict[int, int | RowVerdict] = field(default_factory=dict)  # type: ignore[assignment]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_PackedGrading).decode


class ExchangeRow(Struct, gc=False):
    key: bytes
    time: float
    conversation: bytes
    """The exchange's own key, if it is in no conversation."""
    details: bytes | None
    """None once the exchange has been erased."""
    grading: Grading
    id_hash: int | None = None
    """By which it is found from its id, until that is forgotten."""
    number: int | None = None
    """The row's place in the order of arrival; None until it is stored."""


unpacked_details = msgspec.json.Decoder(Details).decode


Line = dict[str, Any]


def about_exchange(details: bytes | None, time: float) -> Line:
    """The first columns. An erased exchange has no details."""
    known = unpacked_details(details) if details else None
    return {
        "exchange_id": known.id if known else None,
        "conversation_id": known.conversation_id if known else None,
        "timestamp": iso(time),
        "labels": known.labels if known else {},
    }
