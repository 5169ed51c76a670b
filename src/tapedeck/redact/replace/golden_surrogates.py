"""Keep a golden comparable in which a value was replaced that this run does not take for a secret.

The recording may have known it from an exchange that the suite lacks, or have been made with other detectors.
"""

import re

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.value_tree import Value, cast_like
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized, SecretKind, Surrogate
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.known.location_surrogates import make_ip_surrogate, make_postcode_surrogate
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.text.ip_addresses import is_public_address
from tapedeck.redact.text.person_names import LONGEST_NAME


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
        if kind := _kind_of_surrogate(key, real, surrogate):
            edits[path] = cast_like(text[:start] + surrogate + text[end:], value)
            marks.append(Surrogate(surrogate, kind, "response", address))
    return replace(clean, response=view.splice(edits), surrogates=(*clean.surrogates, *marks)) if edits else clean


def _kind_of_surrogate(key: bytes, real: str, surrogate: str) -> SecretKind | None:
    """The kind of secret as which a value gets this surrogate, if there is one."""
    if len(real) != len(surrogate) or not real:
        return None
    if make_surrogate(key, real, "credential") == surrogate:
        return "credential"
    make_location_surrogate = make_ip_surrogate if is_public_address(real) else make_postcode_surrogate
    if surrogate in (make_surrogate(key, real, "personal"), make_location_surrogate(key, real)):
        return "personal"
    return "personal" if _is_joined_from_surrogates(key, real, surrogate) else None


def _is_joined_from_surrogates(key: bytes, real: str, surrogate: str) -> bool:
    """Whether a name that is run together or has an initial, such as `abrandt`, is made from its words' surrogates."""
    if len(real) > LONGEST_NAME or re.sub(r"\w", "", real) != re.sub(r"\w", "", surrogate):
        return False
    old, new = (re.sub(r"[\W_]", "", text) for text in (real, surrogate))
    for cut in range(1, len(old)) if len(old) == len(new) > 3 else ():
        parts = [(old[:cut], new[:cut]), (old[cut:], new[cut:])]
        if all(len(word) == 1 or make_surrogate(key, word, "personal") == made for word, made in parts):
            return True
    return False
