"""A label that looks personal is in neither the series nor a case."""

import re

import pytest

from evaltap import Exchange
from evaltap.golden.cases import read_cases
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.personal_labels import personal_labels
from evaltap_service.redaction.redactor import Redactor
from support.team import LOGS, chat


@pytest.mark.parametrize(
    ("label", "values"),
    [
        *(("booked_by", "priya jcarver"), ("booked_by", "jcarver"), ("createdBy", "bluefalcon")),
        *(("shared_by", "priya"), ("assignee", "tokafor"), ("owner", "will"), ("guest", "Koch")),
        *(("ref", "QXZTPA"), ("pnr", "qxztpa"), ("booking_ref", "ZFA04Y"), ("order", "ORD-5821")),
        *(("ticket_no", "4821"), ("xy", "QXZTPA KLMWQR"), ("xy", "priya jcarver")),
    ],
)
def test_it_is_withheld(label, values):
    assert personal_labels((label, value) for value in values.split()) == {label}


@pytest.mark.parametrize(
    ("label", "values"),
    [
        *(("handled_by", "bot human"), ("triggered_by", "cron user"), ("sort_by", "price date")),
        *(("served_by", "gpt-4o claude"), ("owner", "billing support"), ("ref", "main v1.2")),
        *(("ticket", "open closed"), ("order", "asc desc"), ("error", "ENOENT EACCES")),
        *(("plan", "pro max free"), ("country", "FRANCE CANADA"), ("sku", "AB12CD XY34ZW")),
        *(("channel", "whatsapp webchat slack"), ("use_case", "refunds order_status onboarding")),
        *(("client", "ios android web"), ("policy", "strict lenient"), ("sender", "user system")),
    ],
)
def test_it_is_shown(label, values):
    assert personal_labels((label, value) for value in values.split()) == set()


@pytest.mark.parametrize(
    ("label", "value"),
    [("guest", "Will Young"), ("handle", "jcarver"), ("by", "rose baker"), ("user", "sunshine")],
)
def test_a_case_has_one_stand_in_for_it_in_the_label_and_the_messages(label, value):
    x = Exchange(prompt=f"It is for {value}", labels={label: value, "plan": "pro"})
    x = Redactor(x, RedactionSettings(), "secret").exchange()
    assert set(x.labels[label].split()).isdisjoint(value.split()) and x.labels["plan"] == "pro"
    assert x.prompt == f"It is for {x.labels[label]}"


def test_what_the_series_withhold_for_its_other_values_leaves_a_case_too(team):
    team.configure(LOGS | {"labels": ["desk", "ref", "plan"]})
    labels = [{"desk": desk, "ref": "QXZTPA", "plan": "pro"} for desk in ("hope", "Mark Young")]
    team.log([chat(n, "rude", labels=each) for n, each in enumerate(labels)])
    team.run("sweep")
    team.run("promote", "0")
    (case,) = read_cases(team.folder / "golden")
    assert [name for name in labels[0] if case.labels[name] == labels[0][name]] == ["plan"]
    with team.serving() as served:
        series = served.get("/metrics").text
    assert set(re.findall(r'label_withheld{label="(\w+)', series)) == {"desk", "ref"}
    assert "QXZTPA" not in series
