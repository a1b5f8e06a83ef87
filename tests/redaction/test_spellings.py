"""A value has one stand-in, whatever its letter case or spacing."""

import re

import pytest

from evaltap import Exchange, ToolCall
from evaltap.personal_data import find_personal_data
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.redactor import Redactor


def redacted(typed, argument, key="q"):
    x = Exchange(prompt=f"It is: {typed}", tool_calls=[ToolCall("look", {key: argument}, "ok")])
    x = Redactor(x, RedactionSettings(), "secret").exchange()
    return x.prompt.removeprefix("It is: "), x.tool_calls[0].arguments[key]


def bare(text):
    return re.sub(r"[\W_]", "", text).lower()


def shape(text):
    return re.sub(r"\d", "0", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", text)))


@pytest.mark.parametrize(
    ("typed", "tidied"),
    [
        *((each, "ORD-58217") for each in ("ord-58217", "Ord 58217", "ord58217", "ORD 58 217")),
        *(("ord #58217", "ORD58217"), ("ord58217", "ord-58217"), ("abcd1234", "ABCD-1234")),
        *(("ab12cde", "AB12 CDE"), ("ls6 2qt", "LS62QT"), ("zfa 04y", "ZFA04Y")),
        *(("qxz tpa", "QXZTPA"), ("Q X Z T P A", "QXZTPA"), ("k7 4qx 92b", "K7-4QX-92B")),
        *(("58 217", "58217"), ("px 778 1203", "PX-7781203"), ("14  mill lane", "14 Mill Lane")),
        ("de89370400440532013000", "DE89 3704 0044 0532 0130 00"),
        *(("will hunter", "Will Hunter"), ("WillHunter", "Will Hunter")),
    ],
)
def test_two_spellings_stay_two_spellings_of_one_value(typed, tidied):
    for real in ((typed, tidied), (tidied, typed)):
        fake = redacted(*real)
        assert bare(fake[0]) == bare(fake[1]) != bare(typed)
        assert list(map(shape, fake)) == list(map(shape, real))


@pytest.mark.parametrize("tidied", ["ORD-58217", "ord-58217"])
@pytest.mark.parametrize("typed", ["ord-58217", "ord58217", "ord 58217"])
def test_an_agent_still_knows_a_code_by_its_prefix(typed, tidied):
    assert bare(redacted(typed, tidied)[0]).startswith("ord")


def test_an_account_is_still_valid_beside_a_careless_spelling():
    _, iban = redacted("de89370400440532013000", "DE89 3704 0044 0532 0130 00")
    assert any(find_personal_data(iban, ("iban",)))


@pytest.mark.parametrize(
    ("typed", "code"), [("$582.17", "58217"), ("2026-05-20", "20260520"), ("5.8217", "ORD-58217")]
)
def test_an_amount_or_a_day_is_no_spelling_of_a_code(typed, code):
    assert bare(redacted(typed, code)[0]) != bare(redacted(typed, code)[1])[-len(bare(typed)) :]


def test_a_flight_stays_in_every_spelling():
    assert redacted("HAT-136", "HAT136", "flight_number") == ("HAT-136", "HAT136")
