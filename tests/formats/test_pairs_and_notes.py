"""Histories of pairs, and notes that outlast erasure and so quote nobody."""

import json

import pytest

from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from support.conversation import at
from support.shapes import said

PRIVATE = "I am Maria Keller, I have diabetes"
TURN = {"prompt": "What can I eat?", "reply": "Greens."}


def reading_of(record, **options):
    return Reader(ReadOptions(**options)).read(json.dumps(record).encode(), "", at(0))


@pytest.mark.parametrize(
    ("history", "right"),
    [
        ([[PRIVATE, "Noted."]], [("user", PRIVATE), ("assistant", "Noted.")]),
        ([["Hi", "Ho"], [TURN["prompt"], None]], [("user", "Hi"), ("assistant", "Ho")]),
        ([[None, "Welcome."]], [("assistant", "Welcome.")]),
        (
            [["Hi", "Ho"], ["agent", "Wait."]],
            [("user", "Hi"), ("assistant", "Ho"), ("user", "agent"), ("assistant", "Wait.")],
        ),
        ([["human", "Hi"], ["ai", "Ho"]], [("user", "Hi"), ("assistant", "Ho")]),
        ([["User", "Hi"], ["Bot", "Ho"]], [("user", "Hi"), ("assistant", "Ho")]),
    ],
)
def test_pairs_are_turns_unless_they_begin_with_roles(history, right):
    (turn,) = reading_of(TURN | {"history": history}).turns
    assert [(m.role, m.content) for m in turn.history] == right
    assert turn.exchange.omitted is None


def test_an_unknown_role_among_pairs_of_roles_is_still_named():
    (turn,) = reading_of(TURN | {"history": [["user", "Hi"], ["robot", "Ho"]]}).turns
    assert "the role `robot`" in turn.exchange.omitted


@pytest.mark.parametrize("words", [PRIVATE, "maria.keller@example.com", "我有糖尿病Keller"])
def test_no_note_quotes_logged_words(words):
    def among_messages(message):
        return {"messages": [*said("Hi"), message, {"role": "assistant", "content": "Ho"}]}

    for record in (
        among_messages({"role": words, "content": "x"}),
        among_messages({"role": "assistant", "content": [{"type": words, "do": "x"}]}),
        among_messages({"role": "assistant", words: "Some more."}),
        TURN | {words: [{"name": "refund", "arguments": {}}]},
        TURN | {"feedback": words},
        TURN | {"usage": words},
        TURN | {"time": f"1/2/1980 {words}"},
    ):
        reading = reading_of(record)
        noted = [reading.turns[0].exchange.omitted or "", *reading.dropped, *reading.ambiguous]
        assert any(noted), record
        assert "keller" not in "".join(noted).lower()


def test_an_events_role_is_not_quoted_if_it_is_prose():
    event = {"conversation_id": "c", "who": PRIVATE, "text": "Hi"}
    (piece,) = reading_of(event, fields={"role": "who", "text": "text"}).pieces
    assert "a role that is free text" in piece.omitted


def test_status_quotes_nobody_after_erasure(team):
    history = [{"role": PRIVATE, "content": "Noted."}]
    team.log([TURN | {"conversation_id": "s1", "history": history}])
    team.run("sweep")
    team.run("erase", "s1")
    printed = team.run("status").stdout
    assert "content_unread" in printed
    assert "Keller" not in printed
