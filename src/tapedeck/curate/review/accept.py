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

_ROUNDS = 3  # one each for the body, its digest, and the copy of that digest in a 304


class AcceptedSuite(NamedTuple):
    suite: Suite
    differences: DifferencesById
    """The chosen differences, and those of the digests that changed with them."""
    rejudged: Rejudged
    """The same answers, judged against the new goldens."""


def require_pending(pending: Sequence[Finding], ids: Iterable[str]) -> None:
    """Raise UsageError unless each id is that of a pending finding."""
    if unknown := set(ids) - {finding.id for finding in pending}:
        raise UsageError(f'no finding "{min(unknown)}" is waiting', _waiting_hint(pending))


def _waiting_hint(pending: Sequence[Finding]) -> str:
    return "waiting: " + (", ".join(f"{finding.id} ({finding.path})" for finding in pending[:10]) or "none")


def choose_differences(
    suite: Suite, pending: Sequence[Finding], ids: Sequence[str], names: Sequence[str]
) -> DifferencesById:
    """The differences of the findings with these ids, in the named cases. An empty list means all."""
    cases = [find_golden(suite, name) for name in names]
    require_pending(pending, ids)
    chosen = differences_of(finding for finding in pending if not ids or finding.id in ids)
    if unaffected := [case.id for case in cases if case.id not in chosen]:
        raise UsageError(f"{unaffected[0]} has no such difference to accept", _waiting_hint(pending))
    return {case.id: chosen[case.id] for case in cases} if cases else chosen


def differences_of(findings: Iterable[Finding]) -> DifferencesById:
    """Group the findings' differences by case. If the status class changed, the whole answer is included."""
    chosen: defaultdict[str, list[Difference]] = defaultdict(list)
    for result, difference in (occurrence for finding in findings for occurrence in finding.occurrences):
        whole = [each for each in result.differences if not each.is_in_effect]
        chosen[result.id] += whole if difference.changes_status_class else [difference]
    return dict(chosen)


def accept_differences(
    suite: Suite, rules: CompareRules, rejudged: Rejudged, chosen: DifferencesById, why: str
) -> AcceptedSuite:
    taken: defaultdict[str, list[Difference]] = defaultdict(list)
    first, wanted = rejudged, chosen
    for _ in range(_ROUNDS):
        suite = with_accepted(suite, rules.headers, rejudged, chosen)
        for case, differences in chosen.items():
            taken[case] += differences
        rejudged = rejudge(suite, rules, rejudged.answers, rejudged.shifts)
        if not (chosen := _newly_differing_digests(first, rejudged)):
            break
    _check_accepted_passes(first, rejudged, wanted)
    changes = list(suite.accepted)
    for case, differences in wanted.items():
        for cause in _causes(differences):
            changes += changes_to_remember(first.results[case], cause, why)
    return AcceptedSuite(replace(suite, accepted=tuple(dict.fromkeys(changes))), dict(taken), rejudged)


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
    return [each for each in differences if each.changes_status_class] or differences


def _newly_differing_digests(before: Rejudged, after: Rejudged) -> DifferencesById:
    """The differences that accepting has exposed. A digest is not compared while the bodies differ."""
    found: defaultdict[str, list[Difference]] = defaultdict(list)
    for case, result in after.results.items():
        for difference in result.differences if result.case.split == "canary" else ():
            if _is_body_or_digest(difference.path) and difference not in before.results[case].differences:
                found[case].append(difference)
    return found


def _check_accepted_passes(before: Rejudged, after: Rejudged, chosen: DifferencesById) -> None:
    """Fail unless the same answers now differ only in what was not accepted."""
    for case, accepted in chosen.items():
        taken = {(d.path, d.kind) for d in accepted}
        left = {generalize_address(d.path) for d in before.results[case].differences if (d.path, d.kind) not in taken}
        if unexpected := [d for d in after.results[case].differences if generalize_address(d.path) not in left]:
            note = f": {unexpected[0].note}" if unexpected[0].note else ""
            raise UsageError(
                f"{case}: with this accepted, {unexpected[0].path} would differ{note}",
                "accept it together with the other findings; a value that varies needs: tapedeck calibrate SUITE",
            )


def _is_body_or_digest(address: str) -> bool:
    return address == "body" or (address.startswith("header.") and is_digest(address))
