"""The report of a command that ended before it had judged anything."""

from tapedeck.errors import TapedeckError
from tapedeck.model.verdict import Tally
from tapedeck.report.build import summary_of
from tapedeck.report.value import Report


def void_report(title: str, cause: TapedeckError | KeyboardInterrupt) -> Report:
    code, trouble = (cause.exit_code, cause.message) if isinstance(cause, TapedeckError) else (130, "interrupted")
    return Report(title=title, summary=summary_of([], code, "", 0, Tally(), trouble), findings=[], cases=[])
