"""Cases in rows: a spreadsheet with a case's own keys as columns, or Ragas's or DeepEval's."""

import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from evaltap.case import Case
from evaltap.errors import EvaltapError
from evaltap.exchange import Expected
from evaltap.formats import eval_tables
from evaltap.formats.base import PassedOver
from evaltap.formats.cells import structured
from evaltap.formats.details import filled, first
from evaltap.spreadsheets import nested

_PROMPTS = ("prompt", "inputs", *eval_tables.PROMPTS)
_THEIRS = (
    *eval_tables.PROMPTS,
    *eval_tables.REFERENCES,
    *eval_tables.EXPECTED_CALLS,
    *eval_tables.CONTEXTS,
)
_ONLY_DEEPEVALS = {"actual_output", "retrieval_context", "expected_tools", "source_file", "turns"}
_GROUPS = ("expected", "labels", "metadata", "inputs")
_TEXTS = ("id", "category", "prompt", "system", "reply")
_LISTS = ("tools", "forbidden_tools")
_RULES = {
    **{name: name for name in ("split", "status")},
    **{f"expected_{name}": f"expected.{name}" for name in Expected.model_fields},
    **{name: f"expected.{name}" for name in Expected.model_fields if "_" in name},
}
"""The columns that decide what a case checks, by spellings that come near them."""
_NEARLY_A_RULE = 0.87
COLUMNS = (*Case.model_fields, *_THEIRS)


def holds_cases(row: Any) -> bool:
    names = {name.partition(".")[0] for name in row} if isinstance(row, dict) else set()
    return not names.isdisjoint(_PROMPTS)


def is_deepevals(row: Any) -> bool:
    """A list of its goldens is otherwise just like a list of Strands' cases."""
    return holds_cases(row) and not _ONLY_DEEPEVALS.isdisjoint(row)


def read(row: Any) -> list[dict[str, Any]]:
    """Columns that mean nothing to a case are kept, as its metadata."""
    if not isinstance(row, dict):
        raise EvaltapError("it is not an object")
    given = {name: value for name, value in row.items() if value not in (None, "", [], {})}
    row = nested(given, _GROUPS)
    case = {name: _value(name, row[name]) for name in Case.model_fields if name in row}
    rest = {
        name: value
        for name, value in given.items()
        if name not in COLUMNS and name.partition(".")[0] not in _GROUPS
    }
    for name in rest:
        _refuse_a_near_miss(name)
    try:
        theirs = _turn(row) if first(row, *eval_tables.PROMPTS) is not None else {}
        expected = eval_tables.expected_in(row)
    except PassedOver as error:
        raise EvaltapError(str(error)) from error
    if isinstance(own := case.get("expected", {}), str):  # a column of reference replies
        own = {"reply": own}
    contexts = filled(contexts=eval_tables.contexts_in(row))
    return [
        theirs
        | case
        | {"id": case.get("id"), "evaltap": {}}
        | {"expected": _joined(expected, own)}
        | {"metadata": _joined(rest | contexts, case.get("metadata", {}))}
    ]


@lru_cache(256)
def _refuse_a_near_miss(column: str) -> None:
    """As metadata, a misspelt rule would check nothing, and a misspelt split hide nothing."""
    name = re.sub(r"[\W_]+", "_", column.strip().lower())
    for close in get_close_matches(name, _RULES, 1, _NEARLY_A_RULE):
        raise EvaltapError(
            f"nothing reads the column `{column}`; did you mean `{_RULES[close]}`? "
            f"To keep it as metadata, call it `metadata.{name}`"
        )


def _turn(row: dict[str, Any]) -> dict[str, Any]:
    """A conversation is a case for its last prompt."""
    messages = eval_tables.messages_in(row)
    last = max((i for i, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None:
        raise EvaltapError("it has no message from the user")
    return {"prompt": messages[last].content, "history": messages[:last]}


def _value(name: str, cell: Any) -> Any:
    if name in _TEXTS:
        return cell
    value = structured(cell)
    if name == "expected" and isinstance(value, dict):
        return {key: _value(key, each) for key, each in value.items()}
    if name in _LISTS and isinstance(value, str):
        return value.replace(",", " ").replace(";", " ").split()
    return value.strip().lower() if name in ("split", "status") else value


def _joined(base: dict[str, Any], own: Any) -> Any:
    return base | own if isinstance(own, dict) else own
