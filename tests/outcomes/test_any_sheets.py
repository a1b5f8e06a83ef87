"""However sheets are edited, saved, rotated and deleted, the outcomes are what their rows say."""

import csv
import gzip
from datetime import datetime
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from support.team import Team, ago, chat

IDS = [f"c{n}" for n in range(12)]
NAMES = st.sampled_from(["january.csv", "february.csv"])
VALUES = st.sampled_from(["up", "down", "down", ""])
PICKS = st.integers(0, 99)
COLUMNS = ["conversation_id", "value", "timestamp"]


def rows_in(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


class Sheets(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.team = Team(folder)
        self.team.configure(outcomes=[{"name": "thumbs", "kind": "file", "path": "ratings/*"}])
        self.team.log(chat(id, conversation_id=id) for id in IDS)
        self.folder = folder / "ratings"
        self.numbers = count(1)
        self.deleted = []
        """The rows of deleted files, which go on counting."""
        self.unswept = set()
        for name, ids in (("january.csv", IDS[:6]), ("february.csv", IDS[4:10])):
            self.save(name, [self.row(id, "up") for id in ids])
        self.sweep()

    def row(self, id, value):
        # Minutes apart, so that their order survives the loss of the seconds.
        time = ago(minutes=600 - 2 * next(self.numbers))
        return dict(zip(COLUMNS, (id, value, time), strict=True))

    def rows(self, name):
        return rows_in(self.folder / name) if (self.folder / name).exists() else []

    def save(self, name, rows, *, by_renaming=False, encoding="utf-8"):
        self.folder.mkdir(exist_ok=True)
        path = self.team.folder / "unsaved" if by_renaming else self.folder / name
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file).writerows([COLUMNS, *(row.values() for row in rows)])
        path.replace(self.folder / name)
        self.unswept.add(name)

    @rule(name=NAMES, id=st.sampled_from(IDS), value=VALUES)
    def add_a_row(self, name, id, value):
        self.save(name, [*self.rows(name), self.row(id, value)])

    @rule(name=NAMES, pick=PICKS, value=VALUES, id=st.sampled_from([None, None, *IDS]))
    def edit_a_row(self, name, pick, value, id):
        if rows := self.rows(name):
            row = rows[pick % len(rows)]
            row.update(value=value, conversation_id=id or row["conversation_id"])
            self.save(name, rows)

    @rule(name=NAMES, pick=PICKS, by_renaming=st.booleans())
    def delete_a_row(self, name, pick, by_renaming):
        if rows := self.rows(name):
            del rows[pick % len(rows)]
            self.save(name, rows, by_renaming=by_renaming)

    @rule(name=NAMES)
    def sort_and_save_in_a_spreadsheet(self, name):
        if rows := sorted(self.rows(name), key=lambda row: row["conversation_id"]):
            for row in rows:
                row["timestamp"] = row["timestamp"][:16].replace("T", " ")
            self.save(name, rows, by_renaming=True, encoding="utf-8-sig")

    @rule(name=NAMES, packed=st.booleans())
    def rotate(self, name, packed):
        if (live := self.folder / name).exists():
            rotated = self.folder / f"{name}.{next(self.numbers)}"
            if packed:
                rotated.with_name(f"{rotated.name}.gz").write_bytes(
                    gzip.compress(live.read_bytes())
                )
                live.unlink()
            else:
                live.rename(rotated)
            self.unswept.add(name)

    @precondition(lambda self: not self.unswept)
    @rule(pick=PICKS)
    def delete_an_old_file(self, pick):
        if old := sorted(self.folder.glob("*.csv.*")):
            self.deleted += rows_in(path := old[pick % len(old)])
            path.unlink()

    @rule()
    def sweep(self):
        self.team.run("sweep")
        self.unswept.clear()
        rows = [*self.deleted, *(row for path in self.folder.iterdir() for row in rows_in(path))]
        rows.sort(key=lambda row: datetime.fromisoformat(row["timestamp"][:16]))
        said = {row["conversation_id"]: row["value"] for row in rows if row["value"]}
        for state, value in (("good", "up"), ("bad", "down")):
            listed = self.team.json("conversations", "--rated", state, "--limit", 0)[
                "conversations"
            ]
            assert {each["id"] for each in listed} == {id for id in said if said[id] == value}

    def teardown(self):
        self.sweep()


def test_the_outcomes_equal_a_plain_reading_of_the_files(tmp_path):
    folders = (tmp_path / str(n) for n in count())
    limits = settings(max_examples=20, stateful_step_count=20, deadline=None, derandomize=True)
    run_state_machine_as_test(lambda: Sheets(next(folders)), settings=limits)
