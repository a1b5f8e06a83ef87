"""Every command that a message advises works as it is typed."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from support.developer import develop
from support.repositories import commit_all
from support.team import chat

ROOT = Path(__file__).parents[2]
ADVICE = re.compile(r"(?:`|<code>)evaltap ([a-z][^`<]*)")
FILLED_IN = {
    r"--metric \{\}": "--metric polite",
    r"preview \{.*\}": "preview logs",
    r"--since \{\}": "--since 1d",
    r"--until \{\}": "--until 1m",
    r"--remove \S+": "--remove review",
    r"undo \{\}": "undo 1",
    r"grade FILE": "grade logs/chat.jsonl",
    r"--out FILE": "--out written",
    r"\bID\b": "1",
    r"COMMAND": "true",
    r"agent.py:upgraded": "agent.py:respond",
}
ONLY_PARSED = ("serve", "demo", "accept", "init")
"""They run for ever, or need a proposal or an empty folder. Their own tests run them."""


def messages_in(path):
    """With {} for what is filled in, and without docstrings."""
    tree = ast.parse(path.read_text())
    inner = {id(n.value) for n in ast.walk(tree) if isinstance(n, ast.Expr)}
    inner |= {id(v) for n in ast.walk(tree) if isinstance(n, ast.JoinedStr) for v in n.values}
    for node in (each for each in ast.walk(tree) if id(each) not in inner):
        if isinstance(node, ast.JoinedStr):
            yield "".join(v.value if isinstance(v, ast.Constant) else "{}" for v in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def advised():
    folders = ROOT / "service", ROOT / "metrics"
    texts = [text for f in folders for path in f.rglob("*.py") for text in messages_in(path)]
    texts += [path.read_text() for path in folders[0].rglob("*.html")]
    return sorted({command.strip() for text in texts for command in ADVICE.findall(text)})


@pytest.mark.slow
@pytest.mark.parametrize("advice", advised())
def test_it_works_as_typed(team, webhook, advice):
    develop(team, "hello", digest={"webhook": webhook.url})
    team.log([chat(1, "rude"), chat(2)])
    for step in ("sweep", "dismiss 1", "mark 1 bad"):
        team.run(*step.split())
    commit_all(team.folder)
    for placeholder, value in FILLED_IN.items():
        advice = re.sub(placeholder, value, advice)
    words = shlex.split(advice)
    team.run(*words, *["--help"] * (words[0] in ONLY_PARSED), code=(0, 1))
