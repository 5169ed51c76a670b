"""Accept differences: put the live values in the goldens, and update the digests and links that depend on them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import generalize_address
from tapedeck.content.headers import is_digest
from tapedeck.curate.review.accept_goldens import DifferencesById, with_accepted
from tapedeck.curate.review.rejudge import Rejudged, rejudge
from tapedeck.errors import UsageError
from tapedeck.model.golden import goldens_with_results, noise_of_result
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Difference, Finding
from tapedeck.replay.selection import find_golden
from tapedeck.verdict.compare.accepted_changes import changes_to_remember

_ROUNDS = 3
"""One each for the body, its digest, and the copy of that digest in a 304."""
_MOST_FINDINGS_IN_HINT = 10
"""A hint is one line, so it names only the first findings."""


class AcceptedSuite(NamedTuple):
    suite: Suite
    differences: DifferencesById
    """The chosen differences, and those of the digests that changed with them."""
    rejudged: Rejudged
    """The same answers, judged against the new goldens."""


def require_pending(pending: Sequence[Finding], ids: Iterable[str]) -> None:
    """Raise UsageError unless each id is that of a pending finding."""
    unknown = set(ids) - {finding.id for finding in pending}
    if unknown:
        raise UsageError(f'no finding "{min(unknown)}" is waiting', _waiting_hint(pending))


def _waiting_hint(pending: Sequence[Finding]) -> str:
    if not pending:
        return "waiting: none"
    names = [f"{finding.id} ({finding.path})" for finding in pending[:_MOST_FINDINGS_IN_HINT]]
    return "waiting: " + ", ".join(names)


def choose_differences(
    suite: Suite, pending: Sequence[Finding], ids: Sequence[str], names: Sequence[str]
) -> DifferencesById:
    """The differences of the findings with these ids, in the named cases. An empty list means all."""
    cases = [find_golden(suite, name) for name in names]
    require_pending(pending, ids)
    findings = pending
    if ids:
        findings = [finding for finding in pending if finding.id in ids]
    chosen = differences_of(findings)
    if not cases:
        return chosen
    for case in cases:
        if case.id not in chosen:
            raise UsageError(f"{case.id} has no such difference to accept", _waiting_hint(pending))
    return {case.id: chosen[case.id] for case in cases}


def differences_of(findings: Iterable[Finding]) -> DifferencesById:
    """Group the findings' differences by case. If the status class changed, the whole answer is included."""
    chosen: defaultdict[str, list[Difference]] = defaultdict(list)
    for finding in findings:
        for result, difference in finding.occurrences:
            if difference.changes_status_class:
                chosen[result.id] += [other for other in result.differences if not other.is_in_effect]
            else:
                chosen[result.id].append(difference)
    return dict(chosen)


def accept_differences(
    suite: Suite, rules: CompareRules, rejudged: Rejudged, chosen: DifferencesById, why: str
) -> AcceptedSuite:
    taken: defaultdict[str, list[Difference]] = defaultdict(list)
    latest = rejudged
    to_accept = chosen
    for _ in range(_ROUNDS):
        suite = with_accepted(suite, rules.headers, latest, to_accept)
        for case, differences in to_accept.items():
            taken[case] += differences
        latest = rejudge(suite, rules, latest.answers, latest.shifts)
        to_accept = _newly_differing_digests(rejudged, latest)
        if not to_accept:
            break
    _check_accepted_passes(rejudged, latest, chosen)
    changes = list(suite.accepted)
    for case, differences in chosen.items():
        for cause in _causes(differences):
            changes += changes_to_remember(rejudged.results[case], cause, why)
    suite = replace(suite, accepted=tuple(dict.fromkeys(changes)))
    return AcceptedSuite(suite, dict(taken), latest)


def assumed_addresses(suite: Suite) -> list[str]:
    """Where the suite has noise that only one run suggested."""
    addresses = []
    for case in suite.cases:
        for golden in goldens_with_results(case):
            for address, listed in noise_of_result(golden).items():
                if any(noise.assumed for noise in listed):
                    addresses.append(address)
    return addresses


def _causes(differences: Sequence[Difference]) -> Sequence[Difference]:
    """The change of status class if there is one, since the body only follows from it. Otherwise all differences."""
    for_status = [difference for difference in differences if difference.changes_status_class]
    return for_status or differences


def _newly_differing_digests(before: Rejudged, after: Rejudged) -> DifferencesById:
    """The differences that accepting has exposed. A digest is not compared while the bodies differ."""
    exposed: defaultdict[str, list[Difference]] = defaultdict(list)
    for case, result in after.results.items():
        if result.case.split != "canary":
            continue
        for difference in result.differences:
            if _is_body_or_digest(difference.path) and difference not in before.results[case].differences:
                exposed[case].append(difference)
    return exposed


def _check_accepted_passes(before: Rejudged, after: Rejudged, chosen: DifferencesById) -> None:
    """Fail unless the same answers now differ only in what was not accepted."""
    for case, accepted in chosen.items():
        taken = {(difference.path, difference.kind) for difference in accepted}
        may_still_differ = set()
        for difference in before.results[case].differences:
            if (difference.path, difference.kind) not in taken:
                may_still_differ.add(generalize_address(difference.path))
        for difference in after.results[case].differences:
            if generalize_address(difference.path) not in may_still_differ:
                note = f": {difference.note}" if difference.note else ""
                raise UsageError(
                    f"{case}: with this accepted, {difference.path} would differ{note}",
                    "accept it together with the other findings; a value that varies needs: tapedeck calibrate SUITE",
                )


def _is_body_or_digest(address: str) -> bool:
    return address == "body" or (address.startswith("header.") and is_digest(address))
