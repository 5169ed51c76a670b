"""Tell which cases write, and refuse to send those to another machine without leave."""

from urllib.parse import urlsplit

from tapedeck.content.operations import SAFE_METHODS, operation_of
from tapedeck.content.service_origins import is_loopback
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.settings import Schedule, Target
from tapedeck.model.suite import Case


def check_may_write(target: Target, what_writes: str) -> None:
    """Refuse to write to another machine, unless the user has allowed it."""
    if target.url and not target.allow_writes and not is_loopback(urlsplit(target.url).hostname or ""):
        raise UsageError(
            f"{what_writes}, and {target.url} is not on this machine",
            "pass --allow-writes if its data may be changed",
        )


def is_write(case: Case, schedule: Schedule) -> bool:
    """Whether the case may change the service's data. An unsafe method is a read only by evidence or by rule."""
    if case.skip or any(rule.covers(case.route) for rule in schedule.read):
        return False
    if case.writes or case.probe or case.request.method in SAFE_METHODS:
        return case.writes
    return operation_of(View(case.request), case.response if case.response.status else None).writes
