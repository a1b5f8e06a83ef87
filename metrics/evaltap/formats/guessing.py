"""Suggest a `fields` block for a record. A guess is tried, and a reader never applies one."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from evaltap import jsontext
from evaltap.formats import bodies
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.chat import is_message
from evaltap.formats.coverage import is_about_the_conversation
from evaltap.formats.events.mapping import USUAL_ROLES
from evaltap.formats.leftovers import calls_under, has_prose
from evaltap.formats.mapping import leaves
from evaltap.formats.paths import plain_name
from evaltap.formats.plain import REPLY_NAMES

Fields = dict[str, str]
Trial = Callable[[Fields], bool]
"""Whether the record gives an exchange under these fields, with nothing left unread."""

_MOST_TRIALS = 8
_NEITHER_SIDE = re.compile(
    r"(?i)thought|think|reason|rationale|context|expected|gold|reference|system"
)
_OF_THE_AGENT = re.compile(r"(?i)(?<![a-z])(agent|assistant|bot|ai|llm|model)(?![a-z])")
_GROUPS_EVENTS = re.compile(r"(?i)ticket|case|dialog|room|channel|conv|thread|chat|session")
_LIKELY_NAMES = {
    "prompt": (
        "prompt",
        "question",
        "query",
        "input",
        "user_message",
        "user_input",
        "request",
        "q",
    ),
    "reply": ("prediction", "generation", "model_output", *REPLY_NAMES),
}


class UnknownShape(PassedOver):
    def __init__(self, record: Record) -> None:
        found = ", ".join(dict(leaves(record))) or "(none)"
        super().__init__(f"no known format has the fields {found}")
        self.record = record


def with_advice(error: UnknownShape, works: Trial) -> PassedOver:
    if is_message(error.record):
        return PassedOver(
            "it is a single message that names no conversation; add a `conversation_id`, or map "
            'the one that it has: `fields: {message: ".", conversation_id: ...}`'
        )
    advice = "Say where the text is with `fields`, in the source's config"
    if event := _event_fields(error.record):
        advice = f"It looks like one event of many. Start from this mapping:\n{fields_block(event)}"
    elif fields := text_fields(error.record, works):
        fields |= more_fields(error.record, fields, works)
        advice = f"This in the source's config reads it:\n{fields_block(fields)}"
    return PassedOver(f"{error}. {advice}")


def text_fields(record: Record, works: Trial) -> Fields | None:
    """Where a record of an unknown shape has its text."""
    if _event_fields(record):
        return None
    return next(filter(works, islice(_guesses(record), _MOST_TRIALS)), None)


def more_fields(record: Record, fields: Fields, works: Trial) -> Fields:
    """Where a record has its calls or its reply under other names."""
    values = {path: value for path, value in leaves(record) if path not in fields.values()}
    guesses = {"tool_calls": _calls_path(values), "reply": _named("reply", values)}
    more = {}
    if not works(fields):
        options = ({ours: path} for ours, path in guesses.items() if path and ours not in fields)
        more = next((each for each in options if works(fields | each)), {})
    return more


def _event_fields(record: Record) -> Fields | None:
    """For a record that says who spoke, and has only that side's words."""
    values = {path: value for path, value in leaves(record) if isinstance(value, str)}
    role = next((path for path, value in values.items() if value.lower() in USUAL_ROLES), None)
    texts = [p for p, v in values.items() if has_prose(v) and not is_about_the_conversation(p)]
    texts = texts or [path for path in values if plain_name(path) in ("body", "text", "message")]
    is_one_side = len({values[path] for path in texts}) == 1
    if not (role and is_one_side):
        return None
    groups = (p for p, _ in leaves(record) if _GROUPS_EVENTS.search(p) and p not in (role, *texts))
    return {"conversation_id": next(groups, "PATH.TO.IT"), "role": role, "text": texts[0]}


def _guesses(record: Record) -> Iterator[Fields]:
    """A record inside it, then messages, a model call and bare text."""
    for key, logged in list(record.items())[:30]:
        value = jsontext.parsed(logged)
        if isinstance(value, dict) and len(value) > 1:
            yield {"record": key}
        elif _is_list_of_objects(value) and not is_message(value[0]):
            yield {"record": f"{key}.*"}
    values = dict(leaves(record))
    calls = {"tool_calls": path} if (path := _calls_path(values)) else {}
    reply = _named("reply", values)
    for path, value in values.items():
        if _is_list_of_objects(value) and is_message(value[0]):
            yield {"messages": path}
            answers = (key for key in record if bodies.is_response(record[key]))
            if answer := next(answers, reply):
                yield {"messages": path, "reply": answer}
    prompt = _named("prompt", values)
    texts = [p for p, v in values.items() if isinstance(v, str) and has_prose(v)]
    texts = [
        path
        for path in texts
        if path not in (prompt, reply)
        and not (is_about_the_conversation(path) or _NEITHER_SIDE.search(path))
    ]
    reply = reply or next((path for path in texts if _OF_THE_AGENT.search(path)), None)
    texts = [path for path in texts if path != reply]
    prompt = prompt or (texts.pop(0) if texts else None)
    if prompt and (reply := reply or next(iter(texts), None)):
        yield {"prompt": prompt, "reply": reply} | calls


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _named(ours: str, values: Record) -> str | None:
    names = _LIKELY_NAMES[ours]
    return next((p for name in names for p in values if name in plain_name(p).split(".")), None)


def _calls_path(values: Record) -> str | None:
    holding = (p for p, v in values.items() if any(calls_under(p.rpartition(".")[2], v)))
    return next(
        (path for path in holding if plain_name(path) not in ("tool_calls", "messages")), None
    )


def fields_block(paths: Mapping[str, str | None]) -> str:
    return "fields:" + "".join(
        f"\n  {ours}: {json.dumps(path, ensure_ascii=False)}"
        for ours, path in paths.items()
        if path
    )
