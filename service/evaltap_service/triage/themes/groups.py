"""The groups of failures that both ways of grouping give back, and the themes that they start from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from evaltap_service.triage.themes.stored_themes import Member


class Anchor(NamedTuple):
    """A stored failure, which stands for the recent ones in its theme that have its signature."""

    member: Member
    failures: int
    outdated: bool
    """The anchor was signed by other rules, so its theme may hold several kinds."""


@dataclass
class Group:
    members: list[Member]
    """One for each new signature, the most typical first."""
    theme: int = 0
    """0 for a new one."""
    same_kind: list[int] = field(default_factory=list)
    """Stored themes that began apart, on few examples, and have turned out to be one."""
