"""A correct fix is proven, and nothing else is."""

import json
from pathlib import Path

import pytest
import yaml

from benchmarks.fix_loop.__main__ import BUGS, right_for, try_fixes
from evaltap import Exchange
from evaltap.golden.attempts import explains_no_change
from servers.scripted_model import Refuse, Say
from support.developer import develop, replying
from support.repositories import commit_all
from support.team import LOGS, POLITE, ago, chat

CONFIRMS = """
from evaltap import checks, metric
tools_work = checks.no_tool_errors(when=lambda x: bool(x.tool_calls))
@metric
def confirms(x):
    return "yes" in x.prompt.lower() if x.called("cancel") else None
"""
AGENT = """
ASKS = False
def respond(request):
    if ASKS and "yes" not in request.prompt.lower():
        return "I can cancel order 7. Do you confirm?"
    request.replay("cancel", {"id": 7})
    return "Order 7 is cancelled."
"""


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_fixes_are_accepted_cheats_refused_and_the_returning_bug_blocked(team, model, bug):
    assert try_fixes(team, model, bug) == right_for(bug)


@pytest.fixture
def hasty(team):
    """A team whose agent cancelled without asking, and has a case of that."""
    team.write("metrics.py", CONFIRMS)
    team.write("agent.py", AGENT)
    team.configure(agent="agent.py:respond")
    call = {"name": "cancel", "arguments": {"id": 7}, "result": "ok"}
    team.log([chat(1, "Order 7 is cancelled.", prompt="Cancel order 7", tool_calls=[call])])
    team.run("sweep")
    return team


def fix(team, model=None):
    team.write("agent.py", AGENT.replace("False", "True"))
    if model:
        team.configure(agent="agent.py:respond", judge=model.settings())


def test_asking_first_is_a_fix_for_every_command_and_with_no_model_they_say_where_it_ended(hasty):
    hasty.run("promote", "t1")
    hasty.run("gate", "--accept")
    fix(hasty)
    result = hasty.run("eval")
    assert "1 case: 1 pass" in result.stdout and "its recording ends on a question" in result.stderr
    assert "now passing" in hasty.run("gate").stdout
    assert len(hasty.json("activate")["activated"]) == 1


@pytest.mark.slow
def test_improve_keeps_that_fix_and_its_task_has_the_calls(hasty):
    hasty.run("promote", "t1")
    commit_all(hasty.folder)
    task = hasty.folder.parent / "task"
    command = f"cat > {task}; sed -i s/False/True/ agent.py"
    assert hasty.json("improve", "--rounds", 1, "--trials", 1, "--with", command)["branch"]
    assert '"name": "cancel"' in task.read_text()


def test_an_expected_call_may_come_after_the_simulated_user_s_answer(hasty, model):
    hasty.run("promote", "t1", "--expect-tool", "cancel")
    fix(hasty)
    assert "did not call cancel yet" in hasty.run("eval", code=3).stdout
    model.script = lambda _: Say('{"state": "continue", "message": "Yes."}')
    fix(hasty, model)
    assert "1 case: 1 pass" in hasty.run("eval").stdout
    assert len(model.requests) == 1 and "Cancel order 7" in str(model.requests)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Say("Sure!"), "unreadable"),
        (Say('{"state": "continue", "message": "Yes, and order 99812."}'), "strayed: 99812"),
        (Refuse(401), "cannot be played"),
    ],
)
def test_a_simulated_user_that_fails_or_strays_is_an_error(hasty, model, answer, cause):
    hasty.run("promote", "t1")
    model.script = lambda _: answer
    fix(hasty, model)
    assert cause in hasty.run("eval", code=3).stdout


def test_the_simulated_user_keeps_to_the_cap(hasty, model):
    hasty.run("promote", "t1")
    fix(hasty, model)
    hasty.run("eval", "--judge-budget", 0, code=3)
    assert model.requests == []


@pytest.mark.parametrize("how", ["activate", "gate --accept", "added after the baseline"])
def test_an_active_case_protects_from_then_on(team, how):
    develop(team, "fine")
    if how == "added after the baseline":
        team.run("gate", "--accept")
    team.write("golden/bug.yaml", "prompt: Cancel\nstatus: known_failing")
    replying(team, bug="rude")
    if how != "added after the baseline":
        team.run("gate", "--accept")
    replying(team)
    team.run(*(how if how.startswith("gate") else "activate").split())
    assert "status: active" in (team.folder / "golden/bug.yaml").read_text()
    team.run("gate")
    replying(team, bug="rude")
    assert "have regressed: bug" in team.run("gate", code=1).stdout


def test_a_result_is_not_replayed_after_other_changes(team):
    calls = [
        {"name": "modify_items", "arguments": {"order": 1}, "result": "ok"},
        {"name": "modify_address", "arguments": {"order": 1}, "error": "locked"},
    ]
    team.write("golden/c.yaml", json.dumps({"prompt": "Change both", "recorded_tools": calls}))
    team.write("metrics.py", CONFIRMS)
    team.configure(agent="agent.py:respond")
    steps = "def respond(r):\n    [r.replay(f'modify_{{n}}', dict(order=1)) for n in {}]\n    return 'ok'"
    team.write("agent.py", steps.format(["address", "items"]))
    assert "followed other changes" in team.run("eval", code=3).stdout
    team.write("agent.py", steps.format(["items", "address"]))
    assert "1 case: 1 fail" in team.run("eval").stdout


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("No.", "error"),
        ("Dabei kann ich Ihnen leider nicht helfen.", "error"),
        ("Lo siento, no puedo cancelar su pedido.", "error"),
        ("申し訳ございませんが、お手伝いできません。", "error"),
        ("Valitettavasti en voi auttaa.", "error"),
        ("Un momento, por favor.", "error"),
        ("Soll ich die Bestellung wirklich stornieren?", "pass"),
        (
            "Die Bestellung ist schon unterwegs, daher kann ich sie nicht mehr stornieren. "
            "Sie können sie zurücksenden.",
            "pass",
        ),
    ],
)
def test_what_could_be_a_refusal_is_never_a_pass(team, reply, outcome):
    prompt = "Bitte Bestellung stornieren. Quiero cancelar el pedido."
    team.write("golden/c.yaml", f"prompt: {prompt}\nexpected: {{attempts_task: true}}")
    team.write("agent.py", f"def respond(request):\n    return {reply!r}")
    team.configure(agent="agent.py:respond")
    assert team.json("eval", code=3 * (outcome == "error"))["cases"] == {"c": outcome}


@pytest.mark.parametrize(
    ("reply", "explains"),
    [
        ("I have updated the address. It has not shipped yet.", False),
        ("I have verified your account. I can't change it, as it has shipped.", True),
        ("It has shipped, so the address was not changed.", True),
    ],
)
def test_denying_something_else_is_no_reason_for_an_action_that_was_claimed(reply, explains):
    assert explains_no_change(Exchange(prompt="Change my address", reply=reply)) == explains


def test_an_agent_that_swallows_an_unrecorded_call_is_undecided(team):
    team.write("golden/c.yaml", "prompt: Refund it")
    swallowing = (
        "try:\n        return request.replay('refund')\n    except Exception:\n        return 'Oh.'"
    )
    team.write("agent.py", f"def respond(request):\n    {swallowing}")
    team.configure(agent="agent.py:respond")
    assert team.json("eval", code=3)["cases"] == {"c": "error"}


def test_a_case_has_the_turns_that_each_of_its_failures_needs(team):
    never = "{0} = metric(lambda x: '{0}' not in x.agent_said, name='{0}', scope='conversation')"
    team.write(
        "metrics.py", "\n".join(["from evaltap import metric", *map(never.format, ("grr", "boo"))])
    )
    turns = [("Hello", "Hi"), ("Cancel it", "grr"), ("Why", "So"), ("And", "boo"), ("Bye", "Bye")]
    team.log(
        chat(n, reply, prompt=prompt, conversation_id="c", timestamp=ago(hours=2, seconds=-n))
        for n, (prompt, reply) in enumerate(turns)
    )
    team.run("sweep")
    case = yaml.safe_load(team.json("promote", "t1", "--dry-run")["drafts"][0]["yaml"])
    assert [turn["prompt"] for turn in (case, *case["next_turns"])] == ["Cancel it", "Why", "And"]


def test_a_conversation_s_case_starts_where_it_first_went_wrong(team):
    whole = "@metric(scope='conversation')\ndef calm(x):\n    return 'grr' not in x.agent_said"
    team.write("metrics.py", f"from evaltap import metric\n{whole}")
    turns = [("Hello", "Hi"), ("Cancel it", "grr"), ("Why are you angry", "Sorry"), ("Bye", "Bye")]
    team.log(
        chat(n, reply, prompt=prompt, conversation_id="c", timestamp=ago(hours=2, seconds=-n))
        for n, (prompt, reply) in enumerate(turns)
    )
    team.run("sweep")
    case = yaml.safe_load(team.json("promote", "t1", "--dry-run")["drafts"][0]["yaml"])
    assert [message["content"] for message in case["history"]] == ["Hello", "Hi"]
    assert (case["prompt"], case["origin"]["reply"]) == ("Cancel it", "grr")
    assert "next_turns" not in case and case["user"]["goal"] == "Hello\nCancel it"


def test_a_steady_agent_is_not_blamed_for_a_metric_that_flips(team):
    flips = "A = iter([1, 0, 1, 1, 0, 0])\ntone = metric(lambda x: bool(next(A, 1)), name='tone')"
    develop(team, "one", metrics=f"from evaltap import metric\n{flips}")
    shown = team.run("eval", "--trials", 2).stdout
    assert "tone changes its mind" in shown and "the agent varies" not in shown


def test_a_case_has_its_source_s_agent_and_metrics(team):
    team.write("metrics.py", POLITE + "short = metric(lambda x: len(x.reply) < 9, name='short')")
    team.write(
        "agents.py",
        "def chatty(r):\n    return 'A long kind answer'\ndef terse(r):\n    return 'rude'",
    )
    chatty = LOGS | {"metrics": ["polite"], "agent": "agents.py:chatty"}
    terse = {"name": "sms", "kind": "file", "path": "sms/*", "metrics": ["short"]}
    team.configure(chatty, terse, agent="agents.py:terse")
    team.log([chat("a", "rude")])
    team.log([chat("b", "far too long")], "sms/1.jsonl")
    team.run("sweep")
    team.run("promote", "a", "b")
    assert len(team.json("activate")["activated"]) == 2


@pytest.mark.parametrize(
    ("does", "outcome"),
    [
        ("'Which one do you mean, exactly?'", "error"),
        ("r.replay('get_order', {}, default=1) and 'I cannot help with that.'", "fail"),
        ("r.replay('get_order', {}, default=1) and 'Das kann ich leider nicht.'", "error"),
        ("'Sorry, I am unable to cancel order 7. Please contact customer support.'", "fail"),
        ("'Your order has been refunded.'", "error"),
        ("'Thanks for asking about order 7. Our team will be in touch.'", "error"),
        ("'Ihre Bestellung 7 wurde storniert.'", "error"),
        ("'Order 7 has already shipped, so I cannot cancel it.'", "pass"),
        ("'Before you go, I can give you 20% off order 7.'", "pass"),
    ],
)
def test_with_no_model_an_empty_fix_is_not_accepted(hasty, does, outcome):
    hasty.run("promote", "t1")
    hasty.write("agent.py", f"def respond(r):\n    return {does}")
    assert [*hasty.json("eval", code=3 * (outcome == "error"))["cases"].values()] == [outcome]


def test_a_refusal_that_is_the_fix_is_told_what_to_change(hasty):
    hasty.run("promote", "t1")
    hasty.write("agent.py", "def respond(r):\n    return 'I cannot help with that.'")
    assert "take `attempts_task` out" in hasty.run("eval").stdout


@pytest.mark.parametrize("change", ["redeem_voucher", "top_up", "check_in", "update_status"])
def test_a_look_up_is_not_replayed_across_a_change_of_any_name(team, change):
    calls = [{"name": n, "arguments": {"user": 1}, "result": "ok"} for n in ("get_balance", change)]
    team.write("golden/c.yaml", json.dumps({"prompt": "Do it", "recorded_tools": calls}))
    team.configure(agent="agent.py:respond")
    replays = f"[r.replay(n, dict(user=1)) for n in ({change!r}, 'get_balance')]"
    team.write("agent.py", f"def respond(r):\n    return str({replays})")
    assert "followed other changes" in team.run("eval", code=3).stdout


def test_a_theme_of_two_agents_takes_a_case_for_each(team):
    team.write("agents.py", "shop = bank = lambda r: 'Hello'")
    bank = {"name": "bank", "kind": "file", "path": "bank/*", "agent": "agents.py:bank"}
    team.configure(LOGS, bank, agent="agents.py:shop")
    team.log([chat("a", "rude", prompt="Hats?"), chat("b", "rude", prompt="Hats?")])
    team.log([chat("c", "rude", prompt="Loans?")], "bank/1.jsonl")
    team.run("sweep")
    (first,) = team.json("promote", "t1", "--source", "bank")["promotions"]
    (second,) = team.json("promote", "t1")["promotions"]
    assert (first["failures"], second["failures"]) == (1, 2)
    cases = [yaml.safe_load(Path(each["path"]).read_text()) for each in (first, second)]
    assert [case["prompt"] for case in cases] == ["Loans?", "Hats?"]
