"""Put a reduced suite in its folder, new or merged into the one that is there, and choose its holdout."""

from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tapedeck.curate.review import pending_review
from tapedeck.curate.review.ledger import replace_all_goldens, save_change
from tapedeck.curate.review.merge_suites import keep_pinned_cases, merge_suites
from tapedeck.errors import FileError, UsageError
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Split, Suite
from tapedeck.storage.suite.folder import SuiteFolder, open_destination, open_suite

_FEWEST_CASES_FOR_HOLDOUT = 12
"""With this many, the holdout has at least four cases."""
_HOLDOUT_STEP = 3
"""Every third case is held out, so that the holdout spreads over the whole run."""


def open_reduction_destination(path: Path, *, force: bool, append: bool) -> SuiteFolder:
    """The folder to reduce into. One that cannot be used is refused before any work is done."""
    if force and append:
        raise UsageError("--force replaces a suite and --append adds to it", "pass one of them")
    folder = open_destination(path, force=force or append)
    if append and not folder.has_suite:
        return open_suite(path)  # it says what is missing
    return folder


def read_replaced_suite(folder: SuiteFolder) -> Suite | None:
    """The suite that --force replaces, if there is one. Any file that cannot be read might hold pins or a holdout."""
    if not folder.has_suite:
        return None
    try:
        return folder.suite
    except FileError as error:
        why = "--force keeps the pinned cases and the holdout, so it must read the old suite"
        raise FileError(error.message, f"{error.hint}; {why}; to give them up, delete {folder.path}") from None


def store_new_suite(
    folder: SuiteFolder, suite: Suite, old: Suite | None, rules: CompareRules, *, holdout: bool
) -> Suite:
    if old and any(case.pinned for case in old.cases):
        suite = keep_pinned_cases(suite, old, rules)
    if holdout:
        old_splits = {}
        if old and old.has_holdout:
            old_splits = {case.id: case.split for case in old.cases}
        pinned = {case.id for case in suite.cases if case.pinned}
        suite = with_holdout(_with_splits(suite, old_splits), seen=pinned | old_splits.keys())
    replace_all_goldens(folder, suite, "reduce", "reduced anew")
    pending_review.discard_proposal(folder.path)
    return suite


def store_merged_suite(
    folder: SuiteFolder, other: Suite, rules: CompareRules, *, holdout: bool, keep_all: bool
) -> Suite:
    old = folder.suite
    suite = merge_suites(old, other, rules, keep_all=keep_all)
    seen = {case.id for case in old.cases}
    if holdout:
        suite = with_holdout(suite, seen)
    elif old.has_holdout:
        with suppress(UsageError):  # retirements may have left too few to hold out more
            suite = with_holdout(suite, seen)
    save_change(folder, suite, "merge", "merged a new recording")
    return suite


def with_holdout(suite: Suite, seen: Container[str] = ()) -> Suite:
    """Hold out every third case, in the order of sending. The cases that are `seen` keep their split."""
    judged = [case.id for case in suite.cases if not (case.skip or case.retired)]
    if len(judged) < _FEWEST_CASES_FOR_HOLDOUT:
        raise UsageError(
            f"a holdout needs at least {_FEWEST_CASES_FOR_HOLDOUT} cases, and there are {len(judged)}",
            "collect more traffic, or pass --keep-all",
        )
    unseen = [case_id for case_id in judged if case_id not in seen]
    seen_count = len(judged) - len(unseen)
    splits: dict[str, Split] = {}
    for number, case_id in enumerate(unseen, start=seen_count + 1):
        if number % _HOLDOUT_STEP == 0:
            splits[case_id] = "holdout"
    return _with_splits(suite, splits)


def _with_splits(suite: Suite, splits: Mapping[str, Split]) -> Suite:
    cases = []
    for case in suite.cases:
        if case.id in splits:
            case = replace(case, split=splits[case.id])
        cases.append(case)
    return replace(suite, cases=tuple(cases))
