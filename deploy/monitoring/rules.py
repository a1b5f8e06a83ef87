"""The alerts in Prometheus's form and in Grafana's."""

from typing import Any

from .alerts import GROUPS, Alert
from .promql import scoped, with_external_url

_LABELS = ("source", "metric")


def prometheus_rules(matchers: str = "") -> dict[str, Any]:
    def rule(alert: Alert) -> dict[str, Any]:
        expression = _expression(alert)
        return {
            "alert": alert.name,
            "expr": scoped(expression, matchers) if matchers else expression,
            "for": alert.pending,
            "labels": {"severity": alert.severity},
            "annotations": _annotations(alert, ".Value"),
        }

    return {
        "groups": [
            {"name": name, "rules": list(map(rule, alerts))} for name, alerts in GROUPS.items()
        ]
    }


def grafana_rules() -> dict[str, Any]:
    common = {"orgId": 1, "folder": "evaltap", "interval": "1m"}
    return {
        "apiVersion": 1,
        "groups": [
            {"name": name, **common, "rules": list(map(_grafana_rule, alerts))}
            for name, alerts in GROUPS.items()
        ],
    }


def _grafana_rule(alert: Alert) -> dict[str, Any]:
    query: dict[str, Any] = {"expr": _expression(alert), "instant": True, "range": False}
    # Grafana fires on a value other than 0, and Prometheus on any series at all. A second
    # `$A` would join the series by their labels, which fails where one's are a subset of another's.
    any_series: dict[str, Any] = {
        "type": "math",
        "expression": "$A * 0 + 1",
    }
    steps = {"A": ("${PROMETHEUS_DATASOURCE_UID}", query), "B": ("__expr__", any_series)}
    return {
        "uid": alert.name,
        "title": alert.name,
        "condition": "B",
        "data": [
            {
                "refId": name,
                "datasourceUid": datasource,
                "relativeTimeRange": {"from": 600, "to": 0},
                "model": {"refId": name, **model},
            }
            for name, (datasource, model) in steps.items()
        ],
        "noDataState": "OK",
        "execErrState": "Error",
        "for": alert.pending,
        "labels": {"severity": alert.severity},
        "annotations": _annotations(alert, ".Values.A.Value"),
    }


def _expression(alert: Alert) -> str:
    return with_external_url(alert.expression) if alert.page else alert.expression


def _annotations(alert: Alert, value: str) -> dict[str, str]:
    """Without `$labels`, which Grafana's provisioning may take for an environment variable."""
    summary = alert.summary.format(
        percent=_action(f"{value} | humanizePercentage"),
        count=_action(f'{value} | printf "%.0f"'),
        where="".join(
            _action(f"with .Labels.{name}") + f", {name} " + _action(".") + _action("end")
            for name in _LABELS
        ),
        **{name: _action(f".Labels.{name}") for name in (*_LABELS, "kind")},
    )
    annotations = {"summary": summary, "runbook": f"docs/alerts.md#{alert.name.lower()}"}
    if alert.page:
        page = alert.page.format_map({n: _action(f".Labels.{n} | urlquery") for n in _LABELS})
        url = ".Labels.external_url"
        annotations["link"] = _action(f"if {url}") + _action(url) + page + _action("end")
    return annotations


def _action(pipeline: str) -> str:
    return "{{ " + pipeline + " }}"
