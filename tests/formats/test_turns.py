import json

import pytest

from evaltap_service.base import clock
from support.conversation import ECHO, LOGGERS, TURNS, chat_bodies
from support.processes import eventually
from support.reading import previewed
from support.team import LOGS, chat, counts, outcomes

FIRST_TURN = [row for row in LOGGERS["adk-events"] if row["invocation_id"] == "i0"]


def test_half_a_turn_waits_across_sweeps_and_a_piece_is_late_once_the_others_have_expired(team):
    team.write("metrics.py", ECHO)
    team.configure(LOGS | {"grace": 0})
    team.log(FIRST_TURN[:2] + FIRST_TURN[-1:])
    waiting = team.json("sweep")
    assert (waiting["exchanges"], waiting["sources"]["logs"]["held_turns"]) == (0, 1)
    team.log(FIRST_TURN[2:-1])
    assert team.json("sweep")["exchanges"] == 1
    clock.advance(2 * clock.DAY)
    team.run("sweep")
    team.log([FIRST_TURN[1], FIRST_TURN[1] | {"event_id": "another"}])
    assert outcomes(team.json("sweep")) == {"used": len(FIRST_TURN), "duplicate": 1, "late": 1}
    (candidate,) = team.json("candidates")["candidates"]
    assert json.loads(candidate["reasons"]["echo"])[2] == TURNS[0][2]


@pytest.mark.parametrize("records", [FIRST_TURN[:2], LOGGERS["anthropic"][:1]])
def test_a_turn_that_never_finishes_is_an_exchange_with_an_error(team, records):
    team.write("metrics.py", "from evaltap import checks\nfinished = checks.no_error()")
    team.configure(LOGS | {"grace": 0, "turn_timeout": "0.5s"})
    team.log(records)
    eventually(lambda: counts(team.json("sweep"), "finished") == (0, 1, 0, 0))


def test_a_blocked_turn_has_an_error(team):
    request = LOGGERS["gemini"][0]["request"]
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}}
    (x,) = previewed(team, team.log([{"request": request, "response": blocked}]))
    assert x["reply"] == "" and "safety" in x["error"]


def test_results_pair_in_order_when_ids_repeat_or_are_missing(team):
    def turn(id):
        calls = [{"id": id, "name": "look", "arguments": {"n": n}} for n in (1, 2)]
        results = [("result", call | {"result": call["arguments"]}) for call in calls]
        before = [("user", "Hi"), ("call", calls[0]), results[0], ("call", calls[1]), results[1]]
        return dict(zip(("request", "response"), chat_bodies(before, ("reply", "Ok")), strict=True))

    exchanges = previewed(team, team.log([turn("same"), turn(None)]))
    results = [[call["result"] for call in x["tool_calls"]] for x in exchanges]
    assert results == [['{"n": 1}', '{"n": 2}']] * 2


def test_truncated_content_is_reported_with_its_setting_and_fails_nothing(team):
    cut = {"content": {"response": "text: 'rude ...[TRUNCATED]"}, "is_truncated": True}
    log = team.log(
        row | cut if row["event_type"] == "AGENT_RESPONSE" else row for row in FIRST_TURN
    )
    assert "max_content_length" in previewed(team, log)[0]["omitted"]
    assert counts(team.json("grade", log)) == (0, 0, 1, 0)


def test_a_conversation_metric_waits_for_quiet(team):
    team.write("metrics.py", ECHO)
    team.configure(LOGS | {"quiet_after": "30m"})
    team.log([chat(1, conversation_id="going on"), *LOGGERS["messages"]])
    assert counts(team.json("sweep"), "whole") == (1, 0, 0, 0)


def test_an_unknown_shape_gets_a_fields_block_that_works(team):
    record = {"when": "2026-03-02", "payload": {"question": "Hi", "answer": "Hello."}}
    refusal = team.refusal("preview", team.log([record]))
    assert "when, payload.question, payload.answer" in refusal
    assert 'prompt: "payload.question"' in refusal and 'reply: "payload.answer"' in refusal
    team.configure(LOGS | {"fields": {"prompt": "payload.question", "reply": "payload.answer"}})
    assert previewed(team, "logs")[0]["reply"] == "Hello."


def test_a_mapping_that_yields_nothing_is_an_error_and_no_judge_is_paid(team, model):
    team.write("metrics.py", "from evaltap import judge\nkind = judge(rubric='It is kind.')")
    team.configure(LOGS | {"fields": {"prompt": "q", "reply": "a"}}, judge=model.settings())
    team.log([chat(1)])
    for command in ("validate", "sweep"):
        assert "`fields.prompt` is `q`, which the record lacks" in team.refusal(command)
    assert not model.requests


def test_where_filters_and_a_function_reads_anything(team):
    team.write(
        "reader.py",
        """
        from evaltap import Exchange

        def read(record):
            prompt, _, reply = record["line"].partition(" -> ")
            return Exchange(prompt=prompt, reply=reply) if reply else None
        """,
    )
    team.configure(LOGS | {"format": "reader.py:read", "where": {"env": ["prod"]}})
    lines = [("prod", "Hi -> rude"), ("prod", "heartbeat"), ("dev", "Hi -> kind")]
    team.log({"env": env, "line": line} for env, line in lines)
    summary = team.json("sweep")
    assert (counts(summary), outcomes(summary)) == ((0, 1, 0, 0), {"used": 1, "filtered": 2})
