"""Builders for the files of other tools."""

import json
from pathlib import Path

from tapedeck.capture.importers.read_file import read_entries

CANARY = "Zq7canary4Xw9Lp2"
SEPARATOR = "\n🐵🙈🙉\n".encode()


def pairs(headers):
    return [
        {"name": name, "value": value} for name, value in (headers.items() if isinstance(headers, dict) else headers)
    ]


def har_entry(url="http://shop.test/a", request=(), response=(), second=0, **fields):
    return {
        "startedDateTime": f"2026-03-01T09:30:{second:02}.000Z",
        "time": 250,
        "request": {"method": "GET", "url": url, "httpVersion": "HTTP/1.1", "headers": []} | dict(request),
        "response": {"status": 200, "headers": [], "content": {"size": 2, "text": "ok"}} | dict(response),
    } | fields


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "pages": [{"id": "p"}], "entries": entries}}, indent=1)


def payload(kind, id, data, nanoseconds=1772357400 * 10**9):
    return b"%d %s %d 0\n%s%s" % (kind, id.encode(), nanoseconds, data, SEPARATOR)


def saved(content, name="capture"):
    path = Path(name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(content):
    return list(read_entries(saved(content)))
