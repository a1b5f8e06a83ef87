"""Run git to commit and push files to the review branch, and restart that branch after a merge."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from evaltap_service.base.config.settings import GitSettings
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.git import git as run_git
from evaltap_service.triage.stored_cases import checksum_of

_SECONDS = 60
_USUAL_DEPTH = 200
_EMAIL = "evaltap@localhost"

_ENVIRONMENT: dict[str, Any] = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "evaltap"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), _EMAIL),
}
Git = Callable[..., str]


class Change(NamedTuple):
    """To one file."""

    path: str
    """From the top of the repository."""
    text: str | None
    """None removes it."""
    checksums: Collection[bytes]
    """Of the file as we wrote it. A file that differs has been edited, and is left alone."""
    message: str
    edit: Callable[[str], str] | None = None
    """For a file of the team's own: from its text to the new one, in place of `text`."""


class PushResult(NamedTuple):
    edited: set[str]
    """The paths that were left alone."""
    holds: dict[str, str]
    """By path, what merging the branch would do: `adds`, `changes` or `removes`."""


class _FileHistory(NamedTuple):
    """A file's versions since the branch left the base, oldest first.

    A squash or a rebase gives the base other commits, so only versions tell what has reached it.
    Each is a mode and a blob's id, and is empty while there is no such file.
    """

    at_the_fork: str
    on_the_branch: list[str]
    on_the_base: list[str]
    is_a_reviewers: bool

    @property
    def last_shared(self) -> str | None:
        """Versions are matched in order, so that a return to an earlier one counts as new work."""
        shared, later = None, self.on_the_branch
        for version in self.on_the_base:
            if version in later:
                shared, later = version, later[later.index(version) + 1 :]
        return shared

    @property
    def has_reached_the_base(self) -> bool:
        newest = [self.at_the_fork, *self.on_the_branch][-1]
        if newest in (self.last_shared, [self.at_the_fork, *self.on_the_base][-1]):
            return True
        if self.is_a_reviewers:
            return not self.on_the_branch
        # It may have been edited as it was merged. Then only a reviewer's own work would be lost.
        return bool(self.on_the_base and newest)

    @property
    def ancestor(self) -> str:
        """The version from which a merge must count each side's changes."""
        if self.on_the_branch and self.has_reached_the_base and not self.at_the_fork:
            return self.on_the_branch[-1]
        return self.at_the_fork if self.last_shared is None else self.last_shared


class ReviewBranch:
    def __init__(self, settings: GitSettings, root: Path) -> None:
        self._settings = settings
        local = root / settings.remote
        self._remote = str(local.resolve()) if os.path.isdir(local) else settings.remote  # noqa: PTH112

    @property
    def url(self) -> str | None:
        """The branch's page, as GitHub and GitLab lay them out."""
        hosted = re.fullmatch(
            r"(?:https://(?:[^/@]*@)?([^/]+)/|(?:ssh://)?\w+@([^/:]+)(?::\d+)?[:/])(.+?)(?:\.git)?/?",
            self._remote,
        )
        guess = (
            hosted
            and f"https://{hosted[1] or hosted[2]}/{hosted[3]}/tree/{quote(self._settings.branch)}"
        )
        return self._settings.branch_url or guess

    def push(self, changes: Sequence[Change], tries: int = 3) -> PushResult:
        """A commit for each. It starts again if someone else pushes meanwhile."""
        branch = f"refs/heads/{self._settings.branch}"
        with tempfile.TemporaryDirectory(prefix="evaltap-git-") as folder:
            git = _git_in(clone := Path(folder))
            tip = self._check_out(git)
            start = git("rev-parse", "HEAD")
            edited = {change.path for change in changes if not self._commit(clone, change)}
            try:
                if git("rev-parse", "HEAD") != start:
                    git(
                        "push", f"--force-with-lease={branch}:{tip}", self._remote, f"HEAD:{branch}"
                    )
                return PushResult(edited, _differences(git, "base...HEAD"))
            except Unavailable:
                if tries == 1:
                    raise
        return self.push(changes, tries - 1)

    def _check_out(self, git: Git) -> str:
        """Where new commits belong. Returns the branch's tip, which is empty if it has none."""
        branch, base = (f"refs/heads/{n}" for n in (self._settings.branch, self._settings.base))
        git("init", "--initial-branch=unused")
        if not git("ls-remote", self._remote, branch):
            git("fetch", "--depth=1", self._remote, f"{base}:base")
            git("checkout", "--detach", "base")
            return ""
        both = self._remote, f"{base}:base", f"{branch}:review"
        git("fetch", f"--depth={_USUAL_DEPTH}", *both)
        try:
            git("merge-base", "base", "review")
        except Unavailable:
            git("fetch", "--unshallow", *both)
        _without_what_was_merged(git)
        return git("rev-parse", "review")

    def _commit(self, clone: Path, change: Change) -> bool:
        """False if the file has been edited."""
        path = clone / change.path
        if not path.resolve().is_relative_to(clone.resolve()):
            raise Unavailable(f"{change.path} leads out of the repository; mend `promotion.git`")
        present = checksum_of(path.read_text("utf-8", "replace")) if path.is_file() else None
        if change.edit:
            if not path.is_file():
                raise Unavailable(
                    f"{self._settings.base} has no {change.path}; mend `promotion.git.path`"
                )
            old = path.read_bytes().decode()
            if (new := change.edit(old)) == old:
                return True
            path.write_bytes(new.encode())
        elif present and present not in change.checksums:
            return False
        elif present == (change.text and checksum_of(change.text)):
            return True  # done before, by another replica or just before a crash
        elif change.text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(change.text, encoding="utf-8", newline="\n")
        git = _git_in(clone)
        git("add", "--force", "--", str(path))
        git("commit", "--no-gpg-sign", "--no-verify", "--message", change.message)
        return True


def _git_in(clone: Path) -> Git:
    return partial(run_git, clone, timeout=_SECONDS, failure=Unavailable, **_ENVIRONMENT)


def _differences(git: Git, commits: str) -> dict[str, str]:
    fields = git("diff", "--name-status", "--no-renames", "-z", commits).split("\0")
    verbs = {"A": "adds", "D": "removes"}
    return {
        path: verbs.get(s, "changes") for s, path in zip(fields[::2], fields[1::2], strict=False)
    }


def _without_what_was_merged(git: Git) -> None:
    """Check out the base, with the branch's commits that have not reached it."""
    changed = _differences(git, "base...review")
    theirs = _changed_by_reviewers(git)
    fork = git("merge-base", "base", "review")
    files = _histories(git, fork, {*changed, *theirs}, theirs)
    merged = {path for path, file in files.items() if file.has_reached_the_base}
    was_squashed = any(file.last_shared is not None for file in files.values())
    in_part = git("log", "-1", "--format=%ae", fork) == _EMAIL and git(
        "rev-list", "-1", f"{fork}..base"
    )
    left = changed.keys() - merged
    git("checkout", "--detach", "review")
    if (changed or theirs) and not (merged or in_part or was_squashed):
        return
    try:
        if theirs - merged:  # a reviewer's commits are never rewritten, only added to
            _merge_the_base(git, fork, files)
            return
        git("checkout", "--detach", "base")
        if left:
            commits = git("rev-list", "--reverse", "--no-merges", "base..review", "--", *left)
            git("cherry-pick", "--no-gpg-sign", *commits.split())
    except Unavailable:  # a person must settle that, so nothing is rewritten
        git("reset", "--hard")
        git("checkout", "--force", "--detach", "review")


def _changed_by_reviewers(git: Git) -> set[str]:
    """An amended commit keeps us as its author, and a merge may change files of its own."""
    paths = set[str]()
    for line in git("log", "--format=%H %ae %ce", "base..review").splitlines():
        commit, *people = line.split(" ")
        if set(people) != {_EMAIL}:
            names = git("show", "--format=", "--name-only", "--no-renames", "-c", "-z", commit)
            paths.update(filter(None, names.split("\0")))
    return paths


def _histories(git: Git, fork: str, paths: set[str], theirs: set[str]) -> dict[str, _FileHistory]:
    if not paths:
        return {}

    def trees(*commits: str) -> list[dict[str, str]]:
        listed = git("rev-list", "--reverse", "--topo-order", *commits).split()
        return [_versions(git, commit, paths) for commit in (fork, *listed)]

    def changes(path: str, trees: list[dict[str, str]]) -> list[str]:
        return [version for version, _ in groupby(tree.get(path, "") for tree in trees)][1:]

    branch = trees("--ancestry-path", f"{fork}..review")
    base = trees("--first-parent", f"{fork}..base", "--", *paths)
    return {
        path: _FileHistory(
            base[0].get(path, ""), changes(path, branch), changes(path, base), path in theirs
        )
        for path in paths
    }


def _versions(git: Git, tree: str, paths: Collection[str]) -> dict[str, str]:
    entries = re.findall(
        r"(\d+) \w+ (\w+)\t([^\0]+)", git("ls-tree", "-r", "-z", tree, "--", *paths)
    )
    return {path: f"{mode},{blob}" for mode, blob, path in entries}


def _merge_the_base(git: Git, fork: str, files: dict[str, _FileHistory]) -> None:
    """Git's own ancestor lacks what was squashed, so it would miss a deletion of that on either side."""
    git("read-tree", fork)
    for path, file in files.items():
        if not file.ancestor:
            git("update-index", "--force-remove", "--", path)
        elif file.ancestor != file.at_the_fork:
            git("update-index", "--add", "--cacheinfo", f"{file.ancestor},{path}")
    ancestor = git("write-tree")
    git("reset", "--hard")
    # Cases are so alike that a removed one and a new one would pass for a renaming.
    git("merge-recursive", "--no-renames", ancestor, "--", "HEAD", "base")
    tree = git("write-tree")
    for path, version in _versions(git, tree, files).items():
        if _restores_removed_lines(git, files[path], version):
            raise Unavailable(f"merging would undo a reviewer's change to {path}")
    parents = "-p", "review", "-p", "base"
    git(
        "reset",
        "--hard",
        git("commit-tree", "--no-gpg-sign", *parents, "-m", "Merge the base", tree),
    )


def _restores_removed_lines(git: Git, file: _FileHistory, merged: str) -> bool:
    """A file that was edited as it was squashed has no shared version to show what was removed since."""
    if not (file.is_a_reviewers and file.on_the_branch) or file.has_reached_the_base:
        return False

    def lines(version: str) -> set[str]:
        text = version and git("cat-file", "blob", version.partition(",")[2])
        return set(filter(str.strip, text.splitlines()))

    *earlier, newest = map(lines, file.on_the_branch)
    return bool(lines(merged) & (set[str]().union(*earlier) - newest))
