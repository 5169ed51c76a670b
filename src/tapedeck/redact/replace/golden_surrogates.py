"""Keep a golden comparable in which a value was replaced that this run does not take for a secret.

The recording may have known it from an exchange that the suite lacks, or have been made with other detectors.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.value_tree import Value, cast_like
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized, SecretKind, Surrogate
from tapedeck.model.suite import Case, Effect, Noise
from tapedeck.redact.known.location_surrogates import make_ip_surrogate, make_postcode_surrogate
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.replace.stored_values import REPLACED_NOISE
from tapedeck.redact.text.ip_addresses import is_public_address
from tapedeck.redact.text.person_names import LONGEST_NAME

_SHORTEST_JOINED_NAME = 4
"""With fewer letters, a text could match the surrogates of its parts by chance."""


def repeat_golden_surrogates(key: bytes, case: Case | Effect, raw: Response, clean: Sanitized) -> Sanitized:
    """Put each surrogate of the golden into the sanitized answer, where the answer had the value that it stands for."""
    is_as_golden = clean.response.body == case.response.body and clean.response.headers == case.response.headers
    if clean.response.flaw or is_as_golden:
        return clean
    golden_view = View(case.response)
    raw_view = View(raw)
    clean_view = View(clean.response)
    edits: dict[ValuePath, Value] = {}
    marks = []
    for address, noise in _replaced_values(case):
        path = parse_address(address)
        stored = str(golden_view.get(path))
        value = edits.get(path, clean_view.get(path))
        text = str(value)
        surrogate = noise.text or stored
        start = _start_of_nth(surrogate, stored, noise.nth)
        end = start + len(surrogate)
        if text[start:end] == surrogate or not isinstance(value, str | int):
            continue
        real = str(raw_view.get(path))[start:end]
        if kind := _kind_of_surrogate(key, real, surrogate):
            edits[path] = cast_like(text[:start] + surrogate + text[end:], value)
            marks.append(Surrogate(surrogate, kind, "response", address))
    if not edits:
        return clean
    return replace(clean, response=clean_view.splice(edits), surrogates=(*clean.surrogates, *marks))


def _replaced_values(case: Case | Effect) -> Iterator[tuple[str, Noise]]:
    """The address and the noise of each surrogate in a golden."""
    for address, listed in case.noise.items():
        for noise in listed:
            if noise.kind in REPLACED_NOISE:
                yield address, noise


def _start_of_nth(part: str, text: str, nth: int) -> int:
    """Where a part stands in a text after `nth` earlier occurrences, or the end of the text if it has too few."""
    if not part:
        return 0
    pieces_before = text.split(part)[: nth + 1]
    return len(part.join(pieces_before))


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
    old = re.sub(r"[\W_]", "", real)
    new = re.sub(r"[\W_]", "", surrogate)
    if len(old) != len(new) or len(old) < _SHORTEST_JOINED_NAME or not old.isalpha():
        return False
    for cut in range(1, len(old)):
        if _may_become(key, old[:cut], new[:cut]) and _may_become(key, old[cut:], new[cut:]):
            return True
    return False


def _may_become(key: bytes, word: str, made: str) -> bool:
    """Whether a word of a name has this surrogate. An initial may have any, since its word is not known."""
    return len(word) == 1 or make_surrogate(key, word, "personal") == made
