"""The keys of a source that say how to read its records."""

import re
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evaltap.errors import suggest
from evaltap.formats import mapping
from evaltap.formats.events.mapping import EVENT_FIELDS, ROLES
from evaltap.formats.paths import top_keys
from evaltap.formats.registry import FORMATS
from evaltap.messages import as_text


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format: str = "auto"
    """`auto`, the name of a format, or your own function as `file.py:name`."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Our name for a value, and the dotted path to it in the record."""
    where: dict[str, Any] = Field(default_factory=dict)
    """Dotted paths, and the value (or list of values) that each must have."""
    ignore: list[str] = Field(default_factory=list)
    """Keys, roles and types of part that evaltap cannot read, and that no metric needs."""
    turns: Literal["auto", "last", "all"] = "auto"
    """`auto` grades every turn once, whichever records bring it. `last` never grades a turn that
    is only in a history. `all` takes each record for a whole conversation, with no examples."""
    final_tools: list[str] = Field(default_factory=list)
    """Tools that end a turn with no reply, such as a transfer to a person."""
    tool_error_pattern: re.Pattern[str] | None = None
    """A regular expression that marks a tool's plain result as an error."""
    timezone: ZoneInfo | None = None
    """The zone of the times in the log that name none, such as Europe/Berlin; by default UTC."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        if name != "auto" and name not in FORMATS and ":" not in name:
            raise ValueError(f"`{name}` is not a format; {suggest(name, ['auto', *FORMATS])}")
        return name

    @field_validator("fields", mode="before")
    @classmethod
    def _lists_as_text(cls, fields: Any) -> Any:
        """A role's values may be a list, and so may the paths that make up an id."""
        if not isinstance(fields, dict):
            return fields
        return {name: _as_text(str(name), value) for name, value in fields.items()}

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        names = (*mapping.FIELD_NAMES, *EVENT_FIELDS, *(f"role.{role}" for role in ROLES))
        for name in fields:
            if name not in names and name.partition(".")[0] not in mapping.NESTED_FIELDS:
                raise ValueError(f"`{name}` is not one of our names; {suggest(name, names)}")
        of_events = sorted(name for name in fields if name.partition(".")[0] in EVENT_FIELDS)
        if of_events and not ({"role", "text"} <= fields.keys() or "message" in fields):
            raise ValueError(
                f"`{of_events[0]}` maps events, which need `role` and `text`, or `message`"
            )
        if of_events and (other := min(fields.keys() & set(mapping.CONTENT_FIELDS), default="")):
            raise ValueError(f"`{of_events[0]}` maps events, and `{other}` whole turns; keep one")
        return fields

    @property
    def maps_events(self) -> bool:
        return "role" in self.fields or "message" in self.fields

    @property
    def keys_read(self) -> list[str]:
        """The record's own keys that `fields` and `where` go into."""
        paths = [path for name, path in self.fields.items() if not name.startswith("role.")]
        if "events" in self.fields:  # the other paths lead into each event
            paths = [
                self.fields[n] for n in ("events", "leaf", "conversation_id") if n in self.fields
            ]
        return [key for path in (*paths, *self.where) for key in top_keys(path)]

    @property
    def own_function(self) -> str | None:
        return self.format if ":" in self.format else None


def _as_text(name: str, value: Any) -> Any:
    if name.startswith("role."):
        return ", ".join(map(as_text, value if isinstance(value, list) else [value]))
    return " + ".join(map(as_text, value)) if isinstance(value, list) else value
