"""Each kind of agent that `eval` can run."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evaltap.formats.turns import TurnRules
from evaltap.golden.agents import attempt
from evaltap.golden.cases import Case
from servers.scripted_model import Refuse, in_background
from support.processes import free_port

LOOKUP = """
prompt: Where is it?
expected: {tools: [look]}
recorded_tools: [{name: look, arguments: {id: 1}, result: in Oslo}]
"""
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"id": 1}'}}


def tried(agent, **case):
    return attempt(agent, Case(id="c", prompt="Hi", **case), 0, TurnRules(), 30)


def test_replay_serves_this_turn_s_results_in_order_and_else_the_history_s():
    history = [
        {"role": "user", "content": "Look"},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "earlier"},
    ]
    recorded = [{"name": "poll", "arguments": {}, "result": state} for state in ("busy", "done")]

    def agent(request):
        return " ".join(
            [*(request.replay("poll") for _ in "123"), request.replay("look", {"id": 1})]
        )

    turn = tried(agent, history=history, recorded_tools=recorded).turn
    assert turn.reply == "busy done done earlier"
    assert [call.name for call in turn.tool_calls] == ["poll"] * 3 + ["look"]


def test_a_miss_names_the_call_to_add_even_when_a_framework_wraps_it():
    def agent(request):
        try:
            request.replay("look", {"id": 2})
        except Exception as error:
            raise RuntimeError("a tool failed") from error

    assert 'add {"name": "look", "arguments": {"id": 2}' in tried(agent).undecided


@pytest.mark.parametrize(
    "returned",
    [
        "Hello",
        [{"role": "assistant", "content": "Hello"}],
        [{"role": "user", "content": "Hi"}, {"role": "model", "parts": [{"text": "Hello"}]}],
        {"role": "assistant", "content": [{"type": "text", "text": "Hello"}]},
        {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]},
    ],
)
def test_an_answer_may_be_in_any_dialect(returned):
    assert tried(lambda _: returned).turn.reply == "Hello"


def test_one_node_may_answer_with_data_but_not_with_nothing():
    assert json.loads(tried(lambda _: {"route": "billing"}).turn.reply) == {"route": "billing"}
    assert "it returned None" in tried(lambda _: None).crash


class _ToolUser(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        said = (
            {"content": f"It is {last['content']}"}
            if last["role"] == "tool"
            else {"tool_calls": [CALL]}
        )
        self.send_response(200 if self.headers["authorization"] == "Bearer hush" else 401)
        self.end_headers()
        self.wfile.write(
            json.dumps({"choices": [{"message": {"role": "assistant", **said}}]}).encode()
        )


def test_an_endpoint_s_tool_calls_are_answered_from_the_recordings(team):
    team.write("golden/a.yaml", LOOKUP)
    with in_background(ThreadingHTTPServer(("127.0.0.1", 0), _ToolUser)) as server:
        team.configure(agent=f"http://127.0.0.1:{server.server_port}/v1", eval={"api_key": "hush"})
        assert team.json("eval", "--out", "run.json")["cases"] == {"a": "pass"}
    saved = (team.folder / "run.json").read_text()
    assert "It is in Oslo" in saved and "hush" not in saved


def test_an_endpoint_that_is_away_is_an_error_and_one_that_crashes_a_failure(team, model):
    team.write("golden/a.yaml", "prompt: Hi")
    away = f"http://127.0.0.1:{free_port()}"
    assert "cannot connect" in team.run("eval", "--agent", away, code=3).stdout
    model.script = lambda _: Refuse(500)
    assert team.json("eval", "--agent", model.url)["cases"] == {"a": "fail"}


def test_concurrent_trials_are_each_read_from_their_own_spans(team):
    team.configure(agent="agent.py:respond", eval={"spans": True})
    team.write(
        "agent.py",
        """
        import time
        from opentelemetry import trace

        def respond(request):
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": request.prompt}
            with trace.get_tracer("app").start_as_current_span("tool", attributes=tool) as span:
                time.sleep(0.1)
                span.set_attribute("gen_ai.tool.call.result", "ok")
            return "kind"

        def silent(request):
            return "kind"
        """,
    )
    for tool in "abc":
        team.write(
            f"golden/{tool}.yaml", f"prompt: {tool}\nexpected: {{tools: [{tool}], max_steps: 1}}"
        )
    assert team.json("eval")["cases"] == dict.fromkeys("abc", "pass")
    assert "emitted no span" in team.run("eval", "--agent", "agent.py:silent", code=3).stdout
