"""The summary that `grade`, `status` and `eval` share, as a table."""

from collections.abc import Mapping
from typing import Any

from evaltap.verdict import OUTCOMES
from evaltap_service.base.wording import counted, one_line, percent
from evaltap_service.shell.terminal import show, styled, table


def show_scores(
    metrics: Mapping[str, Mapping[str, Any]],
    errors: Mapping[str, str] | None = None,
    problems: Mapping[str, str] | None = None,
) -> None:
    """By metric, `errors` has an example of any errors, and `problems` what casts doubt on its rate."""
    marks = {name: text for name, text in (problems or {}).items() if text}
    scores = table(
        "metric",
        "pass rate",
        "95% interval",
        *OUTCOMES,
        "version",
        *(["problems"] if marks else []),
        right=("pass rate", *OUTCOMES),
    )
    for name, entry in metrics.items():
        graded = entry["pass_rate"] is not None
        colours = {"fail": "red", "error": "yellow"}
        scores.add_row(
            styled(name),
            styled(percent(entry["pass_rate"]) if graded else "-", "bold"),
            styled(" to ".join(map(percent, entry["interval"])) if graded else "", "dim"),
            *(styled(f"{entry[o]:,}", colours.get(o, "") if entry[o] else "dim") for o in OUTCOMES),
            styled(entry["version"], "dim"),
            *([styled(marks[name], "yellow")] if name in marks else []),
        )
    show(scores)
    for name, example in (errors or {}).items():
        show(styled(f"{name} could not grade ", "yellow"), one_line(example, 400))


def describe_records(outcomes: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    return counted(sum(outcomes.values()), "record") + (f" ({parts})" if parts else "")
