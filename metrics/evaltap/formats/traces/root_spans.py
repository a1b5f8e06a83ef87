"""The span that stands for each turn of a trace, on which its verdicts are shown."""

from collections import Counter

from evaltap.formats.details import filled
from evaltap.formats.traces.spans import Span
from evaltap.formats.traces.tree import Run


def stand_in_for(trace: str) -> str:
    """The id of a span that a reader makes of a trace's own record. No tracing tool knows it."""
    return f"trace {trace}"


def trace_ids_of(trace: str, runs: list[Run], spans: list[Span]) -> list[dict[str, str]]:
    """For each run, the trace and the outermost span that holds it and no other run."""
    if any(span.is_fragment and span.id == trace for span in spans):
        return [{} for _ in runs]  # a log record outside any trace, named by its own hash
    by_id = {span.id: span for span in spans}
    paths = [_ids_up_from(run.tops[0], by_id) for run in runs]
    runs_under = Counter(id for path in paths for id in path)
    own = (
        [id for id in path if runs_under[id] == 1 and id != stand_in_for(trace)] for path in paths
    )
    return [filled(trace_id=trace, span_id=ids and ids[-1]) for ids in own]


def _ids_up_from(span: Span, by_id: dict[str, Span]) -> list[str]:
    ids = [span.id]
    while span.parent in by_id and span.parent not in ids:
        span = by_id[span.parent]
        ids.append(span.id)
    return ids
