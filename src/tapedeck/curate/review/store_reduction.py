"""Put a reduced suite in its folder, new or merged into the one that is there, and choose its holdout."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tapedeck.curate.review import pending_review
from tapedeck.curate.review.ledger import replace_all_goldens, save_change
from tapedeck.curate.review.merge_suites import keep_pinned_cases, merge_suites
from tapedeck.errors import FileError, UsageError
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Suite
from tapedeck.storage.suite.folder import SuiteFolder, open_destination, open_suite

_FEWEST_CASES_FOR_HOLDOUT = 12
_HOLDOUT_STEP = 3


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
        splits = {case.id: case.split for case in old.cases} if old and old.has_holdout else {}
        suite = replace(suite, cases=tuple(replace(c, split=splits.get(c.id, c.split)) for c in suite.cases))
        suite = with_holdout(suite, seen={case.id for case in suite.cases if case.pinned or case.id in splits})
    replace_all_goldens(folder, suite, "reduce", "reduced anew")
    pending_review.discard_proposal(folder.path)
    return suite


def store_merged_suite(
    folder: SuiteFolder, other: Suite, rules: CompareRules, *, holdout: bool, keep_all: bool
) -> Suite:
    old = folder.suite
    suite, seen = merge_suites(old, other, rules, keep_all=keep_all), {case.id for case in old.cases}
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
    unseen = [case for case in judged if case not in seen]
    held = set(unseen[(_HOLDOUT_STEP - 1 - (len(judged) - len(unseen))) % _HOLDOUT_STEP :: _HOLDOUT_STEP])
    return replace(suite, cases=tuple(replace(c, split="holdout") if c.id in held else c for c in suite.cases))
