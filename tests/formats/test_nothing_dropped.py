"""Whatever part of a valid record is renamed or wrapped, its texts and calls are read or reported."""

import json
from pathlib import Path

import pytest

from support.conversation import LOGGERS
from support.reading import through_the_pipeline

SAMPLES = Path(__file__).parents[1] / "samples"
NAMES_OF_KINDS = {"type", "role", "kind", "part_kind", "from", "event_type", "key"}


def records_in(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    document = json.loads(text)
    return document if isinstance(document, list) else [document]


LOGS = {name: list(records) for name, records in LOGGERS.items()} | {
    path.name: records_in(path)
    for path in sorted(SAMPLES.glob("*.json*"))
    if path.stem not in ("expected", "container")
}


def opened(value):
    """JSON in a string is as open to change as any other."""
    try:
        inner = json.loads(value) if isinstance(value, str) and value[:1] in "[{" else value
    except ValueError:
        return value
    return inner


def places(value, path=()):
    """Where things are, with `*` for each item of a list: a logger changes them all alike."""
    value = opened(value)
    if isinstance(value, list):
        for item in value:
            yield from places(item, (*path, "*"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield (*path, key), "rename"
            if inner not in (None, "", [], {}):
                yield (*path, key), "wrap"
            if key in NAMES_OF_KINDS and isinstance(inner, str):
                yield (*path, key), f"rename {inner}"
            yield from places(inner, (*path, key))


def changed(value, path, change):
    inner, (step, *rest) = opened(value), path
    if step == "*" and isinstance(inner, list):
        inner = [changed(item, rest, change) for item in inner]
    elif not (isinstance(inner, dict) and step in inner):
        return value
    elif rest:
        inner = inner | {step: changed(inner[step], rest, change)}
    elif change == "rename":
        inner = {f"new_{key}_v2" if key == step else key: each for key, each in inner.items()}
    elif change == "wrap":
        inner = inner | {step: {"wrapped": inner[step]}}
    elif change == f"rename {inner[step]}":
        inner = inner | {step: f"new_{inner[step]}_v2"}
    return json.dumps(inner) if isinstance(value, str) else inner


def read(records):
    """The exchanges, and whether anything was reported."""
    exchanges, outcomes = through_the_pipeline(records)
    return exchanges, outcomes["rejected"] > 0


def content(exchanges):
    texts = {text for x in exchanges for text in (x.prompt, x.reply) if text}
    return texts | {call.name for x in exchanges for call in x.tool_calls}


def lost_in_silence(name, path, change):
    before, _ = read(LOGS[name])
    after, is_rejected = read([changed(record, path, change) for record in LOGS[name]])
    errors = {x.error for x in before}
    if is_rejected or any(x.omitted or x.error not in errors for x in after):
        return set()
    found = content(after)
    return {text for text in content(before) if not any(text in each for each in found)}


@pytest.mark.parametrize("name", LOGS)
def test_the_logs_are_read_whole_as_they_are(name):
    exchanges, is_rejected = read(LOGS[name])
    assert exchanges and not is_rejected and not any(x.omitted for x in exchanges)


@pytest.mark.parametrize("name", LOGS)
def test_every_changed_part_is_read_or_reported(name):
    """There are few enough, about two thousand in all, to try each."""
    changes = dict.fromkeys(place for record in LOGS[name] for place in places(record))
    assert {change: lost for change in changes if (lost := lost_in_silence(name, *change))} == {}
