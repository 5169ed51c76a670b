"""Tell which cases write, and refuse to send them where that is not safe."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from tapedeck.content.rpc_operations import SAFE_METHODS, operation_of
from tapedeck.content.service_origins import is_loopback
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.settings import ReplaySettings, Schedule, Target
from tapedeck.model.suite import Case


def check_may_write(target: Target, what_writes: str) -> None:
    """Refuse to write to another machine, unless the user has allowed it."""
    if target.url and not target.allow_writes and not is_loopback(urlsplit(target.url).hostname or ""):
        hint = "pass --allow-writes if its data may be changed"
        raise UsageError(f"{what_writes}, and {target.url} is not on this machine", hint)


def require_fresh_state(cases: Iterable[Case], settings: ReplaySettings, message: str) -> None:
    """Refuse, with this message, to send writes several times to a service that keeps its state."""
    if not settings.service.starts_fresh and any(is_write(case, settings.schedule) for case in cases):
        hint = "pass --start COMMAND to start the service for each run, or --reset COMMAND if it keeps running"
        raise UsageError(message, hint)


def is_write(case: Case, schedule: Schedule) -> bool:
    """Whether the case may change the service's data. An unsafe method is a read only by evidence or by rule."""
    if case.skip or any(rule.covers(case.route) for rule in schedule.read):
        return False
    if case.writes or case.request.method in SAFE_METHODS:
        return case.writes
    return operation_of(View(case.request), case.response if case.response.status else None).writes
