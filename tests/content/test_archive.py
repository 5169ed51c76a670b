import gzip
import random
import zipfile
from io import BytesIO

import pytest

from tapedeck.content.address import parse_address
from tapedeck.content.compression import decompress_message
from tapedeck.content.formats import archive
from tapedeck.content.view import View
from tapedeck.redact.sanitizer import Sanitizer
from tests import kit
from tests.content.sample_messages import body, zip_of

EMAIL, PASSWORD = "kim.larsen@fjordmail.no", "Tr0ub4dor-and-3-horses"
SHEET = f"<sst><si><t>{EMAIL}</t></si><si><t>tea</t></si></sst>"


def unpacked(data):
    """Every name and member of an archive, and of those inside it."""
    if data.startswith(b"\x1f\x8b"):
        return unpacked(gzip.decompress(data))
    if not data.startswith(b"PK"):
        return data.replace(b"\0", b"")
    with zipfile.ZipFile(BytesIO(data)) as file:
        return b"\n".join(name.encode() + b"\n" + unpacked(file.read(name)) for name in file.namelist())


def sanitized_body(message):
    clean = Sanitizer(b"k" * 32).sanitize(kit.exchange("GET /export", message)).response
    assert clean.flaw is None
    return clean.body


def test_members_are_documents_with_addresses():
    view = View(body(zip_of({"a.csv": "sku;n\ntea;2\n", "b.bin": b"\0\xff"}), "text/csv"))
    path = parse_address('body(zip)["a.csv"].data(csv).rows[0].sku')
    assert view.get(path) == "tea"
    assert view.splice({path: "mug"}).body == zip_of({"a.csv": "sku;n\nmug;2\n", "b.bin": b"\0\xff"})


@pytest.mark.parametrize(
    "data",
    [
        zip_of({"xl/sharedStrings.xml": SHEET}),
        zip_of({"xl/sharedStrings.xml": SHEET}, zipfile.ZIP_STORED),
        zip_of({"users.csv": f"drink,password\ntea,{PASSWORD}\n"}),
        zip_of({"a.txt": f"tea for {EMAIL}".encode("utf-16")}),
        zip_of({f"{EMAIL}/": "", f"{EMAIL}/a.json": f'{{"password": "{PASSWORD}", "drink": "tea"}}'}),
        zip_of({"a.txt": "tea ghp_" + "a1B2c3" * 6, "b.txt": EMAIL}, zipfile.ZIP_STORED),
        zip_of({"book.xlsx": zip_of({"s.xml": SHEET})}),
        gzip.compress(SHEET.encode()),
    ],
    ids=["deflated", "stored", "csv", "utf-16", "name", "token", "nested", "gzip"],
)
def test_secrets_in_members_are_replaced(data):
    content = unpacked(sanitized_body(body(data, "application/octet-stream"))).decode("latin-1")
    assert "tea" in content
    assert not [secret for secret in (EMAIL, PASSWORD, "a1B2c3" * 6) if secret in content]


def test_secrets_in_an_uploaded_archive_are_replaced():
    head, tail = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.xlsx"\r\n\r\n', b"\r\n--b--"
    clean = sanitized_body(body(head + zip_of({"s.xml": SHEET}) + tail, "multipart/form-data; boundary=b"))
    content = unpacked(clean.removeprefix(head).removesuffix(tail))
    assert b"tea" in content and EMAIL.encode() not in content


def test_an_archive_without_secrets_keeps_its_bytes():
    data = zip_of({"d/": "", "d/a.txt": "tea"})
    assert sanitized_body(decompress_message(body(data, "application/zip"))) == data


@pytest.mark.parametrize(
    "data",
    [
        zip_of({"s.xml": SHEET})[:-30],
        zip_of({"s.xml": SHEET}, zipfile.ZIP_BZIP2),
        zip_of({name: zip_of({"a": bytes(600)}) for name in "ab"}),
        gzip.compress(bytes(1001)),
    ],
    ids=["cut", "bzip2", "large-together", "large-gzip"],
)
def test_an_unreadable_archive_leaves_only_a_digest(data, monkeypatch):
    monkeypatch.setattr(archive, "BODY_BYTES", 1000)
    message = decompress_message(body(data, "application/zip"))
    assert (message.flaw, len(message.body)) == ("damaged", 37)


def test_any_damage_leaves_an_archive_readable_or_marked():
    rng, whole = random.Random(1), zip_of({"s.xml": SHEET, "b": "tea"})
    for _ in range(500):
        data = bytearray(whole)
        data[rng.randrange(10, len(data))] = rng.randrange(256)
        message = decompress_message(body(bytes(data), "application/zip"))
        assert message.flaw == "damaged" or View(message).leaves[-1].path != ("body",)
