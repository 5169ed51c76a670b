import re

import pytest

from tapedeck.redact.sanitizer import Sanitizer
from tests import kit
from tests.kit import exchange, request, response
from tests.redact import labelled_traffic, people_traffic, sample_traffic
from tests.redact.sample_traffic import build_exchange

SECRET = sample_traffic.SECRET | labelled_traffic.SECRET | people_traffic.SECRET
PLAIN = sample_traffic.PLAIN | labelled_traffic.PLAIN | people_traffic.PLAIN


def as_text(line, headers, body):
    return "\n".join((line, *dict(headers).values(), body))


def sanitized_text(row):
    clean = Sanitizer(b"key").sanitize(build_exchange(row))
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


@pytest.mark.parametrize("token", ["Gt4-hook-bearer-3348", "Eq7-my-own-word-99", "deploy-hook-2031"])
def test_a_value_that_is_a_whole_authorization_header_loses_all_of_its_token(token):
    clean = Sanitizer(b"key").sanitize(exchange(request("POST /hooks", {"sends": f"Bearer {token}"})))
    assert [len(mark.text) for mark in clean.surrogates] == [len(token)]
    assert token[3:].encode() not in clean.request.body


def test_an_international_phone_number_shows_by_its_shape():
    text = "TEL;TYPE=CELL:+1 415 555 0134, or +442079460958. At 09:30+01:00 it was +12.50, q=a+1798197311"
    clean = Sanitizer(b"key").sanitize(exchange("GET /", text)).response.body.decode()
    assert re.fullmatch(
        r"TEL;TYPE=CELL:\+1 4\d\d \d{3} \d{4}, or \+44\d{10}" + re.escape(text[text.index(". At") :]), clean
    )
    assert "555 0134" not in clean and "2079460958" not in clean


def test_compressed_data_is_not_taken_for_addresses():
    noise = b"\0\xf5@\xda.p.OE\0a@b.co\0pw=\xb9\xabd\xa6px\0"
    assert Sanitizer(b"key").sanitize(exchange("GET /", noise)).response.body == noise
    assert b"kim.p" not in Sanitizer(b"key").sanitize(exchange("GET /", noise + b"kim.p@corp.io\0")).response.body


def test_bare_text_under_an_html_label_is_kept():
    page = response("Forbidden", 403, {"Content-Type": "text/html"})
    assert Sanitizer(b"key").sanitize(exchange("GET /", page)).response == page


def test_a_token_in_angle_brackets_gets_the_surrogate_of_the_bare_one():
    token, sanitizer = "opaquelocktoken:0x9f21c4aa77e0b3d5", Sanitizer(b"key")
    given = sanitizer.sanitize(exchange("LOCK /a", response(headers={"Lock-Token": token}))).response
    used = sanitizer.sanitize(exchange(request("UNLOCK /a", headers={"Lock-Token": f"<{token}>"}))).request
    assert used.header("lock-token") == f"<{given.header('lock-token')}>" != f"<{token}>"


PASSWORD_PART = '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nhunter2xyz'


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("multipart/form-data; boundary=b", PASSWORD_PART),
        ("multipart/form-data; boundary=b", PASSWORD_PART + "\r\n--b\r\n"),
        ("multipart/form-data; boundary=b", PASSWORD_PART + "\r\n--b\r\nContent-Dispo"),
        ("text/csv", '"Last, first";password\nA;hunter2xyz\n'),
        ("application/json", '{"query": "mutation { login(password: \\"hunter2xyz\\") { ok } } # sign in"}'),
    ],
)
def test_a_password_is_found_in_a_body_with_an_unusual_start_or_end(media_type, body):
    sent = kit.request("POST /in", body, {"Content-Type": media_type})
    clean = Sanitizer(b"key").sanitize(kit.exchange(sent)).request
    assert b"hunter2xyz" not in clean.body and len(clean.body) == len(body)


@pytest.mark.parametrize(
    ("command", "is_secret"),
    [
        ("curl -u admin:hunter2xyz localhost/reset", True),
        ("curl -X POST localhost/reset --user 'admin:hunter2xyz'", True),
        ('curl -u "admin:$hunter2xyz" localhost/reset', False),
        ("curl localhost/up && docker run -u app:hunter2xyz shop", False),
    ],
)
def test_the_password_of_a_curl_command_is_a_secret(command, is_secret):
    assert ("hunter2xyz" not in Sanitizer(b"key").scrub_text(command)) == is_secret
