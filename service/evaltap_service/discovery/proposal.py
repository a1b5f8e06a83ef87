"""A proposed metric, with the evidence for it."""

from typing import Any, Literal

from pydantic import BaseModel

ASSOCIATION = "This is association: it does not show that this is why they went badly."

UNPROVED = "Leads are not proved: random ratings would give some like them."
State = Literal["open", "accepted", "rejected"]


class Evidence(BaseModel):
    """Counts are of the rated conversations that were read, which no metric had caught."""

    rated: int
    bad: int
    flagged: int
    flagged_bad: int
    precision: float | None
    """What to expect of new conversations, and so at most `flagged_bad` over `flagged`."""
    precision_interval: tuple[float, float] | None
    recall: float | None
    recall_interval: tuple[float, float] | None
    lift: float | None
    """The bad rate among flagged conversations, divided by that among the others."""
    lift_interval: tuple[float, float] | None
    p_value: float
    rest: float | None = None
    """The bad rate among the conversations that it does not flag."""

    def sentence(self) -> str:
        return (
            f"It flags {self.flagged:,} of {self.rated:,} rated conversations. Expect "
            f"{self.precision or 0:.0%} of those that it flags to go badly, "
            f"against {self.rest or 0:.0%} of the rest."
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
    """None for one that no outcome has proved."""
    lead: int | None = None
    """For a rule that too few ratings back to be a proposal, its place among such, from 1."""
    ratings_to_settle: int = 0
    """For a lead: about how many of the conversations that it flags are still to be rated."""
    share_of_traffic: float | None = None
    examples: dict[str, list[str]] = {}
    """The keys of some conversations: flagged ones that went `bad` or `good`, or are just `flagged`.

    A lead also has those `to_rate`, whose ratings would settle it.
    """
    state: State = "open"
    found_at: float = 0

    @property
    def code(self) -> str:
        return module_of([self]) if self.definition else ""

    def as_json(self) -> dict[str, Any]:
        figures = self.evidence.model_dump() if self.evidence else {}
        note = ASSOCIATION if self.evidence else "No outcome has tested this."
        is_tested = bool(figures)
        if self.lead:
            figures, note = {"ratings_to_settle": self.ratings_to_settle}, UNPROVED
        shared = {"share_of_traffic": self.share_of_traffic, "examples": self.examples}
        return self.model_dump(include={"id", "name", "kind", "description", "state"}) | {
            "code": self.code,
            "evidence": figures
            | shared
            | {"tested": is_tested, "summary": self.summary, "note": note},
        }


class CommentGroup(BaseModel):
    """Bad conversations with like comments. The words stay with the outcomes, to be erased there."""

    size: int
    examples: list[str]
    """Keys, the most typical first."""


class Look(BaseModel):
    """What one search had to go on."""

    at: float
    rated: int
    bad: int
    uncaught: int
    notes: list[str]
    comments: list[CommentGroup] = []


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
