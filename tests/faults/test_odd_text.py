"""What a truncating logger leaves is graded, stored and shown."""

import json
import math
import random

import pytest

from evaltap.golden.cases import read_cases
from support.conversation import LOGGERS
from support.team import LOGS, POLITE, chat, counts, outcomes

pytestmark = [pytest.mark.usefixtures("on_each_database"), pytest.mark.process]

ODD = "a\0b \ud83d"
METRICS = (
    POLITE
    + r"""
@metric
def broken(x):
    raise ValueError(f"{x.id} \0 \ud83d")

@metric
def no_number(x):
    return float("nan")

@metric(sample_rate=1, scope="conversation")
def queued(x):
    return Verdict(passed=False, reason="cut \0 \ud83d")
"""
)


def test_a_nul_a_nan_and_half_an_emoji_in_every_place(team):
    call = {"name": ODD, "arguments": {ODD: math.nan}, "result": ODD, "error": ODD}
    everywhere = {
        "conversation_id": ODD,
        "prompt": ODD,
        "system": ODD,
        "labels": {"model": ODD, ODD: ODD},
        "metadata": {ODD: math.inf},
        "latency_seconds": math.nan,
        "tool_calls": [call],
    }
    pieces = [
        row | {"invocation_id": ODD, "session_id": f"pieces {ODD}"}
        for row in LOGGERS["adk-events"]
        if row["invocation_id"] == "i0"
    ]
    team.write("metrics.py", METRICS)
    team.configure(LOGS | {"grace": 0}, judge={"concurrency": 1})
    team.log([chat(ODD, f"rude {ODD}", **everywhere), *pieces])
    team.log([{ODD: math.nan}, {"messages": [{"role": ODD}]}, chat(2, timestamp=f"1 {ODD}")])
    team.log("raw \0 bytes\n")

    swept = team.json("sweep")

    assert outcomes(swept) == {"used": 1 + len(pieces), "rejected": 4}
    assert [counts(swept, name) for name in ("polite", "broken", "no_number", "queued")] == [
        (1, 1, 0, 0),
        (0, 0, 0, 2),
        (0, 0, 0, 2),
        (0, 2, 0, 0),
    ]
    for command in ("candidates", "themes"):
        assert "cut \ufffd \ufffd" in team.run(command).stdout
    assert "it said rude …" in team.run("digest").stdout
    assert "raw \\x00 bytes" in team.run("rejected").stdout
    assert "\0" not in team.run("audit", input="f\nf\n").stdout + team.run("status").stdout
    with team.serving() as served:
        listed = served.get("/api/candidates", params={"metric": "polite"}).json()
        id = listed["candidates"][0]["id"]
        assert served.get(f"/api/candidates/{id}").json()["exchange"]["prompt"] == "a\0b \ufffd"
        assert "rude a\ufffdb \ufffd" in served.get(f"/candidates/{id}").text
        pages = ("/", "/inbox", "/inbox?q=%00", "/themes/t1", "/digests", "/audit", "/metrics")
        for path in (
            *pages,
            "/api/themes",
            "/api/candidates?q=%00",
            "/candidates/a%00b \ufffd",
        ):
            page = served.get(path)
            assert page.is_success and "\0" not in page.text, path
        assert served.get("/api/candidates?source=%00").status_code == 400
        assert served.value("slice_pass_rate", metric="polite", value="a\ufffdb \ufffd") == 0
        assert served.post(f"/api/candidates/{id}/promote").is_success
        reason = json.dumps({"reason": ODD})
        headers = {"content-type": "application/json"}
        (other,) = served.get("/api/candidates").json()["candidates"]
        path = f"/api/candidates/{other['id']}/dismiss"
        assert served.post(path, content=reason, headers=headers).is_success
        assert served.post("/erase", data={"conversation": "a\0b \ufffd"}).is_success
        assert served.get(f"/candidates/{id}").status_code == 404
        assert "Traceback" not in served.process.output()
    assert [case.prompt for case in read_cases(team.folder / "golden")] == ["a\0b \ufffd"]


def test_an_id_too_long_for_an_index_and_a_file_name_that_is_not_utf_8(team):
    team.log([chat(random.Random(0).randbytes(2000).hex(), "rude")])
    team.log([{"prompt": "Hi", "reply": "rude"}], "logs/caf\udce9.jsonl")
    for _ in range(2):
        assert outcomes(team.json("sweep")) == {"used": 2}
    assert len(team.json("candidates")["candidates"]) == 2
