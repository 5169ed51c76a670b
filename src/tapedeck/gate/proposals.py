"""What a red replay leaves in `.tapedeck/` for review: its sanitized answers, but for those of the holdout.

Findings are not stored. They are found again against the suite and the rules of the moment, so a proposal never goes
out of step with them.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from tapedeck.compare.findings import group_findings
from tapedeck.config.keys import has_private_folder, private_folder
from tapedeck.errors import FileError, UsageError
from tapedeck.files import atomic_write
from tapedeck.gate.rejudge import Rejudged, RunAnswers, rejudge
from tapedeck.model.exchange import Request, Response, Sanitized
from tapedeck.model.rules import Shift
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Finding, Run
from tapedeck.replay.selection import find_case
from tapedeck.suite.json_file import decode_document, encode_document, read_bytes

FORMAT = 1

_REPLAY = "replay the suite on the new build first; a replay leaves none while CI is set"
_HOLDOUT = "a holdout case changes only by calibrating on the baseline again, with --reason"


class Proposal(Struct, frozen=True, kw_only=True):
    format: int
    answers: RunAnswers
    judged: tuple[str, ...]
    """The cases whose answers may be accepted. The others tell how ids and times had moved."""
    rejected: tuple[str, ...] = ()
    """The ids of findings."""
    rerun: tuple[str, ...] = ()
    """The command that replays the suite on the same build."""

    def pending(self, rejudged: Rejudged) -> list[Finding]:
        results = (rejudged.results[case] for case in self.judged if case in rejudged.results)
        found = group_findings(
            result for result in results if result.case.split == "canary" and not result.case.retired
        )
        return [finding for finding in found if finding.id not in self.rejected]


class PendingReview(NamedTuple):
    """A proposal, judged against the suite as it is now."""

    suite: Suite
    rules: CompareRules
    proposal: Proposal
    rejudged: Rejudged
    pending: list[Finding]


def save_proposal(path: Path, suite: Suite, run: Run, rerun: Iterable[str]) -> bool:
    """Leave the proposal of this run in place of the last one, and say whether it has any."""
    if os.environ.get("CI"):
        return False
    judged = [result for result in run.results if result.case.split == "canary" and result.live and not result.flaky]
    if not any(result.differences for result in judged):
        discard_proposal(path)
        return False
    closed = {case.id for case in suite.cases if case.split == "holdout"}
    heard = {case: _times_only(live) if case in closed else live for case, live in run.answers.items()}
    answers = RunAnswers(run.target, run.keyed, heard, run.shifted_to)
    proposal = Proposal(format=FORMAT, answers=answers, judged=tuple(r.case.id for r in judged), rerun=tuple(rerun))
    try:
        keep(path, proposal)
    except FileError:  # in a checkout that is read-only, the verdict still counts
        return False
    return True


def open_review(
    path: Path, suite: Suite, rules: CompareRules, shifts: Sequence[Shift], names: Iterable[str] = ()
) -> PendingReview:
    """Fails if no finding is waiting, or if a named case is one that cannot be accepted."""
    for case in (find_case(suite, name) for name in names):
        if case.split == "holdout":
            raise UsageError(f"{case.id} is in the holdout, which accept does not bless", _HOLDOUT)
    if has_private_folder() and _file(path).exists():
        proposal = _read(_file(path))
        rejudged = rejudge(suite, rules, proposal.answers, shifts)
        if pending := proposal.pending(rejudged):
            return PendingReview(suite, rules, proposal, rejudged, pending)
    raise UsageError(f"{path}: no finding is waiting", f"{_REPLAY}; {_HOLDOUT}" if suite.has_holdout else _REPLAY)


def _read(file: Path) -> Proposal:
    try:
        proposal = decode_document(file, read_bytes(file), Proposal)
    except FileError as error:
        raise FileError(error.message, _REPLAY) from None
    if proposal.format != FORMAT:
        raise FileError(f"{file}: another version of tapedeck left this proposal", _REPLAY)
    return proposal


def keep(path: Path, proposal: Proposal) -> None:
    with atomic_write(_file(path)) as file:
        file.write(encode_document(to_builtins(proposal)))


def reject(path: Path, proposal: Proposal, ids: Iterable[str]) -> None:
    """Until the next replay, these findings are no longer waiting."""
    keep(path, replace(proposal, rejected=(*proposal.rejected, *ids)))


def discard_proposal(path: Path) -> None:
    if has_private_folder():
        _file(path).unlink(missing_ok=True)


def _file(suite: Path) -> Path:
    place = suite.resolve()
    return private_folder() / "proposals" / f"{place.name[:64]}-{hashlib.sha256(bytes(place)).hexdigest()[:8]}.json"


def _times_only(live: Sanitized) -> Sanitized:
    request, response = Request(method="GET", target="/"), Response(status=0)
    return replace(live, request=request, response=response, surrogates=(), client="", via="")
