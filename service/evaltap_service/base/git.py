"""Run git, and read the repository that a project is in."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evaltap.errors import EvaltapError


def git(
    folder: Path,
    *arguments: str,
    timeout: float | None = None,
    failure: type[Exception] = EvaltapError,
    **environment: str,
) -> str:
    """The command's output. `failure` is raised with git's own words, less any URL's password."""
    try:
        result = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except FileNotFoundError:
        raise failure("this needs git, which is not installed") from None
    except subprocess.TimeoutExpired:
        raise failure(f"git {arguments[0]} did not finish in {timeout} s") from None
    if result.returncode:
        cause = re.sub(r"(?<=://)[^/@\s]*@", "", " ".join(result.stderr.split()))
        raise failure(f"git {arguments[0]}: {cause[:400]}")
    return result.stdout.rstrip("\n")


def head_commit(folder: Path) -> tuple[str | None, bool]:
    """The commit, if there is one, and whether tracked files differ from it."""
    try:
        changes = git(
            folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"
        )
        return git(folder, "rev-parse", "--verify", "HEAD"), bool(changes)
    except EvaltapError:
        return None, False


def top_folder(folder: Path) -> Path:
    return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()


@contextmanager
def files_at(top: Path, ref: str) -> Iterator[Path]:
    """A temporary copy of the repository's files at `ref`."""
    try:
        tree = git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}")
    except EvaltapError:
        raise EvaltapError(f"git has no ref `{ref}` here; in CI, fetch it first") from None
    with tempfile.TemporaryDirectory(prefix="evaltap-ref-") as scratch:
        # With an index of its own, so that the user's is not touched.
        git(top, "read-tree", tree, GIT_INDEX_FILE=f"{scratch}/index")
        git(
            top,
            "checkout-index",
            "--all",
            f"--prefix={scratch}/files/",
            GIT_INDEX_FILE=f"{scratch}/index",
        )
        yield Path(scratch, "files")
