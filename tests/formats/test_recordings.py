import json

import pytest

from support.reading import previewed, tools

WEATHER = ["get_current_weather"] * 2
# For each exchange: how its prompt starts, its tools, how its reply starts, and its history's length.
# A reply of None stands for a turn that must have an error instead.
EXPECTED = {
    "pairs/anthropic-messages.jsonl": [
        ("How much is 3", ["bash_code_execution"], "The result of", 0),
        ("How about 4", ["bash_code_execution"], "**4", 0),
        ("ANTHROPIC_MAGIC", [], "I notice", 0),
        ("What was that?", [], "That message", 2),
        ("How do I cross", [], "Here are the basic steps", 0),
        ("What is the largest", ["get_user_country"], "Based on the information", 0),
        ("Alice, Bob", ["retrieve_entity_info"] * 4, "Based on the retrieved", 0),
    ],
    "pairs/gemini.jsonl": [
        ("What is the capital", [], None, 0),
        ("How do I cross", [], "Crossing the street", 0),
        ("Considering the way", [], "Crossing a river", 2),
        ("What is the capital", [], "The capital of France", 0),
        ("What is the capital", ["get_country"], "The capital of Mexico", 0),
        ("What is the largest", ["get_user_country", "final_result"], None, 0),
        ("Get weather", WEATHER, "The current temperature", 0),
    ],
    "pairs/openai-chat.jsonl": [
        ("What's the weather", WEATHER, None, 0),
        ("What's the weather", WEATHER, "Today", 0),
    ],
    "pairs/openai-responses.jsonl": [
        ("Call get_conv", ["get_conversation_code"], "TOOL-PAI-5222", 0),
        ("The secret key", [], "Open sesame", 0),
        ("What is the secret", [], "sesame", 2),
        ("What is the capital", ["get_capital"], "The capital", 0),
        ("What is the capital", ["get_capital"], "The capital", 0),
    ],
    "spans/genai-adk.json": [("What is 15", ["calculator"], "15 multiplied by 37 is 555.", 0)],
    "spans/genai-indexed-tempo-export.json": [("list all", ["helm_list_releases"], "There are", 0)],
    "spans/genai-openai-agents-nested.json": [
        ("Look up the stock", ["ask_research_specialist", "ask_math_specialist"], "The current", 0)
    ],
    "spans/genai-pydantic-ai.json": [("What's the weather", ["get_weather"], "The current", 0)],
    "spans/openinference-smolagents.json": [
        ("What is the population", ["web_search", "final_answer"], "The population of Tokyo", 0)
    ],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recording_reads_as_its_turns(team, recordings, name):
    exchanges = previewed(team, recordings / name)
    for x, (prompt, called, reply, history) in zip(exchanges, EXPECTED[name], strict=True):
        assert x["prompt"].startswith(prompt)
        assert (tools(x), len(x["history"])) == (called, history)
        if reply is None:
            assert (x["reply"], bool(x["error"])) == ("", True)
        else:
            assert x["reply"].startswith(reply) and x["error"] is None
            assert all(call["result"] is not None for call in x["tool_calls"])


def test_spans_without_content_name_the_setting_that_records_it(team, recordings):
    refusal = team.refusal("preview", recordings / "spans/genai-autogen-no-content.json")
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in refusal


def test_a_transfer_to_a_person_ends_its_turn(team, recordings):
    runs = json.loads((recordings / "tau-bench-airline.json").read_text())
    log = team.log({"messages": run["traj"]} for run in runs)
    transfer = "transfer_to_human_agents"
    exchanges = previewed(team, log, "--turns", "all", "--final-tool", transfer)
    transfers = [x for x in exchanges if transfer in tools(x)]
    assert [(x["reply"], x["error"]) for x in transfers] == [("", None)] * 18
