"""The claims of a JWT that the service makes. The token varies, but a claim that held still in calibration must not."""

import re
from collections.abc import Sequence
from typing import Any

from tapedeck.content import jwt
from tapedeck.content.times import read_time
from tapedeck.content.view import flatten

_ORIGIN = re.compile(r"https?://[^/']*")


def steady_claims(tokens: Sequence[str]) -> str:
    """The names of the claims that all these tokens agree on, as a noise's shape."""
    golden, *others = (jwt.claims(token) or {} for token in tokens)
    names = (name for name, value in golden.items() if all(other.get(name) == value for other in others))
    return " ".join(name for name in names if name != jwt.SURROGATE_CLAIM and not _may_move(name, golden[name]))


def changed_claim(steady: str, golden: str, live: str, *, keyed: bool) -> str:
    """Without the key, a claim that holds a surrogate cannot be compared."""
    ours, theirs = jwt.claims(golden) or {}, jwt.claims(live) or {}
    comparable = (n for n in steady.split() if keyed or n in jwt.DESCRIPTIVE_CLAIMS or not _strings(ours.get(n)))
    return next((name for name in comparable if _content(ours.get(name)) != _content(theirs.get(name))), "")


def _may_move(name: str, value: Any) -> bool:
    """A time may be rounded, and a URL's surrogate hides whether it is the service's own."""
    return any(
        read_time(str(leaf)) or ("//" in str(leaf) and name not in jwt.DESCRIPTIVE_CLAIMS) for _, leaf in flatten(value)
    )


def _strings(value: Any) -> bool:
    return any(isinstance(leaf, str) for _, leaf in flatten(value))


def _content(value: Any) -> list[tuple[str, str]]:
    """Lists are sets here. Of a URL only the path counts, since its origin is where the service runs."""
    return sorted(
        (str([step for step in path if isinstance(step, str)]), _ORIGIN.sub("", repr(leaf)))
        for path, leaf in flatten(value)
    )
