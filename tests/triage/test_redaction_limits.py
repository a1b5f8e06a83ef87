"""What docs/triage.md says that redaction finds, and what it says that it misses."""

import pytest

from evaltap import Exchange, ToolCall
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.triage.redaction.redactor import Redactor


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
    ],
)
def test_it_is_replaced(logged, personal):
    assert personal not in str(redacted(logged))


@pytest.mark.parametrize(
    "logged",
    [
        "Please ask Maria Lopez. My password is wrong.",
        "my name is maria lopez",
        "Ich heiße Jürgen Müller",
        "Hauptstraße 5, 10115 Berlin",
        "Call 020 7946 0958 or 4155550134, or write to ana at corp dot io",
        "Booking ZFA04Y, from 192.0.2.55. I have diabetes.",
        {"name": "Maria Lopez", "vorname": "Jürgen", "city": "Berlin", "latitude": 52.52},
    ],
)
def test_it_is_left(logged):
    assert redacted(logged) == logged
