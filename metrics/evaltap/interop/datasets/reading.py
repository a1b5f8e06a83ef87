"""Read the cases in a table or in another tool's file, whose format is told from its shape."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from evaltap import jsontext
from evaltap.case import Case
from evaltap.errors import EvaltapError
from evaltap.interop.datasets import tables
from evaltap.interop.datasets.formats import FORMATS, Format
from evaltap.interop.shapes import checked, without_nulls
from evaltap.spreadsheets import read_table

Reader = Callable[[Any], list[dict[str, Any]]]


def read_dataset(path: Path, *, named: bool) -> list[Case]:
    """Other JSON, such as ADK's `test_config.json`, holds no cases: a mistake only if `named`."""
    cases = cases_in_file(path)
    if cases is None and named:
        raise EvaltapError(
            f"{path} is not an agents-cli dataset, an ADK evalset, a Strands experiment or a table "
            "with a `prompt` column; point `golden:` at one of those, or at a folder of cases"
        )
    return cases or []


def cases_in_file(path: Path) -> list[Case] | None:
    """None if it is of no format that holds cases."""
    if path.suffix.lower() in (".csv", ".tsv"):
        return _rows(path, [(f"line {r.line}", r.cells) for r in read_table(path, tables.COLUMNS)])
    if path.suffix.lower() == ".jsonl":
        lines = enumerate(_text(path).split("\n"), start=1)
        return _rows(path, [(f"line {n}", _parsed(path, t, n)) for n, t in lines if t.strip()])
    document = _parsed(path, _text(path), 1)
    rows = document if isinstance(document, list) else []
    if not (rows and tables.is_deepevals(rows[0])):
        for name, format in FORMATS.items():
            if (entries := format.entries_in(document)) is None:
                continue
            if not isinstance(entries, list):
                raise EvaltapError(f"{path}: the cases of this {name} file must be a list")
            placed = ((f"{name} case {n}", entry) for n, entry in enumerate(entries, start=1))
            return _cases(path, format.read, placed)
    return _rows(path, [(f"case {n}", row) for n, row in enumerate(rows, start=1)])


def cases_of(format: Format, entry: Any, default_id: str) -> list[Case]:
    return _entry_cases(format.read, entry, default_id)


def _rows(path: Path, rows: list[tuple[str, Any]]) -> list[Case] | None:
    return _cases(path, tables.read, rows) if rows and tables.holds_cases(rows[0][1]) else None


def _cases(path: Path, read: Reader, entries: Iterable[tuple[str, Any]]) -> list[Case]:
    cases = []
    for number, (place, entry) in enumerate(entries, start=1):
        try:
            cases += _entry_cases(read, entry, f"{path.name.partition('.')[0]}-{number}")
        except EvaltapError as error:
            raise EvaltapError(f"{path}, {place}: {error}") from error
    return cases


def _entry_cases(read: Reader, entry: Any, default_id: str) -> list[Case]:
    cases = []
    for turn, fields in enumerate(read(entry), start=1):
        ours = fields.pop("evaltap")
        if not isinstance(ours, dict):
            raise EvaltapError('`evaltap` holds fields of a case, as in {"split": "holdout"}')
        for key, value in ours.items():
            both = isinstance(value, dict) and isinstance(fields.get(key), dict)
            fields[key] = fields[key] | value if both else value
        fields["id"] = f"{fields['id'] or default_id}{f'-turn-{turn}' if turn > 1 else ''}"
        cases.append(checked(Case, without_nulls(fields)))
    return cases


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EvaltapError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise EvaltapError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        return jsontext.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise EvaltapError(f"{path}, line {line}: not valid JSON: {error.msg}") from error
    except ValueError as error:
        raise EvaltapError(f"{path}: not valid JSON: {error}") from error
