"""Values in a schema registry's framing, and tombstones."""

import io
import json
import ssl
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import fastavro
import httpx
import pytest

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sources import KafkaSource
from evaltap_service.base.errors import Unavailable
from evaltap_service.sources.kafka.values import Values
from servers.kafka_fixtures import failure, problems
from servers.scripted_http import ScriptedHttp
from servers.scripted_model import in_background
from support.processes import free_port, program, running
from support.team import chat, counts, outcomes
from support.tools import fetched

VERSION = UUID(int=0xABC)
JSON = b'{"prompt": "Hi", "reply": "Ho"}'


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


CHAT = record("Chat", prompt="string", reply="string")
HELLO = {"prompt": "Hi", "reply": "Hello."}


def avro(schema, value):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, value)
    return written.getvalue()


def confluent(id, payload):
    return b"\0" + id.to_bytes(4) + payload


def glue(payload, compression=0):
    return bytes([3, compression]) + VERSION.bytes + payload


def by_id(id, topic="t"):
    return f"/schemas/ids/{id}?subject={topic}-value"


def registered(schema, **more):
    return {"schema": json.dumps(schema), **more}


@pytest.fixture
def reader(tmp_path):
    """Given a source's keys, a function from a value to its record."""

    def reader(**keys):
        config = KafkaSource(name="a", kind="kafka", bootstrap_servers="b", topic="t", **keys)
        values = Values(config, tmp_path)
        values.prepare()
        return lambda value, headers=(): values.record(
            SimpleNamespace(value=value, headers=headers, timestamp=1), "t/0/0"
        )

    return reader


@pytest.fixture
def read(reader, http):
    return reader(schema_registry={"url": http.url})


def test_framed_json_needs_no_registry_and_a_tombstone_is_no_rejection(team, topic):
    framed = [confluent(7, JSON), glue(JSON), glue(zlib.compress(JSON), 5)]
    topic.add([*framed, *[None] * 30], b"key")
    team.configure(topic.source())
    assert outcomes(team.json("sweep")) == {"used": 3, "filtered": 30}
    assert problems(team) == {}


def test_a_registry_that_is_down_stops_the_source_and_loses_nothing(team, topic, http):
    rude = avro(CHAT, HELLO | {"reply": "rude"})
    topic.add([chat(1), *[confluent(id, rude) for id in (1, 1, 2, 2)], chat(2)])
    login = {"username": "key", "password": "hunter2hunter2"}
    team.configure(topic.source(schema_registry={"url": http.url, **login}))
    usual, http.otherwise = http.otherwise, (503, {})
    assert f"the schema registry at {http.url} gave no schema" in failure(team)
    assert "source_failing" in problems(team)

    http.otherwise, http.requests = usual, []
    http.bodies[by_id(1, topic.name)] = registered(CHAT)
    swept = team.json("sweep")
    assert (outcomes(swept), counts(swept)) == ({"used": 4, "rejected": 2}, (2, 2, 0, 0))
    assert [request.path for request in http.requests] == [by_id(n, topic.name) for n in (1, 2)]
    assert http.requests[0].authorization == "Basic a2V5Omh1bnRlcjJodW50ZXIy"
    cause = f"its schema 2 is not in the schema registry at {http.url}"
    assert team.sql("SELECT DISTINCT cause FROM rejections") == [(cause,)]


@pytest.fixture
def apicurio():
    """The address of its API that follows Confluent's."""
    (jar,) = (fetched("apicurio") or pytest.skip("needs Apicurio")).glob("*-runner.jar")
    port = free_port()
    options = [
        "-XX:TieredStopAtLevel=1",
        "-Dquarkus.http.host=127.0.0.1",
        f"-Dquarkus.http.port={port}",
    ]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with running([program("java"), *options, "-jar", jar], f"{url}/subjects"):
        yield url


def test_a_real_registry(team, topic, apicurio):
    subject = f"{apicurio}/subjects/{topic.name}-value/versions"
    id = httpx.post(subject, json=registered(CHAT), trust_env=False, timeout=60).json()["id"]
    topic.add([confluent(each, avro(CHAT, HELLO)) for each in (id, id + 99)])
    team.configure(topic.source(schema_registry={"url": apicurio}))
    assert outcomes(team.json("sweep")) == {"used": 1, "rejected": 1}


def test_avro_s_own_types_become_plain_values(read, http):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    cases = {
        "time": (logical("long", "timestamp-micros"), noon, "2026-03-01T12:00:00+00:00"),
        "local": (logical("long", "local-timestamp-millis"), 1000, "1970-01-01T00:00:01"),
        "day": (logical("int", "date"), date(2026, 3, 1), "2026-03-01"),
        "cost": (logical("bytes", "decimal", precision=5, scale=2), Decimal("1.25"), 1.25),
        "id": (logical("string", "uuid"), VERSION, str(VERSION)),
        "text": ({"type": "array", "items": "bytes"}, ["é".encode(), b"\xff"], ["é", "/w=="]),
        "scores": ({"type": "map", "values": "double"}, {"a": float("nan")}, {"a": None}),
        "inner": (["null", CHAT], HELLO, HELLO),
    }
    kinds, written, plain = ({name: case[n] for name, case in cases.items()} for n in range(3))
    http.bodies[by_id(1)] = registered(schema := record("All", **kinds))
    assert read(confluent(1, avro(schema, written))).data == plain


def test_an_impossible_value_of_a_logical_type_does_not_cost_the_record(read, http):
    http.bodies[by_id(1)] = registered(record("A", at=logical("long", "timestamp-millis")))
    assert read(confluent(1, avro("long", 10**18))).data == {"at": 10**18}


def test_schemas_that_refer_to_others(read, http):
    def to(*names):
        return [{"name": name, "subject": f"our/{name}", "version": 1} for name in names]

    turn = record("Turn", chat="Chat")
    http.bodies = {
        by_id(1): registered(["Chat", "Turn"], references=to("Turn", "Chat")),
        "/subjects/our%2FTurn/versions/1?deleted=true": registered(turn, references=to("Chat")),
        "/subjects/our%2FChat/versions/1?deleted=true": registered(CHAT),
    }
    assert read(confluent(1, avro("int", 1) + avro(CHAT, HELLO))).data == {"chat": HELLO}
    assert len(http.requests) == 3


def test_a_schema_named_in_a_header(read, http):
    http.bodies[f"/schemas/guids/{VERSION}"] = registered(CHAT)
    headers = [("trace", None), ("__value_schema_id", b"\1" + VERSION.bytes)]
    assert read(avro(CHAT, HELLO), headers).data == HELLO
    assert read(JSON, headers).data == JSON


def test_json_is_told_from_avro_that_holds_json(read, http):
    http.bodies[by_id(1)] = registered(schema := record("A", body="string"))
    http.bodies[by_id(2)] = registered({}, schemaType="JSON")
    http.bodies[by_id(3)] = registered("string")
    value = {"body": '{"prompt": "Hi"}'}
    assert avro(schema, value).startswith(b" {")
    assert read(confluent(1, avro(schema, value))).data == value
    assert read(confluent(2, b" " + JSON)).data == b" " + JSON
    assert read(confluent(3, avro("string", JSON.decode()))).data == JSON


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (confluent(1, avro(CHAT, HELLO)[:-2]), "not Avro as schema 1 describes it"),
        (confluent(1, avro(CHAT, HELLO) + b"ab"), "2 bytes are left over"),
        (confluent(2, b"\0\n\2Hi"), "its schema 2 is Protobuf"),
        (confluent(3, b"\0"), "schema 3 is not a valid Avro schema"),
        (glue(avro(CHAT, HELLO)), f"save the schema version {VERSION} in a file"),
        (glue(JSON, 5), "its zlib is broken"),
        (glue(zlib.compress(JSON)[:-6], 5), "its zlib is cut short"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_value_that_cannot_be_read_has_its_cause(read, http, value, cause):
    http.bodies = {
        by_id(1): registered(CHAT),
        by_id(2): {"schema": "message Chat {}", "schemaType": "PROTOBUF"},
        by_id(3): registered(record("A", b="Unknown")),
    }
    assert cause in read(value).problem


def test_a_value_that_inflates_without_end_is_rejected(read):
    assert "larger than the limit" in read(glue(zlib.compress(bytes(33 << 20), 1), 5)).problem


def test_avro_without_a_registry_names_the_key(reader):
    assert "set the source's `schema_registry`" in reader()(confluent(1, avro(CHAT, HELLO))).problem


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        ((401, {"error_code": 40101}), "check the login"),
        ((403, {"error_code": 40301}), "grant the right"),
        ((404, {"error_code": 404}), "check `schema_registry.url`"),
        ((200, "a proxy's page"), "check `schema_registry.url`"),
        ((429, {}), "tries again"),
    ],
)
def test_no_fault_of_the_registry_s_rejects_a_record(read, http, answer, fix):
    http.otherwise = answer
    with pytest.raises(Unavailable, match=fix):
        read(confluent(1, avro(CHAT, HELLO)))


def test_a_registry_that_cannot_be_reached_holds_up_only_avro(reader):
    read = reader(schema_registry={"url": f"http://127.0.0.1:{free_port()}"})
    assert read(confluent(1, JSON)).data == JSON
    with pytest.raises(Unavailable, match="cannot be reached"):
        read(confluent(1, avro(CHAT, HELLO)))


def test_a_registry_with_a_token_and_certificates_on_both_sides(reader, team, tls):
    tls.verify_mode = ssl.CERT_REQUIRED
    (server := ScriptedHttp()).use_tls(tls)
    server.bodies[by_id(1)] = registered(CHAT)
    authority, key = str(team.folder / "ca.pem"), str(team.folder / "key.pem")
    files = {"ssl_cafile": authority, "ssl_certfile": authority, "ssl_keyfile": key}
    with in_background(server):
        read = reader(schema_registry={"url": server.url, "token": "abc\n", **files})
        assert read(confluent(1, avro(CHAT, HELLO))).data == HELLO
    assert server.requests[0].authorization == "Bearer abc"


def test_a_token_that_http_forbids_is_not_repeated(reader, http):
    read = reader(schema_registry={"url": http.url, "token": "hunter2\nhunter2"})
    with pytest.raises(EvaltapError, match="a character that HTTP forbids") as raised:
        read(confluent(1, b"\0"))
    assert "hunter2" not in str(raised.value)


def test_glue_s_avro_is_read_with_a_schema_in_a_file(reader, tmp_path):
    keys = {"glue_schemas": {str(VERSION): "chat.avsc"}}
    with pytest.raises(EvaltapError, match=r"`glue_schemas`: .*chat\.avsc"):
        reader(**keys)
    (tmp_path / "chat.avsc").write_text(json.dumps(CHAT))
    assert reader(**keys)(glue(zlib.compress(avro(CHAT, HELLO)), 5)).data == HELLO


def test_a_team_s_own_format_gets_the_value_whole_unless_schemas_are_configured(reader, http):
    value, own = confluent(1, JSON), {"format": "formats.py:read"}
    assert reader(**own)(value).data == value
    assert reader(**own, schema_registry={"url": http.url})(value).data == JSON


def test_confluent_cloud_is_told_the_cluster_and_the_pool_of_a_token(reader, http):
    keys = {"token": "abc", "logical_cluster": "lsrc-1", "identity_pool": "pool-2"}
    http.bodies[by_id(1)] = registered(CHAT)
    reader(schema_registry={"url": http.url, **keys})(confluent(1, avro(CHAT, HELLO)))
    assert http.headers["target-sr-cluster"] == "lsrc-1"
    assert http.headers["Confluent-Identity-Pool-Id"] == "pool-2"
