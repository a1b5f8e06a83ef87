"""The manual's examples, taken from its pages and run."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from docs.reference.generate import pages
from evaltap.formats.options import ReadOptions
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.settings import Settings
from support.repositories import git
from support.suites import run_pytest
from support.team import LOGS, Team, chat, counts, lines

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("evaltap ")]


def yaml_blocks(model):
    """Those whose keys are all the model's."""
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, "yaml"))
        if yaml.safe_load(block).keys() <= model.model_fields.keys()
    ]


def run_all(team, page):
    for arguments in commands(page):
        if arguments[0] == "serve":
            with team.serving() as served:
                assert served.get("/metrics").is_success
        else:
            team.run(*arguments)


@pytest.fixture
def starter(tmp_path):
    (team := Team(tmp_path)).run("init", "evals")
    team.folder /= "evals"
    return team


def test_the_reference_is_up_to_date():
    assert {path: path.read_text() for path in pages()} == pages(), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("block", yaml_blocks(Settings))
def test_config(block, team):
    settings = load_config(team.write("evaltap.yaml", block)).settings
    assert settings.model_fields_set == yaml.safe_load(block).keys()


@pytest.mark.slow
def test_the_readme_leads_from_a_log_to_a_promoted_case(team):
    cancelled = {"prompt": "Cancel my plan", "reply": "Done.", "tool_calls": ["cancel_plan"]}
    team.without_a_project().log([cancelled | {"id": "mine", "error": "timed out"}])
    assert commands("README.md")[0][:2] == ["init", "--from"]
    run_all(team, "README.md")
    metrics = team.folder / "metrics.py"
    metrics.write_text("\n".join([metrics.read_text(), *blocks("README.md", "python")]))
    assert counts(team.json("grade", "logs"), "retention_offered") == (0, 1, 0, 0)
    (case,) = team.folder.glob("golden/**/*.yaml")
    assert yaml.safe_load(case.read_text())["prompt"] == "Cancel my plan"


@pytest.mark.slow
def test_the_judge(judged):
    judged.write("metrics.py", *blocks("docs/judges.md", "python"))
    judged.log([chat(1), chat(2, "I cannot, you rude thing.")])
    assert counts(judged.json("sweep"), "tone") == (0, 1, 1, 0)


def test_the_plain_shapes(team):
    log = team.log(*blocks("docs/formats.md", "jsonl"))
    assert counts(team.json("grade", log)) == (2, 0, 0, 0)


@pytest.mark.parametrize("block", yaml_blocks(ReadOptions))
def test_mapped_fields(block, team):
    payload = {"question": "Hi", "answers": [{"text": "kind"}, {"text": "rude"}], "model": "m"}
    team.log({"payload": payload, "environment": where} for where in ("production", "staging"))
    if "role" in yaml.safe_load(block)["fields"]:
        said = {"inbound": "Hi", "heartbeat": "", "outbound": "rude"}
        events = ({"tenant": "a", "ticket": 1, "kind": k, "body": v} for k, v in said.items())
        team.write("logs/chat.jsonl", lines(events))
    team.configure(LOGS | yaml.safe_load(block))
    assert counts(team.json("grade", "logs")) == (0, 1, 0, 0)


def test_the_case_and_the_agent(team):
    team.write("golden/case.yaml", *blocks("docs/golden-set.md", "yaml"))
    team.write("agent.py", blocks("docs/golden-set.md", "python")[0])
    assert "1 case: 1 pass" in team.run("eval", "--agent", "agent.py:respond").stdout


@pytest.mark.slow
def test_the_cases_in_pytest(team):
    page = "docs/golden-set.md"
    team.configure(agent="agent.py:respond")
    team.write("golden/case.yaml", *blocks(page, "yaml"))
    for name, code in zip(("agent.py", "test_own.py"), blocks(page, "python"), strict=True):
        team.write(name, code)
    lines = [
        line for b in blocks(page, "sh") for line in b.splitlines() if line.startswith("pytest")
    ]
    assert lines
    for line in lines:
        assert " passed" in run_pytest(team, *shlex.split(line, comments=True)[1:])
    team.write("pyproject.toml", *blocks(page, "toml"))
    assert "2 passed" in run_pytest(team)


@pytest.mark.parametrize("page", ["golden-set", "gate", "interop", "service"])
def test_commands(page, starter):
    assert commands(f"docs/{page}.md")
    run_all(starter, f"docs/{page}.md")


@pytest.mark.slow
def test_the_walk_from_a_log_to_a_gated_release(team):
    page, name = "docs/walkthrough.md", None
    team.without_a_project()
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line.replace("NAME", name or "NAME"), comments=True)
        if program == "git":
            git(team.folder, *arguments)
        elif arguments == ["serve"]:
            with team.serving() as served:
                assert served.value("metric_info", metric=name) == 1
        elif "exits with 1" in line:
            assert name in team.run(*arguments, code=1).stdout
            (diff,) = blocks(page, "diff")
            old, new = ("".join(re.findall(rf"(?m)^[{sign}](.*\n)", diff)) for sign in "-+")
            team.write("agent.py", (team.folder / "agent.py").read_text().replace(old, new))
        else:
            said = team.run(*arguments).stdout
            name = name or next(iter(re.findall(r"(\w+), a check: issue_refund", said)), None)
