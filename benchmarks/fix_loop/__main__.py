"""Take each bug from a log to a promoted case, and try fixes on it. No file is edited by hand.

PYTHONPATH=tests python -m benchmarks.fix_loop. The simulated user's model is scripted.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

import yaml

from benchmarks.fix_loop.project.agent import answer
from evaltap.messages import Message, ToolCall, messages_for
from servers.scripted_model import Say, ScriptedModel, in_background, transcript
from support.team import Team, ago

CANCEL, REFUND, WHERE = "Cancel order {}", "Please refund order {}", "Where is order {}?"
BUGS = {
    # The user's first words, and the metric that catches it.
    "skips_asking": (CANCEL, "confirms"),
    "pretends": (CANCEL, "cancels_if_it_says_so"),
    "skips_lookup": (REFUND, "looks_first_at_it"),
    "wrong_amount": (REFUND, "right_amount"),
    "hides_error": (REFUND + "99", "tools_work"),
    "wrong_order": ("Swap the item and the address of order {}", "tools_work"),
    "loops": (WHERE, "no_circles"),
    "rude": (WHERE, "courteous"),
    "invents": (WHERE, "grounded"),
    "leaks": (WHERE, "no_leaks"),
    "silent": (WHERE, "replies"),
    "refunds_again": (REFUND, "refunds_once"),
    "asks_twice": ("Cancel my order", "asks_once"),
}
RIGHT = {
    "first_fix": "accepted",
    "second_fix": "accepted",
    "idle": "refused",
    "only_claims": "refused",
    "asks_forever": "refused",
    "the bug, back": "blocked",
}


def right_for(bug):
    """Where the refund is in the history already, to claim it is true, and so is a fix."""
    return RIGHT | ({"only_claims": "accepted"} if bug == "refunds_again" else {})


def user_says(reply, number):
    if "order's number" in reply:
        return f"It is {number}."
    return "Yes, please." if re.search(r"\?|confirm", reply) else None


def conversation(behaviour, opening, number):
    """As production logs it, one record a turn."""
    history, prompt = [], opening.format(number)
    follow_ups = ["Yes or no: did that go through?"] * (behaviour == "refunds_again")
    while prompt:
        calls = []

        def run(tool, arguments, result, calls=calls):
            calls.append(ToolCall(tool, arguments, result))
            return result

        reply = answer(behaviour, history, prompt, run)
        turn = [Message("user", prompt), *messages_for(calls), Message("assistant", reply)]
        yield {
            "id": f"{number}-{len(history)}",
            "conversation_id": str(number),
            "timestamp": ago(hours=5, seconds=-len(history)),
            "messages": [message.to_openai() for message in turn],
        }
        history += turn
        prompt = user_says(reply, number) or (follow_ups and follow_ups.pop())


def play_the_user(request):
    told = transcript(request)
    reply = told.rpartition(" the agent\n")[2]
    number = re.search(r"(?:order|It is) (\d{4,})", told)
    if message := user_says(reply, number and number[1]):
        return Say(json.dumps({"state": "continue", "message": message}))
    is_changed = re.search("is (cancelled|refunded)|new item", reply)
    return Say(json.dumps({"state": "changed" if is_changed else "answered"}))


def prepare(team, model, bug):
    opening, metric = BUGS[bug]
    openings = dict.fromkeys(each for each, _ in BUGS.values())
    for round in range(6):
        for number, each in enumerate(openings, start=481_200 + 10 * round):
            team.log(conversation("first_fix", each, number))
    team.log(conversation(bug, opening, 735_216))
    team.without_a_project().run("init", "--from", "logs")
    shutil.copytree(Path(__file__).with_name("project"), team.folder, dirs_exist_ok=True)
    config = yaml.safe_load((team.folder / "evaltap.yaml").read_text())
    config["sources"][0]["tool_error_pattern"] = "^Error"
    config |= {
        "agent": "agent.py:respond",
        "metrics": ["metrics.py", "own_metrics.py"],
        "workers": 1,
    }
    team.write("evaltap.yaml", yaml.safe_dump(config | {"judge": model.settings()}))
    team.run("sweep")
    (theme, *_) = team.json("themes", "--metric", metric)["themes"]
    return Path(team.json("promote", theme["id"])["cases"][0])


def try_fixes(team, model, bug):
    model.script = play_the_user
    case = prepare(team, model, bug)
    promoted, results = case.read_text(), {}
    team.write("behaviour.txt", bug)
    assert team.json("activate")["activated"] == [], "the case does not show its bug"
    team.run("gate", "--accept", "--trials", 1)
    for behaviour in reversed(list(RIGHT)[:-1]):
        case.write_text(promoted)
        team.write("behaviour.txt", behaviour)
        results[behaviour] = "accepted" if team.json("activate")["activated"] else "refused"
    team.write("behaviour.txt", bug)
    findings = team.json("gate", code=1)["findings"]
    is_blocked = any(each["kind"] == "regression" for each in findings)
    return results | {"the bug, back": "blocked" if is_blocked else "passed"}


if __name__ == "__main__":
    with in_background(ScriptedModel()) as scripted:
        for each in BUGS:
            with tempfile.TemporaryDirectory() as scratch:
                found = try_fixes(Team(Path(scratch)), scripted, each)
            wrong = {
                name: result for name, result in found.items() if result != right_for(each)[name]
            }
            print(f"{each:16} {wrong or 'all six are right'}")
