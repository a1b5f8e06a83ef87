"""A marked value in every part of a conversation is in nothing that leaves the service unasked."""

import json
import re

import pytest

from servers.scripted_model import score, transcript
from support.repositories import bare_remote, git
from support.team import LOGS, TONE, chat

MARKS = {
    "system": "Qorvath",
    "history": "Blixtrand",
    "prompt": "Zhelyazko",
    "reply": "vexmor@corp.io",
    "argument": "Wrenlowe",
    "result": "48210937",
    "tool error": "Drazkovich",
    "key": "5930275511",
    "error": "Kjellvig",
    "label": "maria.lopez",
    "metadata": "Oyelarun",
    "password": "sunshine",
    "comment": "Tsiklaurin",
}
QUOTING = """
from evaltap import Verdict, checks, metric
tools_work = checks.no_tool_errors()
@metric
def quotes(x):
    return Verdict(passed=x.id != "marked", reason=f"{x.prompt} {x.reply} {x.labels} {x.metadata}")
"""


def marked_conversation():
    m = MARKS
    calls = [
        {"name": "look", "arguments": {"zq": m["argument"]}, "result": {m["key"]: m["result"]}},
        {"name": "send", "arguments": {}, "error": f"no mailbox for {m['tool error']}"},
    ]
    return chat(
        "marked",
        f"Write to {m['reply']}.",
        conversation_id="c",
        system=f"Be kind.\nYou are talking to {m['system']}.",
        history=[
            {"role": "user", "content": f"It is for {m['history']}."},
            {"role": "assistant", "content": "Go on."},
        ],
        prompt=f"Ask {m['prompt']}. My password is {m['password']}",
        tool_calls=calls,
        error=f"lost the line to {m['error']}",
        labels={"owner": m["label"], "model": "m"},
        metadata={"xy": m["metadata"]},
        latency_seconds=1,
    )


@pytest.mark.slow
def test_it_reaches_only_the_judge_and_a_signed_in_person(team, model, webhook, broker):
    model.embed = lambda text: [1, len(text)]
    team.write("metrics.py", QUOTING + TONE)
    team.write("ratings.csv", f"conversation_id,value,comment\nc,bad,Tell {MARKS['comment']} so\n")
    remote, topic = bare_remote(team), broker.topic()
    team.configure(
        LOGS | {"labels": ["owner"], "quiet_after": 0},
        judge=model.settings(),
        themes={"model": "openai/embedder", "api_base": model.url},
        digest={"webhook": webhook.url},
        promotion={"git": {"remote": str(remote)}},
        outcomes=[{"name": "ratings", "kind": "file", "path": "ratings.csv"}],
        sinks=[broker.source(topic, name="out")],
    )
    team.log([marked_conversation()])
    quoting_all = score(0, "It is curt with " + " and ".join(list(MARKS.values())[:-1]))
    model.script = lambda r: (
        quoting_all if MARKS["prompt"] in transcript(r) else score(0, "It is terse.")
    )
    team.run("sweep")
    team.run("themes")
    team.run("digest", "--send")
    team.run("promote", "marked")
    team.run("discover")
    with team.serving() as served:
        served.post("/api/conversations/c/promote").raise_for_status()
        series = served.get("/metrics").text
        shown = served.get("/api/conversations/c").text
    left = {
        "series": series,
        "digest": json.dumps(webhook.heard),
        "embeddings": json.dumps([r for r in model.requests if "input" in r]),
        "git": git(remote, "log", "--patch", "evaltap/promoted", "--", "golden"),
        "sink": str([each.value for each in broker.messages(topic, 3)]),
    }
    assert all(mark in shown for mark in MARKS.values())
    assert 'label_withheld{label="owner"' in series
    assert "it" in left["embeddings"].lower()
    assert "no mailbox for …" in webhook.heard[0] and "tools_work" in left["sink"]
    anything = re.compile("|".join(MARKS.values()), re.IGNORECASE)
    assert {where: anything.findall(text) for where, text in left.items()} == {w: [] for w in left}
