"""The real logrotate, with appends, sweeps, backfills and kills between any two of its steps.

ROTATION_SEEDS=100 tries more histories.
"""

import json
import os
import random
import signal
from collections import Counter
from itertools import islice

import pytest

from evaltap_service.base.config.sources import FileSource
from evaltap_service.sources.files import content as file_content
from evaltap_service.sources.files import log_matching as file_matching
from evaltap_service.sources.files import source as files
from evaltap_service.sources.records import Range
from support.logrotate import RotatedLog
from support.team import LOGS, POLITE, counts, outcomes

SEEDS = range(int(os.environ.get("ROTATION_SEEDS", "2")))
STYLES = [
    (move, *compression)
    for move in ("create", "copytruncate")
    for compression in ((), ("compress",), ("compress", "delaycompress"))
]
each_style = pytest.mark.parametrize("style", STYLES, ids=" ".join)
KILLER = """
import multiprocessing, os

@metric
def kills(x):
    if x.reply == os.environ.get("KILL_AT"):
        os.kill(multiprocessing.parent_process().pid, 9)
    return True
"""


def history(log, chance, rotations):
    """Yields after each step of logrotate, and appends now and then."""
    for _ in range(rotations):
        log.append(chance.randint(1, 9))
        yield
        for is_safe in log.steps():
            if is_safe and chance.random() < 0.2:
                log.append(chance.randint(0, 3))
            yield


def naming(chance):
    return chance.choice([(), (), ("dateext",), ("olddir old",), ("dateext", "olddir old")])


class Lane:
    """Keeps positions as the store does. It is quick enough to sweep thousands of times."""

    def __init__(self, root, glob, live=None):
        self.config, self.root = FileSource(name="logs", kind="file", path=glob), root
        self.live, self.stored, self.read, self.lost = live, {}, [], 0
        self.source = files.Files(self.config, root)

    def positions(self):
        return dict(self.stored)

    def live_positions(self):
        return self.live and self.live.positions()

    def sweep(self, killed_after=None, meanwhile=lambda: None):
        for batch in islice(self.source.read(self, Range()), killed_after):
            for name, (old, new) in batch.moves.items():
                assert self.stored.pop(name, None) == old
                self.stored |= {} if new is None else {name: new}
            (self.live or self).stored |= batch.shared
            self.read += [(record.place, reply(record.data)) for record in batch.records]
            self.lost += batch.lost
            meanwhile()
        if killed_after is not None:
            self.source = files.Files(self.config, self.root)


def reply(data):
    return (data if isinstance(data, dict) else json.loads(data))["reply"]


@each_style
@pytest.mark.parametrize("kind", ["lines", "same start", "csv"])
@pytest.mark.parametrize("glob", ["logs/**/chat*", "live"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_record_is_read_once_and_keeps_its_place(
    tmp_path, monkeypatch, style, kind, glob, seed
):
    chance = random.Random(f"{seed} {style} {kind} {glob}")
    log = RotatedLog(tmp_path, *style, *naming(chance), kind=kind)
    pattern = f"logs/{log.live.name}" if glob == "live" else glob
    lane, backfilled = Lane(tmp_path, pattern), set()
    lane.sweep()
    steps, often, haste = history(log, chance, 4), chance.choice([0.03, 0.3, 0.8]), 0

    def rotate_on():
        """logrotate does not wait for a sweep to end."""
        while chance.random() < haste:
            next(steps, None)

    def open_file(path, open_file=file_content.open_file):
        rotate_on()
        return open_file(path)

    monkeypatch.setattr(files, "BATCH_RECORDS", 3)
    for module in (files, file_content, file_matching):
        monkeypatch.setattr(module, "open_file", open_file)
    for _ in steps:
        haste = chance.choice([0, 0, 0.3, 0.7])
        if chance.random() < often / 4:
            (backfill := Lane(tmp_path, pattern, live=lane)).sweep(None, rotate_on)
            backfilled.update(backfill.read)
        if chance.random() < often:
            lane.sweep(chance.choice([None, None, 2, 3, 4, 5]), rotate_on)
            assert {problem.kind for problem in lane.source.problems()} <= {"source_missing"}
    lane.sweep()
    assert Counter(reply for _, reply in lane.read) == Counter(log.written)
    assert len(dict(lane.read)) == len(log.written)
    assert backfilled <= set(lane.read)
    assert not lane.lost


@pytest.mark.slow
@each_style
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_totals_are_exact(team, style, seed):
    chance = random.Random(f"{seed} {style}")
    log = RotatedLog(team.folder, *style, *naming(chance))
    team.write("metrics.py", POLITE + KILLER)
    team.configure(
        LOGS | {"path": ["logs/chat.jsonl", "logs/**/chat*"][(seed // 2 + STYLES.index(style)) % 2]}
    )
    team.run("sweep")
    seen = 0
    for _ in history(log, chance, 3):
        if chance.random() > 0.2:
            continue
        if (action := chance.choice(["sweep", "sweep", "backfill", "kill"])) == "backfill":
            assert team.json("backfill", "--since", "1d")["exchanges"] == len(log.written)
        elif action == "kill" and log.written[seen:]:
            team.processes, team.environment = True, {"KILL_AT": log.written[-1]}
            team.run("sweep", code=-signal.SIGKILL)
            team.processes, team.environment = False, {}
            continue
        else:
            assert team.json("sweep")["exchanges"] == len(log.written)
        seen = len(log.written)
    swept, total = team.json("sweep"), len(log.written)
    assert (swept["exchanges"], outcomes(swept)) == (total, {"used": total})
    assert team.json("backfill", "--since", "1d")["exchanges"] == total
    assert (counts(swept), swept["sources"]["logs"]["lost_records"]) == ((total, 0, 0, 0), 0)
