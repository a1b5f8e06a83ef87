"""From the names of logs to the files of a project, and what its owner should know."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap_service.app.onboarding.config_file import config_file
from evaltap_service.app.onboarding.logs import Log, logs_named, sample_of
from evaltap_service.app.onboarding.metrics_file import metrics_file
from evaltap_service.app.onboarding.trials import Trial, best_trial, reads_any
from evaltap_service.base.config.loading import FILE_NAME, Config
from evaltap_service.base.config.settings import Settings
from evaltap_service.base.wording import counted, one_line
from evaltap_service.project import Project


@dataclass
class ProjectDraft:
    folder: Path
    sources: dict[str, tuple[Log, Trial]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The files of a folder or a glob that are not logs, each with the cause."""

    def files(self) -> dict[Path, str]:
        exchanges = [x for _, trial in self.sources.values() for x in trial.gradable]
        return {
            self.folder / FILE_NAME: config_file(self.folder, self.sources),
            self.folder / "metrics.py": metrics_file(exchanges),
        }

    def findings(self) -> Iterator[str]:
        for log, trial in self.sources.values():
            tools = {call.name for x in trial.exchanges for call in x.tool_calls}
            yield (
                f"{log}: {counted(len(trial.exchanges), 'exchange')} and "
                f"{counted(len(tools), 'tool')} in a sample of {counted(len(trial.records), 'record')} "
                f"(format: {', '.join(trial.preview.formats)})"
            )
            if rejected := trial.rejected:
                cause = f"{rejected[0].place}: {one_line(rejected[0].reason, 300)}"
                yield f"  {counted(len(rejected), 'record')} cannot be read, such as {cause}"
            omitted = Counter(x.omitted for x in trial.exchanges if x.omitted)
            for cause, times in omitted.most_common(3):
                yield f"  Metrics will skip {counted(times, 'exchange')}: {cause}"
            for cause, times in trial.preview.dropped.most_common(3):
                yield f"  In {counted(times, 'record')}, {cause}."
        yield from (f"Left out {one_line(cause, 300)}" for cause in self.left_out)


def draft_project(names: list[str], folder: Path) -> ProjectDraft:
    """Raises unless each of the names gives an exchange. Nothing is written."""
    draft, project = ProjectDraft(folder), Project(Config(Settings(workers=1), Path.cwd()))
    for named in logs_named(names):
        found, causes = _read(project, _apart_from_the_project(named, folder))
        if not found:
            raise EvaltapError(f"cannot start from {causes[0]}")
        draft.left_out += causes
        for log, trial in found:
            options = chain([log.name], (f"{log.name}-{number}" for number in count(2)))
            draft.sources[next(n for n in options if n not in draft.sources)] = log, trial
    return draft


def _apart_from_the_project(log: Log, folder: Path) -> list[Log]:
    """A source that read all of the project's own folder would read its config too."""
    if log.pattern == "*" and log.base.resolve() == folder.resolve():
        return log.parts() or [Log(Path(file)) for file in log.files]
    return [log]


def _read(project: Project, logs: list[Log]) -> tuple[list[tuple[Log, Trial]], list[str]]:
    """The logs that can be read, and why the rest cannot. Files that differ get a source each."""
    found, causes = [], []
    for log in logs:
        parts = log.parts()
        try:
            sample = sample_of(log)
            trial = best_trial(project, [record for file in sample for record in file])
            if not parts or all(reads_any(trial.options, file) for file in sample if file):
                found.append((log, trial))
                continue
        except EvaltapError as error:
            if not parts:
                causes.append(f"{log}: {error}")
        more, further_causes = _read(project, parts)
        found += more
        causes += further_causes
    return found, causes
