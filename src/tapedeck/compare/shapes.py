"""The format that a varying value keeps: what its samples show, and whether another value has it."""

import re
from collections.abc import Sequence

from tapedeck.compare.timers import AGO, DURATION
from tapedeck.content import jwt
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.suite import Noise

NUMBER = re.compile(r"[-+]?\d{1,400}(?:\.\d{1,400})?(?:[eE][-+]?\d{1,3})?")
GROUPED = re.compile(r"(?<![\w,.])-?\d{1,3}(?:,\d{3}){1,8}(?:\.\d{1,20})?(?![\w,])")
MEASURES = (re.compile(f"{NUMBER.pattern}|{GROUPED.pattern}"), DURATION, AGO)

_SHAPES = {
    "uuid": UUID,
    "digits": re.compile(r"-?\d+"),
    "hex": re.compile(r"[0-9a-f]+"),
    "HEX": re.compile(r"[0-9A-F]+"),
    "opaque": re.compile(r"\S+"),
}


def shape_of(samples: Sequence[str]) -> str:
    """The narrowest shape of all the samples. A few characters are hexadecimal by chance too often to count."""
    enough = sum(map(len, samples)) >= 16
    fitting = (name for name, pattern in _SHAPES.items() if all(map(pattern.fullmatch, samples)))
    return next((name for name in fitting if enough or name.lower() != "hex"), "")


def fits(noise: Noise, golden: str, live: str) -> bool:
    """Whether the live text has the format of the golden one."""
    match noise.kind:
        case "id" | "token":
            shaped = _SHAPES[noise.shape or "opaque"].fullmatch(live) is not None
            return shaped and _as_long(noise.shape, golden, live) and _dressed_alike(noise.shape, golden, live)
        case "number" if noise.shape == "digits":
            return _SHAPES["digits"].fullmatch(live) is not None
        case "number":
            return any(pattern.fullmatch(golden) and pattern.fullmatch(live) for pattern in MEASURES)
        case "time" | "any-time":
            ours, theirs = read_time(golden), read_time(live)
            return bool(ours and theirs and ours.style == theirs.style)
        case "secret":
            return _as_long("secret", golden, live) and _outline(golden) == _outline(live)
        case "hidden":
            return bool(live) and _outline(golden) == _outline(live)
        case "unordered":
            return items(golden) == items(live)
    return bool(live) or noise.shape == "any"


def outline_of(value: Value) -> object:
    """A value's type, or an object's fields with theirs."""
    return {key: type_name(child) for key, child in value.items()} if isinstance(value, dict) else type_name(value)


def items(text: str) -> list[str]:
    """The words of a list in a string, without their order."""
    return sorted(re.split(r"[,;\s]+", text.strip()))


def _as_long(shape: str, golden: str, live: str) -> bool:
    if shape.lower() == "hex":  # leading zeros may be left out
        return abs(len(golden) - len(live)) <= 2
    if len(live) < 10 and len(golden) >= 16 and shape != "digits":  # `undefined`, `deleted`
        return False
    factor = 3 if shape == "secret" else 2
    return shape == "digits" or (len(golden) <= factor * len(live) and len(live) <= factor * len(golden) + 2)


def _dressed_alike(shape: str, golden: str, live: str) -> bool:
    """A UUID keeps its letter case, and a validator its quotes and its weakness."""
    if shape == "uuid":
        return not ((golden.islower() and live.isupper()) or (golden.isupper() and live.islower()))
    return len({(text.startswith('W/"'), text.endswith('"')) for text in (golden, live)}) == 1


def _outline(secret: str) -> object:
    """What a surrogate keeps of its value. For a JWT that is its algorithm, claims' types, purpose and life."""
    claims = jwt.claims(secret)
    if claims is None:
        return re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", secret) is not None
    purpose = {name: sorted(map(str, value)) if isinstance(value, list) else value
               for name, value in claims.items() if name in jwt.DESCRIPTIVE_CLAIMS - {"iss", "aud"}}  # fmt: skip
    times = [claims.get("exp"), claims.get("iat")]
    life = [round((exp - iat) / 10) for exp, iat in [times] if isinstance(exp, int) and isinstance(iat, int)]
    return jwt.algorithm(secret), {name: type(value) for name, value in claims.items()}, purpose, life
