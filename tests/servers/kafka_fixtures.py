"""Kafka and the servers beside it as fixtures, and what the tests of a Kafka source share."""

import ssl

import pytest

from servers.kafka_broker import kafka_cluster
from servers.kafka_node import SECRET, certify
from servers.kafka_topic import Topic
from servers.scripted_http import ScriptedHttp
from servers.scripted_model import in_background

IMPATIENT = {"bootstrap_timeout_ms": 1500}


@pytest.fixture(scope="session")
def broker():
    with kafka_cluster() as running:
        yield running


@pytest.fixture
def topic(broker):
    return Topic(broker)


@pytest.fixture
def http():
    with in_background(ScriptedHttp()) as server:
        yield server


@pytest.fixture
def tls(team):
    """A server's context, whose certificate is in the team's folder."""
    certify(team.folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(team.folder / "ca.pem", team.folder / "key.pem")
    context.load_verify_locations(team.folder / "ca.pem")
    return context


def login(user="grader", mechanism="PLAIN", password=SECRET):
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": user,
        "sasl_plain_password": password,
    }


def problems(team):
    return {problem["kind"]: problem["message"] for problem in team.json("status")["problems"]}


def failure(team):
    """Why a sweep failed. No secret of these tests may be in anything that it prints."""
    result = team.run("sweep", code=3)
    assert "hunter2" not in result.stdout + result.stderr + str(problems(team))
    return " ".join((result.stdout + result.stderr).split())
