import re

import pytest
from fastapi import APIRouter
from fastapi.testclient import TestClient
from pydantic import BaseModel

from releases.served import app_of
from support.team import chat


@pytest.fixture
def client(team):
    team.log([chat(1, "rude")])
    team.run("sweep")
    return TestClient(app_of(team), base_url="http://127.0.0.1")


def test_a_misspelling_is_named_and_the_request_is_carried_out(client):
    answer = client.get("/api/candidates?metrik=tone")
    warning = "unknown parameter `metrik`; did you mean `metric`?"
    assert (answer.json()["total"], answer.json()["warnings"]) == (1, [warning])
    assert answer.headers["evaltap-warning"] == warning
    assert "warnings" not in client.get("/api/candidates?metric=polite").json()
    assert "mean `polite`" in client.get("/api/themes?metric=polit").json()["warnings"][0]

    answer = client.post("/api/candidates/1/dismiss?reason=x", json={"reson": "x", "é\r\n": 1})
    in_query, in_body, _ = answer.json()["warnings"]
    assert answer.status_code == 200
    assert "belongs in the body" in in_query and "`reson`; did you mean `reason`" in in_body

    answer = client.post("/api/runs", json={"time": 1, "metrics": [], "git_comit": "abcd"})
    assert answer.status_code == 204 and "`git_commit`" in answer.headers["evaltap-warning"]


def test_every_route_names_what_it_does_not_know(client):
    for template, methods in client.get("/api/openapi.json").json()["paths"].items():
        for method in methods:
            answer = client.request(method, re.sub("{.*?}", "9", template) + "?nonsense=1")
            assert "`nonsense`" in answer.headers["evaltap-warning"], (method, template)


def test_a_new_route_is_covered_to_any_depth(client):
    class Note(BaseModel):
        text: str = ""
        labels: dict[str, str] = {}

    router = APIRouter()

    @router.post("/notes")
    def add(notes: list[Note] | Note):
        return [1]

    client.app.include_router(router, prefix="/api/later")
    answer = client.post("/api/later/notes", json=[{"labels": {"any": "x"}}, {"txet": ""}])
    assert answer.json() == [1]
    assert answer.headers["evaltap-warning"] == "unknown field `[1].txet`; did you mean `text`?"
