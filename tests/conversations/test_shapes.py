"""Logs that newcomers bring, each with the result that is right for it."""

import json
import random

import pytest

from evaltap_service.base import clock
from evaltap_service.conversations.outline import MAX_TURNS
from record.rebuilding import assert_the_sums_follow_from_the_rows
from servers.scripted_model import transcript
from support.conversation import START, Talk, at, genai_attributes, logs_of, spans
from support.reading import previewed, through_the_pipeline
from support.shapes import METRICS, OFFER, flat, own_turn, said, turn_of, whole, with_history
from support.stored import copies_of
from support.team import LOGS, POLITE, ago, chat, counts, lines, outcomes

pytestmark = pytest.mark.usefixtures("on_each_database")

RETENTION = METRICS[: METRICS.index("@metric(threshold=0)\ndef seen")]
NO_TOOL_ERRORS = "from evaltap import checks\ntools_work = checks.no_tool_errors()"


def talk(*kinds, id="c"):
    return Talk(id, [turn_of(kind, f"{id}t{n}") for n, kind in enumerate(kinds)])


def retention(summary):
    return counts(summary, "retention_offered")


def test_a_turn_sees_the_earlier_ones_even_when_they_come_later(team):
    team.write("metrics.py", RETENTION)
    offer, cancel = flat(talk("offer", "cancel"))
    team.log([cancel])
    assert retention(team.json("sweep")) == (0, 1, 0, 0)
    team.log([offer])
    swept = team.json("sweep")
    assert (retention(swept), swept["open_candidates"]) == ((1, 0, 1, 0), 0)
    assert_the_sums_follow_from_the_rows(team)


def test_a_judge_and_a_promoted_case_have_the_earlier_turns(judged, model):
    judged.log([chat(1, OFFER, conversation_id="c"), chat(2, "rude", conversation_id="c")])
    judged.run("sweep")
    assert sum(OFFER in transcript(request) for request in model.requests) == 2
    assert OFFER in judged.run("promote", "2", "--dry-run").stdout


def test_a_judge_is_asked_again_when_an_earlier_turn_comes_late(judged, model):
    first, second = chat(1, OFFER, conversation_id="c"), chat(2, "Bye.", conversation_id="c")
    for record in (second, first):
        judged.log([record])
        swept = judged.json("sweep")
    assert (counts(swept, "tone"), len(model.requests)) == ((2, 0, 0, 0), 3)
    assert any(OFFER in asked and "Bye." in asked for asked in map(transcript, model.requests))


def test_ids_that_count_from_one_in_each_conversation_are_not_repeats(team):
    log = team.log(
        chat(n, "kind" if c == 0 else f"rude {c}", conversation_id=f"c{c}", prompt=f"Hi {n}")
        for c in range(100)
        for n in (1, 2, 3)
    )
    for summary in (team.json("grade", log), team.json("sweep")):
        assert (summary["exchanges"], counts(summary)) == (300, (3, 297, 0, 0))
    assert "could be" in team.refusal("show", "2")


def test_ids_that_repeat_are_sampled_one_by_one(team):
    team.write("metrics.py", POLITE.replace("@metric", "@metric(sample_rate=0.3)"))
    team.log(chat(1, f"kind {c}", conversation_id=f"c{c}") for c in range(100))
    assert 15 <= sum(counts(team.json("sweep"))) <= 45


@pytest.mark.parametrize("conversation", ["c", None])
def test_a_regenerated_reply_is_another_exchange_and_a_repeat_is_not(team, conversation):
    first, again = (chat("m", reply, conversation_id=conversation) for reply in ("rude", "kind"))
    log = team.log([first, again, first])
    for summary in (team.json("grade", log), team.json("sweep")):
        assert (counts(summary), outcomes(summary)) == ((1, 1, 0, 0), {"used": 2, "duplicate": 1})
    assert [x["history"] for x in previewed(team, log)] == [[], []]


@pytest.mark.parametrize("conversation", ["c", None])
@pytest.mark.parametrize("so_far", ["", "It is"])
def test_a_record_that_completes_a_turn_replaces_it(team, conversation, so_far):
    team.write("metrics.py", POLITE.replace('"rude" not in', '"done" in'))
    partial = chat("m", so_far, conversation_id=conversation)
    for record in (partial, partial | {"reply": "It is done."}, partial):
        team.log([record])
        swept = team.json("sweep")
    assert swept["exchanges"] == 1
    assert counts(swept) == (1, 0, 0, 0)
    assert swept["open_candidates"] == 0
    assert_the_sums_follow_from_the_rows(team)


@pytest.mark.parametrize("logger", ["anthropic", "openai-responses", "adk-events"])
def test_the_end_of_a_turn_that_had_timed_out_replaces_it(team, logger):
    team.write("metrics.py", "from evaltap import checks\nfinished = checks.no_error()")
    team.configure(LOGS | {"grace": 0})
    first, *rest = logs_of(talk("cancel"))[logger]
    team.log([first])
    team.run("sweep")
    clock.advance(600)
    assert counts(team.json("sweep"), "finished") == (0, 1, 0, 0)
    team.log(rest)
    swept = team.json("sweep")
    assert (swept["exchanges"], counts(swept, "finished")) == (1, (1, 0, 0, 0))


def test_a_whole_conversation_gives_each_turn_once_and_takes_later_records_of_them(team):
    team.write("metrics.py", RETENTION)
    conversation = talk("cancel", "offer", "cancel")
    team.log(whole(conversation))
    assert retention(team.json("sweep")) == (1, 1, 1, 0)
    (candidate,) = team.json("candidates")["candidates"]
    team.run("dismiss", candidate["id"])

    team.log(record | {"latency_seconds": 2} for record in own_turn(conversation)[:2])
    swept = team.json("sweep")
    assert swept["exchanges"] == 3
    assert retention(swept) == (1, 1, 1, 0)
    assert swept["open_candidates"] == 0
    assert swept["activity"]["latency"]["exchanges"] == 2
    assert [x["id"] for x in team.json("show", "c")["exchanges"]] == ["c/0", "c/1", "c/2"]
    assert_the_sums_follow_from_the_rows(team)


def test_turns_last_grades_none_that_is_only_in_a_history(team):
    log = team.log(whole(talk("ask", "ask", "ask")))
    assert team.json("grade", log, "--turns", "last")["exchanges"] == 1


@pytest.mark.parametrize("named", [True, False])
def test_examples_that_open_every_prompt_are_history(team, named):
    examples = said("2+2", "rude 4", "3+3", "rude 6")
    records = [
        {"id": n, "messages": examples + said(f"{n}+{n}", "kind")}
        | ({"conversation_id": n} if named else {})
        for n in range(1, 7)
    ]
    for record in records:  # at first nothing shows what they are
        log = team.log([record])
        swept = team.json("sweep")
    for summary in (swept, team.json("grade", log)):
        assert (summary["exchanges"], counts(summary)) == (6, (6, 0, 0, 0))
    assert swept["open_candidates"] == 0
    assert {len(x["history"]) for x in previewed(team, log)} == {4}
    assert_the_sums_follow_from_the_rows(team)


def test_a_greeting_that_opens_some_whole_conversations_is_a_turn(team):
    greeted = [said("Hi", "Hello.", f"Q{n}", "A", f"R{n}", "B") for n in range(4)]
    others = [said(f"P{n}", "A", f"Q{n}", "B") for n in range(6)]
    assert (
        team.json("grade", team.log({"messages": m} for m in greeted + others))["exchanges"] == 24
    )


def test_a_history_with_templates_around_its_prompts_adds_no_turn():
    records = with_history(talk("ask", "offer", "ask"))
    for record in records:
        record["messages"][-2] = said(
            f"Context: ... Question: {record['messages'][-2]['content']}"
        )[0]
    exchanges, _ = through_the_pipeline(records)
    assert [x.id for x in exchanges] == ["c/0", "c/1", "c/2"]


def test_a_summary_in_a_history_is_no_turn_and_hides_none():
    records = with_history(talk("offer", "ask", "ask", "ask"))
    records[-1]["messages"][1:5] = said("Summarise all that", "We talked.")
    exchanges, _ = through_the_pipeline(records)
    assert (len(exchanges), OFFER in exchanges[-1].agent_said) == (4, True)


def test_a_chat_that_is_cleared_starts_afresh_in_the_same_session():
    first, second = with_history(talk("offer", "ask")), with_history(talk("ask", "cancel", id="d"))
    later = [
        r | {"conversation_id": "c", "timestamp": at(5 + n).isoformat()}
        for n, r in enumerate(second)
    ]
    exchanges, _ = through_the_pipeline(first + later)
    assert [len(x.history) for x in exchanges] == [0, 2, 0, 2]


def tool_span_that_failed(trace):
    (record, *_) = json.loads(json.dumps(trace))
    (span,) = record["resourceSpans"][0]["scopeSpans"][0]["spans"]
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}
    span["attributes"] = [{"key": k, "value": {"stringValue": v}} for k, v in named.items()]
    span |= {"spanId": f"{77:016x}", "status": {"code": 2, "message": "it broke"}}
    return record


@pytest.mark.parametrize("command", [["sweep"], ["backfill", "--since", "1d"]])
def test_a_span_that_comes_after_its_turn_was_graded_has_it_graded_again(team, command):
    team.write("metrics.py", NO_TOOL_ERRORS)
    team.log(trace := spans(talk("ask"), genai_attributes))
    assert counts(team.json("sweep"), "tools_work") == (1, 0, 0, 0)
    clock.advance(12)
    team.log([tool_span_that_failed(trace)])
    for summary in (team.json(*command), team.json("sweep")):
        assert (summary["exchanges"], counts(summary, "tools_work")) == (1, (0, 1, 0, 0))
        assert (summary["open_candidates"], summary["activity"]["tool_errors"]) == (1, 1)
    assert sum(outcomes(summary).values()) == len(trace) + 1
    assert_the_sums_follow_from_the_rows(team)


def test_the_usual_names_of_times_and_conversations_are_read(team):
    team.log([{"session_id": 7, "created_at": ago(days=3), "prompt": "Zebediah", "reply": "rude"}])
    team.run("sweep")
    with team.serving() as served:
        assert served.value("pass_rate", window="1h") is None
        assert served.value("pass_rate", window="7d") == 0
    assert team.json("erase", "7")["exchanges"] == 1


def test_two_names_for_the_conversation_are_a_problem_and_no_verdict_rests_on_a_guess(team):
    team.write("metrics.py", RETENTION)
    records = flat(talk("offer", "cancel"))
    for number, record in enumerate(records):
        record |= {"session_id": f"s{number}", "thread_id": record.pop("conversation_id")}
    team.log(records)
    swept = team.json("sweep")
    assert retention(swept) == (0, 0, 2, 0)
    assert "fields_ambiguous" in [problem["kind"] for problem in swept["problems"]]

    team.configure(LOGS | {"fields": {"conversation_id": "thread_id"}})
    mended = team.json("backfill", "--since", "1d")
    assert (mended["exchanges"], retention(mended)) == (2, (1, 0, 1, 0))
    assert mended["activity"]["conversations"] == 1
    assert_the_sums_follow_from_the_rows(team)


@pytest.mark.parametrize(
    "change",
    [
        {"tool_error_pattern": "ok"},
        {"fields": {"conversation_id": "user"}},
        {"fields": {"id": "trace"}},
        {"turns": "all"},
    ],
    ids=str,
)
def test_a_backfill_under_another_config_counts_nothing_twice(team, change):
    records = flat(talk("offer", "cancel", "cancel"))
    team.log(
        {k: v for k, v in r.items() if k != "id"} | {"user": "u", "trace": r["id"]} for r in records
    )
    team.run("sweep")
    team.configure(LOGS | change)
    for _ in range(2):
        backfilled = team.json("backfill", "--since", "1d")
        assert (backfilled["exchanges"], counts(backfilled)) == (3, (3, 0, 0, 0))
    assert_the_sums_follow_from_the_rows(team)


def long_talk(turns):
    return talk("offer", *["ask"] * (turns - 2), "cancel")


@pytest.mark.parametrize(
    "records",
    [lambda: flat(long_talk(1002)), lambda: logs_of(long_talk(103))["adk-events"]],
    ids=["1002 turns", "103 turns in pieces"],
)
def test_a_long_conversation_keeps_its_first_turn(team, records):
    team.write("metrics.py", RETENTION)
    team.configure(LOGS | {"grace": 0})
    log = team.log(records())
    for summary in (team.json("grade", log), team.json("sweep")):
        assert retention(summary)[:2] == (1, 0)


@pytest.mark.slow
def test_past_the_limit_only_the_metrics_that_need_history_skip_and_name_it(team):
    team.write("metrics.py", RETENTION + POLITE)
    log = team.log(flat(long_talk(MAX_TURNS + 5)))
    graded = team.run("grade", log, "--json")
    assert "the limit of 10,000 turns" in graded.stderr
    for summary in (json.loads(graded.stdout), team.json("sweep")):
        assert retention(summary) == (0, 0, MAX_TURNS + 5, 0)
        assert counts(summary) == (MAX_TURNS + 5, 0, 0, 0)
    team.run("erase", "c")
    assert copies_of(team, "ct") == 0


def test_a_conversation_that_goes_on_after_its_text_has_gone_skips_until_a_backfill(team):
    team.write("metrics.py", RETENTION)
    team.configure(conversations={"per_day": 0})
    talks = [flat(talk("offer", "cancel", id=f"c{n}")) for n in range(30)]
    team.log(offer for offer, _ in talks)
    team.run("sweep")
    clock.advance(2 * clock.DAY)
    team.run("sweep")
    team.log(cancel for _, cancel in talks)
    swept = team.json("sweep")
    assert retention(swept) == (0, 0, 60, 0)
    assert any("retention.history" in problem["message"] for problem in swept["problems"])
    assert retention(team.json("backfill", "--since", "7d")) == (30, 0, 30, 0)


@pytest.mark.parametrize("days", [2, 40])
def test_a_history_that_tells_of_turns_from_long_ago_does_not_count_them_again(team, days):
    *earlier, last = with_history(talk("ask", "offer", "ask"))
    team.log(earlier)
    team.run("sweep")
    team.wait(days * clock.DAY)
    team.run("sweep")
    team.log([last | {"timestamp": ago(minutes=1)}])
    assert team.json("sweep")["exchanges"] == 3


@pytest.mark.parametrize("order", [list, reversed, lambda r: random.Random(1).sample(r, len(r))])
def test_600_chained_calls_in_one_second_all_have_their_history(team, order):
    team.write(
        "metrics.py",
        "from evaltap import metric\nwhole = metric(lambda x: len(x.history) == 2 * int(x.prompt))",
    )
    calls = [
        {
            "timestamp": START.isoformat(),
            "request": {"input": str(n), "previous_response_id": f"r{n - 1}" if n else None},
            "response": {"object": "response", "id": f"r{n}", "output": said("", "Yes")[1:]},
        }
        for n in range(600)
    ]
    log = team.log(order(calls))
    for command in (["grade", log], ["backfill", "--since", "1d"], ["sweep"]):
        assert counts(team.json(*command), "whole") == (600, 0, 0, 0)


def test_the_text_of_a_turn_and_of_a_system_prompt_is_stored_once(team):
    team.write("metrics.py", METRICS)
    for name in "cd":
        for record in with_history(talk("offer", "ask", "ask", "cancel", id=name)):
            team.log([record])
            team.run("sweep")
    team.run("backfill", "--since", "1d")
    assert (copies_of(team, "offer ct0"), copies_of(team, "a support agent")) == (1, 1)


def test_a_record_of_many_failing_turns_takes_room_in_line_with_its_size(team):
    chance = random.Random(1)
    texts = [f"rude {chance.randbytes(3500).hex()}" for _ in range(600)]
    log = team.log([{"id": "big", "messages": said(*texts)}])
    assert counts(team.json("sweep")) == (0, 300, 0, 0)
    assert team.json("candidates", "--search", texts[1].split()[1], "--limit", 0)["total"] >= 1
    ((stored,),) = team.sql("SELECT sum(length(body)) FROM conversation_texts")
    assert stored < log.stat().st_size
    assert (
        team.postgresql
        or (team.folder / ".evaltap/store.db").stat().st_size < 2 * log.stat().st_size
    )


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize(
    "kept", [slice(1, None), slice(None, -1), slice(60, None), "all but one"], ids=str
)
def test_records_with_no_ids_count_once_after_lines_are_deleted(team, dated, kept):
    records = [
        {"prompt": f"Hi {n if n % 10 else 0}", "reply": "Hello."}
        | ({"timestamp": at(0, n).isoformat()} if dated else {})
        for n in range(100)
    ]
    team.log(records)
    assert team.json("sweep")["exchanges"] == 100
    left = records[:50] + records[51:] if kept == "all but one" else records[kept]
    team.write("logs/chat.jsonl", lines([*left, {"prompt": "New", "reply": "Hello."}]))
    assert team.json("sweep")["exchanges"] == 101
    assert team.json("backfill", "--since", "1d")["exchanges"] == 101


def test_equal_records_with_no_id_and_no_time_each_count_in_every_file(team):
    for name in ("monday", "tuesday"):
        team.log(
            [{"prompt": name, "reply": "Hello."}, *[{"prompt": "Hi", "reply": "Hello."}] * 4],
            f"logs/{name}",
        )
        team.run("sweep")
    team.log([{"prompt": "Hi", "reply": "Hello."}], "logs/monday")
    assert team.json("sweep")["exchanges"] == 11


@pytest.mark.parametrize("turns", ["auto", "last"])
def test_the_page_shows_a_turn_that_only_a_history_has_and_a_system_prompt_that_changes(
    team, turns
):
    team.configure(LOGS | {"turns": turns})
    first, _, third = with_history(talk("ask", "offer", "ask"))
    third["messages"][0] = {"role": "system", "content": "Now be brief."}
    team.log([first, third])
    team.run("sweep")
    with team.serving() as served:
        for shown in (
            served.get("/conversations/c").text.partition("How did it go")[0],
            team.run("show", "c").stdout,
        ):
            texts = ("a support agent", "ask ct0", "offer ct1", "Now be brief.", "ask ct2")
            assert [shown.count(text) for text in texts] == [1] * 5


def asked(*messages, **more):
    roles = ("user", "assistant")
    said = [
        m if isinstance(m, dict) else {"role": roles[n % 2], "content": m}
        for n, m in enumerate(messages)
    ]
    return {"messages": said, **more}


def test_turns_that_each_repeat_a_prompts_examples_still_see_each_other(team):
    team.write("metrics.py", RETENTION)
    examples = asked("An example?", "An answer.")["messages"]
    for n in range(12):
        for record in own_turn(talk("offer", "cancel", id=f"c{n}")):
            system = [m for m in record["messages"] if m["role"] == "system"]
            rest = record["messages"][len(system) :]
            team.log([record | {"messages": [*system, *examples, *rest]}])
    for summary in (team.json("grade", "logs/chat.jsonl"), team.json("sweep")):
        assert retention(summary) == (12, 0, 12, 0)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("window", [1, 9])
def test_documents_that_are_fetched_for_each_turn_are_in_its_history(team, first, window):
    grounded = (
        "def grounded(x): return x.prompt == 'Hi' or f'Documents: {x.reply[:-1]}' in str(x.history)"
    )
    team.write("metrics.py", f"from evaltap import metric\n@metric\n{grounded}")
    so_far = []
    for n in range(5):
        prompt = "Hi" if n < first else f"What is {n}?"
        documents = [{"role": "user", "content": f"Documents: {n} costs ${n}"}] * (n >= first)
        turn = asked(prompt, f"{n} costs ${n}.")["messages"]
        record = asked(*documents, *so_far[-2 * window :], *turn)
        team.log([record | {"session_id": "s", "timestamp": ago(minutes=30 - n)}])
        so_far += turn
    assert counts(team.json("sweep"), "grounded") == (5, 0, 0, 0)


def model_calls(*steps, call="call_of_a_tool", **more):
    """A turn as a gateway logs it. Each step is a tool's name, a reply or an error."""
    messages = [{"role": "user", "content": "Refund order 7"}]
    for n, step in enumerate(steps, start=1):
        function = {"name": step, "arguments": "{}"}
        answer = {"role": "assistant", "content": step if " " in step else None}
        if " " not in step:
            answer["tool_calls"] = [{"id": f"{call}_{n}", "type": "function", "function": function}]
        usage = {"prompt_tokens": 1000 * n, "completion_tokens": 10}
        response = {"choices": [{"message": answer}], "usage": usage}
        response = {"error": {"message": step}} if step == "Rate limit" else response
        request = {"model": "gpt-4o", "messages": messages[:]}
        yield {"request": request, "response": response, "latency_seconds": 4, **more}
        messages += [answer, {"role": "tool", "tool_call_id": f"{call}_{n}", "content": "ok"}]


SPENT = """
from evaltap import metric
@metric
def adds_up(x):
    return (x.usage.input_tokens, x.usage.output_tokens, x.latency_seconds) == (6000, 30, 12)
"""


@pytest.mark.parametrize("ids", [{}, {"conversation_id": "c"}])
@pytest.mark.parametrize("order", ["012", "210", "0 1 2", "1 0 2", "01 12 0"])
def test_a_turn_of_several_model_calls_costs_what_they_all_did(team, ids, order):
    team.write("metrics.py", SPENT)
    calls = list(
        model_calls("look_up", "refund", "It is refunded.", timestamp=ago(seconds=1), **ids)
    )
    for batch in order.split():
        team.log([calls[int(n)] for n in batch])
        swept = team.json("sweep")
    assert counts(swept, "adds_up") == counts(team.json("grade", "logs/chat.jsonl"), "adds_up")
    assert counts(swept, "adds_up") == (1, 0, 0, 0)


def test_calls_that_follow_each_other_by_id_cost_what_they_all_did(team):
    team.write("metrics.py", SPENT)
    reply = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done"}],
    }
    for n in (1, 2, 3):
        result = [{"type": "function_call_output", "call_id": f"c{n - 1}", "output": "ok"}]
        request = (
            {"input": result, "previous_response_id": f"r{n - 1}"} if n > 1 else {"input": "Go"}
        )
        call = {"type": "function_call", "call_id": f"c{n}", "name": "look_up", "arguments": "{}"}
        response = {"id": f"r{n}", "object": "response", "output": [reply if n == 3 else call]}
        response["usage"] = {"input_tokens": 1000 * n, "output_tokens": 10}
        team.log([{"request": request, "response": response, "latency_seconds": 4}])
    assert counts(team.json("sweep"), "adds_up") == (1, 0, 0, 0)


def test_a_turn_that_is_begun_anew_does_not_hide_what_its_first_try_did(team):
    once = "def once(x): return len(x.all_tool_calls) < 2"
    team.write("metrics.py", f"from evaltap import metric\n@metric\n{once}")
    team.log(model_calls("refund", "Rate limit", conversation_id="c", timestamp=ago(seconds=90)))
    again = {"conversation_id": "c", "timestamp": ago(seconds=80), "call": "second_try"}
    team.log(model_calls("refund", "It is refunded.", **again))
    assert counts(team.json("sweep"), "once") == (1, 1, 0, 0)


def test_a_closing_transcript_of_one_turn_is_that_turn(team):
    team.log(
        [chat(1, session_id="s"), asked("Hi", "Hello.", session_id="s", timestamp=ago(minutes=19))]
    )
    assert (
        team.json("grade", "logs/chat.jsonl")["exchanges"] == team.json("sweep")["exchanges"] == 1
    )


@pytest.mark.parametrize("first", ["offer", "ask"])
def test_a_whole_conversation_and_its_last_turn_may_both_come_before_its_first(team, first):
    conversation = talk(first, "offer")
    opening, last = own_turn(conversation)
    for records in ([last, *whole(conversation)], [opening]):
        team.log({key: value for key, value in each.items() if key != "id"} for each in records)
        assert team.json("sweep")["exchanges"] == 2
