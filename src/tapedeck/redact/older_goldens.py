"""Keep a golden comparable in which an older release replaced a value that is no longer taken for a secret."""

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.value_tree import Value, cast_like
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized, SecretKind, Surrogate
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.surrogates import make_surrogate

_KINDS: tuple[SecretKind, ...] = ("credential", "personal")


def repeat_golden_surrogates(key: bytes, case: Case | Effect, raw: Response, clean: Sanitized) -> Sanitized:
    """Put each surrogate of the golden into the sanitized answer, where the answer had the value that it stands for."""
    is_as_golden = clean.response.body == case.response.body and clean.response.headers == case.response.headers
    if clean.response.flaw or is_as_golden:
        return clean
    golden, live, view = View(case.response), View(raw), View(clean.response)
    edits: dict[ValuePath, Value] = {}
    marks = []
    for address, noise in ((address, each) for address, listed in case.noise.items() for each in listed):
        if noise.kind not in ("secret", "hidden"):
            continue
        path = parse_address(address)
        stored, value = str(golden.get(path)), edits.get(path, view.get(path))
        surrogate, text = noise.text or stored, str(value)
        start = len(surrogate.join(stored.split(surrogate)[: noise.nth + 1])) if surrogate else 0
        end = start + len(surrogate)
        if text[start:end] == surrogate or not isinstance(value, str | int):
            continue
        real = str(live.get(path))[start:end]
        if kind := next((kind for kind in _KINDS if real and make_surrogate(key, real, kind) == surrogate), None):
            edits[path] = cast_like(text[:start] + surrogate + text[end:], value)
            marks.append(Surrogate(surrogate, kind, "response", address))
    return replace(clean, response=view.splice(edits), surrogates=(*clean.surrogates, *marks)) if edits else clean
