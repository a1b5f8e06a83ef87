"""Whatever happens to a store, and in whichever order, its sums are those of its rows.

Each command opens the store anew, as after a restart.
"""

import itertools
from collections import defaultdict

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from evaltap_service.base import clock
from record.rebuilding import assert_the_sums_follow_from_the_rows
from support.team import LOGS, Team, chat, counts

METRICS = """
from pathlib import Path
from evaltap import Verdict, checks, metric

def rudeness(x):
    if "odd" in x.reply and Path("broken").exists():
        raise RuntimeError("broken")
    return x.reply.count("rude")

@metric
def polite(x):
    return None if "aside" in x.reply else rudeness(x) <= {limit}

@metric(sample_rate={rate})
def tone(x):
    return (0.9 if "odd" in x.reply else 1) / (1 + 2 * rudeness(x))

whole = checks.excludes("rude", scope="conversation")
"""
TURNS = st.lists(
    st.tuples(
        st.sampled_from([None, "a", "b", "c"]),
        st.sampled_from(["kind", "rude", "rude rude", "odd", "odd rude", "aside"]),
        st.sampled_from([20, 21, 40, 200, 3000]),
        st.sampled_from(["m1", "m2"]),
    ),
    min_size=1,
    max_size=6,
)


class History(RuleBasedStateMachine):
    def __init__(self, team):
        super().__init__()
        self.team, self.logged, self.erased = team, [], set()
        self.names, self.limit, self.given = ["logs"], 0, {}
        self.start = clock.now()

    @initialize(turns=TURNS)
    def begin(self, turns):
        self.team.write("broken", "")
        self.edit_the_metrics(0, 0.4)
        self.configure()
        self.log_and_sweep(turns)

    def configure(self):
        names = dict(zip(("name", "renamed_from"), reversed(self.names), strict=False))
        self.team.configure(LOGS | names, judge={"concurrency": 1, "oversample": {"flagged": 2}})

    @rule(turns=TURNS)
    def log_and_sweep(self, turns):
        """Their times are in no order, so some are late turns of conversations that had ended."""
        self.log(turns)
        self.team.run("sweep")

    @rule(turns=TURNS)
    def log(self, turns):
        for conversation, reply, minutes, model in turns:
            about = {"conversation_id": conversation, "labels": {"model": model}}
            time = self.start - 60 * minutes + len(self.logged)
            self.logged.append(chat(len(self.logged), reply, timestamp=time, **about))
        self.team.log(self.logged[-len(turns) :])

    @rule(data=st.data())
    def repeat_and_sweep(self, data):
        self.team.log(data.draw(st.lists(st.sampled_from(self.logged), min_size=1, max_size=3)))
        self.team.run("sweep")

    @rule(limit=st.integers(0, 2), rate=st.sampled_from([0.2, 0.4, 1]))
    def edit_the_metrics(self, limit, rate):
        self.limit = limit
        self.team.write("metrics.py", METRICS.format(limit=limit, rate=rate))

    @rule()
    def mend_them(self):
        (self.team.folder / "broken").unlink(missing_ok=True)

    @rule(since=st.sampled_from(["30m", "5h", "9d"]), only=st.sampled_from(["", "polite", "whole"]))
    def backfill(self, since, only):
        self.team.run("backfill", "--since", since, *(["--metric", only] if only else []))

    @rule(data=st.data())
    def erase(self, data):
        record = data.draw(st.sampled_from(self.logged))
        self.team.run("sweep")
        self.team.run("erase", erased := record["conversation_id"] or record["id"])
        self.erased.add(erased)

    @precondition(lambda self: len(self.names) < 3)
    @rule()
    def rename_the_source(self):
        self.names.append(f"logs {len(self.names)}")
        self.configure()
        self.team.run("status")

    @invariant()
    def the_sums_are_those_of_the_rows(self):
        assert_the_sums_follow_from_the_rows(self.team)

    @invariant()
    def no_counter_falls(self):
        rows = self.team.sql(
            "SELECT name, measure, count FROM counts WHERE measure LIKE 'verdict %'"
        )
        before, self.given = self.given, {row[:2]: row[2] for row in rows}
        assert all(self.given[key] >= count for key, count in before.items())

    def teardown(self):
        """In the end it has what a plain count of the log gives, each thing once."""
        self.mend_them()
        self.edit_the_metrics(self.limit, 1)
        self.team.run("sweep")
        status = self.team.json("backfill", "--since", "9d")
        assert_the_sums_follow_from_the_rows(self.team)
        assert (
            status["exchanges"] == len(self.logged) == len(self.team.sql("SELECT 1 FROM exchanges"))
        )
        graded = [record for record in self.logged if record["reply"] != "aside"]
        failing = {r["id"] for r in graded if r["reply"].count("rude") > self.limit}
        skipped = len(self.logged) - len(graded)
        assert counts(status) == (len(graded) - len(failing), len(failing), skipped, 0)
        inbox = self.team.json("candidates", "--metric", "polite", "--limit", 0)["candidates"]
        erased = {r["id"] for r in self.logged if self.erased & {r["id"], r["conversation_id"]}}
        assert {candidate["exchange_id"] for candidate in inbox} == failing - erased
        rude = defaultdict(bool)
        for record in self.logged:
            rude[record["conversation_id"] or record["id"]] |= "rude" in record["reply"]
        if not self.erased:  # what is erased is not judged, and its conversation starts anew
            assert counts(status, "whole") == (
                len(rude) - sum(rude.values()),
                sum(rude.values()),
                0,
                0,
            )
            assert sum(counts(status, "tone")[:2]) == len(self.logged)
            assert self.team.sql("SELECT DISTINCT probability FROM verdicts") == [(1,)]


@pytest.mark.parametrize(
    ("database", "examples"),
    [("sqlite", 2), pytest.param("sqlite", 25, marks=pytest.mark.slow), ("postgresql", 15)],
)
def test_the_sums_follow_from_the_rows(database, examples, tmp_path, request):
    numbers = itertools.count()

    def history():
        team = Team(tmp_path / str(next(numbers)))
        if database == "postgresql":
            team.postgresql = request.getfixturevalue("postgres").new_database()
        return History(team)

    # Shrinking would run hundreds of histories, and a short one is readable as it is.
    quick = settings(max_examples=examples, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(history, settings=quick)
