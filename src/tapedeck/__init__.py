"""Record HTTP traffic, reduce it to golden cases, and replay them on a refactored service.

The names here are the whole public API, and `docs/reference.md` lists them. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapedeck.api.audit import audit_suite
    from tapedeck.api.calibrate import calibrate_suite, compare_builds, recalibrate_suite
    from tapedeck.api.cases import add_case, describe_cases, explain_case, restore_cases, retire_cases
    from tapedeck.api.contracts import build_contracts, check_contracts, check_openapi, export_contracts, verify_pact
    from tapedeck.api.init_settings import init_project
    from tapedeck.api.options import Options
    from tapedeck.api.record import record_traffic, recording
    from tapedeck.api.reduce import reduce_tapes, reduce_traffic
    from tapedeck.api.replay import check_budget, find_races, replay_suite, run_replay
    from tapedeck.api.reports import assert_passed, merge_reports, save_report
    from tapedeck.api.review import accept_edits, accept_findings, reject_findings, review_findings, verify_ledger
    from tapedeck.api.secrets import list_secrets, scan_files
    from tapedeck.api.stub import run_consumer, serving
    from tapedeck.api.tapes import export_tape, import_files, import_traffic, read_tape, salvage_tape, seal_tape
    from tapedeck.cli.app import run_command
    from tapedeck.errors import TapedeckError
    from tapedeck.model.record_options import ProxyOptions, RecordFilter, RecordOptions, RotationLimits
    from tapedeck.replay.selection import CaseSelection
    from tapedeck.results.report import Report
    from tapedeck.results.suites import (
        AlreadyCalibratedError,
        CanaryFailedError,
        NotReproducibleError,
        ReplayInterrupted,
    )

__all__ = [
    "AlreadyCalibratedError", "CanaryFailedError", "CaseSelection", "NotReproducibleError", "Options", "ProxyOptions",
    "RecordFilter", "RecordOptions", "ReplayInterrupted", "Report", "RotationLimits", "TapedeckError", "accept_edits",
    "accept_findings", "add_case", "assert_passed", "audit_suite", "build_contracts", "calibrate_suite", "check_budget",
    "check_contracts", "check_openapi", "compare_builds", "describe_cases", "explain_case", "export_contracts",
    "export_tape", "find_races", "import_files", "import_traffic", "init_project", "list_secrets", "merge_reports",
    "read_tape", "recalibrate_suite", "record_traffic", "recording", "reduce_tapes", "reduce_traffic",
    "reject_findings", "replay_suite", "restore_cases", "retire_cases", "review_findings", "run_command",
    "run_consumer", "run_replay", "salvage_tape", "save_report", "scan_files", "seal_tape", "serving", "verify_ledger",
    "verify_pact",
]  # fmt: skip

_NAMES_BY_MODULE = {
    "api.audit": "audit_suite",
    "api.calibrate": "calibrate_suite compare_builds recalibrate_suite",
    "api.cases": "add_case describe_cases explain_case restore_cases retire_cases",
    "api.contracts": "build_contracts check_contracts check_openapi export_contracts verify_pact",
    "api.options": "Options",
    "api.init_settings": "init_project",
    "api.record": "record_traffic recording",
    "api.reduce": "reduce_tapes reduce_traffic",
    "api.replay": "check_budget find_races replay_suite run_replay",
    "api.reports": "assert_passed merge_reports save_report",
    "api.review": "accept_edits accept_findings reject_findings review_findings verify_ledger",
    "api.secrets": "list_secrets scan_files",
    "api.stub": "run_consumer serving",
    "api.tapes": "export_tape import_files import_traffic read_tape salvage_tape seal_tape",
    "cli.app": "run_command",
    "errors": "TapedeckError",
    "model.record_options": "ProxyOptions RecordFilter RecordOptions RotationLimits",
    "replay.selection": "CaseSelection",
    "results.report": "Report",
    "results.suites": "AlreadyCalibratedError CanaryFailedError NotReproducibleError ReplayInterrupted",
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tapedeck' has no attribute {name!r}")
    return getattr(import_module(f"tapedeck.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
