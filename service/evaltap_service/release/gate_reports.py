"""The gate's decision as JSON, as JUnit XML, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, get_args
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evaltap.golden.gate import BLOCKING, UNDECIDED, Standing
from evaltap.golden.runs import CaseResult
from evaltap_service.base.problems import kinds_touching
from evaltap_service.base.wording import counted, markdown_text, one_line, percent
from evaltap_service.release.gate_evidence import GateResult
from evaltap_service.release.production import Production

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CASES_IN_MARKDOWN = 50
_PASSING: tuple[Standing, ...] = ("pass", "fixed")


def notable_cases(decision: GateResult) -> list[tuple[Standing, CaseResult]]:
    """The dev cases that did not simply pass, the worst first."""
    found = [(decision.gate.standing(case), case) for case in decision.gate.run.dev_cases]
    order = get_args(Standing)
    return sorted(
        (each for each in found if each[0] != "pass"), key=lambda each: order.index(each[0])
    )


def rate_rows(decision: GateResult) -> Iterator[list[str]]:
    """A header, then a row for each metric. Cases that are known to fail are left out."""
    run = decision.gate.run
    live = decision.production
    active = [case for case in run.cases if case.status == "active"]
    yield ["metric", "golden", "threshold", "graded", *(["production, 7d"] if live else [])]
    for name in run.metric_versions:
        tally = run.tally(name, active)
        row = [
            name,
            percent(tally.pass_rate),
            percent(decision.thresholds.get(name)),
            f"{tally.passed + tally.failed:,}",
        ]
        yield [*row, _in_production(live, name)] if live else row


def _in_production(live: Production, metric: str) -> str:
    rates = live.rates.get(metric, {}).items()
    text = ", ".join(f"{percent(rate)} on {source}" for source, rate in rates) or "-"
    kinds = kinds_touching(live.problems, [None], metric)
    return f"{text} ({kinds})" if kinds else text


def totals(decision: GateResult) -> str:
    gate = decision.gate
    passed = [c for c in gate.run.cases if c.outcome == "pass" and gate.standing(c) in _PASSING]
    held, held_passed = (sum(c.split == "holdout" for c in cs) for cs in (gate.run.cases, passed))
    holdout = f", {held_passed} of {held} in holdout" if held else ""
    return f"{len(passed):,} of {counted(len(gate.run.cases), 'case')} passed{holdout}."


def as_json(decision: GateResult) -> dict[str, Any]:
    gate = decision.gate
    live = decision.production
    return gate.run.summary() | {
        "gate": decision.outcome,
        "findings": list(map(asdict, decision.findings)),
        "allowed_changes": decision.allowed,
        "notes": decision.notes,
        "standings": {case.id: gate.standing(case) for case in gate.run.dev_cases},
        "production": live and {"versions": live.versions, "rates": live.rates},
        "problems": [problem.as_json() for problem in live.problems] if live else [],
    }


def as_junit(decision: GateResult) -> str:
    """A test for the gate itself, and one for each dev case. Only what blocks is a failure."""
    suite = Element("testsuite", name="evaltap")

    def add(group: str, name: str, result: str | None, message: str, details: list[str]) -> None:
        test = SubElement(suite, "testcase", classname=group, name=name)
        if result:
            SubElement(test, result, message=message).text = "\n".join(details)

    overall = {"failed": "failure", "undecided": "error"}.get(decision.outcome)
    add(
        "evaltap",
        "gate",
        overall,
        totals(decision),
        [finding.text for finding in decision.findings],
    )
    for case in decision.gate.run.dev_cases:
        standing = decision.gate.standing(case)
        under = {finding.metric for finding in decision.findings if finding.kind == "threshold"}
        sinks_a_metric = case.status == "active" and any(
            t.has(name, "fail") for t in case.trials for name in under
        )
        result = None if standing in _PASSING else "error" if standing in UNDECIDED else "skipped"
        result = "failure" if standing in BLOCKING or sinks_a_metric else result
        add(
            f"golden.{case.category or 'cases'}",
            case.id,
            result,
            standing,
            decision.gate.reasons(case),
        )
    for attribute, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(attribute, str(len(list(suite.iter(tag)))))
    (root := Element("testsuites")).append(suite)
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=False)) + "\n"


def as_markdown(decision: GateResult) -> str:
    def table(rows: list[list[str]]) -> list[str]:
        header, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
        return [header, "|---" * len(rows[0]) + "|", *body, ""] if body else []

    def bullets(title: str, texts: list[str]) -> list[str]:
        return (
            [f"**{title}**", "", *(f"- {markdown_text(text)}" for text in texts), ""]
            if texts
            else []
        )

    cases = [
        [case.id, standing, one_line("; ".join(decision.gate.reasons(case)), 300)]
        for standing, case in notable_cases(decision)[:_CASES_IN_MARKDOWN]
    ]
    return "\n".join(
        [
            f"## evaltap: the gate {'is ' if decision.outcome == 'undecided' else ''}{decision.outcome}",
            "",
            totals(decision),
            "",
            *bullets("Why", [finding.text for finding in decision.findings]),
            *bullets("Deliberate changes to the bar", decision.allowed),
            *table(list(rate_rows(decision))),
            *table([["case", "standing", "reasons"], *cases]),
            *bullets("Notes", decision.notes),
        ]
    )
