"""Sanitize only what the golden case does not vouch for.

A golden case has been through the sanitizer, so a body with the very same bytes holds nothing new to find. The rest of
the exchange, its residue, is sanitized by itself. If that changes nothing, and no secret known at the end of the run
stands anywhere in the answer, then the answer is clean as it came. In every other event it is sanitized in full.
"""

from itertools import chain

from msgspec.structs import asdict, replace

from tapedeck.model.exchange import Exchange, Response, Sanitized
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import Sanitizer


class UnchangedBodySanitizer:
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
        if answer.request is case.request and not rest.headers:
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
    is_same = (live.status, media_type, live.body) == (golden.status, golden.header("content-type"), golden.body)
    if holds_surrogates or live.flaw or not is_same:
        return None
    headers = tuple(pair for pair in live.headers if pair not in harmless and pair not in golden.headers)
    return Response(status=live.status, headers=headers)
