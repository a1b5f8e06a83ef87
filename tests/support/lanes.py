"""A file source that is swept with no store and no workers."""

import json
from itertools import islice

from evaltap_service.base.config.sources import FileSource
from evaltap_service.sources.files.source import Files
from evaltap_service.sources.records import Range


class Lane:
    def __init__(self, root, path="logs/*", live=None):
        self.config, self.root = FileSource(name="logs", kind="file", path=path), root
        self.live, self.stored, self.records, self.lost, self.problems = live, {}, [], 0, []

    def positions(self):
        return dict(self.stored)

    def live_positions(self):
        return self.live and self.live.positions()

    def sweep(self, killed_after=None):
        """Gives the replies of all the good records so far."""
        source = Files(self.config, self.root)
        for batch in islice(source.read(self, Range()), killed_after):
            for name, (old, new) in batch.moves.items():
                assert self.stored.pop(name, None) == old
                self.stored |= {} if new is None else {name: new}
            self.records += batch.records
            self.lost += batch.lost
        self.problems = [problem.message for problem in source.problems()]
        return [json.loads(r.data)["reply"] for r in self.records if not (r.problem or r.filtered)]

    @property
    def rejected(self):
        return [record.problem for record in self.records if record.problem]
