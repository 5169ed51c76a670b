"""Replay's fast path for an answer whose body has the bytes of its golden. The result stays the same.

The detectors have seen that body, so the first pass leaves it out. Once all secrets are known, the second pass searches
the answer for them, and parses the response only if it may hold one in encoded form.
"""

import re
from itertools import chain

from tapedeck.content.formats import base64
from tapedeck.content.view import header_values
from tapedeck.model.exchange import Exchange, Response, Sanitized
from tapedeck.model.suite import Case
from tapedeck.redact.fast_paths.plain_values import is_harmless_header
from tapedeck.redact.sanitizer import Sanitizer, restore_sanitized

_ESCAPE_SIGNS = "%\\&\0"
_OTHER_ESCAPES = re.compile(r'""\w|\+(?!\d\d:)')
"""A doubled quote in CSV, or a space in a form. The plus sign of a time zone is neither."""
_BASE64_RUN = re.compile(r"[\w+/-]{6,}", re.ASCII)


def sanitize_if_unchanged(case: Case, answer: Exchange, sanitizer: Sanitizer) -> Sanitized | None:
    """Sanitize an answer that has its golden's body, or return None. Then pass it to `replace_known_secrets`."""
    if not _has_golden_body(case, answer.response) or sanitizer.depends_on_context(answer):
        return None
    golden = header_values(case.response.headers)
    changed = (pair for pair in header_values(answer.response.headers).items() if pair not in golden.items())
    if answer.request is case.request and all(isinstance(v, str) and is_harmless_header(k, v) for k, v in changed):
        return restore_sanitized(answer)
    return sanitizer.sanitize_except_body(answer)


def replace_known_secrets(answer: Sanitized, sanitizer: Sanitizer) -> Sanitized:
    """Sanitize an answer a second time, once all the secrets of the run have been learned."""
    if not sanitizer.vault.has_secrets:
        return answer
    return sanitizer.sanitize(answer, verbatim=() if _may_encode_values(answer.response) else ("response",))


def _has_golden_body(case: Case, live: Response) -> bool:
    """Whether the response has the status, media type and body of a golden in which no secret was replaced."""
    golden = case.response
    if live.flaw or (live.status, live.body) != (golden.status, golden.body):
        return False
    return not case.has_noise("secret", "hidden") and live.header("content-type") == golden.header("content-type")


def _may_encode_values(response: Response) -> bool:
    text = "\n".join((*chain.from_iterable(response.headers), response.body.decode("latin-1")))
    if not text.isascii() or any(sign in text for sign in _ESCAPE_SIGNS) or _OTHER_ESCAPES.search(text):
        return True
    runs = set(_BASE64_RUN.findall(text))
    segments = {segment for run in runs if "/" in run for segment in run.split("/") if len(segment) >= 6}
    return any(map(base64.decode, runs | segments))
