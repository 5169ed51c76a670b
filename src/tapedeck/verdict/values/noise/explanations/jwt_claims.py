"""The claims of a JWT that the service makes. The token varies, but each claim is steady or names a minted value."""

import re
from typing import Any

from tapedeck.content import jwt
from tapedeck.content.times import read_time
from tapedeck.content.view import flatten
from tapedeck.model.suite import Noise
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.verdict.values.noise.explanations.evidence import Evidence, HideClaim, LiveValue, is_random
from tapedeck.verdict.values.noise.sample_table import SampleRow
from tapedeck.verdict.values.parts.golden_to_live import EQUAL, ValueClasses

_ORIGIN = re.compile(r"https?://[^/']*")


def fit(row: SampleRow, evidence: Evidence) -> Noise:
    """The noise of a JWT: `shape` names its steady claims, and `claims` gives the golden id that another follows."""
    golden, *others = (jwt.claims(token) or {} for token in row.samples)
    names = [name for name in golden if name != jwt.SURROGATE_CLAIM]
    steady = [name for name in names if all(other.get(name) == golden[name] for other in others)]
    ids = {name: _id_of(_samples(row, name), evidence) for name in names if name not in steady}
    return Noise(
        "secret",
        shape=" ".join(name for name in steady if not _may_move(name, golden[name])),
        claims=tuple((name, text) for name, text in ids.items() if text),
    )


def has_nonce(row: SampleRow, evidence: Evidence) -> bool:
    """Whether each such token is new. Without a `jti`, two tokens for one holder in one second are the same."""
    return evidence.is_consistent(row) and is_random(_samples(row, "jti"))


def changed_claim(noise: Noise, token: LiveValue, classes: ValueClasses, hide: HideClaim | None, *, keyed: bool) -> str:
    """The name of a claim that changed, or "". Unless `keyed`, steady claims that hold surrogates are skipped."""
    golden, live = jwt.claims(token.golden) or {}, jwt.claims(token.live) or {}
    for name in noise.shape.split():
        is_comparable = keyed or name in jwt.DESCRIPTIVE_CLAIMS or not _has_strings(golden.get(name))
        ours, theirs = golden.get(name), live.get(name)
        if is_comparable and _content(ours) != _content(theirs) and not classes.are_paired(str(ours), str(theirs)):
            return name
    for name, golden_id in noise.claims:
        ours, theirs = str(golden.get(name)), str(live.get(name))
        if ours == golden_id:
            conflict = bool(classes.pair_or_conflict(golden_id, theirs))
        else:
            live_id = classes.live_form(golden_id)
            conflict = bool(
                classes.pair_or_conflict(ours, theirs, EQUAL) or (hide and live_id and hide(live_id) != theirs)
            )
        if conflict:
            return name
    return ""


def claim_hider(key: bytes) -> HideClaim:
    """The function by which the sanitizer hides a claim under this key."""
    return lambda text: make_surrogate(key, text, "personal")


def _samples(row: SampleRow, name: str) -> tuple[str, ...]:
    return tuple(str((jwt.claims(token) or {}).get(name, "")) for token in row.samples)


def _id_of(samples: tuple[str, ...], evidence: Evidence) -> str:
    """The golden text of the class that a claim follows, as it is or as a surrogate."""
    if not is_random(samples) or read_time(samples[0]):
        return ""
    if samples in evidence.classes:
        return samples[0]
    return evidence.by_surrogates.get(samples, "")


def _may_move(name: str, value: Any) -> bool:
    """Whether a steady claim may still change: it has a rounded time, or a URL that may be the service's own."""
    leaves = (str(leaf) for _, leaf in flatten(value))
    return any(read_time(leaf) or ("//" in leaf and name not in jwt.DESCRIPTIVE_CLAIMS) for leaf in leaves)


def _has_strings(value: Any) -> bool:
    return any(isinstance(leaf, str) for _, leaf in flatten(value))


def _content(value: Any) -> list[tuple[str, str]]:
    """A claim in comparable form: without the order of its lists, or its URLs' origins, which depend on the host."""
    return sorted(
        (str([step for step in path if isinstance(step, str)]), _ORIGIN.sub("", repr(leaf)))
        for path, leaf in flatten(value)
    )
