"""Langfuse: a trace with its observations, as downloaded or from the API, or a row of an export."""

from collections.abc import Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats.amounts import read_amount
from evaltap.formats.base import Format, Record
from evaltap.formats.details import filled, first
from evaltap.formats.thumbs import thumb_among
from evaltap.formats.traces.conventions import langfuse_kind
from evaltap.formats.traces.logged import LoggedSpan, attributes_for, nanoseconds
from evaltap.formats.traces.root_spans import stand_in_for
from evaltap.formats.traces.transcripts import assemble, pieces_of

OUR_SCORES = "evaltap-"
"""Starts the id of a score that is one of our verdicts, and so no person's rating."""


def _respelt(record: Record) -> Record:
    """The API has `traceId`, an export `trace_id`, and either may have been through a CSV file."""
    return {key.lower().replace("_", ""): value for key, value in record.items()}


def _is_trace(row: Record) -> bool:
    return row.keys() >= {"id", "projectid", "timestamp", "input", "output"}


def _recognises(record: Record) -> bool:
    if "observations" in record:
        return "trace" in record or "id" in record
    if "input" not in record:
        return False
    row = _respelt(record)
    return _is_trace(row) or row.keys() >= {"traceid", "type", "starttime"}


def _spans(record: Record) -> Iterator[LoggedSpan]:
    row = _respelt(jsontext.parsed(record.get("trace")) or record)
    if "observations" not in record and not _is_trace(row):
        yield _observation(row)
        return
    listed = jsontext.parsed(record.get("observations") or row.get("observations")) or ()
    inner = [_observation(_respelt(each)) for each in listed if isinstance(each, dict)]
    start, seconds = nanoseconds(row.get("timestamp")), read_amount("latency", row.get("latency"))
    trace, end = str(row["id"]), start + round((seconds or 0) * 1e9)
    for span in inner:
        span.parent = span.parent or stand_in_for(trace)
    attributes = _attributes("chain", row)
    whole = "observations" in record
    yield LoggedSpan(
        trace, stand_in_for(trace), "", "", start, end, attributes, with_whole_trace=whole
    )
    yield from inner


def _observation(row: Record) -> LoggedSpan:
    start = nanoseconds(row.get("starttime"))
    return LoggedSpan(
        str(row.get("traceid") or ""),
        str(row.get("id") or ""),
        str(row.get("parentobservationid") or "").removeprefix(f"t-{row.get('traceid')}"),
        str(row.get("name") or ""),
        start,
        nanoseconds(row.get("endtime")) or start,
        _attributes(langfuse_kind(row.get("type")), row),
        failure=row.get("statusmessage") or "" if row.get("level") == "ERROR" else None,
    )


def _attributes(kind: str, row: Record) -> dict[str, Any]:
    found = attributes_for(
        kind,
        row.get("input"),
        row.get("output"),
        conversation=row.get("sessionid"),
        model=first(row, "model", "providedmodelname"),
        usage=first(row, "usagedetails", "usage"),
        feedback=thumb_among(_peoples_scores(row)),
    )
    labels = {
        "service.version": row.get("release"),
        "deployment.environment": row.get("environment"),
    }
    return found | filled(**labels, **{"gen_ai.agent.version": row.get("version")})


def _peoples_scores(row: Record) -> Iterator[tuple[Any, Any]]:
    """A text score has the `value` 0, which is no rating. The source `EVAL` is a judge."""
    listed = jsontext.parsed(row.get("scores"))
    for score in (
        _respelt(s) for s in (listed if isinstance(listed, list) else ()) if isinstance(s, dict)
    ):
        kind = score.get("datatype") or "NUMERIC"
        is_graded = score.get("source") == "EVAL" or str(score.get("id")).startswith(OUR_SCORES)
        if not is_graded and kind in ("BOOLEAN", "NUMERIC", "CATEGORICAL"):
            yield score.get("name"), score.get("stringvalue" if kind == "CATEGORICAL" else "value")


LANGFUSE = Format(
    "langfuse",
    _recognises,
    read=lambda record: pieces_of(_spans(record)),
    columns=(
        *(
            "parent_observation_id",
            "trace_id",
            "project_id",
            "session_id",
            "start_time",
            "end_time",
        ),
        *("parentObservationId", "traceId", "projectId", "sessionId", "startTime", "endTime"),
        *("id", "type", "name", "timestamp", "input", "output", "level", "status_message"),
        *("model", "provided_model_name", "usage_details", "release", "version", "environment"),
    ),
    assemble=assemble,
)
