"""What goes to which provider: the address, the key and the options."""

import pytest

from evaltap import Exchange, judge
from evaltap.judging.model import JudgeModel, ModelError
from evaltap.judging.ollama import is_ollama
from evaltap.judging.pricing import listed_price
from evaltap.judging.prompt import Question
from evaltap.verdict import ModelCall
from servers.scripted_model import Refuse, Say, ScriptedModel, in_background, score
from support import planted
from support.team import chat, counts

OWN = {"api_key": "the-configured-key", "options": {"seed": 7, "extra_headers": {"x-team": "ours"}}}
THREE_JUDGES = """
from evaltap import judge
usual = judge(rubric="It is courteous.")
sibling = judge(rubric="It is brief.", model="openai/larger")
stranger = judge(rubric="It is true.", model="anthropic/scripted")
"""
HELLO = Exchange(prompt="Hi", reply="Hello.")
LONG = Exchange(prompt="Hi", reply="word " * 5000)


@pytest.fixture
def other(monkeypatch):
    """Another provider, which the environment names."""
    with in_background(ScriptedModel()) as server:
        for provider in ("ANTHROPIC", "HOSTED_VLLM"):
            monkeypatch.setenv(f"{provider}_API_BASE", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "its-own-key")
        yield server


def assert_got_only_its_own(other):
    sent = str(other.headers + other.requests)
    assert "its-own-key" in sent
    assert not any(word in sent for word in ("the-configured-key", "x-team", "seed"))


def tone_with(*settings, **options):
    return judge("tone", rubric="It is courteous.").using(JudgeModel(*settings, options=options))


@pytest.mark.slow
def test_the_address_key_and_options_go_only_to_their_own_provider(team, model, other):
    team.write("metrics.py", THREE_JUDGES)
    team.configure(judge=model.settings(**OWN))
    team.log([chat(1)])
    assert counts(team.json("sweep"), "stranger") == (1, 0, 0, 0)
    assert {(r["model"], r["seed"]) for r in model.requests} == {("scripted", 7), ("larger", 7)}
    assert all("the-configured-key" in each and "x-team: ours" in each for each in model.headers)
    assert_got_only_its_own(other)
    assert team.run("validate").stdout.count("another provider") == 1


def test_nor_to_the_provider_of_a_model_that_a_flag_names(judged, model, other):
    judged.configure(judge=model.settings(**OWN))
    judged.run("grade", judged.log([chat(1)]), "--judges", 1, "--model", "anthropic/scripted")
    assert not model.requests
    assert_got_only_its_own(other)


@pytest.mark.slow
def test_nor_to_the_provider_of_the_embeddings(team, model, other):
    other.embed = lambda _: [1, 0]
    team.write("metrics.py", planted.METRICS)
    team.configure(judge=model.settings(**OWN), themes={"model": "hosted_vllm/embedder"})
    team.log(chat(reason, metadata={"reason": reason}) for reason in ("rude", "slow", "curt"))
    team.run("sweep")
    team.run("themes")
    assert not model.requests
    assert_got_only_its_own(other)


def test_without_a_model_they_serve_the_judges_only_if_those_share_a_provider(team, model, other):
    team.configure(judge=model.settings(model=None, **OWN))
    team.write("metrics.py", THREE_JUDGES.replace("usual =", "#"))
    team.log([chat(1)])
    assert "ask anthropic and openai; set `judge.model`" in team.refusal("sweep")
    assert not model.requests + other.requests
    team.write("metrics.py", THREE_JUDGES.replace("usual =", "#").replace("stranger =", "#"))
    assert counts(team.json("sweep"), "sibling") == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("configured", "named", "shared"),
    [
        ("openai/gpt-4o-mini", "gpt-4o", True),
        ("ollama/llama3", "ollama_chat/qwen3", True),
        ("gpt-4o", "claude-haiku-4-5", False),
        ("openai/gpt-4o", "openrouter/openai/gpt-4o", False),
        ("openai/gpt-4o", "azure/gpt-4o", False),
        ("unlisted", "also-unlisted", False),
    ],
)
def test_a_provider_is_known_by_the_prefix_or_from_litellm_s_list(configured, named, shared):
    assert (JudgeModel(configured, api_key="key").named(named).api_key == "key") == shared


def test_only_options_that_can_change_a_verdict_change_the_version():
    def version(**options):
        return tone_with("openai/scripted", **options).version

    assert version() == "315eedfb"  # stored verdicts depend on it
    assert version(extra_headers={"a": "b"}, aws_region_name="x", client_secret="y") == version()
    assert version(seed=1, top_p=0.5) == version(top_p=0.5, seed=1)
    assert len({version(), version(num_ctx=8192), version(num_ctx=16384)}) == 3


def test_an_answer_is_not_taken_from_the_cache_once_an_option_has_changed(judged, model):
    for number, temperature in enumerate([0.5, 0.5, 1]):
        judged.configure(judge=model.settings(options={"temperature": temperature}))
        judged.log([chat(number)])
        judged.run("sweep")
    assert [request["temperature"] for request in model.requests] == [0.5, 1]


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"num_predict": 9000}, "set `judge.max_tokens`"),
        ({"fallbacks": ["anthropic/other"]}, "which evaltap decides"),
        (["hunter2"], "should be names with values"),
    ],
)
def test_an_option_that_evaltap_sets_itself_is_refused(judged, model, options, fix):
    judged.configure(judge=model.settings(options=options))
    said = judged.refusal("validate")
    assert fix in said and "hunter2" not in said


def test_an_option_that_the_route_cannot_take_is_not_dropped_in_silence(model):
    verdict = tone_with("anthropic/scripted", model.url, "key", presence_penalty=1)(HELLO)
    assert verdict.call.trouble == "refused" and "presence_penalty" in verdict.reason


def test_a_model_that_takes_no_temperature_still_gets_its_options(model):
    assert tone_with("openai/o3", model.url, reasoning_effort="low")(HELLO).outcome == "pass"
    (request,) = model.requests
    assert request["reasoning_effort"] == "low" and "temperature" not in request


def test_a_secret_among_the_options_is_kept_out_of_errors(model):
    model.script = lambda _: Refuse(401, "Nobody has hunter2-hunter2")
    tone = tone_with("openai/scripted", model.url, extra_headers={"x-pass": "hunter2-hunter2"})
    assert "Nobody has ***" in tone(HELLO).reason and "hunter2" not in repr(tone.model)


@pytest.mark.parametrize(
    ("address", "known"),
    [("http://models:11434/v1", True), ("http://models:8000/v1", False), (None, False)],
)
def test_ollama_s_openai_route_is_known_by_its_port(address, known):
    assert is_ollama("openai/llama3", address) == known


@pytest.mark.parametrize("name", ["ollama/scripted", "ollama_chat/scripted"])
class TestOllama:
    @pytest.fixture(autouse=True)
    def only_this_server(self, model, monkeypatch):
        monkeypatch.setenv("OLLAMA_API_BASE", model.url)

    def test_it_gets_its_options_and_is_told_not_to_cut(self, model, name):
        model.script = lambda _: Say(score(1).text, usage=(5300, 20))
        assert tone_with(name, model.url, num_ctx=8192)(LONG).outcome == "pass"
        (request,) = model.requests
        assert request["options"] == {"num_ctx": 8192, "num_predict": 1000, "temperature": 0}
        assert (request["truncate"], request["shift"]) == (False, False)

    @pytest.mark.parametrize(
        ("options", "answer"),
        [
            ({}, Refuse(400, "the prompt is longer than the context length currently available")),
            ({}, Refuse(500, "the input length exceeds the context length")),
            ({}, Say(score(1).text, usage=(2050, 20))),
            ({"num_ctx": 5120}, Say(score(1).text, usage=(5120, 20))),
        ],
    )
    def test_a_prompt_that_it_refuses_or_cuts_is_an_error(self, model, name, options, answer):
        model.script = lambda _: answer
        verdict = tone_with(name, model.url, **options)(LONG)
        assert (verdict.outcome, verdict.call.trouble) == ("error", None)
        assert "raise `judge.options.num_ctx`" in verdict.reason


def asking(model, name, **more):
    judge_model = JudgeModel(name, model.url, "a-key-for-tests", **more)
    return judge_model.ask(Question("Judge it.", "Hi"))


@pytest.mark.parametrize(
    ("name", "more", "limit"),
    [
        ("openai/gpt-4o-mini", {}, 1000),
        ("openai/gpt-5-mini", {}, 10_000),
        ("openai/gpt-5-mini", {"max_tokens": 3000}, 3000),
        ("anthropic/claude-sonnet-4-5", {}, 1000),
        (
            "anthropic/claude-sonnet-4-5",
            {"options": {"thinking": {"type": "enabled", "budget_tokens": 2048}}},
            3048,
        ),
    ],
)
def test_a_model_that_thinks_has_room_to(model, name, more, limit):
    asking(model, name, **more)
    (request,) = model.requests
    assert (request.get("max_tokens") or request["max_completion_tokens"]) == limit


def test_an_azure_deployment_gets_the_limit_under_the_name_that_it_asks_for(model):
    refusal = Refuse(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    model.script = lambda request: refusal if "max_tokens" in request else score(1)
    tone = tone_with(
        "azure/our-judge", model.url, "a-key-for-tests", api_version="2025-04-01-preview"
    )
    assert tone(HELLO).passed and model.answered[0]["max_completion_tokens"] == 10_000


def test_gemini_3_keeps_its_own_temperature(model):
    asking(model, "gemini/gemini-3-pro-preview")
    assert model.requests[0]["generationConfig"].get("temperature", 1) == 1


@pytest.mark.parametrize(
    ("name", "more", "trouble", "wait"),
    [
        ("openai/gpt-4o-mini", {"code": "insufficient_quota"}, "refused", None),
        ("gemini/gemini-2.5-flash", {"details": [{"retryDelay": "34s"}]}, "outage", 34),
    ],
)
def test_what_a_429_says_is_heeded(model, name, more, trouble, wait):
    model.script = lambda _: Refuse(429, "You exceeded your quota", more=more)
    with pytest.raises(ModelError) as raised:
        asking(model, name)
    assert raised.value.call == ModelCall(0, 0, trouble, wait)


@pytest.mark.parametrize("route", ["converse", "invoke"])
def test_a_route_in_a_model_s_name_does_not_hide_its_price(route):
    name = "amazon.nova-lite-v1:0"
    assert listed_price(f"bedrock/{route}/{name}") == listed_price(name) is not None
