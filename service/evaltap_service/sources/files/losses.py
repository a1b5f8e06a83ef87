"""Account for the logs that are in no file any more: were records lost with them?"""

import socket
from collections.abc import Iterator

from msgspec.structs import replace

from evaltap_service.base import clock
from evaltap_service.sources.base import Positions
from evaltap_service.sources.files.listing import live_name, unpacked_name
from evaltap_service.sources.files.progress import NAMED, READ, Progress, stored
from evaltap_service.sources.files.survey import Survey
from evaltap_service.sources.records import Batch

REPORTED_SECONDS = clock.DAY
_HOST = "host "
"""Positions that say when each machine last swept."""


def account_for_missing(survey: Survey, positions: Positions) -> Iterator[Batch]:
    yield from _heartbeat(positions)
    causes = _Causes(survey)
    for identity, log in survey.missing():
        name, batch = (READ if identity in survey.ours else NAMED) + identity, Batch()
        if log.host != socket.gethostname() and _HOST + log.host in positions.current:
            continue  # the file may be on that replica's own disk
        if log.gone is None:
            loss = causes.of(identity, log) if identity in survey.ours else None
            batch.lost = int(bool(loss))  # how many there were, nothing can tell
            yield positions.move(batch, name, replace(log, gone=clock.now(), loss=loss).encoded())
        elif log.is_expired and identity not in survey.found.remnants:
            positions.move(batch, NAMED + identity, None)
            yield positions.move(batch, name, None)


def recent_losses(positions: Positions) -> list[str]:
    return [
        f"{log.file} {log.loss}, so any records after its line {log.last.line} are lost; "
        "keep rotated files for longer, and name them in the source's `path`"
        for log in stored(positions.current, READ).values()
        if log.loss and log.gone and clock.now() - log.gone < REPORTED_SECONDS
    ]


def _heartbeat(positions: Positions) -> Iterator[Batch]:
    """Leaves the machines that have swept in the past hour, with few writes."""
    batch, now, ours = Batch(), clock.now(), _HOST + socket.gethostname()
    ages = {n: now - float(at) for n, at in positions.current.items() if n.startswith(_HOST)}
    if ages.pop(ours, clock.HOUR) > clock.HOUR / 6:
        positions.move(batch, ours, str(now))
    for name in (name for name, age in ages.items() if age > clock.HOUR):
        positions.move(batch, name, None)
    yield batch


class _Causes:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        by_age = sorted(survey.ours.items(), key=lambda each: each[1].modified)
        self._newest = {self._live(log.file): identity for identity, log in by_age}
        holders = survey.found.holders.items()
        # Rotation deletes the oldest file first. While one that we know is left, there is no gap.
        self._gaps = {survey.rotated_from(p) for i, p in holders if i not in survey.ours} - {
            self._live(path) for identity, path in holders if identity in survey.ours
        }

    def of(self, identity: str, log: Progress) -> str | None:
        """Why records may have been lost with a log. None if it had ended and was all read."""
        live = self._live(log.file)
        is_newest = self._newest[live] == identity
        if not (log.host or is_newest):
            return None  # 0.1.0 kept the positions of logs that had long been rotated away
        if log.read_to_size is None:
            return "was truncated or removed before its end was read"
        if identity in self._survey.found.remnants:
            return None
        is_rotated = live != log.file or live_name(log.file) != unpacked_name(log.file)
        if not is_rotated and log.file in self._survey.files:
            return "was truncated or replaced, and no rotated copy of it was found"
        if is_newest and live in self._gaps:
            return "was rotated away between two sweeps, and the files after it may have been too"
        return None

    def _live(self, path: str) -> str:
        return self._survey.rotated_from(path) or path
