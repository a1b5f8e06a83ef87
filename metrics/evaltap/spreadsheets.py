"""CSV files as exports and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evaltap.errors import EvaltapError
from evaltap.formats.paths import plain_name
from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE

_SEPARATORS = ",;\t|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
"""A first line that tells Excel the separator."""
_UNNAMED = re.compile(r"unnamed:_\d+(\.\d+)?")
"""What pandas calls a column with no name, once it has read and written the file again."""
_NOT_TEXT = re.compile(
    r"""
    [=+\-@\uff1d\uff0b\uff0d\uff20\s'].*    # a formula, perhaps after space; or our own mark
    | (?![1-9]\d{0,10}\Z|0\Z) (?=\D*\d) [\d\s.,:/%$€£()e+\-]+ (?:[ap]m)?   # a number, date or time
    | true | false
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
"""What a spreadsheet would run or rewrite. It leaves a short whole number as it is."""
_LINES_BEFORE_HEADER = 20
_HEADER_CHARACTERS = 100_000


class RepeatedColumn(EvaltapError):
    pass


@dataclass
class Row:
    line: int
    text: str = ""
    cells: dict[str, str] = field(default_factory=dict)
    """By the plain names of their columns. Columns with no name are left out."""
    problem: str | None = None
    unfinished: bool = False
    """The row is broken at the very end of the file."""


def rows_in(lines: Iterator[str], known: Collection[str]) -> Iterator[Row]:
    """`known` are the plain names of the columns that are looked for, which show the header."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    if not (opening := list(islice(lines, _LINES_BEFORE_HEADER))):
        return
    skipped, separator, header = _header(opening, set(known))
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in chain(opening[skipped + 1 :], lines):
            taken.append(line)
            yield line

    reader = csv.reader(
        recorded(), delimiter=separator, strict=True, skipinitialspace=separator != "\t"
    )
    repeated = sorted({name for name in header if name and header.count(name) > 1})
    while True:
        row = Row(skipped + reader.line_num + 2)
        taken.clear()
        try:
            cells = next(reader, None)
        except csv.Error as error:
            row.unfinished = "end of data" in str(error)
            row.problem = (
                TOO_LARGE if "limit" in str(error) else f"its quotes do not pair up: {error}"
            )
        else:
            if cells is None:
                return
            if not any(cell.strip() for cell in cells) or _names(cells) == header:
                continue
            named = [(name, cell) for name, cell in zip(header, cells, strict=False) if name]
            # pandas repeats a column that is also the index, which does no harm.
            name = next((n for n in repeated if len({c for key, c in named if key == n}) > 1), None)
            if name is not None:
                raise RepeatedColumn(f"the header names the column `{name}` twice; rename one")
            row.cells = dict(named)
            row.unfinished = len(cells) < len(header) and not taken[-1].endswith(("\n", "\r"))
            if any(cells[len(header) :]):
                row.problem = f"it has more cells than headers; quote text that holds `{separator}`"
        row.text = "".join(taken)
        yield row


def read_table(path: Path, known: Collection[str]) -> list[Row]:
    """All of a small file, or an error at its first bad row."""
    try:
        return table_in(path.read_bytes(), known, str(path))
    except OSError as error:
        raise EvaltapError(f"cannot read {path}: {error.strerror}") from error


def table_in(content: bytes, known: Collection[str], name: str) -> list[Row]:
    """The table in an uploaded file. `name` is what errors call it."""
    try:
        rows = list(rows_in(io.StringIO(content.decode("utf-8-sig"), newline=""), known))
    except UnicodeError as error:
        raise EvaltapError(f'{name} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except RepeatedColumn as error:
        raise EvaltapError(f"{name}: {error}") from error
    row = next((row for row in rows if row.problem), None)
    if row is not None:
        raise EvaltapError(f"{name}, line {row.line}: {row.problem}")
    return rows


def as_cell(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would not keep it as text."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.fullmatch(cell[1:]) else cell


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, str | None]]) -> bytes:
    """With a byte order mark, without which Excel does not read it as UTF-8."""
    writer = csv.writer(file := io.StringIO(newline=""), quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([as_cell(row.get(name) or "") for name in columns] for row in rows)
    return file.getvalue().encode("utf-8-sig", errors="replace")


def nested(cells: dict[str, Any], groups: Collection[str]) -> dict[str, Any]:
    """With columns such as `labels.model` also gathered under `labels`."""
    gathered: dict[str, Any] = {}
    for name, value in cells.items():
        group, dot, key = name.partition(".")
        if dot and group in groups:
            gathered.setdefault(group, {})[key] = value
    return cells | {group: values for group, values in gathered.items() if not cells.get(group)}


def _header(opening: list[str], known: set[str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most names that we know, or else the most columns."""
    declared = _DECLARED_SEPARATOR.fullmatch(opening[0]) if opening[1:] else None
    guesses = [
        (number, separator, _names(next(cells, [])))
        for number, line in enumerate(opening)
        if number or not declared
        for separator in (declared[1] if declared else _SEPARATORS)
        for start in [line[:_HEADER_CHARACTERS]]
        for cells in [csv.reader([start], delimiter=separator, skipinitialspace=separator != "\t")]
    ]

    def likelihood(guess: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        number, _, names = guess
        filled = sum(map(bool, names))
        return len(known.intersection(names)), -number if filled > 1 else -len(opening), filled

    return max(guesses, key=likelihood)


def _names(cells: list[str]) -> list[str]:
    """Empty for a column that has none, such as the index that pandas writes."""
    names = (plain_name(cell.lstrip("\ufeff")) for cell in cells)
    return ["" if _UNNAMED.fullmatch(name) else name for name in names]
