"""Guess what a tool does from its name."""

import re

_ACTIONS = re.compile(
    r"(add|apply|approve|assign|book|buy|cancel|change|charge|close|confirm|create|delete|deploy"
    r"|edit|escalate|exchange|forward|grant|handoff|insert|issue|modify|move|pay|place|post|publish"
    r"|purchase|refund|remove|reserve|reset|return|revoke|save|schedule|send|set|submit|transfer"
    r"|update|upgrade|write)\b"
)
_LOOKUPS = re.compile(
    r"\b(get|list|search|find|look(up)?|fetch|read|check(?! (in|out)\b)|query|retrieve|view|show"
    r"|describe|track|status|policy|details?|info)\b"
)
_WRITES = re.compile(r"(^| (or|and) )(add|change|create|delete|edit|modify|remove|set|update)\b")
"""Verbs that are never the noun of a look-up, as `refund` is in `refund_status`."""
_WORKING = re.compile(r"\b(think\w*|reason\w*|scratch\w*|todos?|calculat\w*)\b")


def is_action(tool: str) -> bool:
    """Whether it changes something, going by its name."""
    return bool(_ACTIONS.match(_own_words(tool))) and not is_lookup(tool)


def is_lookup(tool: str) -> bool:
    """Whether it only reads, going by its name."""
    words = _own_words(tool)
    return bool(_LOOKUPS.search(words)) and not _WRITES.search(words)


def may_change_something(tool: str) -> bool:
    return not (is_lookup(tool) or is_working_out(tool))


def is_working_out(tool: str) -> bool:
    """Whether it is the agent's scratch paper."""
    return bool(_WORKING.search(words_of(tool)))


def words_of(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def _own_words(tool: str) -> str:
    """Without the server or module that it belongs to."""
    return words_of(tool.rpartition("__")[2].rpartition(".")[2])
