"""A service with a screened judge, stepped through simulated time as its schedule would run it."""

import json
from contextlib import closing

from evaltap_service.app.chores import tend_screens
from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.alarms import Drift
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.judges.queue_runner import JudgeRunner
from evaltap_service.judges.screens import stored_screens
from evaltap_service.judges.screens.standing import review
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import ids_of_metrics
from evaltap_service.record.rates import tally_between


class SteppedService:
    """For a team whose one source is `logs`, and whose one judge is `tone`."""

    def __init__(self, team):
        self.team, self.project = team, Project(load_config(team.folder))
        self.monitor = Monitor(self.project)
        self.store = self.monitor.store
        self.judges = JudgeRunner(self.project, self.store)
        self.id = ids_of_metrics(self.store, [self.project.metrics["tone"]])["tone"]

    def close(self):
        with closing(self.monitor):
            self.judges.close()

    def step(self, seconds, records):
        """So much time passes, in which these records are logged evenly. They are swept and judged."""
        start, gap = clock.now(), seconds / len(records)
        # Judges' samples are drawn by id, so ids that count up give the same draws in every run.
        ((earlier,),) = self.team.sql("SELECT coalesce(max(number), 0) FROM exchanges")
        lines = (
            json.dumps({"id": f"e{earlier + n}", "timestamp": start + n * gap, **record}) + "\n"
            for n, record in enumerate(records)
        )
        log = self.team.log("".join(lines), f"logs/{start}.jsonl")
        clock.advance(seconds)
        _, failure = self.monitor.sweep(self.monitor.configs[0])
        assert not failure, failure
        log.unlink()
        self.judges.drain(patience=60)

    def tend(self):
        tend_screens(self.project, self.store)

    def review(self):
        """As `tend`, with no learning."""
        with self.store.writing("logs") as connection:
            review(connection, "logs", self.id)

    def screen(self):
        with self.store.reading() as connection:
            return stored_screens.find(connection, "logs", self.id)

    def model(self):
        with self.store.reading() as connection:
            return stored_screens.models(connection, "logs", {"tone": self.id})["tone"]

    def force(self, model):
        """It steers by this model, however bad, until the next review."""
        stored = self.screen()._replace(is_steering=True, calibration=None)
        with self.store.writing("logs") as connection:
            stored_screens.save(connection, stored, model)

    def alarms(self):
        """The oldest first."""
        Drift(self.project, self.store).update()
        with self.store.reading() as connection:
            return alarms_of(self.project, connection, since=0)[::-1]

    def tally(self, since, until):
        with self.store.reading() as connection:
            return tally_between(connection, ["logs"], self.id, since, until, span=300)
