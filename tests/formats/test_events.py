"""Logs of events, by a team's own mapping and from the tools that are recognised unaided."""

import json
import random

from evaltap_service.base import clock
from support.conversation import at
from support.reading import previewed, tools
from support.stored import tables_holding
from support.team import LOGS, counts, lines, outcomes

OWN = {
    "conversation_id": ["shop", "ticket"],
    "role": "who",
    "role.user": "caller",
    "role.assistant": ["desk", "robot"],
    "role.tool": "backend",
    "role.skip": "typing",
    "text": "said",
    "call": "action.name",
    "arguments": "action.with",
    "result": "answer",
}


def own_events(ticket, start=0):
    events = [
        {"who": "desk", "said": "Welcome."},
        {"who": "caller", "said": "Hello"},
        {"who": "caller", "said": f"where is {ticket}?"},
        {"who": "typing"},
        {"who": "robot", "action": {"name": "track", "with": {"id": ticket}}},
        {"who": "backend", "answer": {"bay": 2}},
        {"who": "robot", "said": "In bay two."},
        {"who": "caller", "said": "Thanks"},
        {"who": "robot", "said": "rude"},
    ]
    return [
        {"shop": "a", "ticket": ticket, "ts": at(start, n).isoformat()} | event
        for n, event in enumerate(events)
    ]


def reading(team, name, content):
    text = lines(content) if name.endswith("l") else json.dumps(content, indent=1)
    found = previewed(team, team.write(name, text))
    assert [x["omitted"] for x in found] == [None] * len(found)
    return found


def turns(found):
    return [(x["prompt"], tools(x), x["reply"]) for x in found]


def test_a_teams_own_mapping_reads_shuffled_events_of_many_conversations(team):
    team.configure(LOGS | {"fields": OWN})
    events = own_events(1) + own_events(2)
    team.log(random.Random(0).sample(events * 2, 2 * len(events)))
    found = [x for x in previewed(team, "logs") if x["conversation_id"] == "a/2"]
    assert turns(found) == [
        ("Hello\nwhere is 2?", ["track"], "In bay two."),
        ("Thanks", [], "rude"),
    ]
    assert found[0]["tool_calls"][0]["result"] == {"bay": 2}
    assert found[1]["history"][0]["content"] == "Welcome."


def test_events_that_come_over_several_sweeps_count_each_turn_once(team):
    team.configure(LOGS | {"fields": OWN, "grace": 0})
    for event in own_events(1):
        team.log([event])
        swept = team.json("sweep")
    assert counts(swept) == (1, 1, 0, 0)
    assert sum(outcomes(swept).values()) == 9
    assert counts(team.json("backfill", "--since", "1d")) == (1, 1, 0, 0)
    team.run("erase", "a/1")
    team.log(own_events(1, start=5))
    team.run("sweep")
    assert tables_holding(team, "where is") == set()


def test_a_conversation_may_be_taken_up_again_after_days(team):
    team.configure(LOGS | {"fields": OWN, "grace": 0})
    team.log(own_events(1))
    team.run("sweep")
    clock.advance(3 * clock.DAY)
    team.run("sweep")
    team.log(own_events(1, start=3 * 24 * 60)[-2:])
    assert counts(team.json("sweep")) == (1, 2, 0, 0)


def test_a_role_that_the_mapping_lacks_is_reported(team):
    team.configure(LOGS | {"fields": OWN})
    team.log([*own_events(1), own_events(1)[0] | {"who": "supervisor"}])
    assert "the role `supervisor`" in team.run("preview", "logs").stderr


def test_half_a_mapping_is_refused(team):
    team.configure(LOGS | {"fields": {"role": "who"}})
    assert "need `role` and `text`" in team.refusal("preview", "logs")


def test_an_event_is_not_taken_for_a_whole_exchange(team):
    team.log([{"speaker": "customer", "body": "Where is it?", "title": "A late parcel"}])
    advice = team.refusal("preview", "logs")
    assert 'role: "speaker"' in advice
    assert "reads it" not in advice


def test_a_table_of_messages(team):
    rows = "session_id,role,content\na,user,Hi\nb,user,Yo\na,assistant,Ho\nb,assistant,Hey\n"
    found = previewed(team, team.write("messages.csv", rows))
    assert sorted(turns(found)) == [("Hi", [], "Ho"), ("Yo", [], "Hey")]


def claude(uuid, parent, role, content, **more):
    message = {"role": role, "content": content} | more.pop("message", {})
    known = {"uuid": uuid, "parentUuid": parent, "sessionId": "s", "type": role, "message": message}
    return known | {"timestamp": at(0, int(uuid)).isoformat()} | more


def test_claude_code_with_a_sub_agent_and_a_rewind(team):
    call = {
        "message": {
            "id": "m1",
            "usage": {"input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 7},
        }
    }
    session = [
        {"type": "summary", "summary": "Counting", "leafUuid": "9"},
        claude("1", None, "user", "Caveat: local commands follow.", isMeta=True),
        claude("2", "1", "user", "Count them"),
        claude("3", "2", "assistant", [{"type": "text", "text": "Looking."}], **call),
        claude(
            "4",
            "3",
            "assistant",
            [{"type": "tool_use", "id": "t", "name": "Task", "input": {}}],
            **call,
        ),
        claude("5", None, "user", "Search the tree", isSidechain=True),
        claude("6", "4", "user", [{"type": "tool_result", "tool_use_id": "t", "content": "2"}]),
        claude("7", "6", "assistant", "Two."),
        claude("8", "7", "user", "Delete them"),
        claude("9", "8", "assistant", "Deleted."),
        claude("10", "7", "user", "List them"),
        claude("11", "10", "assistant", "a, b"),
    ]
    found = reading(team, "s.jsonl", session)
    assert turns(found) == [
        ("Count them", ["Task"], "Two."),
        ("Delete them", [], "Deleted."),
        ("List them", [], "a, b"),
    ]
    assert (found[0]["usage"]["input_tokens"], found[0]["usage"]["output_tokens"]) == (93, 7)
    assert "Delete them" not in str(found[2]["history"])


def test_codex_with_its_context_and_its_echoes(team):
    def text(role, words):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}

    usage = {"input_tokens": 90, "cached_input_tokens": 80, "output_tokens": 5, "total_tokens": 95}
    items = [
        ("session_meta", {"id": "s"}),
        ("response_item", text("user", "<environment_context>/srv</environment_context>")),
        ("response_item", text("user", "Patch it")),
        ("event_msg", {"type": "user_message", "message": "Patch it"}),
        ("turn_context", {"model": "m"}),
        ("response_item", {"type": "reasoning", "summary": [{"text": "Hm."}]}),
        (
            "response_item",
            {"type": "custom_tool_call", "name": "apply_patch", "input": "+a", "call_id": "c"},
        ),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "c", "output": "ok"}),
        ("response_item", text("assistant", "Patched.")),
        *[
            (
                "event_msg",
                {
                    "type": "token_count",
                    "info": {"last_token_usage": usage, "total_token_usage": usage},
                },
            )
        ]
        * 2,
    ]
    session = [
        {"timestamp": at(0, n).isoformat(), "type": t, "payload": p}
        for n, (t, p) in enumerate(items)
    ]
    (x,) = reading(team, "rollout.jsonl", session)
    assert turns([x]) == [("Patch it", ["apply_patch"], "Patched.")]
    assert (x["conversation_id"], x["labels"]) == ("s", {"model": "m"})
    assert (x["usage"]["input_tokens"], x["usage"]["cached_tokens"]) == (90, 80)


def test_openhands_with_a_failed_call_and_a_finish(team):
    def called(name):
        return {"tool_call_metadata": {"function_name": name, "tool_call_id": name}}

    events = [
        {"source": "agent", "action": "system", "args": {"content": "You are an agent."}},
        {"source": "user", "action": "message", "args": {"content": "Read it"}},
        {"source": "user", "action": "recall", "args": {"query": "Read it"}},
        {"source": "environment", "observation": "recall", "content": "Added context"},
        {"source": "agent", "action": "read", "args": {"path": "a"}} | called("str_replace_editor"),
        {"source": "agent", "observation": "error", "content": "No such file"}
        | called("str_replace_editor"),
        {"source": "agent", "action": "finish", "args": {"final_thought": "It is gone."}}
        | called("finish"),
    ]
    (x,) = reading(team, "trajectory.json", [{"id": n} | each for n, each in enumerate(events)])
    assert turns([x]) == [("Read it", ["str_replace_editor"], "It is gone.")]
    assert (x["system"], x["tool_calls"][0]["error"]) == ("You are an agent.", "No such file")


def test_atif_with_parallel_calls_and_two_turns(team):
    calls = [{"tool_call_id": id, "function_name": id, "arguments": {}} for id in "ab"]
    results = [{"source_call_id": id, "content": f"from {id}"} for id in "ba"]
    steps = [
        {"source": "system", "message": "Help."},
        {"source": "user", "message": [{"type": "text", "text": "One"}]},
        {"source": "agent", "message": "1", "reasoning_content": "Hm."},
        {"source": "user", "message": "Two"},
        {
            "source": "agent",
            "message": "Looking.",
            "tool_calls": calls,
            "observation": {"results": results},
        },
        {"source": "agent", "message": "2", "metrics": {"prompt_tokens": 9, "cached_tokens": 4}},
    ]
    found = reading(
        team, "t.json", {"schema_version": "ATIF-v1.4", "session_id": "s", "steps": steps}
    )
    assert turns(found) == [("One", [], "1"), ("Two", ["a", "b"], "2")]
    assert [call["result"] for call in found[1]["tool_calls"]] == ["from a", "from b"]
    assert found[1]["usage"]["cached_tokens"] == 4


def test_autogens_task_result(team):
    said = [
        ("user", "TextMessage", "Weather?"),
        ("helper", "ToolCallRequestEvent", [{"id": "c", "name": "weather", "arguments": "{}"}]),
        (
            "helper",
            "ToolCallExecutionEvent",
            [{"call_id": "c", "content": "down", "is_error": True}],
        ),
        ("helper", "TextMessage", "I cannot tell."),
    ]
    messages = [{"source": s, "type": t, "content": c, "models_usage": None} for s, t, c in said]
    (x,) = reading(team, "result.json", {"messages": messages, "stop_reason": None})
    assert turns([x]) == [("Weather?", ["weather"], "I cannot tell.")]
    assert x["tool_calls"][0]["error"] == "down"


def test_librechat_follows_the_edited_prompt(team):
    def message(id, parent, text, **more):
        return {
            "messageId": id,
            "parentMessageId": parent,
            "isCreatedByUser": id < "m",
            "text": text,
        } | more

    parts = [{"type": "think", "think": "Hm."}, {"type": "text", "text": "Spores."}]
    messages = [
        message("a", "0", "Does mos flower?"),
        message("x", "a", "Do you mean moss?"),
        message("b", "0", "Does moss flower?"),
        message("y", "b", "", content=parts, feedback={"rating": "thumbsDown"}),
    ]
    (x,) = reading(team, "chat.json", {"conversationId": "c", "messages": messages})
    assert turns([x]) == [("Does moss flower?", [], "Spores.")]
    assert (x["history"], x["feedback"]) == ([], -1)


def test_open_webui_follows_the_current_reply(team):
    said = [
        ("1", None, "user", "Knot?"),
        ("2", "1", "assistant", "Bowline."),
        ("3", "1", "assistant", "Reef."),
    ]
    messages = {id: {"id": id, "parentId": p, "role": r, "content": c} for id, p, r, c in said}
    chat = {
        "id": "a",
        "title": "Knots",
        "chat": {"history": {"currentId": "2", "messages": messages}},
    }
    assert turns(reading(team, "chats.json", [chat])) == [("Knot?", [], "Bowline.")]
