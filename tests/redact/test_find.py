import re

import pytest

from tapedeck.redact.sanitizer import Sanitizer
from tests.redact.traffic import PLAIN, SECRET, built


def as_text(line, headers, body):
    return "\n".join((line, *dict(headers).values(), body))


def sanitized_text(row):
    clean = Sanitizer(b"key").sanitize(built(row))
    message = clean.response if row[3] else clean.request
    return as_text(f"{clean.request.method} {clean.request.target}", message.headers, message.body.decode())


@pytest.mark.parametrize("row", SECRET.values(), ids=SECRET)
def test_the_secret_goes_and_the_rest_stays(row):
    pieces, text = re.split("[«»]", as_text(*row[:3])), sanitized_text(row)
    match = re.fullmatch("(.+?)".join(map(re.escape, pieces[::2])), text)
    assert match, text
    assert all(old != new for old, new in zip(pieces[1::2], match.groups(), strict=True)), text


@pytest.mark.parametrize("row", PLAIN.values(), ids=PLAIN)
def test_what_is_no_secret_stays(row):
    assert sanitized_text(row) == as_text(*row[:3])
