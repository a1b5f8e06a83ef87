"""The failure that an event flags beside its mapped paths, such as `tool.error` by `tool.output`."""

from collections.abc import Iterator, Mapping, Sequence

from evaltap.formats import notes
from evaltap.formats.base import Record
from evaltap.formats.details import failure_of_a_tool, read_error
from evaltap.formats.failure_flags import failure_flagged_in
from evaltap.formats.paths import holders

_TOOL_FIELDS = ("result", "call", "call_id", "arguments")
_TEXT_FIELDS = ("text", "message")


def failure_of_the_tool(event: Record, fields: Mapping[str, str], *, is_result: bool) -> str | bool:
    """True if it is only flagged. In an event that is just a result, the text is the tool's too."""
    names = _TOOL_FIELDS + (_TEXT_FIELDS if is_result else ())
    failures = [failure_of_a_tool(holder) for holder in _around(event, fields, names)]
    return next((each for each in failures if isinstance(each, str)), any(failures))


def failure_of_the_reply(event: Record, fields: Mapping[str, str]) -> str | None:
    with notes.Notes():  # the event's details note what is doubtful, and once is enough
        for holder in _around(event, fields, _TEXT_FIELDS):
            if failure := read_error(holder.get("error")) or failure_flagged_in(holder):
                return failure
    return None


def _around(event: Record, fields: Mapping[str, str], names: Sequence[str]) -> Iterator[Record]:
    """Where `error` is mapped, a key that only happens to have that name is no error."""
    unheeded = ("error",) if "error" in fields else ()
    found = {
        tuple(keys): holder
        for name in names
        for keys, holder in holders(event, fields.get(name, ""))
        if not notes.ignores_any(keys)
    }
    for holder in found.values():
        yield {k: v for k, v in holder.items() if k not in unheeded and not notes.is_ignored(k)}
