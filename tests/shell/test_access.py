import pytest

from support.team import chat

TOKEN = "a-long-enough-token"
PAGES = ("/", "/inbox", "/candidates/1", "/drift", "/audit", "/digests", "/history")
API = ("/api/themes", "/api/candidates/1", "/api/candidates/1/case", "/api/openapi.json")


@pytest.fixture
def failing(team):
    team.log([chat(1, "rude")])
    team.run("sweep")
    return team


def test_another_address_needs_a_token_or_a_proxy(team):
    assert "needs `server.token`" in team.refusal("serve", "--host", "0.0.0.0", "--port", 0)


def test_with_a_token_only_the_series_and_probes_are_open(failing):
    failing.environment["EVALTAP_TOKEN"] = TOKEN
    with failing.serving() as served:
        assert {served.get(p).status_code for p in ("/metrics", "/-/healthy", "/-/ready")} == {200}
        assert {served.get(path).headers["location"][:8] for path in PAGES} == {"/sign-in"}
        assert {served.get(path).status_code for path in API} == {401}
        assert served.post("/promote/1").status_code == 401
        assert served.post("/sign-in", data={"token": "a wrong token"}).status_code == 401
        signed = served.post("/sign-in", data={"token": TOKEN, "back": "//elsewhere.test"})
        assert signed.headers["location"] == "/" and TOKEN not in signed.headers["set-cookie"]
        cookie = signed.headers["set-cookie"].partition(";")[0]
        for headers in ({"cookie": cookie}, {"authorization": f"Bearer {TOKEN}"}):
            assert {served.get(path, headers=headers).status_code for path in PAGES + API} == {200}
        assert served.get("/api/themes", headers={"cookie": cookie[:-3]}).status_code == 401


def test_other_sites_can_neither_act_nor_read(failing):
    with failing.serving() as served:
        for headers in ({"origin": "https://elsewhere.test"}, {"sec-fetch-site": "cross-site"}):
            assert served.post("/dismiss/1", headers=headers).status_code == 403
        assert served.get("/inbox", headers={"host": "elsewhere.test"}).status_code == 403
        assert served.get("/metrics", headers={"host": "evaltap.cluster"}).status_code == 200
        assert "default-src 'none'" in served.get("/").headers["content-security-policy"]
        assert served.get("/api/candidates").json()["total"] == 1
        assert served.post("/dismiss/1", headers={"origin": served.url}).status_code == 303


@pytest.mark.parametrize(("proxies", "status"), [(["127.0.0.0/8"], 200), (["192.0.2.7"], 401)])
def test_an_identity_header_counts_only_from_a_trusted_proxy(failing, proxies, status):
    server = {"identity_header": "X-User", "trusted_proxies": proxies}
    failing.configure(server=server | {"external_url": "https://tools.test/evals/"})
    headers = {"x-user": "lead", "host": "tools.test", "x-forwarded-for": "192.0.2.7"}
    with failing.serving() as served:
        assert served.get("/inbox").status_code == 401
        assert served.post("/api/candidates/1/dismiss", headers=headers).status_code == status
        history = served.get("/evals/history", headers=headers)
        assert served.value("info", external_url="https://tools.test/evals") == 1
    assert ("lead dismissed" in history.text and 'href="/evals/inbox"' in history.text) == (
        status == 200
    )


def test_an_empty_store_says_what_to_do_next(team):
    with team.serving() as served:
        assert "evaltap preview logs" in served.get("/").text
        assert {served.get(path).status_code for path in PAGES} == {200, 404}
