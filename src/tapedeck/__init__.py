"""Record HTTP traffic, reduce it to golden cases, and replay them on a refactored service.

The names here are the whole public API, and `docs/api.md` describes them. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapedeck.api.reports import assert_passed, merge_reports, save_report
    from tapedeck.api.suites import calibrate_suite, replay_suite
    from tapedeck.api.traffic import import_traffic, recording, reduce_traffic
    from tapedeck.cli.app import run as run_command
    from tapedeck.errors import TapedeckError
    from tapedeck.report.value import Report

__all__ = [
    "Report",
    "TapedeckError",
    "assert_passed",
    "calibrate_suite",
    "import_traffic",
    "merge_reports",
    "recording",
    "reduce_traffic",
    "replay_suite",
    "run_command",
    "save_report",
]

_HOMES = {
    "Report": "report.value",
    "TapedeckError": "errors",
    "run_command": "cli.app",
    **dict.fromkeys(("assert_passed", "merge_reports", "save_report"), "api.reports"),
    **dict.fromkeys(("calibrate_suite", "replay_suite"), "api.suites"),
    **dict.fromkeys(("import_traffic", "recording", "reduce_traffic"), "api.traffic"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tapedeck' has no attribute {name!r}")
    return getattr(import_module(f"tapedeck.{_HOMES[name]}"), "run" if name == "run_command" else name)


def __dir__() -> list[str]:
    return __all__
