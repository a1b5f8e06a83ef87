"""The tokens and the time that each turn of a trace took, side calls and sub-agents included."""

from evaltap.formats.base import Record
from evaltap.formats.details import filled
from evaltap.formats.traces.call_purposes import is_about
from evaltap.formats.traces.spans import Span
from evaltap.formats.traces.tree import Run, Tree
from evaltap.formats.usage import total_usage


def spending_of(runs: list[Run], tree: Tree) -> list[Record]:
    """For each run, its `usage` and `latency_seconds`. Every model call counts towards one run."""
    owners = {call: at for at, run in enumerate(runs) for call in run.calls}
    made: list[list[Span]] = [[] for _ in runs]
    for call in tree.model_calls():
        made[owners[call] if call in owners else _nearest(call, runs, tree)].append(call)
    return [
        filled(
            usage=total_usage(map(tree.usage_of, calls)),
            latency_seconds=_seconds(run, calls, tree),
        )
        for run, calls in zip(runs, made, strict=True)
    ]


def _nearest(call: Span, runs: list[Run], tree: Tree) -> int:
    """The run that a side call served: by the tree, then by what it was shown, then by time."""
    above = set(tree.above(call))

    def nearness(at: int) -> tuple[int, bool, int]:
        run = runs[at]
        shared = max(len(above & {top, *tree.above(top)}) for top in run.tops)
        gap = max(run.tops[0].start - call.end, call.start - run.tops[-1].end)
        return shared, any(is_about(call, own) for own in run.calls), -gap

    return max(range(len(runs)), key=nearness)


def _seconds(run: Run, calls: list[Span], tree: Tree) -> float:
    """An agent's span at the root times the whole turn, whatever goes on after it."""
    is_timed = any(top.role != "model" and not tree.above(top) for top in run.tops)
    spans = run.tops + ([] if is_timed else [call for call in calls if call.start])
    return (max(span.end for span in spans) - min(span.start for span in spans)) / 1e9
