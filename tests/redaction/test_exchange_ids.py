"""A case names its exchange with no personal value, and can still be traced to it."""

import re

import pytest

from evaltap import Exchange
from evaltap.golden.cases import read_cases
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.redactor import Redactor
from evaltap_service.triage.passing_traffic import Passed, most_varied_first
from support.team import chat


def id_in_a_case(id, prompt="Hi", secret="secret", metadata=None, **settings):
    x = Exchange(id=id, prompt=prompt, metadata=metadata or {})
    return Redactor(x, RedactionSettings(**settings), secret).exchange().id


@pytest.mark.parametrize(
    "id",
    [
        *("maria.kowalski@gmail.com:1", "whatsapp:+447700900123:1", "Maria Kowalski/1"),
        *("+14155550199-t1", "447700900123_2", "415-555-0142:1", "will-young-3", "jcarver:4"),
        *("MariaKowalski1984", "mariakowalski", "王小明-1", "84.12.201.77/2", "user-48213:1"),
        *("maria%40gmail.com", "wamid.HBgLNDQ3NzAwOTAwMTIzFQIAEhgg", "GB29NWBK60161331926819"),
        "maria:3f2b8c1e-9d4a-4e7b-8a15-446655440000",
    ],
)
def test_a_personal_id_is_hidden_by_a_hash_that_needs_the_store(id):
    assert re.fullmatch("hidden-[0-9a-f]{16}", id_in_a_case(id))
    assert id_in_a_case(id) == id_in_a_case(id, "Bye") != id_in_a_case(id, secret="another")


@pytest.mark.parametrize(
    "id",
    [
        *("req-123", "7", "x5-0", "conv_4821_turn_3", "chat.jsonl:120", "2026-03-02T09:04:00Z-1"),
        *("3f2b8c1e-9d4a-4e7b-8a15-446655440000", "4bf92f3577b34da6a3ce929d0e0e4736:2"),
        *("chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "session-12"),
    ],
)
def test_a_harmless_id_stays(id):
    assert id_in_a_case(id) == id


def test_the_conversation_and_the_team_s_rules_can_make_an_id_personal():
    assert "58217" not in id_in_a_case("58217-1", "Refund order 58217")
    assert "T-48" not in id_in_a_case("T-48", patterns=[r"T-\d+"])
    uuid = "3f2b8c1e-9d4a-4e7b-8a15-446655440000"
    assert id_in_a_case(uuid, metadata={"trace": uuid}) == uuid


def test_erase_names_a_copy_of_a_case_whose_id_is_hidden(team):
    ids = "whatsapp:+447700900123:1", "whatsapp:+447700900124:1"
    team.log([chat(id, f"rude {n}", prompt=f"Hi {n}") for n, id in enumerate(ids)])
    team.run("sweep")
    its, _ = (team.json("promote", id)["promotions"][0]["case_id"] for id in ids)
    text = (team.folder / "golden" / f"{its}.yaml").read_text()
    assert "7700900" not in text
    team.write("golden/copy.yaml", text.replace(its, "copy"))
    assert team.json("erase", ids[0])["cases"] == ["copy", its]


def test_an_exchange_that_has_a_case_with_a_hidden_id_is_not_picked_again(team):
    record = chat("maria.kowalski@gmail.com:1")
    team.log([record])
    team.run("sweep")
    team.run("promote", "--passing", 1)
    golden = read_cases(team.folder / "golden")
    assert "maria" not in golden[0].to_yaml()
    ((secret,),) = team.sql("SELECT value FROM meta WHERE name = 'id'")
    its, other = (
        Passed(id.encode(), "logs", Exchange(**record | {"id": id})) for id in (record["id"], "2")
    )
    assert list(most_varied_first([its, other], golden, secret)) == [other]
