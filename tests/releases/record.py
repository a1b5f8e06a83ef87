"""Record a release's files and names, which every later one must open and keep.

PYTHONPATH=tests python -m releases.record
"""

import json
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from evaltap_service.base import clock
from releases.promises import RELEASES, lasting_answers, lasting_answers_on_outcomes, public_names
from releases.served import app_of, served_answers
from servers.scripted_model import ScriptedModel, in_background
from support.conversation import LOGGERS
from support.team import LOGS, POLITE, TONE, Team, chat, chats, lines

FOR_EVER = "36500d"
KEPT = ("ids", "verdicts", "text", "labels", "history")
WHOLE = """
from evaltap import checks
whole = checks.required_tools("get_offer", "refund", scope="conversation")
"""
BRIEF = """
from evaltap import checks
brief = checks.max_turns(2)
"""
AGENT = """
def respond(request):
    return "kind"
"""


def use(team, model):
    """Leave something in the store of each kind: settled, decided, labelled and still waiting."""
    team.write("metrics.py", POLITE + TONE + WHOLE)
    team.write("agent.py", AGENT)
    team.configure(
        LOGS | {"grace": 0, "turn_timeout": FOR_EVER, "quiet_after": FOR_EVER},
        agent="agent.py:respond",
        judge=model.settings(api_base="${MODEL}", api_key="none"),
        retention=dict.fromkeys(KEPT, FOR_EVER),
    )
    team.environment["MODEL"] = model.url
    team.log([*chats(20, labels={"model": "m"}), {"not": "a chat"}])
    team.log(LOGGERS["adk-events"][:-3], "logs/events.jsonl")
    team.write("rest-of-the-turn.jsonl", lines(LOGGERS["adk-events"][-3:]))
    team.run("sweep")
    team.run("themes")
    team.run("promote", "5")
    team.run("dismiss", "10")
    team.run("audit", "--count", 2, input="p\nf\n")
    team.run("eval", "--out", "run.json")
    team.run("gate", "--accept")


def use_outcomes(team):
    """Outcomes, kept and erased conversations, a proposal, an edited theme, and cases of each shape."""
    team.write("metrics.py", POLITE + BRIEF)
    team.write("agent.py", AGENT)
    team.configure(
        LOGS | {"quiet_after": 0},
        agent="agent.py:respond",
        outcomes=[{"name": "thumbs", "kind": "file", "path": "ratings.csv"}],
        retention=dict.fromkeys(KEPT, FOR_EVER),
    )
    replies = ["Sorry, my hands are tied." if n % 5 == 1 else "Here you are." for n in range(300)]
    team.log(chat(n, reply, conversation_id=f"c{n}") for n, reply in enumerate(replies))
    refund = {"name": "issue_refund", "arguments": {"order": "A-17"}, "result": "done"}
    team.log([chat("refund", "Refunded.", prompt="Refund order A-17", tool_calls=[refund])])
    team.log(chat(f"long-{n}", "rude", conversation_id="long") for n in range(3))
    ratings = (f"c{n},{'tied' not in reply}\n" for n, reply in enumerate(replies))
    team.write("ratings.csv", "conversation_id,value\n" + "".join(ratings) + "unknown,false\n")
    team.run("sweep")
    team.run("mark", "c2", "bad")
    team.run("erase", "c3")
    team.run("discover")
    themes = {theme["metric"]: theme["id"] for theme in team.json("themes")["themes"]}
    team.run("rename", themes["polite"], "Rudeness")
    team.run("promote", themes["brief"])
    team.run("promote", "--passing", 3)
    team.run("eval", "--out", "run.json")


def save(team, folder):
    leftovers = shutil.ignore_patterns("__pycache__", ".gitignore", ".evaltap")
    shutil.copytree(team.folder, folder, ignore=leftovers)
    (folder / "store").mkdir()  # git ignores the usual name
    team.sql(f"VACUUM INTO '{folder}/store/store.db'")


def write_json(team, name, value):
    team.write(name, json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    release = RELEASES / version("evaltap")
    os.environ |= {"USER": "lead", "LOGNAME": "lead"}
    with tempfile.TemporaryDirectory() as scratch, in_background(ScriptedModel()) as model:
        use(team := Team(Path(scratch, "first")), model)
        write_json(team, "answers.json", lasting_answers(team))
        os.environ |= team.environment
        write_json(team, "served.json", {"at": clock.now(), **served_answers(app_of(team))})
        team.write("names.txt", "".join(f"{name}\n" for name in sorted(public_names())))
        use_outcomes(rated := Team(Path(scratch, "second")))
        write_json(rated, "answers.json", {"at": clock.now(), **lasting_answers_on_outcomes(rated)})
        save(team, release)
        save(rated, release / "outcomes")
