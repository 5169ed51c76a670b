"""Remember what was accepted, and know the very same change when another case shows it."""

import hashlib
from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.golden import Golden
from tapedeck.model.suite import AcceptedChange
from tapedeck.model.verdict import Difference, DifferenceKind, Result, Verdict
from tapedeck.verdict.compare.group_findings import field_of, reported_differences

_OPPOSITES: dict[DifferenceKind, DifferenceKind] = {"added": "removed", "removed": "added"}
_DIGEST_DIGITS = 12
"""Ledgers store digests of this length, so it cannot change."""


def change_of(result: Result, difference: Difference, why: str = "") -> AcceptedChange:
    """A difference as a change to accept. If a field came, went or changed type, only types count, as values vary."""
    by_type = difference.kind in ("added", "removed", "type", "null", "order")
    before = _side(difference.expected, by_type)
    after = _side(difference.actual, by_type)
    return AcceptedChange(field_of(result, difference), difference.kind, before, after, why)


def changes_to_remember(result: Result, difference: Difference, why: str) -> list[AcceptedChange]:
    """What accepting a difference leaves in the ledger. An effect that is gone is also remembered by its route."""
    changes = [change_of(result, difference, why)]
    if difference.is_whole_effect and difference.kind == "removed":
        changes.append(_removal_of_effect(result, difference, why))
    return changes


class AcceptedChanges:
    """Recognizes the changes that a suite has accepted among the differences of a result."""

    def __init__(self, changes: Iterable[AcceptedChange]) -> None:
        self._reasons = _reasons(changes)

    def allows_status(self, recorded: int, live: int) -> bool:
        return AcceptedChange("status", "value", str(recorded), str(live), "") in self._reasons

    def has_removal_of(self, golden: Golden) -> bool:
        """Whether it was accepted, in any case, that the service no longer sends an effect with this key."""
        missing = Difference(golden.address, "removed", golden.source.route)
        return _removal_of_effect(Result(golden.case, "fail"), missing) in self._reasons

    def reversed_in(self, result: Result) -> list[AcceptedChange]:
        """The accepted changes that the result reverses, as an older build would. Empty unless they explain it all."""
        explained = []
        for difference in reported_differences(result):
            change = change_of(result, _reverse(difference))
            why = self._reason_for_steps(change)
            if not why:
                return []
            explained.append(replace(change, why=why))
        return explained

    def apply(self, result: Result) -> Result:
        """Turn the differences that the case allows into notices.

        In the holdout, any other accepted change still fails, and is noted with the reason for which it was accepted.
        """
        case = result.case
        accepted_elsewhere = self._reasons if case.split == "holdout" else {}
        if not result.differences or not (case.allowed or accepted_elsewhere):
            return result
        allowed = _reasons(case.allowed)
        failing = []
        notices = list(result.notices)
        for difference in result.differences:
            change = change_of(result, _cause_of(result, difference))
            if why := allowed.get(change):
                notices.append(_noted(difference, why))
            else:
                failing.append(_noted(difference, accepted_elsewhere.get(change, "")))
        verdict: Verdict = "fail" if failing else "pass"
        return replace(result, verdict=verdict, differences=tuple(failing), notices=tuple(notices))

    def _reason_for_steps(self, change: AcceptedChange) -> str:
        """Why a change was accepted, at once or in two steps, as from 400 to 422 and then to 409. Otherwise ""."""
        if why := self._reasons.get(change):
            return why
        steps = [step for step in self._reasons if step.path == change.path and step.kind == change.kind]
        middles = {step.after for step in steps if step.before == change.before}
        for step in steps:
            if step.before in middles and step.after == change.after:
                return self._reasons[step]
        return ""


def _removal_of_effect(result: Result, missing: Difference, why: str = "") -> AcceptedChange:
    return replace(change_of(result, missing, why), before=_side(missing.expected, by_type=False))


def _reasons(changes: Iterable[AcceptedChange]) -> dict[AcceptedChange, str]:
    return {replace(change, why=""): change.why for change in changes}


def _cause_of(result: Result, difference: Difference) -> Difference:
    """The difference whose acceptance counts for this one. A new class of status stands for the whole response."""
    first = result.differences[0]
    if first.changes_status_class and not difference.is_in_effect:
        return first
    return difference


def _reverse(difference: Difference) -> Difference:
    kind = _OPPOSITES.get(difference.kind, difference.kind)
    return replace(difference, kind=kind, expected=difference.actual, actual=difference.expected)


def _noted(difference: Difference, why: str) -> Difference:
    if not why:
        return difference
    note = f"accepted: {why}"
    if difference.note:
        note = f"{difference.note}; {note}"
    return replace(difference, note=note, accepted_because=why)


def _side(value: Value, by_type: bool) -> str:
    """One side of a change as text. A string becomes a digest, since only the golden may store a live value."""
    if value is UNSET:
        return "absent"
    if by_type:
        return type_name(value)
    if isinstance(value, int):
        return str(value)
    digest = hashlib.sha256(ascii(value).encode()).hexdigest()
    return f"#{digest[:_DIGEST_DIGITS]}"
