"""Which spans of a trace make up which turn, and which belong to a sub-agent."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

import msgspec

from evaltap.formats.base import Record
from evaltap.formats.parts import read_result
from evaltap.formats.traces.call_purposes import (
    answering_calls,
    calls_by_prompt,
    is_a_side_call,
    replies_of,
    takes_up_the_prompt,
)
from evaltap.formats.traces.spans import Span


@dataclass
class Run:
    """The spans of one turn, as far as the top agent's own doings go."""

    tops: list[Span]
    """The outermost agents, or else model calls."""
    workflow: Span | None
    calls: list[Span] = field(default_factory=list)
    tools: list[Span] = field(default_factory=list)


class Tree:
    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        self._by_id = {span.id: span for span in spans}
        self._children: dict[str, list[Span]] = defaultdict(list)
        for span in self.spans:
            self._children[span.parent if span.parent in self._by_id else ""].append(span)

    @property
    def is_closed(self) -> bool:
        """Parents end last, so once they are all here little else can be missing."""
        return all(not span.parent for span in self._children[""])

    @property
    def is_whole(self) -> bool:
        return any(span.with_whole_trace for span in self.spans)

    @property
    def has_content(self) -> bool:
        # A tool's error is recorded even with capture off.
        return any(span.inputs or span.outputs for span in self.spans if span.role != "tool")

    def runs(self) -> list[Run]:
        runs: list[Run] = []
        found = self._without_side_calls(self._below(""))
        if all(span.role == "tool" for span in found):
            found = [*self._outermost_workflow(), *found]
        parts = [self._run_of(top) for top in found if top.role != "tool"]
        taken = [tool for part in parts for tool in part.tools]
        loose_tools = [span for span in found if span.role == "tool" and span not in taken]
        # A gateway's span for the agent says nothing that the agent's own do not.
        parts = [part for part in parts if part.calls or part.tops[0].inputs] or parts
        for part in parts:
            # Some frameworks hang a sub-agent beside its caller: only the times give it away.
            others = (tool for other in parts if other is not part for tool in other.tools)
            if any(_within(part.tops[0], tool) for tool in others):
                continue
            if runs and _carries_on(runs[-1], part):
                runs[-1].tops += part.tops
                runs[-1].calls += part.calls
                runs[-1].tools += part.tools
            else:
                runs.append(part)
        if runs:
            for tool in loose_tools:
                started = [run for run in runs if run.tops[0].start <= tool.start]
                (started[-1] if started else runs[0]).tools.append(tool)
        for run in runs:
            run.tools.sort(key=lambda tool: tool.start)
            _drop_checks(run)
        return [turn for run in runs for turn in _turns_of(run)]

    def model_calls(self) -> list[Span]:
        """Every call that was made, once: those of guardrails and sub-agents too."""
        calls: list[Span] = []
        for span in self.spans:
            if (
                span.role == "model"
                and self._stands_for_a_call(span)
                and not (self._is_a_layer(span) or self._is_a_later_evaluation(span))
                and not any(_same_call(call, span) for call in calls)
            ):
                calls.append(span)
        return calls

    def above(self, span: Span) -> list[Span]:
        """The spans that hold it, the nearest first."""
        found: list[Span] = []
        while (parent := self._by_id.get(span.parent)) is not None and parent not in found:
            found.append(span := parent)
        return found

    def usage_of(self, call: Span) -> Record | None:
        inner = (child.usage for child in self._below(call.id) if child.role == "model")
        return call.usage or next(inner, None)

    def _stands_for_a_call(self, span: Span) -> bool:
        """A model's span with no content only wraps the ones under it, if it has any."""
        has_inner = any(child.role == "model" for child in self._below(span.id))
        return bool(span.inputs or span.outputs or not has_inner)

    def _is_a_layer(self, call: Span) -> bool:
        """A gateway and the client under it may each have a span for one call."""
        around = takewhile(
            lambda span: span.role not in ("agent", "tool", "guard"), self.above(call)
        )
        return any(span.role == "model" and self._stands_for_a_call(span) for span in around)

    def _is_a_later_evaluation(self, call: Span) -> bool:
        """A judge may add its spans to a trace that is long over."""
        above = self.above(call)
        return any(span.role == "guard" for span in above) and call.start > above[-1].end

    def _without_side_calls(self, tops: list[Span]) -> list[Span]:
        """Without the model calls, and the agents, that do nothing but a side task."""
        below = {top.id: self._below(top.id) if top.role == "agent" else [top] for top in tops}
        calls = [span for spans in below.values() for span in spans if span.role == "model"]
        if len(calls) < 2:
            return tops
        shown = replies_of(span for span in self._children[""] if span.role == "workflow")
        aside = {call.id for call in calls if is_a_side_call(call, calls, shown)}
        if len(aside) == len(calls):
            return tops
        return [
            top
            for top in tops
            if not (below[top.id] and aside.issuperset(span.id for span in below[top.id]))
        ]

    def _outermost_workflow(self) -> list[Span]:
        """The span that stands for the agent, in a trace that has no span of one or of a model call."""
        answered = (
            s for s in self.spans if s.role == "workflow" and s.inputs and (s.outputs or s.error)
        )
        return sorted(answered, key=lambda span: span.parent in self._by_id)[:1]

    def _below(self, parent: str) -> list[Span]:
        """The nearest agents, model calls and tools under a span, in order of their start."""
        found, todo = [], list(self._children[parent])
        while todo:
            span = todo.pop()
            if span.role in ("agent", "model", "tool"):
                found.append(span)
            elif span.role != "guard":  # what a guardrail's own model says is no reply
                todo += self._children[span.id]
        return sorted(found, key=lambda span: (span.start, span.end, span.id))

    def _run_of(self, top: Span) -> Run:
        run, above = Run([top], None), top
        while (parent := self._by_id.get(above.parent)) is not None:
            above = parent
            run.workflow = above if above.role == "workflow" else run.workflow
        self._gather(top, run, layered=False)
        return run

    def _gather(self, span: Span, run: Run, *, layered: bool) -> None:
        """`layered` is set under a model call that has been taken: the rest of it is a repeat."""
        below = self._below(span.id)
        if span.role == "model" and not layered:
            layered = self._stands_for_a_call(span)
            if layered and not any(_same_call(call, span) for call in run.calls):
                run.calls.append(span)
        for child in below:
            if child.role == "tool":
                run.tools.append(child)
            elif child.role == "model":
                self._gather(child, run, layered=layered)
            elif any(later.role == "model" and later.start >= child.end for later in below):
                run.tools.append(self._as_tool(child))
            else:  # it was handed the conversation, and what it says is the reply
                self._gather(child, run, layered=False)

    def _as_tool(self, agent: Span) -> Span:
        """A sub-agent that reports back to its caller."""
        calls = self._run_of(agent).calls
        asked = [m.content for span in (*calls[:1], agent) for m in span.inputs if m.role == "user"]
        said = [m.content for span in (*calls, agent) for m in span.outputs if m.content]
        result = read_result(said[-1] if said else None, None, None, agent.error)
        arguments = {"input": asked[-1]} if asked else {}
        return msgspec.structs.replace(agent, role="tool", arguments=arguments, outputs=[result])


def _within(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end and outer.start < outer.end


def _same_call(one: Span, other: Span) -> bool:
    """Two instrumentations may each record one call."""
    same_content = (one.call_id, one.outputs) == (other.call_id, other.outputs)
    return bool(one.call_id) and same_content and other.start < one.end


def _carries_on(run: Run, following: Run) -> bool:
    """Whether what follows in the same trace is still the same turn, rather than the next."""
    if not (run.calls and following.calls):
        return run.workflow is not None and run.workflow is following.workflow
    if _same_call(run.calls[-1], following.calls[0]):
        del following.calls[0]
        return True
    said, heard = run.calls[-1].outputs, following.calls[0].inputs
    is_next_stage = takes_up_the_prompt(following.calls[0], run.calls)
    if not said:  # a call that failed is tried again with the same input
        return is_next_stage or heard == run.calls[-1].inputs
    if said[-1].tool_calls:
        return True
    answered = any(m.role == "assistant" and m.content == said[-1].content for m in heard)
    asks_anew = answered and heard[-1].role == "user"
    in_one_workflow = run.workflow is not None and run.workflow is following.workflow
    return (in_one_workflow or is_next_stage) and not asks_anew


def _drop_checks(run: Run) -> None:
    """Leave out the calls that only do a side task, such as a check, where no span says so."""
    if len(run.calls) < 2:
        return
    run.calls = answering_calls(run.calls, _outermost(run))
    run.tops = [top for top in run.tops if top.role != "model" or top in run.calls] or run.calls


def _outermost(run: Run) -> list[Span]:
    return [span for span in (*run.tops, run.workflow) if span and span.role != "model"]


def _turns_of(run: Run) -> list[Run]:
    """A whole session may lie in one trace, with a call or more for each prompt."""
    if len(groups := calls_by_prompt(run.calls, _outermost(run))) < 2:
        return [run]
    turns = [Run(calls, None, calls) for calls in groups]
    for tool in run.tools:
        started = [turn for turn in turns if turn.calls[0].start <= tool.start]
        (started[-1] if started else turns[0]).tools.append(tool)
    return turns
