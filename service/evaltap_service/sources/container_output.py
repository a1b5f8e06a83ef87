"""Take off the envelope that Docker or Kubernetes puts around each piece of a log line."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evaltap import jsontext
from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE
from evaltap.formats.wrappers import after_the_prefix, is_a_loggers_line
from evaltap_service.sources.file_entry import FileEntry

_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT\S+) (stdout|stderr) ([PF])(?::\S*)?(?: |$)")
"""The time, the stream, and tags, of which the first says whether the line is partial or full."""


class Envelope(Struct, gc=False):
    text: bytes
    stream: str
    time: datetime
    ends_line: bool


class _Docker(Struct, forbid_unknown_fields=True, gc=False):
    """With further fields it is a log shipper's record, which `fields` may need whole."""

    log: str
    stream: Literal["stdout", "stderr"]
    time: str
    attrs: Any = None


_decode_docker = msgspec.json.Decoder(_Docker).decode


def envelope_of(line: bytes) -> Envelope | None:
    """From a line of Docker's json-file driver, or of a CRI runtime such as containerd."""
    # Truncation under a writer that does not append leaves zeros before its next line.
    line = line.lstrip(b"\0").rstrip(b"\r\n")
    try:
        if cri := _CRI.match(line):
            time, stream, tag = cri.groups()
            return Envelope(line[cri.end() :], stream.decode(), _time(time.decode()), tag == b"F")
        docker = _decode_docker(line)
        return Envelope(
            docker.log.encode(), docker.stream, _time(docker.time), docker.log.endswith("\n")
        )
    except (ValueError, OverflowError, RecursionError):
        return None


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


_OBJECT_START = re.compile(rb'\s*\{\s*"')
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


@dataclass(slots=True)
class OutputLine:
    first: FileEntry
    time: datetime
    text: bytearray = field(default_factory=bytearray)
    problem: str | None = None

    def add(self, piece: bytes) -> None:
        if len(self.text) > MAX_RECORD_BYTES:
            self.problem = TOO_LARGE
        else:
            self.text += piece

    def starts_as_object(self) -> bool:
        return bool(_OBJECT_START.match(self.text))

    def is_object(self) -> bool:
        return is_object(self.text)


def is_object(text: bytes | bytearray) -> bool:
    text = text.strip()
    if not text.endswith(b"}"):
        return False
    if not text.startswith(b"{"):
        return is_a_loggers_line(bytes(text)) and after_the_prefix(bytes(text)) is not None
    try:
        _check_json(text)
    except (ValueError, RecursionError):
        return isinstance(jsontext.parsed(text.decode(errors="replace")), dict)  # NaN, say
    return True
