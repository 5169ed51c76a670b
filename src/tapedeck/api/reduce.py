"""Turn tapes into a suite."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tapedeck.api.options import AnyPath, as_paths
from tapedeck.config.openapi_file import load_openapi, path_templates
from tapedeck.config.settings import load_settings
from tapedeck.gate.store_reduction import (
    open_reduction_destination,
    read_replaced_suite,
    store_merged_suite,
    store_new_suite,
)
from tapedeck.model.progress import OnProgress, finish
from tapedeck.reduce.build_suite import build_suite
from tapedeck.reduce.route_templates import path_templates_of
from tapedeck.results.suites import ReduceResult
from tapedeck.tape.file import open_tapes
from tapedeck.values.moving_dates import shift_dates
from tapedeck.values.password_logins import find_replaced_logins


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
    path, settings = Path(suite), load_settings()
    templates = path_templates(load_openapi(Path(openapi))) if openapi else []
    folder = open_reduction_destination(path, force=force, append=append)
    old = folder.suite if append else read_replaced_suite(folder)
    if old and append:
        templates += path_templates_of(old.cases)
    opened = open_tapes(as_paths(tapes))
    known = old.features if old and append and old.features else None
    work = build_suite(opened, settings.for_reduction(), keep_all=keep_all, templates=templates, known=known)
    reduction = finish(work, on_progress)
    rules = settings.for_comparison()
    if not (old and append):
        dropped = sum(case.split == "holdout" for case in old.cases) if old and not holdout else 0
        stored = store_new_suite(folder, reduction.suite, old, rules, holdout=holdout)
        missing_accounts = 0 if settings.account else len(find_replaced_logins(stored))
        return ReduceResult(reduction, stored, None, dropped, missing_accounts)
    dated = shift_dates(reduction.suite.cases, settings.shift, old.cases[-1].started, old.utc_offset)
    other = replace(reduction.suite, cases=tuple(dated))
    merged = store_merged_suite(folder, other, rules, holdout=holdout, keep_all=keep_all)
    ids = {case.id for case in old.cases}
    return ReduceResult(reduction, merged, [case for case in merged.cases if case.id not in ids])
