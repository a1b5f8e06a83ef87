"""Jaeger's JSON, as its page downloads it and its API gives it: spans with OpenTelemetry's keys."""

from collections.abc import Iterator
from typing import Any

from evaltap.formats.base import Format, Record
from evaltap.formats.traces.logged import LoggedSpan
from evaltap.formats.traces.transcripts import assemble, pieces_of


def _attributes(tags: Any) -> Record:
    return {tag["key"]: tag.get("value") for tag in tags or ()}


def _spans(trace: Record) -> Iterator[LoggedSpan]:
    for span in trace["spans"]:
        tags, start = _attributes(span.get("tags")), int(span["startTime"]) * 1000
        process = span.get("process") or (trace.get("processes") or {}).get(
            span.get("processID"), {}
        )
        parents = [r["spanID"] for r in span.get("references") or () if r["refType"] == "CHILD_OF"]
        logs = [_attributes(log.get("fields")) for log in span.get("logs") or ()]
        has_failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
        yield LoggedSpan(
            span["traceID"],
            span["spanID"],
            next(iter(parents), ""),
            span.get("operationName") or "",
            start,
            start + int(span.get("duration") or 0) * 1000,
            tags,
            events=[(str(log.pop("event", "")), log) for log in logs],
            failure=tags.get("otel.status_description", "") if has_failed else None,
            resource=_attributes(process.get("tags"))
            | {"service.name": process.get("serviceName")},
            with_whole_trace=True,
        )


JAEGER = Format(
    "jaeger",
    recognises=lambda record: "traceID" in record and isinstance(record.get("spans"), list),
    read=lambda record: pieces_of(_spans(record)),
    columns=("traceID", "spans", "processes"),
    assemble=assemble,
)
