"""MLflow's traces, from `Trace.to_json` in versions 2 and 3, or as rows of `search_traces`."""

from collections.abc import Iterator
from typing import Any

from evaltap.formats.base import Format, PassedOver, Record
from evaltap.formats.cells import structured
from evaltap.formats.details import filled, first
from evaltap.formats.thumbs import thumb_among
from evaltap.formats.traces.logged import FEEDBACK, LoggedSpan
from evaltap.formats.traces.payloads import decoded
from evaltap.formats.traces.transcripts import assemble, pieces_of
from evaltap.messages import as_text


def _recognises(record: Record) -> bool:
    return ("info" in record or "spans" in record) and bool(_trace_in(record)[1])


def _trace_in(record: Record) -> tuple[Record, list[Record]]:
    """The trace's info and its spans, from a trace or from a row of `search_traces`."""
    if isinstance(data := structured(record.get("data")), dict) and "info" in record:
        return structured(record["info"]), data.get("spans") or []
    spans = structured(record.get("spans"))
    is_row = isinstance(spans, list) and spans and "mlflow." in as_text(spans[0])
    return record, list(map(structured, spans)) if is_row else []


def _peoples_scores(info: Record) -> Iterator[tuple[Any, Any]]:
    for each in map(structured, structured(info.get("assessments")) or ()):
        is_human = (each.get("source") or {}).get("source_type") == "HUMAN"
        if is_human and each.get("valid") is not False and each.get("feedback"):
            yield first(each, "assessment_name", "name"), each["feedback"].get("value")


def _attributes(span: Record) -> Record:
    attributes: Record = span["attributes"]
    if attributes and not isinstance(decoded(attributes.get("mlflow.spanType")), str):
        raise PassedOver(f"the span `{span.get('name')}` has no `mlflow.spanType`")
    return attributes


def _spans(record: Record) -> Iterator[LoggedSpan]:
    info, spans = _trace_in(record)
    metadata = structured(first(info, "trace_metadata", "request_metadata")) or {}
    thumb = thumb_among(_peoples_scores(info))
    session = filled(**{"session.id": metadata.get("mlflow.trace.session"), FEEDBACK: thumb})
    for span in spans:
        status = span.get("status") or {"code": span.get("status_code")}
        message = status.get("message") or span.get("status_message") or ""
        yield LoggedSpan(
            str(first(info, "trace_id", "request_id") or ""),
            str((span.get("context") or span).get("span_id") or ""),
            str(first(span, "parent_span_id", "parent_id") or ""),
            span.get("name") or "",
            int(first(span, "start_time_unix_nano", "start_time") or 0),
            int(first(span, "end_time_unix_nano", "end_time") or 0),
            session | _attributes(span),
            [(e.get("name", ""), e.get("attributes") or {}) for e in span.get("events") or ()],
            message if str(status.get("code")).endswith("ERROR") else None,
            with_whole_trace=True,
        )


MLFLOW = Format(
    "mlflow",
    _recognises,
    read=lambda record: pieces_of(_spans(record)),
    columns=("info", "data", "spans", "trace_id", "request_id", "trace_metadata", "assessments"),
    assemble=assemble,
)
