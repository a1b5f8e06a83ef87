"""What docs/triage.md says that redaction finds, and what it says that it misses."""

import pytest

from evaltap import Exchange, ToolCall
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.redactor import Redactor


def redacted(value):
    x = Exchange(prompt="Hi", reply="Hello", tool_calls=[ToolCall("look", {}, value)])
    return Redactor(x, RedactionSettings(), "secret").value(value)


@pytest.mark.parametrize(
    ("logged", "personal"),
    [
        ("My name is Maria Lopez.", "Lopez"),
        ("I live at 12 Elm Street.", "Elm"),
        ("I was born on 5 April 1990.", "5 April"),
        ("my password is hunter22", "hunter"),
        ("Authorization: Bearer abcdefgh12345678", "abcdefgh"),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbmEifQ.c2lnbmVk", "c2lnbmVk"),
        ("use sk_test_abcdefgh12345678", "abcdefgh"),
        ("https://shop.test/reset?token=abc123def&lang=en", "abc123def"),
        ("postgresql://app:letmein@db.test/shop", "letmein"),
        ("-----BEGIN PRIVATE KEY-----\nQUJDREVGR0hJSktM\nTU5PUA==\n-----END", "TU5PUA"),
        ({"name": {"first": "Maria", "last": "Lopez"}}, "Lopez"),
        ({"billing_address": {"line1": "Hauptstraße 5"}}, "Haupt"),
        ("Please ask Maria Lopez.", "Lopez"),
        ("my name is maria lopez", "maria"),
        ("Ich heiße Jürgen Müller", "Müller"),
        ("Hauptstraße 5, 10115 Berlin", "10115"),
        ("Call 020 7946 0958", "7946"),
        ("write to ana at corp dot io", "ana"),
        ("Booking ZFA04Y", "ZFA04Y"),
        ("from 192.0.2.55", "192.0.2.55"),
        ("my password is sunshine", "sunshine"),
        ("メールはana@corp.ioです", "corp.io"),
        ("田中さんに送ってください", "田中"),
        ("Меня зовут Анна Петрова, и я не могу войти", "Петрова"),
        ("你好我叫王小明请帮我查订单", "王小明"),
        ({"zq": "Oyelaran", "xy": 48210937}, "Oyelaran"),
        ({"zq": "Oyelaran", "xy": 48210937}, "48210937"),
        ("제 이름은 박서준입니다", "박서준"),
        ({"name": "สมชาย ใจดี"}, "สมชาย"),
        ("اسمي محمد أحمد", "أحمد"),
        ("Это заказ для Анны Смирновой, и я не могу найти", "Смирновой"),
        ("My password is purple monkey dishwasher", "monkey"),
        ("That is K O W A L", "K O W"),
        ("Call four one five, five five five, zero one", "five five"),
        ({"date_of_birth": {"year": 1985, "month": 3}}, "1985"),
        ({"security_answer": "blue elephant"}, "elephant"),
        ({"latitude": 52.520008}, "520008"),
        ("my password is correct horse battery", "horse"),
        ("My password for the app is correct horse battery staple and it fails", "staple"),
        ("passphrase: the quick brown fox", "fox"),
        ("my password is Summer time!", "Summer"),
        ("Mein Passwort ist grüner Apfel Baum, und es geht nicht", "Apfel"),
        ({"name": "Maria das Dores Pereira"}, "Dores"),
        ({"name": "Maria das Dores Pereira"}, "Pereira"),
        ("It is for Jan van der Berg", "Berg"),
        ("Please ask Ana de la Cruz", "Cruz"),
        ("Move the booking for Will Hunter and May Brown", "Will"),
        ("Move the booking for Will Hunter and May Brown", "May"),
        ("Will Young is my husband.", "Young"),
        ({"name": "Will Young"}, "Will"),
        ({"passengers": ["YOUNG/WILL MR"]}, "WILL"),
        ({"booked_by": "jcarver"}, "jcarver"),
        ({"guest": "rose baker"}, "rose"),
        ({"name": "mark cook"}, "cook"),
        ({"street": "9 The Grove"}, "Grove"),
        ({"strasse": "Am Markt 7"}, "Markt"),
        ("Ich wohne An der Allee 5, 37073 Göttingen", "Allee"),
        ("I live at 12 Hill Road", "Hill"),
        ({"street": "3 Rue du Passage"}, "Passage"),
        ("card ending 4417 cvv 392 exp 09/28", "09/28"),
        ("My Visa expires 9/2028", "9/2028"),
        ("4111 1111 1111 1111 09/28", "09/28"),
        ({"card": {"expiry": "2028-09"}}, "2028-09"),
        ({"exp_month": 9, "exp_year": 2028}, "2028"),
    ],
)
def test_it_is_replaced(logged, personal):
    assert personal not in str(redacted(logged))


@pytest.mark.parametrize(
    "logged",
    [
        "My password is wrong. Will you mark the bill as paid?",
        "Fly from New York to Boston at 14:30, for $1,249.50 or 25000 miles.",
        "I have diabetes.",
        "My password is not working on the app, and the password is case sensitive.",
        "The offer expires 09/28.",
        "Your gift card expires 12/31.",
        "Will Black Friday prices apply?",
        {"created_by": "system", "customer": "gold", "owner": "billing team"},
        "Die Sendungsverfolgung zeigt seit Montag keine Änderung, und ich bin nicht zu Hause.",
        "返金をお願いします。",
        {"price": 12800, "seats": 2, "status": "basic_economy", "product_id": "6086499569"},
    ],
)
def test_it_is_left(logged):
    assert redacted(logged) == logged
