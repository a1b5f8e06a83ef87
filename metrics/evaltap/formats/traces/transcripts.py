"""Spans are held by trace, and each run of the top agent becomes a transcript."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from evaltap.formats.base import Filtered, PassedOver, Piece, Transcript
from evaltap.formats.details import filled
from evaltap.formats.traces.contents import CAPTURE_SETTING
from evaltap.formats.traces.logged import LoggedSpan
from evaltap.formats.traces.root_spans import trace_ids_of
from evaltap.formats.traces.spans import Span, merged, read_span
from evaltap.formats.traces.spending import spending_of
from evaltap.formats.traces.tree import Run, Tree
from evaltap.messages import (
    Message,
    ToolRequest,
    messages_for,
    tool_calls_in,
    tool_request,
    tool_result,
)

_NO_CONTENT = (
    f"content capture is off, so the spans hold no text: set {CAPTURE_SETTING} in the agent's "
    "environment (for ADK's older spans, ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true)"
)


def _time(nanoseconds: int) -> datetime | None:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC) if nanoseconds else None


def pieces_of(logged_spans: Iterable[LoggedSpan]) -> Iterator[Piece]:
    spans = [(logged, read_span(logged)) for logged in logged_spans]
    if not all(logged.trace and logged.id for logged, _ in spans):
        raise PassedOver("a span in it has no trace id or span id")
    # A record shares the outcome of its first trace, so that should be one that is graded.
    for logged, span in sorted(spans, key=lambda item: item[1].role in ("other", "guard")):
        data, time = msgspec.to_builtins(span), _time(span.start)
        yield Piece(logged.trace, span.id + logged.fragment, data, time, span.conversation)


def assemble(pieces: list[Piece]) -> list[Transcript]:
    tree = Tree(merged(msgspec.convert(piece.data, Span) for piece in pieces))
    if not (runs := tree.runs()):
        if omitted := next((span.omitted for span in tree.spans if span.omitted), None):
            raise PassedOver(omitted)
        raise Filtered("the trace has no span of an agent or a model call")
    transcripts = [_transcript(run, tree) for run in runs]
    for each, spending in zip(transcripts, spending_of(runs, tree), strict=True):
        each.details |= spending
    if named := next((piece.conversation_id for piece in pieces if piece.conversation_id), None):
        for transcript in transcripts:  # an envelope may name it where no span does
            transcript.details.setdefault("conversation_id", named)
    for each, ids in zip(transcripts, trace_ids_of(pieces[0].turn, runs, tree.spans), strict=True):
        each.details |= ids
    # A thumb is given to a trace, and so at the end of its last turn.
    transcripts[-1].details |= filled(
        feedback=next((s.feedback for s in tree.spans if s.feedback), None)
    )
    return transcripts


def _transcript(run: Run, tree: Tree) -> Transcript:
    first, last = run.tops[0], run.tops[-1]
    agents = [span for span in (*run.tops, run.workflow) if span and span.role != "model"]
    opening = _opening(run, agents)
    steps = _with_reply(_steps(run), run, agents)
    # A trace that is one model call, as where only the client is instrumented, is part of a turn.
    is_bare_call = first.role == "model" and len(tree.spans) == 1 and not first.parent
    all_here = is_bare_call or tree.is_whole or _has_every_call(run, opening + steps)
    steps = _with_retold_calls(opening, steps, [*run.calls[-1:], *agents])
    replied = bool(steps) and _is_reply(steps[-1])
    # A failure that the agent recovered from is not the turn's.
    failing = [last, *run.calls[-1:], *([] if replied else agents)]
    used = [*(run.calls or agents), *run.tools, *(s for s in tree.spans if s.role == "other")]
    omitted = next((span.omitted for span in used if span.omitted), None)
    conversation = next(
        (s.conversation for s in (first, *run.calls, *tree.spans) if s.conversation), None
    )
    error = next((span.error for span in failing if span.error), None)
    has_prompt = any(message.role == "user" for message in opening)
    details = filled(
        conversation_id=conversation,
        timestamp=_time(first.start),
        labels={k: v for span in (*run.calls, first) for k, v in span.labels.items()},
        error=error,
        omitted=omitted or (None if has_prompt or tree.has_content else _NO_CONTENT),
    )
    if error and not has_prompt and (tree.has_content or run.calls):
        opening.append(Message("user", ""))  # ADK logs a request only once it has been answered
    goes_on = is_bare_call and any(message.tool_calls for message in _turn_in(opening + steps))
    return Transcript(
        opening + steps,
        details,
        whole=tree.is_closed and all_here and not any(span.is_running for span in tree.spans),
        may_continue=goes_on,
    )


def _opening(run: Run, agents: list[Span]) -> list[Message]:
    """The conversation up to the first model call, with the prompt as the user wrote it."""
    given = next((agent.inputs for agent in agents if agent.inputs), [])
    messages = list(next((call.inputs for call in run.calls[:1] if call.inputs), given))
    written = [m for m in given if m.role == "user" and m.content]
    # Frameworks wrap the user's words in a template of their own.
    if (
        written
        and messages
        and messages[-1].role == "user"
        and written[-1].content in messages[-1].content
    ):
        messages[-1] = written[-1]
    return messages


def _steps(run: Run) -> list[Message]:
    """What each model call said, and what each tool gave back, in order."""
    unused = list(run.tools)
    said: list[tuple[int, list[Message]]] = []
    for call, following in zip(run.calls, [*run.calls[1:], None], strict=False):
        messages = list(call.outputs)
        requests = messages[-1].tool_calls if messages else []
        heard = _results_heard(requests, following)
        for request, result in zip(requests, heard, strict=True):
            tool = _tool_for(request, [tool for tool in unused if tool.end >= call.start])
            unused = [other for other in unused if other is not tool]
            if logged := [*(tool.outputs if tool else ()), *result]:
                # What the model was told is the cause; the span's status may be only a code.
                error = next((message.error for message in reversed(logged) if message.error), None)
                named = {"tool_call_id": request.id, "name": request.function.name, "error": error}
                messages.append(msgspec.structs.replace(logged[-1], **named))
        # Text that is not the last word, and asks for no tool, is the agent's own working.
        if following is None or requests:
            said.append((call.start, messages))
    for tool in unused:  # run by the agent's code, with no request in a model's output
        request = tool_request(tool.name, tool.arguments, tool.call_id or tool.id)
        results = [msgspec.structs.replace(m, tool_call_id=request.id) for m in tool.outputs]
        said.append((tool.start, [Message("assistant", "", [request]), *results]))
    return [
        message for _, messages in sorted(said, key=lambda item: item[0]) for message in messages
    ]


def _results_heard(requests: list[ToolRequest], following: Span | None) -> list[list[Message]]:
    """For each request, its result if the next model call was shown one."""
    inputs = following.inputs if following else []
    start = max((i for i, message in enumerate(inputs) if message.role == "assistant"), default=0)
    results = [message for message in inputs[start:] if message.role == "tool"]
    return [
        [] if call.result is None else [tool_result(call.result, error=call.error)]
        for call in tool_calls_in([Message("assistant", "", requests), *results])
    ]


def _tool_for(request: ToolRequest, tools: list[Span]) -> Span | None:
    (call,) = tool_calls_in([Message("assistant", "", [request])])

    def likeness(tool: Span) -> tuple[bool, bool, bool]:
        same_id = bool(request.id) and tool.call_id == request.id
        return tool.name == call.name, same_id, tool.arguments == call.arguments

    return max((tool for tool in tools if any(likeness(tool)[:2])), key=likeness, default=None)


def _with_reply(steps: list[Message], run: Run, agents: list[Span]) -> list[Message]:
    """The steps with the reply last: the agent's own output, or else the model's last word."""

    def text_of(span: Span) -> list[Message]:
        return list(filter(_is_reply, span.outputs[-1:]))

    from_model = text_of(run.calls[-1]) if run.calls else []
    from_agent = next(filter(None, map(text_of, reversed(agents))), [])
    if from_model and from_agent and steps[-1] is from_model[0]:
        # The agent's may be a dump of some object; it wins only as a part of the model's text.
        part, whole = from_agent[0].content.strip(), from_model[0].content.strip()
        from_agent = from_agent if part != whole and part in whole else []
    others = [m for m in steps if not (from_model and m is from_model[0])]
    return others + (from_agent or from_model)


def _is_reply(message: Message) -> bool:
    return message.role == "assistant" and not message.tool_calls


def _turn_in(messages: list[Message]) -> list[Message]:
    """What follows the last prompt."""
    return messages[max((i + 1 for i, m in enumerate(messages) if m.role == "user"), default=0) :]


def _called(messages: list[Message]) -> Counter[str]:
    return Counter(call.function.name for message in messages for call in message.tool_calls)


def _with_retold_calls(
    opening: list[Message], steps: list[Message], tellers: list[Span]
) -> list[Message]:
    """A model's last input and an agent's output retell the turn, with calls that have no span."""
    begun = _turn_in(opening)
    for span in tellers:
        retold = _turn_in(span.inputs + span.outputs)[len(begun) :]
        if not (missing := _called(retold) - _called(steps)):
            continue
        if _called(steps) - _called(retold):  # neither has them all
            steps = messages_for(c for c in tool_calls_in(retold) if c.name in missing) + steps
            continue
        while _is_reply(retold[-1]):
            retold.pop()
        steps = retold + list(filter(_is_reply, steps[-1:]))
    return steps


def _has_every_call(run: Run, messages: list[Message]) -> bool:
    """A call's input repeats the earlier ones, and so tells whether their spans have come."""
    if not run.calls:
        return False
    last = run.calls[-1]
    wants_tool = last.outputs and last.outputs[-1].tool_calls
    if wants_tool and messages[-1].role == "assistant":
        return False  # the tool's span has not come, or the call that gave the agent's reply
    return _called(last.inputs).total() <= _called(messages).total()
