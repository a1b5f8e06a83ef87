"""TLS, SASL and ACLs: what works, and what is said of what does not."""

import base64
import ssl
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from evaltap_service.base import clock
from evaltap_service.base.config.sources.kafka import OAuth
from evaltap_service.sources.kafka.oauth import ClientCredentials
from servers.kafka_fixtures import IMPATIENT, failure
from support.team import chat, outcomes

SECRET = "hunter2hunter2"
PLAIN = {
    "security_protocol": "SASL_PLAINTEXT",
    "sasl_mechanism": "PLAIN",
    "sasl_plain_username": "grader",
    "sasl_plain_password": SECRET,
}
WITHOUT_TLS = {"security_protocol": "SASL_PLAINTEXT"}


def reads(team, scripted, **keys):
    scripted.logs[0].add([chat(1)])
    team.configure(scripted.source(**keys))
    return outcomes(team.json("sweep")) == {"used": 1}


def oauth(url, **more):
    return {"token_url": f"{url}/token", "client_id": "grader", "client_secret": SECRET, **more}


def test_a_password_over_tls_with_a_certificate_on_both_sides(team, scripted, tls):
    scripted.tls, tls.verify_mode = tls, ssl.CERT_REQUIRED
    files = {"ssl_cafile": "ca.pem", "ssl_certfile": "ca.pem", "ssl_keyfile": "key.pem"}
    variables = {"sasl_plain_password": "${PASSWORD}", "request_timeout_ms": "${WAIT:-9000}"}
    team.environment["PASSWORD"] = SECRET
    client = PLAIN | files | variables | {"security_protocol": "sasl_ssl"}
    assert reads(team, scripted, client=client)
    assert set(scripted.logins) == {f"grader\0grader\0{SECRET}"}


@pytest.mark.parametrize(
    ("protocol", "message"),
    [("SSL", "CERTIFICATE_VERIFY_FAILED"), ("PLAINTEXT", "`security_protocol`")],
)
def test_tls_that_fails_is_explained(team, scripted, tls, protocol, message):
    scripted.tls = tls
    team.configure(scripted.source(client=IMPATIENT | {"security_protocol": protocol}))
    assert message in failure(team)


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [("PLAIN", "refused the login of the user `grader`"), ("GSSAPI", "does not offer PLAIN")],
)
def test_a_refused_login_is_explained(team, scripted, mechanism, message):
    scripted.mechanism, scripted.accepts = mechanism, lambda _: False
    team.configure(scripted.source(client=PLAIN | IMPATIENT))
    assert message in failure(team)


@pytest.mark.parametrize(
    ("denied", "right"),
    [
        ("describe", "Describe on the topic `chats`"),
        ("read", "Read on the topic `chats`"),
        ("group", "Read on the group `evaltap-"),
    ],
)
def test_a_missing_right_is_named(team, scripted, denied, right):
    scripted.denied = {denied}
    scripted.logs[0].add([chat(1)])
    team.configure(scripted.source(client=PLAIN))
    assert f"the user `grader` lacks the right {right}" in failure(team)
    scripted.denied = set()
    assert outcomes(team.json("sweep")) == {"used": 1}


def test_a_token_is_fetched_once_for_all_connections(team, scripted, http, tls):
    scripted.mechanism, scripted.tls = "OAUTHBEARER", tls
    http.bodies["/token"] = {"access_token": "abc", "expires_in": 600}
    keys = oauth(http.url, scope="kafka", extensions={"logicalCluster": "lkc-1"})
    assert reads(team, scripted, oauth=keys, client={"ssl_cafile": "ca.pem"})
    assert set(scripted.logins) == {"n,,\x01auth=Bearer abc\x01logicalCluster=lkc-1\x01\x01"}
    basic = "Basic " + base64.b64encode(f"grader:{SECRET}".encode()).decode()
    form = {"grant_type": "client_credentials", "scope": "kafka"}
    assert http.requests == [("/token", basic, form)]


def test_a_token_is_renewed_before_the_client_logs_in_again(http):
    tokens = ClientCredentials(OAuth(**oauth(http.url)), Path())
    given = []
    for token, seconds in (("first", 700), ("second", 150), ("third", 0)):
        http.bodies["/token"] = {"access_token": token, "expires_in": "1000"}
        given.append(tokens.token())
        clock.advance(seconds)
    assert given == ["first", "first", "third"]


def test_neither_a_refused_secret_nor_a_refused_token_is_repeated(team, scripted, http):
    scripted.mechanism, scripted.accepts = "OAUTHBEARER", lambda _: False
    http.otherwise = 401, {"error": "invalid_client", "error_description": f"not {SECRET}"}
    team.configure(scripted.source(oauth=oauth(http.url), client=WITHOUT_TLS | IMPATIENT))
    assert "gave no token (HTTP 401, invalid_client)" in failure(team)
    http.bodies["/token"] = {"access_token": f"token-{SECRET}"}
    assert "refused the login" in failure(team)


@pytest.mark.parametrize("name", ["function", "Provider"])
def test_a_team_s_own_tokens(team, scripted, name):
    code = "def function(): return 'own'\nclass Provider:\n  def token(self): return 'own'"
    team.write("auth.py", code)
    scripted.mechanism = "OAUTHBEARER"
    client = WITHOUT_TLS | {"sasl_oauth_token_provider": f"auth.py:{name}"}
    assert reads(team, scripted, client=client)
    assert set(scripted.logins) == {"n,,\x01auth=Bearer own\x01\x01"}


def test_a_team_s_own_provider_that_fails_is_named(team, scripted):
    team.write("auth.py", "def token(): raise KeyError('ROLE')")
    team.configure(scripted.source(client={"sasl_oauth_token_provider": "auth.py:token"}))
    assert "`auth.py:token` gave no token: KeyError: 'ROLE' (auth.py, line 1)" in failure(team)


def test_kerberos_gets_the_service_s_name_and_its_refusal_is_told(team, scripted, monkeypatch):
    kerberos = Mock(**{"SecurityContext.side_effect": LookupError("there is no ticket")})
    monkeypatch.setitem(sys.modules, "gssapi", kerberos)
    scripted.mechanism = "GSSAPI"
    client = {"sasl_mechanism": "GSSAPI", "sasl_kerberos_service_name": "logs"}
    team.configure(scripted.source(client=WITHOUT_TLS | IMPATIENT | client))
    assert "logging in failed: there is no ticket" in failure(team)
    assert kerberos.Name.call_args.args == ("logs@127.0.0.1",)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"client": {"sasl.mechanism": "PLAIN"}}, "did you mean `sasl_mechanism`?"),
        ({"client": {"schema.registry.url": "x"}}, "goes under the source's `schema_registry`"),
        ({"client": {"security_protocol": "SSL", "ssl_cafile": "missing.pem"}}, "missing.pem"),
        ({"client": {"security_protocol": "TLS"}}, "must be one of PLAINTEXT, SSL"),
        ({"client": {"request_timeout_ms": "9s"}}, "must be a whole number"),
        ({"client": WITHOUT_TLS}, "SASL needs `sasl_mechanism`"),
        ({"client": WITHOUT_TLS | {"sasl_mechanism": "PLAIN"}}, "needs `sasl_plain_username`"),
        ({"client": WITHOUT_TLS | {"sasl_mechanism": "OAUTHBEARER"}}, "needs the source's `oauth`"),
        ({"client": WITHOUT_TLS | {"sasl_mechanism": "GSSAPI"}}, "pip install gssapi"),
        ({"client": {"sasl_oauth_token_provider": SECRET}}, "as file.py:name"),
        ({"client": PLAIN, "oauth": oauth("http://127.0.0.1")}, "`sasl_mechanism` is OAUTHBEARER"),
        ({"oauth": oauth(f"http://a:{SECRET}@127.0.0.1")}, "without a user or password"),
        ({"oauth": oauth("http://127.0.0.1", client_secret=[SECRET])}, "oauth.client_secret"),
        ({"schema_registry": {"url": "127.0.0.1:8081"}}, "write it as https://"),
        ({"schema_registry": {"url": "http://127.0.0.1", "password": SECRET}}, "give both"),
    ],
)
def test_a_mistake_is_explained_before_connecting(team, scripted, monkeypatch, keys, message):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    team.configure(scripted.source(**keys))
    said = " ".join(team.refusal("sweep").split())
    assert message in said
    assert SECRET not in said
