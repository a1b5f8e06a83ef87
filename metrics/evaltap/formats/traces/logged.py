"""A span as any tracing format has it. Those that are not OpenTelemetry's use OpenInference's keys."""

from dataclasses import dataclass, field
from typing import Any

from evaltap.formats.base import Record
from evaltap.formats.details import filled
from evaltap.formats.times import read_time
from evaltap.formats.usage import read_usage

KIND = "openinference.span.kind"
OMITTED = "evaltap.omitted"
"""Why a format that is known to leave content out has done so."""
FEEDBACK, RETURNED = "evaltap.feedback", "evaltap.returned"
"""For the fields of `Span` that have these names."""


@dataclass(slots=True)
class LoggedSpan:
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    attributes: Record
    events: list[tuple[str, Record]] = field(default_factory=list)
    failure: str | None = None
    """The status message, which may be empty, of a span that failed."""
    dropped_attributes: bool = False
    resource: Record = field(default_factory=dict)
    fragment: str = ""
    """Where a span is logged in several records, what tells this one from the others."""
    is_running: bool = False
    """A later record should bring its end."""
    with_whole_trace: bool = False
    """The span's record holds all the spans that the trace has."""


def nanoseconds(time: Any) -> int:
    moment = read_time(time)
    return round(moment.timestamp() * 1e6) * 1000 if moment else 0


def attributes_for(
    kind: str,
    input: Any = None,
    output: Any = None,
    *,
    conversation: Any = None,
    model: Any = None,
    usage: Any = None,
    feedback: float | None = None,
) -> Record:
    counts = read_usage(usage) or {}
    return filled(
        **{KIND: kind, "input.value": input, "output.value": output},
        **{"session.id": conversation, "llm.model_name": model, FEEDBACK: feedback},
        **{f"gen_ai.usage.{name}": count for name, count in counts.items()},
    )
