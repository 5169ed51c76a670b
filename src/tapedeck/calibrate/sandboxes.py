"""The live dependencies from which a calibration takes calls, and the check that the calls came."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.effects.calls.forwarding import Forwarder
from tapedeck.effects.calls.silence import describe_never_recorded, describe_uncalled
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import Target
from tapedeck.model.suite import Suite
from tapedeck.replay.calls import never_recorded
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.write_guard import check_may_write


def open_sandboxes(settings: Sequence[DependencySetting], target: Target) -> dict[str, Forwarder]:
    """A forwarder for each sandbox, by name. Any call may write, so one on another machine needs `--allow-writes`."""
    sandboxes = {each.name: Forwarder(each, target.timeout) for each in settings}
    for name, each in sandboxes.items():
        check_may_write(replace(each.target, allow_writes=target.allow_writes), f"the calls to {name} may write")
        each.check_is_up()
    return sandboxes


def check_calls_are_known(suite: Suite, settings: Sequence[DependencySetting], sandboxes: Container[str]) -> None:
    """Fail if nothing shows that the service sends a dependency's calls to tapedeck, and no sandbox is to show it."""
    if names := [name for name in never_recorded(suite, settings) if name not in sandboxes]:
        raise UsageError(*describe_never_recorded(names))


def check_sandboxes_answered(answers: Sequence[Sanitized | Unanswered], sandboxes: Mapping[str, Forwarder]) -> None:
    """Fail if a sandbox got no call, or failed one."""
    called = {call.dependency for each in answers if isinstance(each, Sanitized) for call in each.calls}
    if silent := sorted(sandboxes.keys() - called):
        raise UsageError(*describe_uncalled(silent))
    for name, sandbox in sandboxes.items():
        if sandbox.failure:
            message = f"the dependency {name} gave no answer to a call: {sandbox.failure}"
            raise IncompleteError(message, "the suite is as it was; try again")
