"""A request with anything unknown is refused, and does nothing."""

import re

import pytest

from support.team import chat


@pytest.fixture
def served(team):
    team.log(
        chat(n, "rude", conversation_id=f"c{n}", labels={"model": f"m{n % 2}"}) for n in range(4)
    )
    team.run("sweep")
    team.run("themes")
    with team.serving() as served:
        yield served


def test_a_slip_in_an_action_does_nothing(served):
    dismiss, erase = "/api/themes/t1/dismiss", "/api/conversations/c1"
    refused = {
        "did you mean `label`?": served.post(f"{dismiss}?lable=model=m1"),
        "Give it once": served.post(f"{dismiss}?label=model=m1&label="),
        "valid dictionary": served.post(dismiss, data={"reason": "judge was wrong"}),
        "raeson": served.post(dismiss, json={"raeson": "judge was wrong"}),
        "dry_run": served.request("DELETE", f"{erase}?dry_run=true"),
        "takes no body": served.request("DELETE", erase, json={"dry_run": True}),
        "did you mean `polite`?": served.get("/api/candidates?metric=polit"),
        "coment": served.post(
            "/api/outcomes", json={"conversation_id": "c1", "value": True, "coment": "x"}
        ),
    }
    for complaint, answer in refused.items():
        assert answer.status_code == 422 and complaint in answer.text
    assert served.get("/api/decisions").json() == {"decisions": []}
    assert len(served.get("/api/candidates").json()["candidates"]) == 4
    assert served.post(f"{dismiss}?label=model=m1&metric=polite").json()["failures"] == 2


def test_every_route_refuses_what_it_does_not_know(served):
    described = served.get("/api/openapi.json").json()
    for path, methods in described["paths"].items():
        for method in methods:
            answer = served.request(method, re.sub("{.*?}", "1", path) + "?nonsense=1")
            assert answer.status_code == 422 and "nonsense" in answer.text, path
            if method != "get" and not path.endswith("/import"):
                answer = served.request(method, re.sub("{.*?}", "1", path), json={"nonsense": 1})
                assert answer.status_code == 422 and re.search("nonsense|no body", answer.text), (
                    path
                )
