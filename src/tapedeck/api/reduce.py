"""Turn tapes into a suite."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tapedeck.api.options import AnyPath, as_paths
from tapedeck.curate.reduce.build_suite import build_suite
from tapedeck.curate.reduce.route_templates import path_templates_of
from tapedeck.curate.review.store_reduction import (
    open_reduction_destination,
    read_replaced_suite,
    store_merged_suite,
    store_new_suite,
)
from tapedeck.model.progress import OnProgress, finish
from tapedeck.model.settings import Settings
from tapedeck.model.suite import Suite
from tapedeck.results.suites import ReduceResult, Reduction
from tapedeck.storage.config.openapi_file import load_openapi, path_templates
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import SuiteFolder
from tapedeck.storage.tape.file import open_tapes
from tapedeck.verdict.values.requests.moving_dates import shift_dates
from tapedeck.verdict.values.requests.password_logins import find_replaced_logins


def reduce_tapes(
    tapes: AnyPath | Sequence[AnyPath],
    suite: AnyPath,
    *,
    keep_all: bool = False,
    holdout: bool = False,
    force: bool = False,
    append: bool = False,
    openapi: AnyPath | None = None,
    on_progress: OnProgress | None = None,
) -> ReduceResult:
    """Turn tapes into a suite, as `tapedeck reduce` does."""
    settings = load_settings()
    templates = []
    if openapi:
        templates = path_templates(load_openapi(Path(openapi)))
    folder = open_reduction_destination(Path(suite), force=force, append=append)
    replaced = None
    known = None
    if append:
        templates += path_templates_of(folder.suite.cases)
        known = folder.suite.features or None
    else:
        replaced = read_replaced_suite(folder)
    opened = open_tapes(as_paths(tapes))
    work = build_suite(opened, settings.for_reduction(), keep_all=keep_all, templates=templates, known=known)
    reduction = finish(work, on_progress)
    if append:
        return _store_appended(folder, reduction, settings, holdout=holdout, keep_all=keep_all)
    return _store_new(folder, reduction, replaced, settings, holdout=holdout)


def _store_new(
    folder: SuiteFolder, reduction: Reduction, replaced: Suite | None, settings: Settings, *, holdout: bool
) -> ReduceResult:
    stored = store_new_suite(folder, reduction.suite, replaced, settings.for_comparison(), holdout=holdout)
    dropped_holdout = 0
    if replaced and not holdout:
        dropped_holdout = sum(case.split == "holdout" for case in replaced.cases)
    missing_accounts = 0 if settings.account else len(find_replaced_logins(stored))
    return ReduceResult(
        reduction, stored, added=None, dropped_holdout=dropped_holdout, missing_accounts=missing_accounts
    )


def _store_appended(
    folder: SuiteFolder, reduction: Reduction, settings: Settings, *, holdout: bool, keep_all: bool
) -> ReduceResult:
    old = folder.suite
    dated = shift_dates(reduction.suite.cases, settings.shift, old.cases[-1].started, old.utc_offset)
    addition = replace(reduction.suite, cases=tuple(dated))
    merged = store_merged_suite(folder, addition, settings.for_comparison(), holdout=holdout, keep_all=keep_all)
    old_ids = {case.id for case in old.cases}
    added = [case for case in merged.cases if case.id not in old_ids]
    return ReduceResult(reduction, merged, added)
