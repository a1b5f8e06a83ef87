"""What a release promises: its public names, and what commands say of its files."""

import inspect
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient

from docs.reference.generate import commands, config_sections
from evaltap_service.health.series import SERIES
from releases.served import app_of
from support.team import Team

RELEASES = Path(__file__).parent
PUBLIC_MODULES = ("evaltap", "evaltap.checks", "evaltap.interop", "evaltap.rubrics")


def _parameters(value):
    """A pydantic model's signature names its fields only after the model's first use."""
    fields = getattr(value, "__struct_fields__", None) or getattr(value, "model_fields", None)
    return fields or inspect.signature(value).parameters


def public_names():
    for module in map(import_module, PUBLIC_MODULES):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
            if inspect.isfunction(value := getattr(module, name)) or hasattr(value, "model_dump"):
                yield from (
                    f"python {module.__name__}.{name}({each})" for each in _parameters(value)
                )
    for name, command in commands().items():
        yield f"command {name}"
        flags = (flag for each in command.params for flag in each.opts if flag.startswith("-"))
        yield from (f"command {name} {flag}" for flag in flags)
    for heading, rows in config_sections().items():
        within = heading.rpartition(" ")[2] + " " if "source" in heading else ""
        yield from (f"config {within}{key}".replace("`", "") for key, *_ in rows)
    with TemporaryDirectory() as folder:
        paths = app_of(Team(Path(folder))).openapi()["paths"]
    for path, methods in paths.items():
        # A conversation's id may have a slash in it, which the recorded names say and OpenAPI does not.
        route = path.replace("conversations/{id}", "conversations/{id:path}")
        yield from (f"route {method.upper()} {route}" for method in methods)
    yield from (f"series evaltap_{name} {labels}".strip() for name, (labels, _) in SERIES.items())


def lasting_answers(team):
    """Those that do not depend on today's date."""
    status = team.json("status")
    lasting = ("version", "pass", "fail", "skip", "error", "pass_rate")
    return {
        "status": {key: status[key] for key in ("exchanges", "records", "open_candidates")},
        "metrics": {
            name: {key: m[key] for key in lasting} for name, m in status["metrics"].items()
        },
        "candidates": team.json("candidates", "--state", "all"),
        "history": team.json("history"),
        "rejected": team.json("rejected"),
        "audit": team.json("audit")["judges"]["tone"]["current"],
    }


def lasting_answers_on_outcomes(team):
    """Of the project in a release's `outcomes` folder, with the clock as it was then."""
    client = TestClient(app_of(team), base_url="http://127.0.0.1")
    return {
        "outcomes": team.json("outcomes"),
        "conversations": team.json("conversations", "--search", "tied"),
        "conversation": team.json("show", "c1"),
        "themes": team.json("themes"),
        "history": team.json("history"),
        "proposals": client.get("/api/proposals").raise_for_status().json(),
    }
