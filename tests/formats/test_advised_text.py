"""Which fields of an unknown record are advised as its prompt and its reply."""

import json

import pytest
import yaml

from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from support.conversation import at


def advice_for(names, **more):
    record = more | {name: f"Some words, number {n}" for n, name in enumerate(names.split())}
    return Reader(ReadOptions()).read(json.dumps(record).encode(), "", at(0)).reason


@pytest.mark.parametrize(
    ("names", "prompt", "reply"),
    [
        ("user_query rewritten_query draft_answer final_answer", "user_query", "final_answer"),
        ("user_query draft_answer final_answer", "user_query", "final_answer"),
        ("rewrittenQuery userQuery answer finalAnswer", "userQuery", "finalAnswer"),
        ("standalone_question question raw_response bot_text", "question", "bot_text"),
        ("final_prompt user_message generated_answer", "user_message", "generated_answer"),
        ("question draft_reply", "question", "draft_reply"),
        ("query rewritten_query outcome_note", "query", "outcome_note"),
        ("customer_name message answer", "message", "answer"),
        ("input.text output.error output.text", "input.text", "output.text"),
        ("frage antwort", "frage", "antwort"),
    ],
)
def test_the_users_words_and_the_final_answer_are_advised(names, prompt, reply):
    advice = advice_for(names, tokens={"input": 9, "output": 5})
    assert yaml.safe_load(advice.partition("reads it:")[2]) == {
        "fields": {"prompt": prompt, "reply": reply}
    }


@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        ("question answer response", "`answer` and `response` could each be the reply"),
        ("question answer_a answer_b", "`answer_a` and `answer_b` could each be the reply"),
        ("query question answer", "`query` and `question` could each be the prompt"),
        ("question eins zwei", "`eins` and `zwei` could each be the reply"),
    ],
)
def test_fields_that_compete_are_named_and_none_is_picked(names, doubt):
    advice = advice_for(names)
    assert doubt in advice
    assert "reads it" not in advice


def test_a_single_word_under_a_telling_name_is_text():
    advice = advice_for("", input={"asked": "Hi"}, output={"result": "OK"})
    assert 'prompt: "input.asked"\n  reply: "output.result"' in advice


def test_two_fields_with_one_text_do_not_compete():
    assert 'reply: "answer"' in advice_for("question", answer="Ho", response="Ho")
