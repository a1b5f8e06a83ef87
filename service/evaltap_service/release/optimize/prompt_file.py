"""A prompt's file: its text, the bytes that a rewrite of it would have, and the diff between."""

import codecs
import difflib
import io
import os
from dataclasses import dataclass
from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap_service.project import Project


@dataclass(frozen=True)
class PromptFile:
    path: Path
    content: bytes

    @classmethod
    def read(cls, given: Path, project: Project) -> "PromptFile":
        path = given.resolve()
        root = project.config.root
        try:
            file = cls(path, path.read_bytes())
            text = file.text
        except OSError as error:
            raise EvaltapError(f"cannot read {given}: {error.strerror}") from error
        except UnicodeError as error:
            raise EvaltapError(f"{given} is not UTF-8 text; save it as UTF-8") from error
        # A model that has read customers' words must not write code that is then run.
        if path.suffix == ".py":
            raise EvaltapError(f"{given} is code; move the prompt to a text file that it reads")
        grading = [project.config.path, project.golden, project.baseline]
        grading += [root / name for name in project.settings.metrics]
        if any(path.is_relative_to(each.resolve()) for each in grading if each):
            raise EvaltapError(f"{given} is part of what grades the agent; name its prompt")
        if not text:
            raise EvaltapError(f"{given} is empty; write a first prompt in it")
        if len(text) > project.settings.judge.max_characters // 2:
            raise EvaltapError(
                f"{given} is too long to show to the model whole; "
                f"raise `judge.max_characters` to {2 * len(text)} or more"
            )
        return file

    @property
    def text(self) -> str:
        """The prompt as a model sees it: no BOM, plain line ends and no space around it."""
        return self.content.decode("utf-8-sig").replace("\r\n", "\n").strip()

    def content_for(self, text: str) -> bytes:
        """Encode `text` with the file's own BOM, line ends and surrounding space."""
        old = self.content.decode("utf-8-sig")
        before, after = old[: -len(old.lstrip())], old[len(old.rstrip()) :]
        usual = "\r" if 2 * old.count("\r\n") > old.count("\n") else ""
        # In a file with mixed line ends, a line that stays must not show up in the diff.
        kept = {line.removesuffix("\r"): line for line in old.split("\n")[:-1]}
        *lines, last = text.split("\n")
        body = "\n".join([*(kept.get(line, line + usual) for line in lines), last])
        bom = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        return bom + (before + body + after).encode(errors="replace")

    def diff(self, text: str, folder: Path) -> bytes:
        """A patch for `git apply` or `patch -p1` in `folder`."""
        name = os.fsencode(self.path.relative_to(folder).as_posix())
        if b" " in name:
            name += b"\t"  # without it, `patch` ends the name at the space
        old, new = (io.BytesIO(each).readlines() for each in (self.content, self.content_for(text)))
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
        return b"".join(
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            for line in lines
        )
