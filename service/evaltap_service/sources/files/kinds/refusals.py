"""Files that cannot be read as they are, each named with what to do about it."""

import re

from evaltap_service.sources.files.kinds.base import LogFile

_AS_CSV = "save the sheet as CSV in UTF-8"
_ZIP = rb"PK\x03\x04"
_BY_START = {
    rb"BZh\d1AY&SY|\xfd7zXZ\x00": (
        "is compressed, but not with gzip or zstd; unpack it, or use one of those"
    ),
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text; save it as UTF-8",
    # A zip archive has the name of each member 30 bytes after that member's start.
    rb"(?s)(?=PK).*?" + _ZIP + rb".{26}xl/": f"is an Excel workbook (XLSX); {_AS_CSV}",
    _ZIP + rb"[\s\S]{26}mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet": (
        f"is an OpenDocument spreadsheet (ODS); {_AS_CSV}"
    ),
    _ZIP + rb"|PK\x05\x06": "is a zip archive; unpack it, and give evaltap the files in it",
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": (
        f"is an old or password-protected Office file, such as XLS; {_AS_CSV}"
    ),
    rb"ARROW1\x00": "is an Arrow (Feather) file; write it as Parquet or JSON Lines",
    rb"Obj\x01": "is an Avro file; write it as Parquet or JSON Lines",
    # JSON Lines or a container's log, with no line feed. In CSV that does no harm.
    rb"(?:\{[^\r\n]*\}\r+\{|\d{4}-\S+ std(?:out|err) [^\r\n]*\r+\d{4}-)": (
        "ends its lines with a carriage return (CR) alone; save it with LF or CRLF"
    ),
}


def refusal(file: LogFile) -> str | None:
    """What follows the file's name in the message."""
    return next((cause for start, cause in _BY_START.items() if re.match(start, file.head)), None)
