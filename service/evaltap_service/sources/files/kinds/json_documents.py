"""The items of a JSON array, or indented objects one after another, as `jq` prints them."""

import json
import re
from collections.abc import Iterator

from evaltap.formats.wrappers import is_one_conversation
from evaltap_service.sources.file_entry import FileEntry, UnreadableFile
from evaltap_service.sources.files.kinds.base import FileKind, LogFile

MAX_DOCUMENT_BYTES = 256 * 1024 * 1024

_DOCUMENT = re.compile(rb'\s*(\[\s*(\[\s*)?[{\]]|\{[ \t]*\r?\n\s*")')
_LINES_OF_ARRAYS = re.compile(rb"\s*\[[^\n]*\][ \t\r]*\n\s*[{\[]")
_BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*")


def _recognises(file: LogFile) -> bool:
    return bool(_DOCUMENT.match(file.head)) and not _LINES_OF_ARRAYS.match(file.head)


def _read(file: LogFile, _cursor: int, _line: int) -> Iterator[FileEntry]:
    content = file.stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UnreadableFile(
            f"{file.name} is one JSON document, over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; "
            "turn it into JSON Lines, which may be any size, with `jq -c '.[]'`"
        )
    text, decoder = content.decode("utf-8-sig"), json.JSONDecoder()
    start = end = count = 0
    line, reads_as_one = 1, not (file.options.fields or file.options.own_function)
    while gap := _BETWEEN_ITEMS.match(text, end):
        if gap.end() == len(text):
            return
        breaks = text.count("\n", start, gap.end())
        line += breaks
        start = gap.end()
        try:
            item, end = decoder.raw_decode(text, start)
            opening = text.rfind("[", gap.start(), start)
            if opening >= 0 and reads_as_one and is_one_conversation([item]):
                start = opening
                _, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            problem = f"the JSON is broken, so nothing from here on could be read: {error}"
            yield FileEntry(text[start : start + 4096].encode(), line, count, None, problem, True)
            return
        shares_line = count > 0 and not breaks
        yield FileEntry(text[start:end].encode(), line, count, shares_line=shares_line)
        count += 1


JSON_DOCUMENTS = FileKind(_recognises, _read)
