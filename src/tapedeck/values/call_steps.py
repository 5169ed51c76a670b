"""Put a call into the form of a case, so that its request gets the noise and the checks that a response gets."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tapedeck.content.address import format_address, outermost_path, parse_address
from tapedeck.content.call_messages import as_request, compared_part
from tapedeck.content.view import View
from tapedeck.model.exchange import CallRequest, Request, Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call, CallStep, Case, Noise
from tapedeck.values.holes import Hole, to_noise
from tapedeck.values.shapes import ANY_CREDENTIAL

_NO_REQUEST = Request(method="POST", target="/")


def call_addresses(dependencies: Iterable[str]) -> Iterator[str]:
    """The address of each call of a case, from its dependency's name. Each dependency's calls count from 0."""
    counts: Counter[str] = Counter()
    for name in dependencies:
        yield format_address(("call", name, counts[name]))
        counts[name] += 1


def call_to_step(case: Case, call: Call, address: str, headers: HeaderChoice) -> CallStep:
    """A call in the form of a case, with the call's request in the place of the response."""
    return CallStep(
        id=f"{case.id} {address}",
        seq=case.seq,
        route=f"{call.dependency} {call.route}",
        request=_NO_REQUEST,
        response=compared_part(call.request, headers),
        started=call.started,
        skew=case.skew,
        split=case.split,
        writes=True,  # whatever the call does, the service made up what it sends
        calibrated=case.calibrated,
        noise=call.noise,
        noise_model=2,
        case_route=case.route,
        address=address,
    )


def call_steps_of(case: Case, headers: HeaderChoice) -> list[CallStep]:
    """A step for each of the case's calls, the shared ones too."""
    addresses = call_addresses(call.dependency for call in case.calls)
    return [call_to_step(case, call, address, headers) for call, address in zip(case.calls, addresses, strict=True)]


def noise_with_calls(case: Case) -> dict[str, tuple[Noise, ...]]:
    """The noise of the response and of the case's own calls, by the addresses that differences have."""
    calls = zip(call_addresses(call.dependency for call in case.own_calls), case.own_calls, strict=True)
    return case.noise | {f"{name}.{at}": noise for name, call in calls for at, noise in call.noise.items()}


def call_from_step(step: Case, call: Call) -> Call:
    """The call with the request and the noise that its step has now."""
    assert isinstance(step.response, CallRequest)
    return replace(call, request=as_request(call.request.method, step.response), noise=step.noise)


def call_to_answer(live: Sanitized, headers: HeaderChoice) -> Sanitized:
    """A live call as the answer to a step."""
    marks = tuple(replace(mark, side="response") for mark in live.surrogates if mark.side == "request")
    response = compared_part(live.request, headers)
    return replace(live, request=_NO_REQUEST, response=response, ended=live.started, surrogates=marks)


def with_any_credentials(
    noise: dict[str, tuple[Noise, ...]], answer: Sanitized, *, even_varying: bool = False
) -> dict[str, tuple[Noise, ...]]:
    """The noise, extended so that a steady credential in a call may have any value, since CI has another.

    The credential must still be there, and keep its scheme. With `even_varying`, this holds for varying ones too.
    """
    view, free = View(answer.response), dict(noise)
    for mark in (mark for mark in answer.surrogates if mark.kind == "credential" and mark.address):
        path = parse_address(mark.address)
        varying = (each for each in noise.get(mark.address, ()) if each.kind == "secret")
        if not even_varying and any(mark.text in (each.text or mark.text) for each in varying):
            continue
        path = outermost_path(path) if path[0] == "header" else path
        text, address = str(view.get(path)), format_address(path)
        start = text.find(" ") + 1 if path == ("header", "authorization") else 0
        free = {at: each for at, each in free.items() if not at.startswith(f"{address}(")}
        if path[0] == "header" or text == mark.text:
            free[address] = (to_noise(text, Hole(start, len(text), Noise("text", shape=ANY_CREDENTIAL))),)
        elif mark.text in text:
            others = (each for each in free.get(address, ()) if each.text not in ("", mark.text))
            free[address] = (*others, Noise("text", mark.text, shape=ANY_CREDENTIAL))
    return free
