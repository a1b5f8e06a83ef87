"""Whatever a reader is fed, it gives exchanges or a counted rejection, and never raises."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evaltap import jsontext
from evaltap.formats.chat import read_each
from evaltap.formats.notes import Notes
from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from evaltap.formats.registry import FORMATS
from evaltap.formats.shortcut import usual_messages
from evaltap_service.discovery.packed_exchanges import pack, unpack
from support.conversation import LOGGERS
from support.reading import through_the_pipeline

NOW = datetime.now(UTC)
ODD = [
    *("", "\0", "\ud83d", "{", "[]", '{"a": NaN}', "user", "assistant", "tool", "9" * 5000),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", 1e999, float("nan"), 10**30, -1),
]
PLAIN = [
    *LOGGERS["messages"],
    *(record | {"user": "u1"} for record in LOGGERS["messages"]),
    *(
        {"request": {"model": "m", "messages": asked}, "response": {"choices": [{"message": said}]}}
        for *asked, said in (record["messages"] for record in LOGGERS["messages"])
    ),
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from(ODD) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["role", "content", "type", "name", "\0"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


def damaged(value, draw):
    """With one part, at any depth, replaced or left out. JSON inside a string counts as depth."""
    if isinstance(value, str) and value[:2] in ('{"', "[{") and draw(st.booleans()):
        return json.dumps(damaged(json.loads(value), draw)) if value[-1] in "}]" else ""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 7)) == 7:
        return draw(VALUES)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 7)) == 7:
        del copy[key]
    else:
        copy[key] = damaged(value[key], draw)
    return copy


def assert_accounted_for(readings):
    for reading in readings:
        assert reading.turns or reading.pieces or (reading.passed_over and reading.reason)
        reading.reason.encode()
        for turn in reading.turns:
            assert turn.exchange.model_dump(mode="json", fallback=str)
            assert turn.exchange.timestamp.timestamp() is not None


@pytest.mark.parametrize("logger", LOGGERS)
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_record_among_good_ones(logger, data):
    records, reader = list(LOGGERS[logger]), Reader(ReadOptions())
    place = data.draw(st.integers(0, len(records) - 1))
    records[place] = damaged(records[place], data.draw)
    readings = [reader.read(json.dumps(r).encode(), str(n), NOW) for n, r in enumerate(records)]
    assert_accounted_for(readings)
    exchanges, outcomes = through_the_pipeline(records)
    assert outcomes.total() == len(records)
    assert all(unpack(pack(x)).messages == x.messages for x in exchanges)


@pytest.mark.parametrize("format", ["auto", *FORMATS])
@given(raw=st.binary(max_size=40) | st.binary(max_size=40).map(b"\n".__add__))
def test_any_bytes(format, raw):
    assert_accounted_for([Reader(ReadOptions(format=format)).read(raw, "1", NOW)])


@settings(max_examples=400)
@given(data=st.data())
def test_the_shortcut_for_plain_messages_reads_as_the_general_way_does(data):
    record = damaged(data.draw(st.sampled_from(PLAIN)), data.draw)
    raw, general = json.dumps(record).encode(), Reader(ReadOptions())
    general.read(b"{}", "", NOW)  # after a miss it no longer tries the shortcut
    quick = Reader(ReadOptions())
    quick.read(json.dumps(data.draw(st.sampled_from(PLAIN))).encode(), "0", NOW)  # its keys differ
    assert quick.read(raw, "1", NOW) == general.read(raw, "1", NOW)


ANY_ID = {"id": st.sampled_from([None, "", "c1"])}
RESPONSES = VALUES | st.sampled_from([{"error": "no"}, {"type": "x_error"}, [{"text": "found"}]])
SPAN_PARTS = st.one_of(
    st.fixed_dictionaries({"type": st.just(kind), **needed}, optional=optional)
    for kind, needed, optional in (
        ("text", {"content": st.text(max_size=3)}, {}),
        ("tool_call", {"name": st.sampled_from(["", "f", "find"])}, {"arguments": VALUES} | ANY_ID),
        ("tool_call_response", {"response": RESPONSES}, ANY_ID),
    )
)
SPAN_ROLES = st.sampled_from(["system", "user", "assistant", "tool"])


@settings(max_examples=500)
@given(role=SPAN_ROLES, parts=st.lists(SPAN_PARTS, max_size=3), data=st.data())
def test_the_shortcut_for_a_span_s_inputs_reads_as_the_general_way_does(role, parts, data):
    logged = [{"role": role, "parts": parts}]
    text = json.dumps(damaged(logged, data.draw) if data.draw(st.booleans()) else logged)
    with Notes(data.draw(st.sampled_from([(), (), ("text",), ("tool_call",)]))) as noted:
        if quick := usual_messages(text):
            assert (quick, noted.unread) == (read_each(jsontext.loads(text)), [])


def test_a_span_s_usual_inputs_take_the_shortcut():
    logged = [
        {"role": "user", "parts": [{"type": "text", "content": "Where is it?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "find", "arguments": {}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": {"at": "home"}}]},
    ]
    assert usual_messages(json.dumps(logged)) == read_each(logged)


@given(data=st.data())
def test_messages_in_a_cell_read_as_a_list_of_them_does(data):
    record = data.draw(st.sampled_from(LOGGERS["messages"]))
    messages = damaged(record["messages"], data.draw)
    assume(isinstance(messages, list) and messages)
    cell, listed = (
        Reader(ReadOptions()).read(record | {"messages": each}, "1", NOW)
        for each in (json.dumps(messages), jsontext.loads(json.dumps(messages)))
    )
    assert cell.turns == listed.turns


@pytest.mark.parametrize("depth", [149, 150, 151])
def test_the_limit_on_nesting_is_the_same_for_text_and_for_rows(depth):
    nested = json.loads("[" * (depth - 2) + "1" + "]" * (depth - 2))
    record = LOGGERS["messages"][0] | {"metadata": {"deep": nested}}
    for raw in (record, json.dumps(record).encode()):
        assert bool(Reader(ReadOptions()).read(raw, "1", NOW).turns) == (depth <= 150)
