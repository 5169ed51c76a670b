"""A small stateful service whose answers a test can alter, and a client of it."""

import hashlib
import itertools
import json
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.storage.config.settings import load_settings
from tests import kit

RESET = ": >reset"
PAGE = "<shelf xmlns='urn:shelves:1'><name>north</name><size>3</size><tag>old</tag></shelf>"


def stamp(ahead=0):
    return datetime.fromtimestamp(time.time() + ahead, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Library:
    """`alter_answers(line, answer)` may change an answer: its `status`, `headers` and `body`."""

    def __init__(self):
        self.alter_answers = lambda line, answer: None
        self.new_id = lambda: f"b_{secrets.token_hex(8)}"
        self.tokens, self.books = set(), {}

    def __call__(self, asked):
        if Path("reset").exists():
            Path("reset").unlink()
            self.tokens, self.books = set(), {}
        status, body = self._answer(asked)
        answer = {"status": status, "headers": {}, "body": json.loads(json.dumps(body))}
        if status == 201:
            answer["headers"]["Location"] = f"http://{asked.header('host')}/books/{body['id']}"
        if asked.target == "/shelf":
            answer["headers"]["Content-Type"] = "application/xml"
        self.alter_answers(f"{asked.method} {asked.target}", answer)
        if asked.target == "/about":
            tag = answer["headers"]["ETag"] = f'"{hashlib.md5(json.dumps(answer["body"]).encode()).hexdigest()}"'
            answer |= {"status": 304, "body": b""} if asked.header("if-none-match") == tag else {}
        return kit.response(**answer)

    def _answer(self, asked):
        match asked.method, *asked.target.partition("?")[0].strip("/").split("/"):
            case "GET", "about":
                return 200, {"name": "library", "fee": 1.5, "opened": "1990-05-01", "wing": None}
            case "GET", "shelf":
                return 200, PAGE
            case "GET", "hours":
                return 200, {"days": [{"day": "first", "from": 9}], "extra": '{"late": false, "n": 1}'}
            case "POST", "login":
                self.tokens.add(token := secrets.token_hex(20))
                return 200, {"token": token}
        if (token := asked.header("authorization").removeprefix("Bearer ")) not in self.tokens:
            return 401, {"error": "who"}
        match asked.method, *asked.target.partition("?")[0].strip("/").split("/"):
            case "POST", "logout":
                self.tokens.remove(token)
                return 200, {}
            case "POST", "books":
                if not (title := json.loads(asked.body)["title"]):
                    return 422, {"error": "title"}
                book = {"id": self.new_id(), "title": title, "created": stamp(), "due": stamp(3600)}
                return 201, self.books.setdefault(book["id"], book)
            case "GET", "books":
                return 200, {"books": list(self.books.values())}
            case "GET", "books", name, *_ if name in self.books:
                return 200, self.books[name]
            case "POST", "books", name, "renew" if name in self.books:
                return 200, self.books[name] | {"renewed": stamp()}
        return 404, {"error": "none"}


def record(tape, *, more=False):
    """Fourteen exchanges. With `more`, a new read among them and a new write after them."""
    library, headers = Library(), {"Host": "127.0.0.1:8000"}
    clock = itertools.count(time.time(), 0.011)  # on a busy machine the real one would show pauses
    with TapeBuilder(Path(tape), load_settings(), force=True) as intake:

        def send(line, body=b"", **extra):
            asked = kit.request(line, body, headers | {name.replace("_", "-"): text for name, text in extra.items()})
            answer = library(asked)
            intake.add(kit.exchange(asked, answer, started=next(clock)))
            return answer

        tag = send("GET /about").header("etag")
        send("GET /about", If_None_Match=tag)
        send("GET /books")
        send("GET /shelf")
        headers["Authorization"] = "Bearer " + json.loads(send("POST /login").body)["token"]
        first, second = (json.loads(send("POST /books", {"title": title}).body)["id"] for title in ("Emma", "Ulysses"))
        send(f"GET /books/{first}")
        if more:
            send(f"GET /books/{second}/cover")
        for line in (f"GET /books/{second}", "GET /books", "GET /hours", "GET /books/none", "GET /books?sort=title"):
            send(line)
        if more:
            send(f"POST /books/{first}/renew")
        send("POST /logout")
        intake.seal()
