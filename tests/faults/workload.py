"""Traffic, metrics that let a test strike while they grade, and the totals to compare."""

import yaml

from support.processes import eventually
from support.team import LOGS, POLITE, chat, counts, outcomes

OFTEN = LOGS | {"every": "200ms"}
COLUMNS = {"id": "STRING", "timestamp": "TIMESTAMP", "prompt": "STRING", "reply": "STRING"}
METRICS = (
    POLITE
    + """
import itertools, multiprocessing, os, signal, time
from pathlib import Path

graded = itertools.count(1)

@metric
def tripwire(x):
    service = multiprocessing.parent_process()
    if "KILL_AT" in os.environ:
        time.sleep(0.0002)  # or the workers would get there before the first save has ended
        if str(next(graded)) == os.environ["KILL_AT"]:
            os.kill(service.pid, signal.SIGKILL)
    if x.id == "gate" and not Path("held").exists():
        Path("held").write_text(str(service.pid))
        while service.is_alive() and not Path("released").exists():
            time.sleep(0.05)
    return True

@metric(scope="conversation")
def ends_well(x):
    return "rude" not in x.reply
"""
)


def traffic(count, start=0, *, gate=None):
    """Some are rude, some are repeats and some cannot be read. One may hold up its batch."""
    records = []
    for n in range(start, start + count):
        if n == gate:
            records.append(chat("gate"))
        elif n % 97 == 96:
            records.append(chat(n, None, prompt=None))
        elif n % 50 == 49:
            records.append(records[-1])
        else:
            records.append(chat(n, f"{'kind' if n % 5 else 'rude'} {n}"))
    return records


def held(team):
    """Wait until a batch is stuck at the gate. Gives the id of the process that it belongs to."""
    note = team.folder / "held"
    return int(eventually(lambda: note.exists() and note.read_text()))


def release(team):
    team.write("released", "")


def totals(summary):
    verdicts = {metric: counts(summary, metric) for metric in summary["metrics"]}
    return summary["exchanges"], outcomes(summary), verdicts, summary["open_candidates"]


def undisturbed(team):
    """The totals of one sweep of the same sources into a new store."""
    config = yaml.safe_load((team.folder / "evaltap.yaml").read_text())
    team.write("undisturbed.yaml", yaml.safe_dump(config | {"store": "sqlite:///undisturbed.db"}))
    return totals(team.json("sweep", "--config", "undisturbed.yaml"))


def assert_caught_up(team, served):
    expected = undisturbed(team)
    verdicts = sum(sum(each) for each in expected[2].values())
    eventually(lambda: served.value("records_total") == sum(expected[1].values()))
    eventually(lambda: served.value("verdicts_total") == verdicts)
    eventually(lambda: served.value("source_up") == 1)
    assert totals(team.json("status")) == expected
    assert "Traceback" not in served.process.output()
