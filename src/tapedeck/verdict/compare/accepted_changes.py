"""Remember what was accepted, and know the very same change when another case shows it."""

import hashlib
from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.golden import Golden
from tapedeck.model.suite import AcceptedChange
from tapedeck.model.verdict import Difference, DifferenceKind, Result
from tapedeck.verdict.compare.group_findings import field_of, reported_differences

_OPPOSITES: dict[DifferenceKind, DifferenceKind] = {"added": "removed", "removed": "added"}


def change_of(result: Result, difference: Difference, why: str = "") -> AcceptedChange:
    """A difference as a change to accept. If a field came, went or changed type, only types count, as values vary."""
    by_type = difference.kind in ("added", "removed", "type", "null", "order")
    before, after = (_side(each, by_type) for each in (difference.expected, difference.actual))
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
        changes = [change_of(result, _reverse(each)) for each in reported_differences(result)]
        explained = [replace(each, why=why) for each in changes if (why := self._reason_for_steps(each))]
        return explained if len(explained) == len(changes) else []

    def apply(self, result: Result) -> Result:
        """Turn the differences that the case allows into notices.

        In the holdout, any other accepted change still fails, and is noted with the reason for which it was accepted.
        """
        case = result.case
        if not result.differences or not (case.allowed or (case.split == "holdout" and self._reasons)):
            return result
        passing = _reasons_by_difference(result, _reasons(case.allowed))
        named = _reasons_by_difference(result, self._reasons) if case.split == "holdout" else passing
        triples = list(zip(result.differences, passing, named, strict=True))
        left = tuple(_noted(each, why) for each, passes, why in triples if not passes)
        passed = (_noted(each, passes) for each, passes, _ in triples if passes)
        return replace(result, verdict="fail" if left else "pass", differences=left, notices=(*result.notices, *passed))

    def _reason_for_steps(self, change: AcceptedChange) -> str:
        """Why a change was accepted, at once or in two steps, as from 400 to 422 and then to 409. Otherwise ""."""
        if why := self._reasons.get(change):
            return why
        steps = [each for each in self._reasons if (each.path, each.kind) == (change.path, change.kind)]
        middles = {each.after for each in steps if each.before == change.before}
        return next(
            (self._reasons[each] for each in steps if each.after == change.after and each.before in middles), ""
        )


def _removal_of_effect(result: Result, missing: Difference, why: str = "") -> AcceptedChange:
    return replace(change_of(result, missing, why), before=_side(missing.expected, by_type=False))


def _reasons(changes: Iterable[AcceptedChange]) -> dict[AcceptedChange, str]:
    return {replace(each, why=""): each.why for each in changes}


def _reasons_by_difference(result: Result, reasons: dict[AcceptedChange, str]) -> list[str]:
    """Why each difference was accepted, or "". A new class of status gives its reason to the whole response."""
    found = [reasons.get(change_of(result, each), "") for each in result.differences]
    if result.differences[0].changes_status_class:
        return [why if each.is_in_effect else found[0] for each, why in zip(result.differences, found, strict=True)]
    return found


def _reverse(difference: Difference) -> Difference:
    kind = _OPPOSITES.get(difference.kind, difference.kind)
    return replace(difference, kind=kind, expected=difference.actual, actual=difference.expected)


def _noted(difference: Difference, why: str) -> Difference:
    if not why:
        return difference
    note = "; ".join(filter(None, (difference.note, f"accepted: {why}")))
    return replace(difference, note=note, accepted_because=why)


def _side(value: Value, by_type: bool) -> str:
    """One side of a change as text. A string becomes a digest, since only the golden may store a live value."""
    if value is UNSET or by_type:
        return "absent" if value is UNSET else type_name(value)
    return str(value) if isinstance(value, int) else f"#{hashlib.sha256(ascii(value).encode()).hexdigest()[:12]}"
