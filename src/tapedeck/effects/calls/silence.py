"""Say why no call came to a dependency, and what to do about it."""

from collections.abc import Sequence

from tapedeck.effects.calls.urls import variable_of
from tapedeck.effects.observer import Advice


def ways_to_call(names: Sequence[str]) -> str:
    variables = ", ".join(map(variable_of, names))
    return f"{variables}, the proxy variables, or the port of a [[dependency]]"


def describe_uncalled(names: Sequence[str]) -> Advice:
    message = f"no call came to {', '.join(names)}, so the service may have called the real one"
    return Advice(message, f"it must use {ways_to_call(names)}")


def describe_never_recorded(names: Sequence[str]) -> Advice:
    return Advice(
        f"the suite has no call to {', '.join(names)}, so the service may go around tapedeck to the real one",
        f"have it use {ways_to_call(names)}, and record again; "
        f'if it makes no such call, add a [[dependency]] with name = "{names[0]}" and unused = true',
    )


def describe_distrust(names: Sequence[str]) -> Advice:
    variables = ", ".join(map(variable_of, names))
    return Advice(
        f"the service refused tapedeck's TLS certificate for {', '.join(names)}",
        f"its client has CAs of its own; give it the file in SSL_CERT_FILE, or the URL in {variables}",
    )
