"""As much of the image and the compose file as can be tested without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from support.processes import program
from support.team import Team

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "deploy/compose"


def compose_config(**variables):
    command = [program("docker-compose"), "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, cwd=COMPOSE, env=environment, capture_output=True, text=True)


def test_compose_needs_a_token_mounts_real_files_and_publishes_only_on_loopback(tmp_path):
    assert "EVALTAP_TOKEN" in compose_config().stderr
    services = json.loads(compose_config(EVALTAP_TOKEN="a-token-for-tests").stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for name, service in services.items():
        for mount in (mount for mount in service["volumes"] if mount["type"] == "bind"):
            copy = tmp_path / name / mount["target"].lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(mount["source"], copy)
    config = tmp_path / "prometheus/etc/prometheus/prometheus.yml"
    checked = subprocess.check_output([program("promtool"), "check", "config", config], text=True)
    assert "18 rules found" in checked


def test_the_demo_s_bad_release_raises_an_alarm_and_a_restart_does_not_repeat_it(broker, tmp_path):
    topic = broker.topic()
    team = Team(tmp_path / "project")
    shutil.rmtree(team.folder)
    team.folder.mkdir()
    team.run("init")
    config = yaml.safe_load((COMPOSE / "evaltap.yaml").read_text())
    config["sources"][0] |= broker.source(topic)
    team.write("evaltap.yaml", yaml.safe_dump(config))
    send = [sys.executable, COMPOSE / "send_traffic.py", "--once"]
    send += ["--bootstrap-servers", broker.address, "--topic", topic]

    subprocess.run(send, check=True)

    swept = team.json("sweep")
    assert swept["exchanges"] > 10_000 and swept["rejected"] == 0
    (alarm,) = team.json("drift")["alarms"]
    assert (alarm["metric"], alarm["resolved_at"]) == ("retention_offered", None)
    assert "release=1.5" in team.run("drift").stdout
    subprocess.run(send, check=True)
    assert team.json("sweep")["exchanges"] < swept["exchanges"] + 100


def test_what_the_dockerfile_copies_is_let_in_and_builds_the_package(tmp_path):
    copies = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M)
    copied = " ".join(copies).split()
    assert set(copied) == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    for name in copied:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True
    )
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "evaltap_service/app/demo/project/evaltap.yaml" in archive.namelist()
    chart = yaml.safe_load((ROOT / "helm/evaltap/Chart.yaml").read_text())
    assert wheel.name.startswith(f"evaltap-{chart['appVersion']}-")
