"""The live dependencies from which a calibration takes calls, and the check that the calls came."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tapedeck.dependencies.forwarding import Forwarder
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import Target
from tapedeck.model.suite import Case
from tapedeck.replay.calls import describe_uncalled, uncalled_dependencies
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.write_guard import check_may_write


def open_sandboxes(settings: Sequence[DependencySetting], target: Target) -> dict[str, Forwarder]:
    """A forwarder for each sandbox, by name. Any call may write, so one on another machine needs `--allow-writes`."""
    sandboxes = {each.name: Forwarder(each, target.timeout) for each in settings}
    for name, each in sandboxes.items():
        check_may_write(replace(each.target, allow_writes=target.allow_writes), f"the calls to {name} may write")
        each.check_is_up()
    return sandboxes


def check_calls_came(
    cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], sandboxes: Mapping[str, Forwarder]
) -> None:
    """Fail if a dependency got none of the calls that it should, or if a sandbox failed one."""
    called = {call.dependency for each in answers if isinstance(each, Sanitized) for call in each.calls}
    if silent := sorted({*uncalled_dependencies(cases, answers), *(sandboxes.keys() - called)}):
        raise UsageError(*describe_uncalled(silent))
    for name in (name for name, each in sandboxes.items() if each.failure):
        raise IncompleteError(f"the dependency {name} gave no answer to a call", "the suite is as it was; try again")
