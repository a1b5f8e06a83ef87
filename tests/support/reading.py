"""What `evaltap preview` makes of some records."""

import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

from evaltap.formats.options import ReadOptions
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.plans import turn_plan
from evaltap_service.ingest.scratch_shelf import Scratch
from evaltap_service.ingest.storage import Storage
from evaltap_service.sources.records import Batch, RawRecord
from evaltap_service.workers.process import Worker


def previewed(team, *arguments, **options):
    printed = team.run("preview", *arguments, "--json", "--limit", 0, **options).stdout
    return [json.loads(line) for line in printed.splitlines()]


def tools(exchange):
    return [call["name"] for call in exchange["tool_calls"]]


class _NoProcesses:
    """A pool whose one worker runs in this process, for tests that read thousands of logs."""

    def run(self, plan, items):
        return Worker({}, None, memoryview(bytearray(16)).cast("q"), 10**6).run(plan, items, {}, {})

    def map(self, jobs):
        return ((tag, self.run(plan, items)) for tag, plan, items in jobs)


def through_the_pipeline(records, **options):
    """The exchanges that `grade` would get, and the outcomes of the records."""
    now = datetime.now(UTC)
    raw = [RawRecord(json.dumps(record).encode(), str(n), now) for n, record in enumerate(records)]
    plan = turn_plan("", ReadOptions(**options), [], {})
    with closing(Scratch()) as scratch:
        steps = list(Pipeline(_NoProcesses(), plan, Storage(scratch)).run([Batch(raw)]))
        keys = {x.key: x.conversation for step in steps for x in step.graded}
        with scratch.shelf() as shelf:
            exchanges = shelf.exchanges(keys)
    return [exchanges[key] for key in keys], sum((step.outcomes for step in steps), Counter())
