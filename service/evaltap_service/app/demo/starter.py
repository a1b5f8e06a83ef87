"""Write the starter project."""

import json
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from evaltap.errors import EvaltapError

_TEMPLATE = Path(__file__).with_name("project")
_SKILL = ".agents/skills/evaltap/SKILL.md"


def write_starter(folder: Path, extra: Mapping[str, str]) -> list[Path]:
    """Write its files and the extra ones, or nothing if any of them is there already."""
    templates = sorted(path for path in _TEMPLATE.rglob("*") if path.suffix in (".py", ".yaml"))
    files = {
        folder / path.relative_to(_TEMPLATE): path.read_text(encoding="utf-8") for path in templates
    }
    files |= {Path(os.path.normpath(folder / name)): text for name, text in extra.items()}
    return write_project(folder, files)


def write_project(folder: Path, files: Mapping[Path, str]) -> list[Path]:
    """Write all of the files, or nothing if any of them is there already."""
    if not os.path.lexists(ignore := folder / ".evaltap" / ".gitignore"):
        files = {**files, ignore: "*\n"}  # the store holds customers' words
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise EvaltapError(
            f"it would overwrite {', '.join(taken)}; name another folder, as in `evaltap init evals`"
        )
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EvaltapError(f"cannot write {error.filename}: {error.strerror}") from error
    return list(files)


def install_skill(folder: Path) -> Path:
    """Where coding agents look for skills. One that has been edited is not overwritten."""
    path, text = folder / _SKILL, resources.files("evaltap").joinpath(_SKILL).read_text("utf-8")
    if path.exists() and path.read_text("utf-8") != text:
        raise EvaltapError(f"{path} differs from this release's skill; delete it to get that")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EvaltapError(f"cannot write {error.filename}: {error.strerror}") from error
    return path


def workflow_for(folder: Path) -> dict[str, str]:
    """A GitHub Actions workflow, by its path from the folder. It belongs at the repository's top."""
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    text = _TEMPLATE.with_name("workflow.yml").read_text(encoding="utf-8")
    path = os.path.relpath(top / ".github/workflows/evaltap.yml", folder)
    return {
        path: text.replace(
            "PROJECT_FOLDER", json.dumps(folder.relative_to(top).as_posix(), ensure_ascii=False)
        )
    }
