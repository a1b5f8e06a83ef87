"""What lies around a record: a batch, a list, a logger's prefix or compression."""

import json

import pytest
import zstandard

from support.conversation import at
from support.reading import previewed, through_the_pipeline, tools
from support.shapes import said
from support.team import chats, counts, lines, outcomes


def turns(*records):
    return [(x.prompt, x.reply) for x in through_the_pipeline(records)[0]]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("conversations", [1, 2])
def test_a_file_that_is_an_array_of_messages(team, indent, conversations):
    def saved(n):
        return [
            {"type": "human", "data": {"content": f"q{n}"}},
            {"type": "ai", "data": {"content": "a"}},
        ]

    content = saved(0) if conversations == 1 else [saved(0), saved(1)]
    found = previewed(team, team.write("saved.json", json.dumps(content, indent=indent)))
    assert [x["prompt"] for x in found] == ["q0", "q1"][:conversations]


@pytest.mark.parametrize(
    "wrap", [lambda items: {"data": items, "meta": {"page": 1}}, lambda items: items]
)
def test_a_batch_of_records(wrap):
    assert turns(wrap([{"prompt": "Hi", "reply": reply} for reply in "ab"])) == [
        ("Hi", "a"),
        ("Hi", "b"),
    ]


def test_an_evals_epochs_all_count_even_if_they_agree():
    assert (
        len(
            turns(
                {"samples": [{"id": 1, "epoch": n, "messages": said("Hi", "Ho")} for n in (1, 2)]}
            )
        )
        == 2
    )


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_langsmiths_posts_and_patches(is_one_batch):
    run = {"id": "r", "trace_id": "r", "dotted_order": "r"}
    post = run | {
        "run_type": "llm",
        "start_time": at(0).isoformat(),
        "inputs": {"messages": said("Hi")},
    }
    patch = run | {"end_time": at(0, 1).isoformat(), "outputs": {"generations": [[{"text": "Ho"}]]}}
    batches = (
        [{"post": [post], "patch": [patch]}]
        if is_one_batch
        else [{"post": [post]}, {"patch": [patch]}]
    )
    assert turns(*batches) == [("Hi", "Ho")]


def test_an_mlflow_row_keeps_its_tool_calls(team):
    def span(id, kind, inputs, outputs, **more):
        values = {"spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
        attributes = {f"mlflow.{name}": json.dumps(value) for name, value in values.items()}
        times = {"start_time_unix_nano": 10**18 + id, "end_time_unix_nano": 10**18 + 9 - id}
        return {"span_id": str(id), "name": "look", "attributes": attributes} | times | more

    request = {"messages": said("Hi")}
    spans = [span(1, "AGENT", request, "Ho"), span(2, "TOOL", {}, "seen", parent_span_id="1")]
    row = {"trace_id": "tr", "request": request, "response": "Ho", "spans": spans}
    (x,) = previewed(team, team.log([row]))
    assert (tools(x), x["reply"]) == (["look"], "Ho")


def test_jaeger_with_a_failed_tool():
    def span(id, parents, **tags):
        references = [{"refType": "CHILD_OF", "spanID": parent} for parent in parents]
        listed = [{"key": key.replace("_", "."), "value": value} for key, value in tags.items()]
        times = {"startTime": 10**15 + int(id), "duration": 9 - 2 * int(id)}
        return {"traceID": "t", "spanID": id, "references": references, "tags": listed} | times

    spans = [
        span("1", [], openinference_span_kind="AGENT", input_value="Hi", output_value="Ho"),
        span("2", ["1"], openinference_span_kind="TOOL", tool_name="look", error=True),
    ]
    (x,), _ = through_the_pipeline([{"data": [{"traceID": "t", "spans": spans}]}])
    assert (x.reply, [bool(call.error) for call in x.tool_calls]) == ("Ho", [True])


def test_anthropics_batch_with_its_results_first():
    answer = {
        "role": "assistant",
        "content": [{"type": "text", "text": "Ho"}],
        "stop_reason": "end_turn",
    }
    results = [{"type": "succeeded", "message": answer}, {"type": "expired"}]
    outputs = [{"custom_id": str(n), "result": result} for n, result in enumerate(results)]
    inputs = [{"custom_id": str(n), "params": {"messages": said(f"q{n}")}} for n in range(3)]
    exchanges, results = through_the_pipeline(outputs + inputs)
    assert {x.prompt: x.reply or x.error for x in exchanges} == {
        "q0": "Ho",
        "q1": "the request was expired",
    }
    assert +results == {"used": 4, "filtered": 1}


def test_batches_that_share_their_ids_are_not_paired_by_guess():
    inputs = [{"custom_id": "1", "body": {"messages": said(prompt)}} for prompt in "ab"]
    output = {"custom_id": "1", "response": {"status_code": 200, "body": "Ho"}}
    exchanges, results = through_the_pipeline([*inputs, output])
    assert (exchanges, +results) == ([], {"rejected": 3})


@pytest.mark.parametrize("envelope", ["{}", "2026-03-02T09:00:01Z stdout F {}"])
def test_a_loggers_prefix(team, envelope):
    printed = [
        "[2026-03-02 09:00:00,500] INFO in chat: " + json.dumps({"prompt": "Hi", "reply": "rude"}),
        "INFO:chat:{'prompt': 'Yo', 'reply': 'Ho'}",
        "WARNING:root:slow, retrying",
    ]
    team.log("".join(envelope.format(line) + "\n" for line in printed), "logs/app.log")
    swept = team.json("sweep")
    assert (counts(swept), outcomes(swept)) == ((1, 1, 0, 0), {"used": 2, "filtered": 1})
    assert previewed(team, "logs")[0]["timestamp"].startswith("2026-03-02T09:00:00.5")


def test_a_torn_line_is_not_taken_for_a_prefix(team):
    team.log('09:00:00Z", "inner": {"prompt": "Hi", "reply": "Ho"}\n' + lines(chats(1)))
    assert outcomes(team.json("sweep")) == {"used": 1, "rejected": 1}


def test_zstandard_in_several_frames_and_after_rotation(team):
    log = team.log(chats(5))
    team.run("sweep")
    packed = zstandard.compress(log.read_bytes()) + zstandard.compress(
        lines(chats(5, start=5)).encode()
    )
    team.write("logs/chat.jsonl.1.zst", packed)
    log.unlink()
    assert outcomes(team.json("sweep")) == {"used": 10}


def test_a_zstandard_file_that_is_cut_off_is_reported(team):
    path = team.write("chat.jsonl.zst", zstandard.compress(lines(chats(9000)).encode())[:-9])
    assert "cut off" in team.run("grade", path).stderr


def test_no_advice_grades_a_title_or_drops_messages(team):
    team.log([{"title": "Knots for sailing", "thread": {"title": "Knots for sailing"}}])
    assert "reads it" not in team.refusal("preview", "logs")


def test_text_that_reaches_no_metric_is_named(team):
    team.log([{"prompt": "Hi", "reply": "Ho", "extra": {"follow_up": "Shall I cancel it?"}}])
    assert "no metric would see: extra.follow_up" in team.run("preview", "logs").stderr
