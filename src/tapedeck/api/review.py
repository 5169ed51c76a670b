"""Review the findings of the last replay, accept or reject them, and check the ledger."""

from collections.abc import Sequence
from pathlib import Path

from tapedeck.api.options import AnyPath, as_list
from tapedeck.curate.review.accept import accept_differences, assumed_addresses, choose_differences, require_pending
from tapedeck.curate.review.ledger import find_unrecorded_edits, record_edits, require_reason, save_change
from tapedeck.curate.review.pending_review import PendingReview, open_review, reject_in_proposal
from tapedeck.errors import UsageError
from tapedeck.report.text.wording import describe_difference
from tapedeck.results.gate import AcceptResult, LedgerCheck, Review, UnrecordedEdit
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import SuiteFolder, editing_suite, open_suite


def review_findings(suite: AnyPath) -> Review:
    """The findings of the last replay that wait for a decision. It is an error if there are none."""
    review = _open_review(open_suite(Path(suite)))
    return Review(review.pending, review.rules.headers, review.proposal.rerun)


def reject_findings(suite: AnyPath, findings: Sequence[str]) -> None:
    """Take the findings with these ids out of the review, until the next replay."""
    ids = as_list(findings)
    with editing_suite(Path(suite)) as folder:
        review = _open_review(folder)
        require_pending(review.pending, ids)
        reject_in_proposal(folder.path, review.proposal, ids)


def accept_findings(
    suite: AnyPath, reason: str, *, findings: Sequence[str] = (), cases: Sequence[str] = (), everything: bool = False
) -> AcceptResult:
    """Make differences from the last replay the golden answers, as `tapedeck accept` does."""
    why = require_reason(reason)
    has_choice = bool(findings or cases)
    if has_choice == everything:  # both were given, or neither
        raise UsageError("say what to accept", "pass --finding and --case, or else --all, or else --edits")
    with editing_suite(Path(suite)) as folder:
        review = _open_review(folder, as_list(cases))
        chosen = choose_differences(review.suite, review.pending, as_list(findings), as_list(cases))
        accepted = accept_differences(review.suite, review.rules, review.rejudged, chosen, why)
        notes = {}
        for case_id, differences in accepted.differences.items():
            notes[case_id] = [describe_difference(difference) for difference in differences]
        save_change(folder, accepted.suite, "accept", why, notes)
    assumed = assumed_addresses(accepted.suite)
    waiting = len(review.proposal.pending(accepted.rejudged))
    return AcceptResult(accepted.differences, waiting, assumed, review.proposal.rerun)


def accept_edits(suite: AnyPath, reason: str) -> list[UnrecordedEdit]:
    """Enter in the ledger the cases that were edited by hand, as `tapedeck accept --edits` does."""
    why = require_reason(reason)
    with editing_suite(Path(suite)) as folder:
        return record_edits(folder, why)


def verify_ledger(suite: AnyPath) -> LedgerCheck:
    """Check that the ledger accounts for every golden, as `tapedeck verify` does."""
    folder = open_suite(Path(suite))
    return LedgerCheck(len(folder.suite.cases), find_unrecorded_edits(folder), folder.read_ledger())


def _open_review(folder: SuiteFolder, cases: Sequence[str] = ()) -> PendingReview:
    stored = folder.suite
    settings = load_settings()
    return open_review(folder.path, stored, settings.for_comparison(), settings.shift, cases)
