"""Write the files that a command's options name, such as `--out`."""

from pathlib import Path

from evaltap.errors import EvaltapError


def require_writable(*paths: Path | None) -> None:
    """Before the agent and the judges have been paid for."""
    for path in filter(None, paths):
        if not path.parent.is_dir() or path.is_dir():
            raise EvaltapError(f"cannot write {path}: it must be a file in a folder that exists")


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise EvaltapError(f"cannot write {path}: {error.strerror}") from error
