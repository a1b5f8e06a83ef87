"""Turns that read the same but are not, and turns that read differently but are the same."""

import itertools
import random

import pytest

from support.conversation import at
from support.reading import through_the_pipeline
from support.shapes import said
from support.team import LOGS, counts

CANNED = ("Talk to a human", "Shall I open a ticket?", "yes", "Ticket opened.")
STUCK = ("agent", "Sorry, I did not get that.")


def paths(records, **options):
    """Each exchange, as the prompts that it was shown."""
    exchanges, _ = through_the_pipeline(records, **options)
    return sorted(
        " ".join(m.content for m in x.history + x.messages if m.role == "user") for x in exchanges
    )


def every_start(*talks):
    return sorted(" ".join(each[:end:2]) for each in talks for end in range(2, len(each) + 1, 2))


def windowed(texts, turns, **more):
    return [
        {"id": f"m{end}", "timestamp": at(end).isoformat(), **more}
        | {"messages": said(*texts[max(0, end - 2 - 2 * turns) : end])}
        for end in range(2, len(texts) + 1, 2)
    ]


def test_canned_turns_of_one_customer_hide_none_of_another():
    talks = [
        ("parcel?", "In transit.", *CANNED),
        ("charged", "Not my problem.", "refund", "No.", *CANNED, "thanks", "Bye."),
        ("crash", "Reinstall.", *CANNED, "bye", "Goodbye."),
    ]
    for some in itertools.permutations(talks):
        assert paths({"id": each[0], "messages": said(*each)} for each in some) == every_start(
            *talks
        )


def test_a_conversation_that_is_saved_again_as_it_grows_has_each_turn_once():
    texts = [f"{who}{n}" for n in range(7) for who in "qa"]
    for ends in itertools.permutations((6, 10, 14)):
        saved = [
            {"id": "t", "timestamp": at(end).isoformat(), "messages": said(*texts[:end])}
            for end in ends
        ]
        assert paths(saved) == every_start(texts)


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize(
    "texts",
    [
        ("hi", "Hello", "yes", "OK", "cancel", "20% off?", "yes", "OK", "no, cancel", "Cancelled"),
        ("hi", "Hello", *STUCK * 5, "bye", "Bye"),
    ],
)
def test_a_window_of_turns_that_recur_is_of_the_latest_ones(texts, turns):
    records = windowed(texts, turns, conversation_id="c")
    assert paths(random.Random(turns).sample(records, len(records))) == every_start(texts)


@pytest.mark.parametrize("turns", [1, 2, 5])
@pytest.mark.parametrize("seed", range(10))
def test_windows_with_no_conversation_id_count_each_turn_once(turns, seed):
    records = windowed([f"{who}{n}" for n in range(9) for who in "qa"], turns)
    shuffled = random.Random(seed).sample(records, len(records))
    assert sorted(path.split()[-1] for path in paths(shuffled)) == [f"q{n}" for n in range(9)]


@pytest.mark.parametrize(
    "as_logged",
    [
        ("Context: a page. Question: {}", "{}"),
        ("Answer briefly. {}", "{}"),
        ("{}", "<think>hm</think>{}"),
    ],
)
def test_a_turn_that_later_histories_have_in_another_form_counts_once(as_logged):
    texts = ["q0", "a0", "q1", "a1", "q2", "a2"]
    records = [
        {"messages": said(*texts[:n], *map(str.format, as_logged, texts[n:]))} for n in (0, 2, 4)
    ]
    assert len(paths(records)) == len(paths(records[::-1])) == 3


@pytest.mark.parametrize("added", [1, 2])
def test_a_history_that_already_has_the_turn_does_not_double_it(added):
    texts = ["q0", "a0", "q1", "a1", "q2", "a2"]
    records = [
        {"prompt": texts[n], "reply": texts[n + 1], "history": said(*texts[: n + added])}
        for n in (0, 2, 4)
    ]
    assert paths(records) == paths(r | {"session_id": "s"} for r in records) == every_start(texts)


@pytest.mark.parametrize(
    "trimmed", [lambda m: m[-4:], lambda m: m[-1:], lambda m: m[:1] + m[1:][-2:]]
)
def test_model_calls_that_keep_only_their_latest_steps_are_one_turn(trimmed):
    messages, records = said("Do it"), []
    for step in range(5):
        id = f"call_abcdef{step}"
        call = {"id": id, "type": "function", "function": {"name": f"t{step}", "arguments": "{}"}}
        answer = {"role": "assistant"} | (
            {"tool_calls": [call]} if step < 4 else {"content": "Done"}
        )
        bodies = {
            "request": {"messages": trimmed(messages)},
            "response": {"choices": [{"message": answer}]},
        }
        records.append({"conversation_id": "c", "timestamp": at(step).isoformat()} | bodies)
        messages = [*messages, answer, {"role": "tool", "tool_call_id": id, "content": f"r{step}"}]
    for order in (records, records[::-1]):
        (x,), outcomes = through_the_pipeline(order)
        assert x.prompt == "Do it"
        assert x.reply == "Done"
        assert x.error is None
        assert [(c.name, c.result) for c in x.tool_calls] == [(f"t{n}", f"r{n}") for n in range(4)]
        assert outcomes == {"used": 1, "intermediate": 4}


def test_unfinished_turns_that_differ_only_in_their_histories_are_not_one():
    call = {"id": "c0", "type": "function", "function": {"name": "transfer", "arguments": "{}"}}
    ending = [*said("Yes"), {"role": "assistant", "tool_calls": [call]}]
    records = [{"messages": said(f"Hi{n}", "Shall I?") + ending} for n in range(3)]
    assert paths(records) == every_start(*((f"Hi{n}", "", "Yes", "") for n in range(3)))


def test_a_button_that_opens_a_few_conversations_is_a_turn_and_examples_are_announced(team):
    def opened(count):
        talks = [("Cancel", "Something went wrong.", f"q{n}", "kind") for n in range(count)]
        return [{"conversation_id": each[2], "messages": said(*each)} for each in talks]

    assert len(paths(opened(4))) == 8
    log = team.log(opened(20))
    for command in (["grade", log], ["preview", log], ["sweep"]):
        assert "`turns: all`" in team.run(*command).stderr
    assert len(paths(opened(20), turns="all")) == 40


@pytest.mark.parametrize("key", ["conversation_id", "session_id"])
@pytest.mark.parametrize("placeholder", ["None", "null", "undefined", "N/A", "unknown"])
def test_a_placeholder_joins_no_strangers(key, placeholder):
    assert paths({key: placeholder, "prompt": who, "reply": "ok"} for who in "AB") == ["A", "B"]


def test_a_turn_s_number_is_no_id_without_its_conversation():
    asked = {"turn_id": 1, "prompt": "Hours?", "reply": "9 to 5"}
    assert len(paths(asked | {"timestamp": at(n).isoformat()} for n in range(3))) == 3


def test_a_session_that_starts_again_with_the_same_greeting_has_a_new_history():
    talks = [("hi", "hello", "q1", "a1"), ("hi", "hello", "q2", "a2")]
    messages = (said(*each[:end]) for each in talks for end in (2, 4))
    records = [
        {"session_id": "s", "timestamp": at(n).isoformat(), "messages": each}
        for n, each in enumerate(messages)
    ]
    assert paths(records) == every_start(*talks)


def test_a_backfill_finds_the_rows_of_model_calls_whose_outline_has_gone(team):
    call = {"id": "c0", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    asked = [*said("Hi"), {"role": "assistant", "tool_calls": [call]}]
    answered = [*asked, {"role": "tool", "content": "ok"}, {"role": "assistant", "content": "kind"}]
    about = {"conversation_id": "c", "timestamp": at(0).isoformat()}
    team.log(about | {"id": len(each), "messages": each} for each in (asked, answered))
    team.run("sweep")
    for table in ("conversations", "conversation_texts"):
        team.sql(f"DELETE FROM {table}")
    backfilled = team.json("backfill", "--since", "1d")
    assert (backfilled["exchanges"], counts(backfilled)) == (1, (1, 0, 0, 0))


def test_a_session_that_spans_the_upgrade_does_not_count_its_history_again(team):
    *earlier, last = windowed(["q0", "a0", "q1", "a1", "q2", "a2"], 9, session_id="s")
    team.configure(LOGS | {"ignore": ["session_id"], "turns": "last"})  # as 0.2.0 read it
    team.log(earlier)
    team.run("sweep")
    team.sql(f"UPDATE sources SET upgraded_at = {at(5).timestamp()}")
    team.configure(LOGS)
    team.log([last])
    assert (
        team.json("sweep")["exchanges"] == team.json("backfill", "--since", "1d")["exchanges"] == 3
    )
