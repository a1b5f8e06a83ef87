"""Find and read evaltap.yaml, expanding ${VARIABLES}."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evaltap.errors import EvaltapError
from evaltap.yamltext import Document, Location, locate
from evaltap_service.base.config.settings import Settings

FILE_NAME = "evaltap.yaml"

_VARIABLE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True)
class Config:
    settings: Settings
    root: Path
    """The folder that paths are relative to."""
    document: Document | None = None
    unset: dict[Location, str] = field(default_factory=dict)
    """Keys whose variable has no value. That is an error only for a command that uses them."""

    @property
    def path(self) -> Path | None:
        return self.document.path if self.document else None

    def require(self, *section: str | int) -> None:
        for location, variable in self.unset.items():
            if location[: len(section)] == section:
                fix = f"export it, or give a default with ${{{variable}:-value}}"
                raise self.mistake(location, f"the variable {variable} is not set; {fix}")

    def mistake(self, location: Location, message: str) -> EvaltapError:
        return EvaltapError(self.document.mistake(location, message) if self.document else message)


def load_config(path: Path | None, *, optional: bool = False) -> Config:
    if path is None and not Path(FILE_NAME).exists():
        if optional:
            return Config(Settings(), Path.cwd())
        raise EvaltapError(
            f"there is no {FILE_NAME} in {Path.cwd()}; run `evaltap init` to start a project "
            "(with `--from LOG` for your own log), or point to one with --config"
        )
    path = path or Path(FILE_NAME)
    document = Document(path / FILE_NAME if path.is_dir() else path)
    unset: dict[Location, str] = {}
    data = _expanded(document.data, (), unset)
    while True:
        try:
            settings = Settings.model_validate(data)
        except ValidationError as error:
            wrong = [
                locate(p, Settings)[0] for p in error.errors() if p["type"] != "extra_forbidden"
            ]
            if not any(_drop(data, location) for location in wrong if location in unset):
                raise document.explain(error, Settings) from None
        else:
            return Config(settings, document.path.resolve().parent, document, unset)


def _expanded(value: Any, location: Location, unset: dict[Location, str]) -> Any:
    def substitute(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name is None:
            return "${"
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            unset[location] = name
        return os.environ.get(name, match[0])

    if isinstance(value, str):
        return _VARIABLE.sub(substitute, value)
    if isinstance(value, list):
        return [_expanded(item, (*location, i), unset) for i, item in enumerate(value)]
    if isinstance(value, dict):
        items = {key: _expanded(item, (*location, key), unset) for key, item in value.items()}
        # A key with no value means its default, except in `where`, where it asks for a null.
        return {k: v for k, v in items.items() if v not in (None, "") or "where" in location}
    return value


def _drop(data: Any, location: Location) -> bool:
    for part in location[:-1]:
        data = data[part]
    return isinstance(data, dict) and data.pop(location[-1], None) is not None
