"""Let a credential that the service sends have any value, since CI has others than the recording had."""

from tapedeck.content.address import format_address, outermost_path, parse_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Surrogate
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.parts.holes import Hole, to_noise
from tapedeck.verdict.values.parts.shapes import ANY_CREDENTIAL

type NoiseByAddress = dict[str, tuple[Noise, ...]]


def with_any_credentials(
    noise: NoiseByAddress, request: Request, surrogates: list[Surrogate], *, even_varying: bool = False
) -> NoiseByAddress:
    """The noise of a request, extended so that each steady credential in it may have any value.

    The credential must still be there, and keep its scheme. With `even_varying`, this holds for varying ones too.
    """
    view = View(request)
    free = noise
    for mark in surrogates:
        if mark.kind == "credential" and mark.address and (even_varying or not _varies(mark, noise)):
            free = _with_any_value(free, view, mark)
    return free


def _varies(mark: Surrogate, noise: NoiseByAddress) -> bool:
    for each in noise.get(mark.address, ()):
        if each.kind == "secret" and (not each.text or mark.text in each.text):
            return True
    return False


def _with_any_value(noise: NoiseByAddress, view: View[Request], mark: Surrogate) -> NoiseByAddress:
    path = parse_address(mark.address)
    is_header = path[0] == "header"
    if is_header:
        path = outermost_path(path)
    text = str(view.get(path))
    address = format_address(path)
    free = {at: listed for at, listed in noise.items() if not at.startswith(f"{address}(")}
    if is_header or text == mark.text:
        after_scheme = text.find(" ") + 1 if path == ("header", "authorization") else 0
        free[address] = (to_noise(text, Hole(after_scheme, len(text), Noise("text", shape=ANY_CREDENTIAL))),)
    elif mark.text in text:
        others = [each for each in free.get(address, ()) if each.text not in ("", mark.text)]
        free[address] = (*others, Noise("text", mark.text, shape=ANY_CREDENTIAL))
    return free
