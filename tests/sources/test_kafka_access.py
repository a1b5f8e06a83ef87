"""TLS, SASL and ACLs: what works, and what is said of what does not."""

import base64
import json
import shutil
import sys
from pathlib import Path

import pytest
from kafka.errors import KafkaTimeoutError

from evaltap_service.base import clock
from evaltap_service.base.config.sources.kafka import OAuth
from evaltap_service.sources.kafka.errors import explain
from evaltap_service.sources.kafka.oauth import ClientCredentials
from evaltap_service.sources.kafka.options import TOKENS
from servers.kafka_fixtures import IMPATIENT, failure, login
from servers.kafka_node import SECRET
from support.team import chat, outcomes

PLAIN = login()
WITHOUT_TLS = {"security_protocol": "SASL_PLAINTEXT"}


def reads(team, topic, listener="sasl", **keys):
    topic.add([chat(1)])
    team.configure(topic.source(listener=listener, **keys))
    return outcomes(team.json("sweep")) == {"used": 1}


def token_for(user):
    parts = {"alg": "none"}, {"sub": user, "exp": 2**32}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts
    )


def oauth(url, **more):
    return {"token_url": f"{url}/token", "client_id": "grader", "client_secret": SECRET, **more}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_password_over_tls_with_a_certificate_on_both_sides(team, topic, mechanism):
    for name in ("ca.pem", "key.pem"):
        shutil.copy(topic.broker.folder / name, team.folder)
    files = {"ssl_cafile": "ca.pem", "ssl_certfile": "ca.pem", "ssl_keyfile": "key.pem"}
    team.environment["PASSWORD"] = SECRET
    client = login(mechanism=mechanism, password="${PASSWORD}") | files
    client |= {"security_protocol": "sasl_ssl", "request_timeout_ms": "${WAIT:-19000}"}
    assert reads(team, topic, "tls", client=client)


@pytest.mark.parametrize(
    ("protocol", "message"),
    [("SSL", "CERTIFICATE_VERIFY_FAILED"), ("PLAINTEXT", "`security_protocol`")],
)
def test_tls_that_fails_is_explained(team, topic, protocol, message):
    team.configure(topic.source(listener="tls", client=IMPATIENT | {"security_protocol": protocol}))
    assert message in failure(team)


@pytest.mark.parametrize(
    ("listener", "mechanism", "message"),
    [
        ("sasl", "PLAIN", "refused the login of the user `grader`"),
        ("sasl", "SCRAM-SHA-512", "refused the login of the user `grader`"),
        ("sasl", "SCRAM-SHA-256", "does not offer SCRAM-SHA-256"),
        ("open", "PLAIN", "expects no SASL login"),
    ],
)
def test_a_refused_login_is_explained(team, topic, listener, mechanism, message):
    client = login(mechanism=mechanism, password="hunter2wrong") | IMPATIENT
    team.configure(topic.source(listener=listener, client=client))
    assert message in failure(team)


def test_each_missing_right_is_named(team, topic):
    topic.add([chat(1)])
    team.configure(topic.source(listener="sasl", client=login("guest"), group_id=topic.name))
    for right, of in (("Describe", "topic"), ("Read", "group"), ("Read", "topic")):
        assert f"`guest` lacks the right {right} on the {of} `{topic.name}`" in failure(team)
        topic.allow("guest", right.upper(), group=of == "group")
    assert outcomes(team.json("sweep")) == {"used": 1}


def test_a_token_is_fetched_once_for_all_connections(team, topic, http):
    http.bodies["/token"] = {"access_token": token_for("grader"), "expires_in": 600}
    keys = oauth(http.url, scope="kafka", extensions={"logicalCluster": "lkc-1"})
    authority = {"ssl_cafile": str(topic.broker.folder / "ca.pem")}
    assert reads(team, topic, "tls", oauth=keys, client=authority)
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


def test_neither_a_refused_secret_nor_a_refused_token_is_repeated(team, topic, http):
    http.otherwise = 401, {"error": "invalid_client", "error_description": f"not {SECRET}"}
    team.configure(
        topic.source(listener="sasl", oauth=oauth(http.url), client=WITHOUT_TLS | IMPATIENT)
    )
    assert "gave no token (HTTP 401, invalid_client)" in failure(team)
    http.bodies["/token"] = {"access_token": f"token-{SECRET}"}
    assert "refused the login" in failure(team)


@pytest.mark.parametrize("name", ["function", "Provider"])
def test_a_team_s_own_tokens(team, topic, name):
    code = "def function(): return TOKEN\nclass Provider:\n  def token(self): return TOKEN"
    team.write("auth.py", f"TOKEN = {token_for('grader')!r}\n{code}")
    assert reads(team, topic, client=WITHOUT_TLS | {"sasl_oauth_token_provider": f"auth.py:{name}"})


def test_a_team_s_own_provider_that_fails_is_named(team, topic):
    team.write("auth.py", "def token(): raise KeyError('ROLE')")
    team.configure(topic.source(client={"sasl_oauth_token_provider": "auth.py:token"}))
    assert "`auth.py:token` gave no token: KeyError: 'ROLE' (auth.py, line 1)" in failure(team)


def test_kerberos_s_own_refusal_is_told():
    """The tests' broker has no realm to offer it in."""
    said = explain(KafkaTimeoutError(), LookupError("there is no ticket"), "chats", {TOKENS: None})
    assert said == "logging in failed: there is no ticket"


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
def test_a_mistake_is_explained_before_connecting(team, monkeypatch, keys, message):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    nowhere = {"name": "chats", "kind": "kafka", "bootstrap_servers": "127.0.0.1:1", "topic": "a"}
    team.configure(nowhere | keys)
    said = " ".join(team.refusal("sweep").split())
    assert message in said
    assert SECRET not in said
