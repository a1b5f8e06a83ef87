"""Whatever two people do, in whatever order, the inbox is what the log of decisions implies."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from evaltap import EvaltapError
from evaltap.golden.cases import read_cases
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Changed
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.retention.erasure import erase
from evaltap_service.triage import candidates, inbox
from evaltap_service.triage.actions import Seen, Triage
from evaltap_service.triage.themes import stored_themes as themes
from evaltap_service.triage.themes.assignment import group_failures
from support.team import Team, chat

METRICS = """
from evaltap import Verdict, metric
tone = metric(lambda x: Verdict(False, reason=x.reply), name="tone")
brief = metric(lambda x: Verdict(x.labels["model"] == "a", reason="too long"), name="brief")
"""
REASONS = ["the refund was refused", "no seat is left on board", "an unknown voucher"]
CLIENTS, PICKS = st.integers(0, 1), st.integers(0, 99)


@dataclass
class Entry:
    action: str
    failures: set
    case: str | None
    themes: set
    stands: bool = True


class Monday(RuleBasedStateMachine):
    """The model is `log`. A failure is an exchange's id and a metric."""

    def __init__(self, team):
        super().__init__()
        team.write("metrics.py", METRICS)
        self.team, self.project = team, Project(load_config(team.folder / "evaltap.yaml"))
        self.monitor = Monitor(self.project)
        self.stores = [self.project.open_store() for _ in range(2)]
        self.clients = [Triage(self.project, store) for store in self.stores]
        self.screens = [[], []]
        self.log, self.labels, self.erased, self.ids = {}, {}, set(), count()
        self.fail([(0, "a"), (0, "b"), (1, "b")])
        self.look(0, None)
        self.look(1, "b")

    def teardown(self):
        for each in (self.monitor, *self.clients, *self.stores, self.monitor.store):
            each.close()

    def state(self, failure):
        standing = [e.action for e in self.log.values() if e.stands and failure in e.failures]
        return standing[-1] if standing else "open"

    def stored(self):
        rows = "SELECT exchange_id, metric, failures.state, theme FROM failures JOIN candidates USING (key)"
        return {
            (id, metric): (state, f"t{theme}") for id, metric, state, theme in self.team.sql(rows)
        }

    def note(self, decision, action, failures, case=None):
        if decision not in self.log:
            theirs = {self.stored()[failure][1] for failure in failures}
            self.log[decision] = Entry(action, failures, case, theirs)

    @rule(new=st.lists(st.tuples(st.integers(0, 2), st.sampled_from("ab")), min_size=1, max_size=3))
    def fail(self, new):
        for reason, model in new:
            self.labels[id := f"x{next(self.ids)}"] = model
            self.team.log([chat(id, REASONS[reason], prompt=id, labels={"model": model})])
        assert self.monitor.sweep(self.monitor.configs[0])[1] is None
        group_failures(self.project, self.stores[0])

    @rule(client=CLIENTS, model=st.sampled_from([None, "a", "b"]))
    def look(self, client, model):
        stored = self.stored()
        with self.stores[client].reading() as connection:
            view = replace(inbox.week(connection, ["logs"], 0), label=model and ("model", model))
            rows, grouping = (
                inbox.ranked(connection, view, (), limit=None)[0],
                themes.latest_grouping(connection),
            )
        self.screens[client] = [
            (
                row.id,
                Seen(view, grouping, row.open),
                {f for f in members if model in (None, self.labels[f[0]])},
            )
            for row in rows
            for members in [{failure for failure, (_, theme) in stored.items() if theme == row.id}]
        ]

    @rule(client=CLIENTS, pick=PICKS, promotes=st.booleans())
    def act_on_a_row(self, client, pick, promotes):
        if not (screen := self.screens[client]):
            return
        (theme, seen, shown), triage = screen[pick % len(screen)], self.clients[client]
        still_open = {f for f in shown if f[0] not in self.erased and self.state(f) == "open"}
        try:
            if promotes:
                done = triage.promote(theme, f"p{client}", seen=seen)
                decision, case = done.decision, done.case_id
            else:
                decision, case = triage.dismiss(theme, f"p{client}", seen=seen).id, None
        except EvaltapError as error:
            assert len(still_open) != seen.open, error
            assert isinstance(error, Changed) or not still_open
        else:
            assert len(still_open) == seen.open or (not still_open and decision in self.log)
            self.note(decision, "promoted" if promotes else "dismissed", still_open, case)

    @rule(client=CLIENTS, pick=PICKS, promotes=st.booleans())
    def act_on_a_candidate(self, client, pick, promotes):
        id, triage = f"x{pick % len(self.labels)}", self.clients[client]
        its = {failure for failure in self.stored() if failure[0] == id}
        still_open = {failure for failure in its if self.state(failure) == "open"}
        try:
            if promotes:
                done = triage.promote(id, f"p{client}")
                self.note(done.decision, "promoted", its, done.case_id)
            else:
                self.note(triage.dismiss(id, f"p{client}").id, "dismissed", still_open)
        except EvaltapError:
            assert id in self.erased or not (promotes or still_open)

    @rule(client=CLIENTS, pick=PICKS)
    def undo(self, client, pick):
        if self.log:
            entry = self.log[decision := list(self.log)[pick % len(self.log)]]
            with nullcontext() if entry.stands else pytest.raises(EvaltapError, match="was undone"):
                self.clients[client].undo(decision, f"p{client}")
            entry.stands = False

    @rule(client=CLIENTS, pick=PICKS)
    def erase(self, client, pick):
        self.erased.add(id := f"x{pick % len(self.labels)}")
        erase(self.project, self.stores[client], id, f"p{client}")

    @invariant()
    def the_inbox_follows_from_the_log(self):
        failures = {
            (id, metric)
            for id, model in self.labels.items()
            for metric in ["tone", "brief"][: 1 + (model == "b")]
            if id not in self.erased
        }
        assert {f: state for f, (state, _) in self.stored().items()} == {
            f: self.state(f) for f in failures
        }
        promotions = [e for e in self.log.values() if e.stands and e.action == "promoted"]
        with self.stores[1].reading() as connection:
            listed = candidates.listed(connection, candidates.Filter(["logs"]), None)
            view = inbox.week(connection, ["logs"], None)
            rows = inbox.ranked(connection, view, (), limit=None, open_only=False)[0]
        assert {c.exchange_id for c in listed} == {
            f[0] for f in failures if self.state(f) == "open"
        }
        for row in rows:
            assert row.case_id == [None, *(e.case for e in promotions if row.id in e.themes)][-1]
        assert {case.id for case in read_cases(self.project.golden)} == {e.case for e in promotions}


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_inbox_is_what_the_log_implies(database, tmp_path, request):
    folders = (tmp_path / str(number) for number in count())

    def machine():
        team = Team(next(folders))
        if database == "postgresql":
            team.postgresql = request.getfixturevalue("postgres").new_database()
            team.configure()
        return Monday(team)

    run_state_machine_as_test(machine, settings=settings(max_examples=6, stateful_step_count=50))
