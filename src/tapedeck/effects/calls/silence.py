"""Say why no call came to a dependency, and what to do about it."""

from collections.abc import Iterable, Sequence

from tapedeck.effects.calls.urls import variable_of
from tapedeck.effects.observer import Advice
from tapedeck.model.exchange import Dependency
from tapedeck.model.mail import is_mail_url


def ways_to_call(names: Sequence[str], dependencies: Iterable[Dependency]) -> str:
    variables = ", ".join(map(variable_of, names))
    if _are_all_mail(names, dependencies):
        return f"{variables}, the same with _HOST and _PORT, or the port of a [[dependency]]"
    return f"{variables}, the proxy variables, or the port of a [[dependency]]"


def describe_uncalled(names: Sequence[str], dependencies: Iterable[Dependency], lacking: str = "call") -> Advice:
    message = f"no {lacking} came to {', '.join(names)}, so the service may have called the real one"
    return Advice(message, f"it must use {ways_to_call(names, dependencies)}")


def describe_never_recorded(names: Sequence[str], dependencies: Iterable[Dependency]) -> Advice:
    return Advice(
        f"the suite has no call to {', '.join(names)}, so the service may go around tapedeck to the real one",
        f"have it use {ways_to_call(names, dependencies)}, and record again; "
        f'if it makes no such call, add a [[dependency]] with name = "{names[0]}" and unused = true',
    )


def describe_distrust(names: Sequence[str], dependencies: Iterable[Dependency]) -> Advice:
    other_way = "the URL in " + ", ".join(map(variable_of, names))
    if _are_all_mail(names, dependencies):
        other_way = "set starttls = false in its [[dependency]]"
    return Advice(
        f"the service refused tapedeck's TLS certificate for {', '.join(names)}",
        f"its client has CAs of its own; give it the file in SSL_CERT_FILE, or {other_way}",
    )


def _are_all_mail(names: Sequence[str], dependencies: Iterable[Dependency]) -> bool:
    return all(is_mail_url(dependency.url) for dependency in dependencies if dependency.name in names)
