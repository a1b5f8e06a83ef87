import pytest

from support.team import chat, counts

SOURCE = "sources:\n  - name: a\n    kind: file\n    path: logs/*\n"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("projcet: a", "line 1: `projcet`: unknown key; did you mean `project`?"),
        (
            "judge:\n  sample_rate: 10",
            "line 2: `judge.sample_rate`: should be less than or equal to 1",
        ),
        (
            "sources: [{name: a, kind: kafak}]",
            "`sources[0].kind`: `kafak` is unknown; did you mean `kafka`?",
        ),
        ("sources: [{name: a, kind: file}]", "`sources[0].path`: this key is required"),
        (SOURCE + "    every: often", "line 5: `sources[0].every`: `often` is not a schedule"),
        (SOURCE + "    metrics: [polit]", "there is no metric `polit`; did you mean `polite`?"),
        (SOURCE + "    fields: {promt: q}", "did you mean `prompt`?"),
        (SOURCE + "    tool_error_pattern: '('", "`sources[0].tool_error_pattern`"),
        (SOURCE + SOURCE.removeprefix("sources:\n"), "two sources have the name `a`"),
        (SOURCE + "metrics: other.py", "`metrics`: there is no file"),
        (SOURCE + "store: mysql://h/db", "`store`: the store is a SQLite file"),
        (SOURCE + "store: ${NO_SUCH_STORE}", "the variable NO_SUCH_STORE is not set"),
        ("sources: [", "not valid YAML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(team, config, message):
    team.write("evaltap.yaml", config)
    said = team.refusal("sweep")
    assert "evaltap.yaml" in said
    assert message in said


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "import nothing_here",
            "ModuleNotFoundError: No module named 'nothing_here' (metrics.py, line 1)",
        ),
        ("def broken(:", "SyntaxError"),
        ("x = 1", "defines no metric"),
        (
            "from evaltap import checks\na = checks.no_error(name='b')\nb = checks.max_steps(1)",
            "two metrics are named `b`",
        ),
        ("from evaltap import rubrics\na = rubrics.relevance()", "the judge `a` has no model"),
    ],
)
def test_a_mistake_in_the_metrics_is_explained(team, code, message):
    team.write("metrics.py", code)
    assert message in team.refusal("validate")


def test_a_variable_is_needed_only_by_the_commands_that_use_it(team):
    kafka = {"name": "chats", "kind": "kafka", "bootstrap_servers": "${BROKERS}", "topic": "t"}
    team.configure({"name": "logs", "kind": "file", "path": "${LOGS:-logs}/*"}, kafka)
    team.log([chat(1)])
    assert counts(team.json("sweep", "--source", "logs")) == (1, 0, 0, 0)
    assert "the variable BROKERS is not set" in team.refusal("sweep")


@pytest.mark.sqlite
def test_paths_are_relative_to_the_config(team):
    team.log([chat(1)])
    project, team.folder = team.folder, team.folder.parent
    assert "there is no evaltap.yaml" in team.refusal("sweep")
    assert team.json("sweep", "--config", project / "evaltap.yaml")["exchanges"] == 1
    assert (project / ".evaltap/store.db").exists()


def test_validate_says_which_metrics_skip_in_production(team):
    team.write(
        "metrics.py",
        "from evaltap import metric\nsame = metric(lambda x: x.reply == x.expected.reply)",
    )
    assert "reads `expected`, which production lacks" in team.run("validate").stdout
