"""Within the grace period no order, repetition or batching of records changes the exchanges."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from evaltap_service.base.config.loading import load_config
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.conversations.lookup import exchanges_of
from evaltap_service.db.features import all_tables
from evaltap_service.health.status import current_report
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.record.tables import kept_exchanges
from evaltap_service.sources.records import Batch, Range, RawRecord
from support.conversation import ECHO, LOGGERS, START
from support.team import Team


class Delivery:
    """A source that gives one batch a sweep."""

    def __init__(self, batches):
        self.batches = iter(batches)

    def read(self, *_):
        yield Batch([RawRecord(json.dumps(r).encode(), "here", START) for r in next(self.batches)])

    def problems(self):
        return []

    def saved(self, _):
        pass


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    team = Team(tmp_path_factory.mktemp("order"))
    team.write("metrics.py", ECHO)
    with closing(Monitor(Project(load_config(team.folder / "evaltap.yaml")))) as monitor:
        yield monitor


def swept(monitor, batches):
    """The exchanges, and the number of records that were accounted for."""
    with monitor.store.writing("logs") as connection:
        for table in all_tables().tables.keys() - {"meta", "metric_versions", "sources"}:
            connection.execute(sa.delete(all_tables().tables[table]))
    (config,), metrics = monitor.configs, [monitor.project.metrics["echo"]]
    sweep = monitor.sweep_of(config, Delivery(batches), metrics, Range())
    for _ in batches:
        sweep.run()
    sweep.run_with(lambda _: Cutoffs(), read=False)
    with monitor.store.reading() as connection:
        exchanges = exchanges_of(connection, connection.execute(sa.select(kept_exchanges))).values()
    counted = current_report(monitor.project, monitor.store).sources["logs"].counts
    return {x.id: x.model_dump() for x in exchanges}, counted.total() - counted["exchanges"]


@pytest.mark.parametrize(
    "logger",
    ["openai-chat", "openai-responses", "vertex", "adk-events", "completions-view", "otlp-genai"],
)
@settings(max_examples=25)
@given(data=st.data())
@pytest.mark.slow
def test_order_repetition_and_batching_change_nothing(monitor, logger, data):
    records = LOGGERS[logger]
    repeats = data.draw(st.lists(st.sampled_from(records), max_size=8))
    delivered = data.draw(st.permutations(records + repeats))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(delivered) - 1), max_size=5)))
    batches = [delivered[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    expected, _ = swept(monitor, [records])
    assert len(expected) == 3
    assert swept(monitor, batches) == (expected, len(delivered))
