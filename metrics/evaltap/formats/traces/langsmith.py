"""LangSmith's runs: exported whole, or as the client sends them, first the start and then the end."""

from collections.abc import Iterator
from typing import Any

from evaltap.formats.base import Format, Record
from evaltap.formats.cells import structured
from evaltap.formats.details import first, read_error
from evaltap.formats.thumbs import thumb_among
from evaltap.formats.traces.logged import RETURNED, LoggedSpan, attributes_for, nanoseconds
from evaltap.formats.traces.transcripts import assemble, pieces_of


def _spans(run: Record) -> Iterator[LoggedSpan]:
    extra = structured(run.get("extra")) or {}
    metadata = extra.get("metadata") or {}
    scores = _object(run.get("feedback_stats"))
    children = structured(run.get("child_runs")) or ()
    attributes = attributes_for(
        run.get("run_type") or "unknown",
        _bare(structured(run.get("inputs")), "input"),
        outputs := _bare(structured(run.get("outputs")), "output"),
        # The run's own `session_id` is that of the project.
        conversation=first(metadata, "thread_id", "session_id", "conversation_id"),
        model=metadata.get("ls_model_name"),
        usage=_usage(run, outputs),
        feedback=thumb_among((name, _object(stats).get("avg")) for name, stats in scores.items()),
    )
    if not run.get("run_type"):  # a patch, which only ends the run
        attributes[RETURNED] = outputs
    start, end = nanoseconds(run.get("start_time")), nanoseconds(run.get("end_time"))
    yield LoggedSpan(
        str(run.get("trace_id") or run["id"]),
        str(run["id"]),
        str(run.get("parent_run_id") or ""),
        str(run.get("name") or ""),
        start or end,
        end or start,
        attributes | {"service.version": metadata.get("revision_id")},
        failure=(read_error(run.get("error")) or "").partition("Traceback")[0].strip() or None,
        fragment=" start" if not end else "" if run.get("run_type") else " end",
        is_running=not end,
        with_whole_trace=bool(children) and not run.get("parent_run_id"),
    )
    for child in children:
        yield from _spans(
            {"trace_id": run.get("trace_id") or run["id"], "parent_run_id": run["id"]} | child
        )


def _object(logged: Any) -> Record:
    return value if isinstance(value := structured(logged), dict) else {}


def _recognises(record: Record) -> bool:
    is_patch = "dotted_order" in record and "end_time" in record
    return "id" in record and (is_patch or ("run_type" in record and "start_time" in record))


def _bare(values: Any, key: str) -> Any:
    """LangSmith wraps whatever is not an object in one."""
    return values[key] if isinstance(values, dict) and values.keys() == {key} else values


def _usage(run: Record, outputs: Any) -> Any:
    if run.get("prompt_tokens") or not isinstance(outputs, dict):
        names = "prompt_tokens", "completion_tokens", "prompt_token_details"
        return {name: run.get(name) for name in names}
    return first(outputs, "usage_metadata", "usage") or (outputs.get("llm_output") or {}).get(
        "token_usage"
    )


LANGSMITH = Format(
    "langsmith",
    recognises=_recognises,
    read=lambda record: pieces_of(_spans(record)),
    columns=(
        *("run_type", "id", "trace_id", "parent_run_id", "name", "start_time", "end_time"),
        *("inputs", "outputs", "error", "extra", "prompt_tokens", "completion_tokens"),
    ),
    assemble=assemble,
)
