"""Note what a batch shows of its source's health: rejections, gaps, skewed clocks and losses."""

from evaltap.formats.notes import is_unread
from evaltap_service.base import clock
from evaltap_service.base.wording import counted, duration
from evaltap_service.db.queries import Connection
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.record import faults
from evaltap_service.sources.records import SourceProblem, in_one_line

_CLOCK_SKEW_SECONDS = 600
_LATEST = 20
"""Only the end of a log can show that its clock is ahead: the rest has become the past."""


def note_faults(connection: Connection, source: str, report: TransactionReport) -> None:
    turns = [x for x in report.graded if not x.is_conclusion or x.omitted]
    now, latest = clock.now(), turns[-_LATEST:]
    ahead = [x.time > now + _CLOCK_SKEW_SECONDS for x in latest]
    omissions = [None if x.lacks_history else x.omitted for x in turns]
    gaps = [x.omitted if x.lacks_history else None for x in turns]
    unread = list(map(is_unread, omissions))
    faulty = {
        ("rejected", 0): report.were_rejected,
        ("omitted", 0): list(map(bool, omissions)),
        ("unread", 0): unread,
        ("history", 0): list(map(bool, gaps)),
        ("ahead", 0): ahead,
        ("ambiguous", 0): list(map(bool, report.ambiguities)),
    }
    examples = {("omitted", 0): next(filter(None, reversed(omissions)), "")}
    examples["unread", 0] = next(filter(is_unread, reversed(omissions)), None) or ""
    examples["history", 0] = next(filter(None, reversed(gaps)), "")
    examples["ambiguous", 0] = next(filter(None, reversed(report.ambiguities)), "")
    if any(ahead):
        examples["ahead", 0] = duration(max(x.time for x in latest) - now)
    faults.add_faults(connection, source, faulty, examples)


def note_loss(connection: Connection, source: str, records: int) -> None:
    message = (
        f"The source dropped {counted(records, 'record')} that had not been read. "
        "Have it keep its records for longer than evaltap may be down."
    )
    faults.set_notes(connection, source, {"records_lost": message})


def note_source_problems(connection: Connection, source: str, found: list[SourceProblem]) -> None:
    """After a sweep. A loss outlasts it, and keeps the time at which it was first told."""
    said = {kind: in_one_line(found, kind) for kind in ("source_missing", "file_unreadable")}
    known = faults.notes(connection, source).get("records_lost")
    if (loss := in_one_line(found, "records_lost")) and loss != (known and known.message):
        said["records_lost"] = loss
    faults.set_notes(connection, source, said)
