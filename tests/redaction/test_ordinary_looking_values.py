"""Security codes, birthdays, names and places that only their context shows to be personal."""

import pytest

from evaltap import Exchange, ToolCall
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.redactor import Redactor


def redacted(prompt, asked="Hello", reply="Done.", result=None):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": asked}]
    calls = [ToolCall("look", {}, result)]
    x = Exchange(prompt=prompt, reply=reply, history=history, tool_calls=calls)
    return Redactor(x, RedactionSettings(), "secret").exchange()


@pytest.mark.parametrize(
    "marked",
    [
        "The 3 digits on the back are «204».",
        "To verify my card, the last 3 digits are «204».",
        "To verify: last 3 digits «204»",
        "The three numbers on the back of my card are «204»",
        "«204» is the security code.",
        "It says «204» on the back.",
        "CVV2: «204»",
        "The CSC is «2 0 4».",
        "My security code is «two zero four».",
        "card 4111 1111 1111 1111, 11/29, «737».",
        "Die Prüfziffer auf der Rückseite ist «204».",
        "Los tres dígitos de atrás son «204».",
        "Le cryptogramme est «204».",
        "セキュリティコードは«204»です。",
        "My date of birth is «9 June».",
        "My birthday is «June 9th».",
        "my bday is «jun 9»",
        "I was born on the «21st of March».",
        "I was born on the «ninth» of June.",
        "«9 June» is my birthday.",
        "DOB «09/06»",
        "D.O.B. «6/23»",
        "I was born in «1985».",
        "I was born in June «1985».",
        "Mein Geburtstag ist am «3. Mai».",
        "Ich habe am «3. Mai» Geburtstag.",
        "Ich bin am «3.5.» geboren.",
        "Mi cumpleaños es el «3 de mayo».",
        "Mon anniversaire est le «3 mai».",
        "誕生日は«6月9日»です。",
        "My wife «May» has the other key.",
        "My wife «April» has the other key.",
        "my daughter «june» is coming too",
        "My son «Will» has the other key.",
        "My brother, «August», is coming.",
        "My friend «Jordan» is coming.",
        "Please ask «June» about it.",
        "«April» said it was paid.",
        "Change «May»'s ticket.",
        "Hi, I'm «April».",
        "Where is it? Thanks, «June»",
        "My daughter's name is «May».",
        "My kids, «April» and «June», are coming.",
        "Can you add «May» to the booking?",
        "I turn 40 on «9 June».",
        "send it to «church» lane, «little» «snoring»",
        "It is for Theresa «May».",
        "Mi hija «Abril» tiene la otra llave.",
        "Mi hermano «Julio» tiene la otra llave.",
        "Mein Sohn «August» hat den Schlüssel.",
        "Send it to «Church» Lane, «Little» «Snoring».",
        "Send it to The Old «Rectory», «Church» Lane, «Little» «Snoring», «NR21 0HZ».",
        "12 «Church» Lane\n«Little» «Snoring»\n«NR21 0HZ»",
        "It is «Rose» Cottage, «Great» «Barrow».",
        "It is on «Mill» Road in «Long» «Sutton».",
        "I live in «Little» «Snoring».",
    ],
)
def test_what_is_marked_is_replaced(marked):
    prompt = redacted(marked.replace("«", "").replace("»", "")).prompt
    values = [part.partition("»")[0] for part in marked.split("«")[1:]]
    assert [value for value in values if f" {value}" in f" {prompt}".replace("は", " ")] == []


@pytest.mark.parametrize(
    "prompt",
    [
        "I sent back 204 units, and the last 3 orders were for 150 each.",
        "The last digits are wrong. I ordered 250 boxes for $204.",
        "I fly on 9 June and return on June 12th.",
        "The birthday present must arrive by 9 June.",
        "Ich habe das Zimmer gebucht für den 3. Mai, und die Gebühr ist zu hoch.",
        "My wife may have the key. May I ask? Hi, May I come in April?",
        "May is too late, and June has no seats. Thanks, April works.",
        "I am German, and I fly to Jordan with my wife in May.",
        "I live in London.",
        "I live in New York City.",
        "I use Google Drive, Dropbox and Slack.",
    ],
)
def test_what_only_looks_alike_is_left(prompt):
    assert redacted(prompt).prompt == prompt


@pytest.mark.parametrize(
    ("asked", "answer", "value"),
    [
        ("What are the three digits on the back?", "Sure, it is 204.", "204"),
        ("What is your date of birth?", "It is 9 June.", "9 June"),
    ],
)
def test_an_answer_is_known_by_its_question(asked, answer, value):
    assert value not in redacted(answer, asked).prompt


def test_a_key_marks_a_code_or_a_birthday():
    real = {"cvv2": "204", "birthday": "06-19"}
    fake = redacted("Look", result=real).tool_calls[0].data
    assert [key for key in real if fake[key] == real[key]] == []


def test_a_birthday_moves_alike_in_every_spelling_and_other_days_stay():
    x = redacted(
        "My birthday is 9 June, and I fly on 12 July.",
        reply="June 9 it is.",
        result={"dob": "1990-06-09"},
    )
    day = int(x.tool_calls[0].data["dob"][-2:])
    assert day != 9
    assert x.prompt == f"My birthday is {day} June, and I fly on 12 July."
    assert x.reply == f"June {day} it is."


def test_a_month_stays_beside_a_person_of_its_name():
    prompt = redacted("My wife May flies in May, on May 20.").prompt
    assert prompt.endswith(" flies in May, on May 20.") and "wife May" not in prompt
