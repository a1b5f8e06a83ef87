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
from evaltap.formats.text_names import Side, likeliest_sides, named_for

Fields = dict[str, str]
Trial = Callable[[Fields], bool]
"""Whether the record gives an exchange under these fields, with nothing left unread."""

COULD_EACH_BE = "could each be"
"""The words by which a rejection says that fields compete."""

_MOST_TRIALS = 8
_GROUPS_EVENTS = re.compile(r"(?i)ticket|case|dialog|room|channel|conv|thread|chat|session")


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
    elif rivals := rivals_in(error.record):
        advice = _choice_between(rivals, error.record)
    return PassedOver(f"{error}. {advice}")


def rivals_in(record: Record) -> dict[Side, list[str]]:
    """The fields that could each be the prompt, or the reply, for all that their names tell."""
    sides = likeliest_sides(dict(leaves(record)))
    return {side: paths for side, paths in sides.items() if len(paths) > 1}


def _choice_between(rivals: dict[Side, list[str]], record: Record) -> str:
    doubts = "; ".join(
        f"{' and '.join(f'`{path}`' for path in paths)} {COULD_EACH_BE} the {side}"
        for side, paths in rivals.items()
    )
    values = dict(leaves(record))
    sides = {side: " OR ".join(paths) for side, paths in likeliest_sides(values).items()}
    if messages := _messages_paths(values):
        start = {"messages": messages[0], "reply": sides["reply"]}
    else:
        start = {"prompt": sides["prompt"], "reply": sides["reply"]}
    block = fields_block(start | {"tool_calls": _calls_path(values)})
    return f"{doubts}. Keep the right one, in the source's config:\n{block}"


def text_fields(record: Record, works: Trial) -> Fields | None:
    """Where a record of an unknown shape has its text."""
    if _event_fields(record):
        return None
    return next(filter(works, islice(_guesses(record), _MOST_TRIALS)), None)


def more_fields(record: Record, fields: Fields, works: Trial) -> Fields:
    """Where a record has its calls or its reply under other names."""
    values = {path: value for path, value in leaves(record) if path not in fields.values()}
    guesses = {"tool_calls": _calls_path(values), "reply": _only(named_for("reply", values))}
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
    values = dict(leaves(record))
    calls = {"tool_calls": path} if (path := _calls_path(values)) else {}
    for key, logged in list(record.items())[:30]:
        value = jsontext.parsed(logged)
        if isinstance(value, dict) and len(value) > 1:
            yield {"record": key} | _beside(key, values)
        elif _is_list_of_objects(value) and not is_message(value[0]):
            yield {"record": f"{key}.*"}
    for path in _messages_paths(values):
        yield {"messages": path}
        answers = (key for key in record if bodies.is_response(record[key]))
        if answer := next(answers, _only(named_for("reply", values))):
            yield {"messages": path, "reply": answer}
    sides = likeliest_sides(values)
    if (prompt := _only(sides["prompt"])) and (reply := _only(sides["reply"])):
        yield {"prompt": prompt, "reply": reply} | calls


def _beside(key: str, values: Record) -> Fields:
    """The content that an envelope has outside the record under this key."""
    outside = {path: value for path, value in values.items() if path.partition(".")[0] != key}
    paths = {"tool_calls": _calls_path(outside), "history": "history" in outside and "history"}
    return {ours: path for ours, path in paths.items() if isinstance(path, str)}


def _messages_paths(values: Record) -> list[str]:
    return [p for p, value in values.items() if _is_list_of_objects(value) and is_message(value[0])]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _only(paths: list[str]) -> str | None:
    return paths[0] if len(paths) == 1 else None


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
