"""Run the agent with other content in one file, which stays as it is on disk.

Each run has a new process, since the agent may read the file only once, at import.
"""

import builtins
import io
import multiprocessing
import os
import signal
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from evaltap import jsontext
from evaltap.case import Case
from evaltap.errors import EvaltapError
from evaltap.golden.runs import Run
from evaltap_service.base.config.loading import load_config
from evaltap_service.project import Project
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.workers import supervised


def run_with(
    project: Project, path: Path, content: bytes, cases: list[Case], trials: int
) -> tuple[Run, bool]:
    """A run that no metric has graded yet, and whether the file was opened during it."""
    context: Any = multiprocessing.get_context(supervised.START_METHOD)
    ours, theirs = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="evaltap-optimize-") as scratch, ours:
        (substitute := Path(scratch, path.name)).write_bytes(content)
        job = theirs, project.config.path, path, substitute, cases, trials
        process = context.Process(target=_run_agent, args=job)
        with theirs:
            process.start()
        try:
            answer = ours.recv()
        except EOFError:
            raise EvaltapError("the agent's process died; see `evaltap eval`") from None
        finally:
            process.kill()  # the agent may have left threads running
            process.join()
    if isinstance(answer, str):
        raise EvaltapError(answer)
    saved, opened = answer
    return Run.model_validate(jsontext.loads(saved)), opened


def _run_agent(
    parent: Connection, config: Path, path: Path, substitute: Path, cases: list[Case], trials: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        loaded = load_config(config)
        # The parent grades, so that a metric which reads the file is not changed by a rewrite.
        settings = loaded.settings.model_copy(update={"metrics": []})
        project = Project(replace(loaded, settings=settings))
        opened = _redirect(path, substitute)
        how = settings.eval.model_copy(update={"trials": trials})
        with Evaluator(project, how, None, lambda _: None, with_judges=False) as evaluator:
            parent.send((evaluator.run(cases).to_json(), opened.is_set()))
    except EvaltapError as error:
        parent.send(str(error))


def _end_with_parent() -> None:
    """An agent that nobody is waiting for would go on spending."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _redirect(path: Path, substitute: Path) -> threading.Event:
    """From now on, opening `path` by any of its names opens `substitute` and sets the event."""
    opened = threading.Event()
    real_open = io.open

    def redirected(file: Any, *arguments: Any, **options: Any) -> Any:
        with suppress(OSError, TypeError, ValueError):  # a descriptor, or a file yet to be made
            if path.samefile(os.fspath(file)):
                opened.set()
                file = substitute
        return real_open(file, *arguments, **options)

    builtins.open = io.open = redirected
    return opened
