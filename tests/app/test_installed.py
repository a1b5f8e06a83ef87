"""evaltap as a user gets it: installed somewhere else, with no checkout at hand."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.processes import free_port, program, python_with, running
from support.team import Served

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(params=["wheel on the lowest versions", "git URL"])
def installed(request, tmp_path):
    """A new environment. It borrows another's dependencies, so that nothing is downloaded."""
    checkout, environment = tmp_path / "checkout", tmp_path / "environment"
    for folder in ("metrics", "service"):
        shutil.copytree(ROOT / folder, checkout / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, checkout)
    venv.create(environment)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if request.param != "git URL":
        (lowest,) = python_with("lowest").parents[1].glob("lib/python*/site-packages")
        (packages / "a-first.pth").write_text(str(lowest))
        call(
            sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=checkout
        )
        (target,) = tmp_path.glob("*.whl")
    else:
        git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in ("init", "add .", "commit -m first"):
            call(*git, *step.split(), cwd=checkout)
        target = f"git+{checkout.as_uri()}"
    python = environment / "bin/python"
    flags = (
        "--no-index --no-deps --no-build-isolation --ignore-installed --disable-pip-version-check"
    )
    call(python, "-m", "pip", "install", *flags.split(), target)
    shutil.rmtree(checkout)
    assert str(packages) in call(python, "-c", "import evaltap; print(evaltap.__file__)")
    return environment / "bin/evaltap"


def test_init_and_demo_work(installed, tmp_path):
    call(installed, "init", "evals", cwd=tmp_path)
    call(installed, "validate", cwd=tmp_path / "evals")
    assert "open candidates" in call(installed, "sweep", cwd=tmp_path / "evals")
    assert "7 cases: 7 pass" in call(installed, "eval", cwd=tmp_path / "evals")

    port = free_port()
    url, scratch = f"http://127.0.0.1:{port}", os.environ | {"TMPDIR": str(tmp_path)}
    with running([installed, "demo", "--port", port], f"{url}/-/ready", env=scratch) as process:
        demo = Served(url, process)
        retention = {"metric": "retention_offered"}
        assert demo.value("pass_rate", window="7d", **retention) > 0.9
        assert demo.value("slice_pass_rate", window="7d", value="1.5", **retention) < 0.7
        assert (demo.value("drift_alarm", **retention), demo.value("problem")) == (1, None)
        assert demo.value("metric_info", kind="judge") is None
        assert "simulated" in process.output()
        assert demo.stop() == 0


def test_init_overwrites_nothing(team):
    assert "it would overwrite" in team.refusal("init")
    assert not (team.folder / "agent.py").exists()
