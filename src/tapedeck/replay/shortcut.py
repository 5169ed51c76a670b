"""Sanitize only what the golden case does not vouch for.

A golden case has been through the sanitizer, so what an answer shares with it holds nothing new to find. The rest, its
residue, is sanitized by itself. If that changes nothing, and no secret known at the end of the run stands anywhere in
the answer, then the answer is clean as it came. In every other event it is sanitized in full.
"""

from itertools import chain

import msgspec
from msgspec.structs import asdict, replace

from tapedeck.content.formats.json import JSON
from tapedeck.content.tree import Value
from tapedeck.content.view import NAME_KEYS, View
from tapedeck.model.exchange import Exchange, Response, Sanitized
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import Sanitizer

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_CONTAINERS = (dict, list)


class Shortcut:
    def __init__(self, sanitizer: Sanitizer) -> None:
        self._sanitizer = sanitizer
        self._harmless: dict[tuple[str, int], set[tuple[str, str]]] = {}
        """By route and status, the headers that have come through unchanged."""
        self.residues: dict[str, Sanitized | None] = {}
        """By case id, for each answer that took the shortcut. None if the case vouched for all of it."""

    def sanitize(self, case: Case, answer: Exchange) -> Sanitized | None:
        """The first pass, or None if the answer needs it in full. What it gives may not be shown until `is_clean`."""
        harmless = self._harmless.setdefault((case.route, answer.response.status), set())
        rest = _residue(case, answer.response, harmless)
        if rest is None:
            return None
        if answer.request is case.request and not rest.headers and not rest.body:
            self.residues[case.id] = None
            return Sanitized(**asdict(answer))
        residue = self._sanitizer.sanitize(replace(answer, response=rest))
        if residue.response != rest:
            return None
        harmless.update(rest.headers)
        self.residues[case.id] = residue
        return replace(residue, response=answer.response)

    def is_clean(self, case: Case, answer: Sanitized, stale: bool) -> bool:
        """Once all is learned. `stale` says that a secret has come to light since this answer's first pass."""
        residue = self.residues[case.id]
        if stale and residue and self._sanitizer.sanitize(residue) != residue:
            return False
        request, response = answer.request, answer.response
        bodies = (request.body + b"\n" + response.body).decode(errors="replace")
        return not self._sanitizer.vault.hits(
            "\n".join(chain((request.target, bodies), *request.headers, *response.headers))
        )


def _residue(case: Case, live: Response, harmless: set[tuple[str, str]]) -> Response | None:
    golden, media_type = case.response, live.header("content-type")
    holds_surrogates = any(each.kind in ("secret", "hidden") for noise in case.noise.values() for each in noise)
    if holds_surrogates or live.flaw or (live.status, media_type) != (golden.status, golden.header("content-type")):
        return None
    body = b"" if live.body == golden.body else _changed_json(golden, live)
    if body is None:
        return None
    headers = tuple(pair for pair in live.headers if pair not in harmless and pair not in golden.headers)
    return Response(status=live.status, headers=headers, body=body)


def _changed_json(golden: Response, live: Response) -> bytes | None:
    ours, theirs = View(golden).body, View(live).body
    if not (ours and theirs and ours.format is theirs.format is JSON and isinstance(theirs.reading.tree, _CONTAINERS)):
        return None
    try:
        return _ENCODER.encode(_pruned(ours.reading.tree, theirs.reading.tree))
    except ValueError:  # text that is not Unicode
        return None


def _pruned(golden: Value, live: Value) -> Value:
    """The live tree, emptied of what is as it was. A value keeps its address, and the plain values beside it."""
    if type(live) not in _CONTAINERS or type(golden) is not type(live):
        return live
    if golden == live:
        return type(live)()
    if isinstance(live, dict):
        same_fields = golden.keys() == live.keys()
        return (
            {key: _pruned(golden[key], child) for key, child in live.items()}
            if same_fields and not _renamed(golden, live)
            else live
        )
    return list(map(_pruned, golden, live)) if len(golden) == len(live) else live


def _renamed(golden: dict[str, Value], live: dict[str, Value]) -> bool:
    """In a pair of `name` and `value`, another name gives the same value another meaning."""
    return any(golden.get(key) != live.get(key) for key in NAME_KEYS)
