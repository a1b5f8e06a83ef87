"""Read a project's gate policy. Run as a program, it reads that of another checkout."""

import subprocess
import sys
import tempfile
from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap.golden.cases import read_cases
from evaltap.golden.gate_policy import GatePolicy, MetricPolicy
from evaltap.golden.runs import CaseResult, Run, read_run
from evaltap_service.base.config.loading import FILE_NAME, load_config
from evaltap_service.base.git import files_at, top_folder
from evaltap_service.project import Project
from evaltap_service.release.conditions import turn_rules


def read_baseline(project: Project) -> Run | None:
    return read_run(project.baseline) if project.baseline.exists() else None


def policy_of(project: Project) -> GatePolicy:
    settings = project.settings
    rules = turn_rules(project)
    return GatePolicy(
        metrics={
            name: MetricPolicy(hash=m.computed_version, version=m.version, threshold=m.threshold)
            for name, m in project.metrics.items()
        },
        cases={case.id: CaseResult.of(case) for case in read_cases(project.golden)},
        baseline=read_baseline(project),
        settings={
            "agent": settings.agent,
            **{f"agent of {s.name}": s.agent for s in settings.sources},
            **{f"metrics of {s.name}": s.metrics and sorted(s.metrics) for s in settings.sources},
            "eval.user_model": settings.eval.user_model or settings.judge.model,
            "eval.spans": settings.eval.spans,
            "eval.model": settings.eval.model,
            "eval.unrecorded": settings.eval.unrecorded,
            "judge.api_base": settings.judge.api_base,
            "judge.max_characters": settings.judge.max_characters,
            "final_tools": sorted(rules.final_tools),
            "tool_error_pattern": sorted(each.pattern for each in rules.tool_error_patterns),
        },
        effort={
            f"eval.{name}": getattr(settings.eval, name)
            for name in ("trials", "reruns", "user_turns")
        },
    )


def policy_in(config: Path) -> GatePolicy:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", "-m", __name__, str(config), f"{scratch}/policy.json"]
        result = subprocess.run(command, cwd=config.parent, capture_output=True, text=True)
        if result.returncode:
            raise EvaltapError(result.stderr.strip().replace(f"{config.parent}/", "")[-1000:])
        return GatePolicy.model_validate_json(Path(scratch, "policy.json").read_bytes())


def policy_at(project: Project, ref: str) -> GatePolicy | None:
    """None if the project is newer than that ref."""
    assert project.config.path
    top = top_folder(project.config.root)
    with files_at(top, ref) as old:
        same = old / (project.config.root / project.config.path.name).relative_to(top)
        # A config that was moved or renamed must not leave its past behind.
        gone = [path for path in old.rglob(FILE_NAME) if not (top / path.relative_to(old)).exists()]
        config = next(
            (path for path in (same, same.with_name(FILE_NAME), *gone) if path.exists()), None
        )
        try:
            return policy_in(config) if config else None
        except EvaltapError as error:
            raise EvaltapError(f"the project at {ref} cannot be loaded: {error}") from None


if __name__ == "__main__":
    try:
        policy = policy_of(Project(load_config(Path(sys.argv[1]))))
    except EvaltapError as mistake:
        sys.exit(str(mistake))
    Path(sys.argv[2]).write_text(policy.model_dump_json(exclude_unset=True), encoding="utf-8")
