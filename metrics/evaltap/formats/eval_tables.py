"""Rows of Ragas and DeepEval datasets, which hold a turn and what was expected of it."""

from collections.abc import Iterator
from typing import Any

from evaltap.formats.base import Format, Record, Transcript
from evaltap.formats.cells import structured
from evaltap.formats.chat import is_message, read_messages
from evaltap.formats.details import DETAILS, filled, first
from evaltap.formats.plain import read_calls, read_conversation
from evaltap.messages import Message, as_text

PROMPTS = ("user_input", "input", "question", "turns")
REFERENCES = (
    *("reference", "expected_output", "ground_truth", "expected_answer", "expected_response"),
    *("expectedOutput", "expectedoutput", "reference_output", "reference_answer"),
)
EXPECTED_CALLS = ("reference_tool_calls", "expected_tools")
CONTEXTS = ("retrieved_contexts", "retrieval_context", "contexts")
REPLIES = ("response", "actual_output", "answer")


def messages_in(row: Record) -> list[Message]:
    """The prompt, or the whole conversation of a row that has several turns."""
    prompt = first(row, *PROMPTS)
    turns = structured(prompt)
    if isinstance(turns, list) and turns and all(map(is_message, turns)):
        return read_messages([each for turn in turns for each in _with_results(turn)])
    return [Message("user", as_text(prompt))]


def _with_results(turn: Any) -> Iterator[Any]:
    """DeepEval lists a turn's calls on the reply."""
    if isinstance(turn, dict) and (logged := turn.get("tools_called")):
        for call in read_calls(logged):
            request = {"name": call.name, "arguments": call.arguments}
            yield {"role": "assistant", "content": "", "tool_calls": [request]}
            yield {"role": "tool", "content": call.result}
        turn = turn | {"tools_called": None}
    yield turn


def expected_in(row: Record) -> Record:
    tools = [call.name for call in read_calls(first(row, *EXPECTED_CALLS))]
    return filled(reply=as_text(first(row, *REFERENCES)), tools=list(dict.fromkeys(tools)))


def contexts_in(row: Record) -> list[str]:
    contexts = structured(first(row, *CONTEXTS)) or []
    return list(map(as_text, contexts if isinstance(contexts, list) else str(contexts).split("|")))


def _read(row: Record) -> Iterator[Transcript]:
    said = {"reply": first(row, *REPLIES), "tool_calls": row.get("tools_called"), "response": None}
    transcript = read_conversation(
        row | said, messages_in(row), (*PROMPTS, *REPLIES, "tools_called")
    )
    details = transcript.details
    if contexts := contexts_in(row):
        # As the system prompt, where a judge of faithfulness sees them.
        details["system"] = "\n\n".join([details.get("system", "Retrieved context:"), *contexts])
        details["metadata"] = details.get("metadata", {}) | {"contexts": contexts}
    details.update(filled(expected=expected_in(row)))
    yield transcript


def _is_ragas(row: Record) -> bool:
    if "user_input" in row:
        return "response" in row or isinstance(structured(row["user_input"]), list)
    return row.keys() >= {"question", "answer", "contexts"}  # before Ragas 0.2


RAGAS = Format(
    "ragas",
    recognises=_is_ragas,
    read=_read,
    columns=(
        *("user_input", "response", "retrieved_contexts", "reference", "reference_tool_calls"),
        *("question", "answer", "contexts", "ground_truth", *DETAILS),
    ),
)
DEEPEVAL = Format(
    "deepeval",
    recognises=lambda row: (
        row.keys() >= {"input", "actual_output"} or row.keys() >= {"turns", "scenario"}
    ),
    read=_read,
    columns=(
        *("actual_output", "input", "turns", "scenario", "expected_output", "retrieval_context"),
        *("tools_called", "expected_tools", *DETAILS),
    ),
)
