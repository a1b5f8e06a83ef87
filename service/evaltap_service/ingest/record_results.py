"""Give every record exactly one result: used, duplicate, rejected and so on."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from evaltap_service.conversations.due_turns import why_intermediate
from evaltap_service.ingest.held_pieces import MAX_PIECES, HeldPieces
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.ingest.turn_filing import Filing
from evaltap_service.workers.tasks import PlacedTurns, Result

_MOST_TELLING_FIRST = (
    "used",
    "undecided",
    "intermediate",
    "late",
    "expired",
    "duplicate",
    "filtered",
)


def account(results: Sequence[Result], filing: Filing, pieces: HeldPieces) -> TransactionReport:
    report = TransactionReport(formats=Counter([r.format for r in results if r.format]))
    fates = filing.add(results)
    report.turns = fates.count("used")
    remaining = iter(fates)
    for result in results:
        if result.dropped:
            report.dropped.update(result.dropped)
        of_turns = list(islice(remaining, len(result.turns)))
        if of_turns == ["used"] and not (result.pieces or result.passed_over):  # most records
            report.outcomes["used"] += result.records
        else:
            _account_for(result, of_turns, pieces, report)
    report.outcomes["intermediate"] += filing.superseded
    report.newest = max([result.newest for result in results], default=-math.inf)
    wanted = [result for result in results if result.passed_over != "filtered"]
    report.were_rejected = [result.passed_over == "rejected" for result in wanted]
    report.ambiguities = [r.ambiguous[0] if r.ambiguous else "" for r in wanted]
    return report


def _account_for(
    result: Result, of_turns: Sequence[str], pieces: HeldPieces, report: TransactionReport
) -> None:
    of_pieces = list(map(pieces.add, result.pieces))
    if result.passed_over:
        report.pass_over(result, result.passed_over, result.reason)
    elif "held" in of_pieces and not of_turns:
        pieces.wait_with(result.pieces[of_pieces.index("held")], result.records)
    elif "one too many" in of_pieces and not of_turns:
        reason = f"its turn has more than the limit of {MAX_PIECES:,} pieces"
        report.pass_over(result, "rejected", reason)
    else:
        fate = next(each for each in _MOST_TELLING_FIRST if each in (of_turns or of_pieces))
        if fate == "intermediate":
            result.place = result.place or result.turns[0].place
            report.pass_over(result, fate, why_intermediate(result.turns[0].entry))
        elif fate != "undecided":
            report.outcomes[fate] += result.records


def account_for_undecided(placed: PlacedTurns, report: TransactionReport) -> None:
    for late in placed.outcomes:
        if late.reason:
            report.pass_over(
                Result(place=late.place, records=late.records), late.outcome, late.reason
            )
        else:
            report.outcomes[late.outcome] += late.records
