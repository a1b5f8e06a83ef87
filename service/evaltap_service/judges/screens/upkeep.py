"""Keep every judge's screens learnt and reviewed."""

from collections.abc import Container

from evaltap_service.db.store import Store
from evaltap_service.judges.screens.learning import Learner
from evaltap_service.judges.screens.standing import review
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import register_metrics


def keep_screens(project: Project, store: Store, firing: Container[tuple[str, int]]) -> None:
    """`firing` has the source and the metric's id of each open alarm."""
    for config in project.settings.sources:
        metrics = list(filter(project.is_screened, project.metrics_of(config)))
        for name, id in register_metrics(store, metrics).items():
            with store.writing(config.name) as connection:
                review(connection, config.name, id)
            learner = Learner(project, store, config.name, project.metrics[name], id)
            learner.learn_if_due(is_firing=(config.name, id) in firing)
