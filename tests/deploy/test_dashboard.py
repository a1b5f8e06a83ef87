"""The dashboard against a real Prometheus and Grafana's types. Grafana itself is not run."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from support.processes import eventually, program, provided
from support.team import POLITE, TONE, ago, chat, chats
from support.tools import fetched

pytestmark = pytest.mark.slow

BOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/dashboard.json").read_text())
PANELS = [panel for panel in BOARD["panels"] if panel["type"] != "row"]


def filled(text, variables):
    def value(found):
        name, _, how = (found[1] or found[2]).partition(":")
        return quote(variables[name]) if how == "percentencode" else variables[name]

    return re.sub(r"\$(\w+)|\$\{(.*?)\}", value, text)


def choices(prometheus):
    """As Grafana fills its variables: in order, each from those before it."""
    variables = {"__rate_interval": "1m"}
    for variable in BOARD["templating"]["list"]:
        if variable["type"] == "custom":
            variables[variable["name"]] = variable["current"]["value"]
        elif variable["type"] == "query":
            query = filled(variable["query"], variables)
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
            values = prometheus.api(f"label/{label}/values", **{"match[]": series})
            assert values, query
            variables[variable["name"]] = "|".join(values) if variable["multi"] else values[0]
    return variables


def test_every_query_returns_data_and_every_link_opens(team, broker, model, monitored):
    topic = broker.topic()
    team.write("metrics.py", POLITE.replace("@metric", "@metric(alert_below=0.5)") + TONE)
    team.configure(
        broker.source(topic, every="200ms", stale_after="1m"),  # so that there is a problem to show
        judge=model.settings(daily_budget_usd=1e6, price={"input": 1, "output": 1}),
        drift={"every": "500ms", "warm_up": 50},
    )
    labels = {"model": "small"}
    before = [
        chat(f"before-{n}", timestamp=ago(minutes=600 - n), labels=labels) for n in range(300)
    ]
    broker.send(topic, before + chats(60, labels=labels))
    team.run("sweep")
    team.run("audit", "--count", 300, input="p\n" * 300)

    with monitored() as stack:
        eventually(lambda: stack.prometheus.query("count_over_time(evaltap_info[1m]) > 1"))
        variables = choices(stack.prometheus)
        queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
        queries += [annotation["expr"] for annotation in BOARD["annotations"]["list"]]
        assert [q for q in queries if not stack.prometheus.query(filled(q, variables))] == []

        variables["metric"] = "polite"
        (rates,) = (panel for panel in PANELS if len(panel["targets"]) == 5)
        drawn = {
            target["legendFormat"]: stack.prometheus.query(filled(target["expr"], variables))[0][1]
            for target in rates["targets"]
        }
        assert drawn["floor"] == 0.5
        assert drawn["pass rate"] == 0.8
        assert drawn["baseline"] == 1
        assert drawn["lower"] < 0.8 < drawn["upper"]

        links = set(re.findall(r'"url": "(.*?)"', json.dumps(BOARD)))
        assert len(links) == 6
        for link in links:
            page = httpx.get(filled(link, variables), headers=stack.signed_in, trust_env=False)
            assert page.is_success, link


def type_check(board, folder):
    """Grafana's Dashboard leaves panels' options open, so each is checked against its plugin's."""
    installed = provided(
        "EVALTAP_TEST_GRAFANA_SCHEMA", "Grafana's schema", fetched("grafana-schema")
    )
    program("node")
    (folder / "node_modules").symlink_to(installed / "node_modules")
    plugins = "@grafana/schema/dist/esm/raw/composable"
    code = [
        "import type {Dashboard, AnnotationQuery} from '@grafana/schema';",
        f"import type * as stat from '{plugins}/stat/panelcfg/x/StatPanelCfg_types.gen';",
        f"import type * as timeseries from '{plugins}/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';",
        # The types spell strings as enums, which no JSON literal satisfies.
        "type Json<T> = T extends string ? `${T}` : T extends object ? {[K in keyof T]: Json<T[K]>} : T;",
        "type OfPrometheus = AnnotationQuery & {expr: string, step: string, titleFormat: string};",
        "type Board = Omit<Dashboard, 'annotations'> & {annotations: {list: OfPrometheus[]}};",
        f"const board: Json<Board> = {json.dumps(board, indent=1)};",
    ]
    for panel in (panel for panel in board["panels"] if panel["type"] != "row"):
        name, plugin = f"panel{panel['id']}", panel["type"]
        code.append(f"const {name}: Json<{plugin}.Options> = {json.dumps(panel['options'])};")
        settings = panel["fieldConfig"]
        styles = [settings["defaults"]["custom"]] if "custom" in settings["defaults"] else []
        styles += [
            {each["id"].removeprefix("custom."): each["value"]}
            for override in settings["overrides"]
            for each in override["properties"]
            if each["id"].startswith("custom.")
        ]
        if styles:
            code.append(f"const {name}Styles: Json<{plugin}.FieldConfig>[] = {json.dumps(styles)};")
    (folder / "check.ts").write_text("\n".join(code))
    options = "--noEmit --strict --skipLibCheck --module esnext --moduleResolution bundler"
    command = [installed / "node_modules/.bin/tsc", *options.split(), "check.ts"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_it_has_grafana_s_types(tmp_path):
    result = type_check(BOARD, tmp_path)
    assert result.returncode == 0, result.stdout


def test_the_type_check_catches_a_wrong_key_and_a_wrong_value(tmp_path):
    wrong = json.dumps(BOARD).replace("maxPerRow", "maxRow").replace('"multi",', '"many",')
    complaints = type_check(json.loads(wrong), tmp_path).stdout
    assert "maxRow" in complaints and '"many"' in complaints
