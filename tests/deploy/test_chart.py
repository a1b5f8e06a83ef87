"""The chart on a real API server, and what it renders run as a real `evaltap serve`."""

import json
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from servers.kubernetes import kubernetes
from servers.pod import Pod
from servers.postgresql import postgresql
from support.processes import eventually, program
from support.team import POLITE, chats

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/evaltap"
MODES = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*"))
KINDS = "deploy,cm,secret,pvc,sa,svc,ingress,servicemonitors,prometheusrules"
NAME = "shop-evaltap"
TOKEN = "a-token-for-tests"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("cluster")) as running:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            running.allow_operator_kind(kind)
        yield running


class Release:
    """In a namespace of its own, which warns of any pod that is not `restricted`."""

    def __init__(self, cluster, folder):
        self._cluster, self._folder = cluster, folder
        self.namespace = f"team-{uuid.uuid4().hex[:8]}"
        policy = {f"pod-security.kubernetes.io/{how}": "restricted" for how in ("enforce", "warn")}
        cluster.create("Namespace", self.namespace, labels=policy)

    def create(self, kind, name, **body):
        self._cluster.create(kind, name, self.namespace, **body)

    def helm(self, verb, mode, **values):
        files = ["-f", CHART / f"ci/{mode}-values.yaml", "-f", "-"]
        arguments = [verb, "shop", CHART, "-n", self.namespace, *files]
        return self._cluster.attempt("helm", *arguments, input=json.dumps(values))

    def apply(self, verb, mode, **values):
        result = self.helm(verb, mode, **values)
        assert (result.returncode, result.stderr) == (0, "")
        self.objects = self._cluster.objects(self.namespace, KINDS)
        self.deployment = self.objects["Deployment", NAME]

    def new_pod(self, image_folders=None):
        folder = self._folder / "pods" / uuid.uuid4().hex
        return Pod(self.deployment, self.objects, folder, image_folders or {})


@pytest.fixture
def release(cluster, tmp_path):
    release = Release(cluster, tmp_path)
    release.create("Secret", "evaltap-token", stringData={"token": TOKEN})
    return release


@pytest.fixture
def reading_ten_chats(broker):
    """The config for a topic in which two of ten replies are rude."""
    broker.send(topic := broker.topic(), chats(10))
    return {"workers": 1, "sources": [broker.source(topic, every="200ms")]}


def grades(served, passed=8, project="shop"):
    eventually(lambda: served.value("exchanges_total") == 10)
    assert served.value("verdicts_total", project=project, outcome="pass") == passed


def started(pod):
    pod.initialise()
    return pod.serving()


def test_each_mode_upgrades_to_the_next_and_back_with_no_warning(release):
    release.apply("install", MODES[-1])
    for mode in (*MODES, *reversed(MODES)):
        release.apply("upgrade", mode)
        strategy = release.deployment["spec"]["strategy"]["type"]
        assert strategy == ("RollingUpdate" if mode == "replicas" else "Recreate")


def test_a_privileged_pod_would_have_been_warned_of(release):
    result = release.helm("install", "files", securityContext={"allowPrivilegeEscalation": True})
    assert "would violate PodSecurity" in result.stderr


def test_files_in_values_roll_the_pod_and_the_store_outlives_it(release, reading_ten_chats):
    def template():
        return release.deployment["spec"]["template"]

    release.apply("install", "files", config=reading_ten_chats)
    first = template()
    with started(release.new_pod()) as served:
        grades(served)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = first["spec"]["containers"][0][probe]["httpGet"]["path"]
            assert served.get(path, headers={"host": "10.8.0.7:9470"}).status_code == 200
        assert served.get("/inbox").status_code != 200
        assert served.get("/inbox", headers={"authorization": f"Bearer {TOKEN}"}).is_success
        assert served.stop() == 0

    release.apply("upgrade", "files", config=reading_ten_chats)
    assert template() == first
    release.apply("upgrade", "files", config=reading_ten_chats | {"check_timeout": "5s"})
    assert template() != first
    stricter = {"files": {"metrics.py": POLITE.replace('"rude"', '"kind"')}}
    release.apply("upgrade", "files", config=reading_ten_chats, definitions=stricter)
    assert template() != first
    with started(release.new_pod()) as served:
        grades(served, passed=8)  # an empty store would have graded them again, and passed 2


def test_an_existing_config_map_behind_a_proxy(release, reading_ten_chats):
    files = {"metrics.py": "from shared import polite", "shared.py": POLITE}
    release.create("ConfigMap", "my-metrics", data=files)
    proxy = {"server": {"trusted_proxies": ["127.0.0.1"]}}
    release.apply("install", "configmap", config=reading_ten_chats | proxy)
    with started(release.new_pod()) as served:
        grades(served)
        assert served.value("info", external_url="https://evals.example.com") == 1
        assert not served.get("/inbox").is_success
        assert served.get("/inbox", headers={"x-forwarded-email": "ann@example.com"}).is_success


def test_a_tag_of_a_git_repository_with_credentials(release, reading_ten_chats, team):
    def git(*arguments):
        identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        subprocess.run([program("git"), *identity, *arguments], cwd=team.folder, check=True)

    team.write("evals/metrics.py", POLITE)
    team.write("evals/evaltap.yaml", "project: on-a-laptop")
    for step in ("init -q", "add .", "commit -qm Start", "tag v1", "rm -qr evals", "commit -qm Go"):
        git(*step.split())
    credentials = {"username": "ann", "password": "a $b%s", "ssh-privatekey": "never read"}
    release.create("Secret", "evaltap-git", stringData=credentials)
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    release.create("PersistentVolumeClaim", "my-store", spec=claim)
    definitions = {"git": {"url": team.folder.as_uri()}}
    release.apply("install", "git", config=reading_ten_chats, definitions=definitions)

    pod = release.new_pod()
    pod.initialise()  # an init container runs again after a node's restart
    with started(pod) as served:
        grades(served)
    asked = pod.exec("git", "credential", "fill", input="url=https://git.example.com\n")
    assert "username=ann\npassword=a $b%s\n" in asked.stdout
    program("ssh")
    ssh = pod.exec("sh", "-c", "$GIT_SSH_COMMAND -G 127.0.0.1").stdout  # prints its settings
    assert "/git/ssh-privatekey\n" in ssh and "stricthostkeychecking true\n" in ssh


def test_two_replicas_of_an_own_image_share_postgresql(release, reading_ten_chats, team):
    with postgresql() as url, ExitStack() as stack:
        release.create("Secret", "evaltap-store", stringData={"url": url})
        release.create("Secret", "judge-keys", stringData={"WORKERS": "1"})
        release.apply("install", "replicas", config=reading_ten_chats | {"workers": "${WORKERS}"})
        replicas = [
            stack.enter_context(started(release.new_pod({"/project": team.folder})))
            for _ in range(release.deployment["spec"]["replicas"])
        ]
        assert len(replicas) == 2
        for served in replicas:
            grades(served, project="support")
            assert served.value("info", external_url="https://evals.example.com") == 1


def test_the_optional_resources_fit_together(release, tmp_path):
    release.apply("install", "replicas")
    objects, pod = release.objects, release.deployment["spec"]["template"]
    service, monitor = objects["Service", NAME], objects["ServiceMonitor", NAME]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    account = objects["ServiceAccount", pod["spec"]["serviceAccountName"]]
    assert "iam.gke.io/gcp-service-account" in account["metadata"]["annotations"]
    assert ("PersistentVolumeClaim", NAME) not in objects
    dashboard = objects["ConfigMap", f"{NAME}-dashboard"]["data"]["evaltap.json"]
    assert dashboard == (ROOT / "deploy/grafana/dashboard.json").read_text()

    rules = objects["PrometheusRule", NAME]["spec"]
    names = [rule["alert"] for group in rules["groups"] for rule in group["rules"]]
    assert len(names) == 17 and "EvaltapNoTraffic" not in names
    ours = {"project": "support", "namespace": release.namespace}
    inputs = [
        {"series": f'evaltap_{name}{{project="{project}",namespace="{space}"}}', "values": "1x9"}
        for name in ("info", "drift_alarm")
        for project, space in (ours.values(), ("bank", release.namespace), ("support", "staging"))
    ]
    labels = ours | {"alertname": "EvaltapDrift", "team": "support"}
    only_ours = {
        "expr": f"count by ({', '.join(labels)}) (ALERTS)",
        "eval_time": "8m",
        "exp_samples": [
            {"labels": "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}", "value": 1}
        ],
    }
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [only_ours]}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicaCount": 2}, "replicas cannot share SQLite"),
        ({"token": {"existingSecret": ""}}, "set token.existingSecret"),
        ({"config": {"server": {"token": "in-plain-text"}}}, "would end up in a ConfigMap"),
        ({"config": {"store": "sqlite:///x.db"}}, "the chart sets config.store"),
        ({"definitions": {"imagePath": "/project"}}, "exactly one of definitions"),
        ({"definitions": {"files": None}}, "exactly one of definitions"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"ingress": {"enabled": True}}, "set ingress.host"),
        ({"prometheusRule": {"enabled": True, "disabled": ["Drift"]}}, "there is no alert Drift"),
        ({"replicas": 1}, "'replicas' not allowed"),
        ({"service": {"port": 99999}}, "/service/port"),
    ],
)
def test_a_mistake_in_the_values_is_explained(release, values, message):
    result = release.helm("install", "files", **values)
    assert result.returncode == 1 and message in result.stderr, result.stderr
