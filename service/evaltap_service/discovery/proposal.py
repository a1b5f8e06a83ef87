"""A proposed metric, with the evidence for it."""

from typing import Any, Literal

from pydantic import BaseModel

ASSOCIATION = "This is association: it does not show that this is why they went badly."

State = Literal["open", "accepted", "rejected"]


class Evidence(BaseModel):
    """Counts are of held-out conversations that no metric had caught."""

    held_out: int
    bad: int
    flagged: int
    flagged_bad: int
    precision: float | None
    precision_interval: tuple[float, float] | None
    recall: float | None
    recall_interval: tuple[float, float] | None
    lift: float | None
    """The bad rate among flagged conversations, divided by that among the others."""
    lift_interval: tuple[float, float] | None
    p_value: float
    tests: int
    """The number of tests that shared the significance level (Bonferroni)."""

    def sentence(self) -> str:
        rest = (self.bad - self.flagged_bad) / max(1, self.held_out - self.flagged)
        return (
            f"Of {self.held_out:,} rated conversations that the search never saw, it flags "
            f"{self.flagged:,}: {self.precision or 0:.0%} of those went badly, "
            f"against {rest:.0%} of the rest."
        )


class Proposal(BaseModel):
    id: str
    name: str
    kind: Literal["check", "judge", "segment"]
    """A segment is a kind of task that goes badly. It is no fault, and so has no code."""
    description: str
    summary: str
    """A sentence of evidence."""
    rule: str = ""
    """As JSON, for a check or a segment."""
    imports: list[str] = []
    definition: str = ""
    evidence: Evidence | None = None
    """None for one that no outcome has tested."""
    share_of_traffic: float | None = None
    examples: dict[str, list[str]] = {}
    """The keys of some conversations: flagged ones that went `bad` or `good`, or are just `flagged`."""
    state: State = "open"
    found_at: float = 0

    @property
    def code(self) -> str:
        return module_of([self]) if self.definition else ""

    def as_json(self) -> dict[str, Any]:
        figures = self.evidence.model_dump() if self.evidence else {}
        note = ASSOCIATION if self.evidence else "No outcome has tested this."
        shared = {"share_of_traffic": self.share_of_traffic, "examples": self.examples}
        return self.model_dump(include={"id", "name", "kind", "description", "state"}) | {
            "code": self.code,
            "evidence": figures
            | shared
            | {"tested": bool(figures), "summary": self.summary, "note": note},
        }


class Look(BaseModel):
    """What one search had to go on."""

    at: float
    rated: int
    bad: int
    uncaught: int
    notes: list[str]


def module_of(proposals: list[Proposal]) -> str:
    """An ordinary metrics module."""
    names = sorted({name for each in proposals for name in each.imports})
    text = '"""Proposed by `evaltap discover`. Its figures show association, not cause."""\n'
    if names:
        text += f"\nfrom evaltap import {', '.join(names)}\n"
    follows_a_function = False
    for each in (each for each in proposals if each.definition):
        is_function = each.definition.startswith("@")
        gap = "\n\n" if is_function or follows_a_function else "\n"
        text += gap + each.definition
        follows_a_function = is_function
    return text
