"""A service that speaks every format and makes up values in each, and a client that sends them back."""

import base64
import csv
import hashlib
import io
import itertools
import json
import re
import secrets
import time
import uuid
from datetime import datetime
from email.utils import formatdate
from urllib.parse import parse_qsl, quote, unquote, urlencode

import msgpack
from msgspec.structs import replace

from tapedeck.content.compression import compress_body
from tests import kit

PASSWORD, EMAIL = "Dp7-oak-leaf-2214", "kim.planted@example.com"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def b64(text):
    return base64.urlsafe_b64encode(text.encode()).decode()


def typed(body, media_type, coding=None, status=200):
    answer = kit.response(body, status, {"Content-Type": media_type} | ({"Content-Encoding": coding} if coding else {}))
    return replace(answer, body=compress_body(answer))


class Depot:
    """`first` is where the id counters start. `regression` names one careless change."""

    def __init__(self, first=1, regression=""):
        self.regression, self.orders, self.forms, self.sessions = regression, {}, set(), set()
        self.order_ids, self.note_ids = itertools.count(first), itertools.count(2 * first)
        self.notes, self.xsrf = {}, secrets.token_urlsafe(12) + "+=="

    def __call__(self, request):
        path, _, query = request.target.partition("?")
        name, *rest = path.strip("/").split("/")
        cookies = dict(pair.split("=", 1) for pair in request.header("cookie").split("; ") if pair)
        if name != "login" and cookies.get("sid") not in self.sessions:
            return kit.response({"error": "who"}, 401)
        try:
            answer = getattr(self, f"{request.method.lower()}_{name}")(request, dict(parse_qsl(query)), *rest)
        except (KeyError, StopIteration):
            answer = kit.response({"error": "no such thing"}, 404)
        return answer

    def value(self, regression, right, wrong):
        return wrong if self.regression == regression else right

    def get_login(self, request, query):
        self.forms.add(token := secrets.token_urlsafe(24))
        page = f"""<!doctype html><title>Sign in</title><script nonce="{secrets.token_urlsafe(12)}">go()</script>
        <form action="http://{request.header("host")}/login">
        <input type=hidden name=authenticity value="{token}"></form>
        <p>{self.value("html", "Welcome", "Hello")}, visitor {secrets.token_hex(4)}. It is {time.strftime("%H:%M")}."""
        return typed(page, "text/html", "gzip")

    def post_login(self, request, query):
        form = dict(parse_qsl(request.body.decode()))
        self.forms.remove(form["authenticity"])
        self.sessions.add(session := secrets.token_hex(16))
        expires = formatdate(time.time() + 3600, usegmt=True)
        cookies = [f"sid={session}; Expires={expires}; HttpOnly", f"XSRF-TOKEN={quote(self.xsrf)}"]
        location = ("Location", f"http://{request.header('host')}/home")
        return kit.response(b"", 303, [location, *(("Set-Cookie", cookie) for cookie in cookies)])

    def post_orders(self, request, query):
        if request.header("x-xsrf-token") != self.xsrf:
            return kit.response(b"", 419)
        number, now = next(self.order_ids), time.time()
        order = self.orders[number] = json.loads(request.body) | {
            "id": number,
            "node": b64(f"Order:{number}"),
            "ref": str(uuid.uuid4()),
            "sha": secrets.token_hex(20),
            "made": datetime.fromtimestamp(now).astimezone().isoformat(timespec="milliseconds"),
            "today": time.strftime("%d %b %Y", time.localtime(now)),
            "expires": int(now) + self.value("expiry", 3600, 86400),
        }
        return kit.response({key: order[key] for key in order if key != self.value("id", "", "id")}, 201)

    def get_orders(self, request, query, number=None):
        if number:
            body = json.dumps(self.orders[int(number)])
            tag = f'"{hashlib.md5(body.encode()).hexdigest()}"'
            fresh = request.header("if-none-match") == tag
            return kit.response(b"" if fresh else body, 304 if fresh else 200, {"ETag": tag})
        refs = [order["ref"] for order in self.orders.values()]
        start = refs.index(base64.urlsafe_b64decode(query["after"]).decode()) + 1 if "after" in query else 0
        page = list(self.orders.values())[start : start + int(query["limit"])]
        link = f'<http://{request.header("host")}/orders?limit=2&after={b64(page[-1]["ref"])}>; rel="next"'
        return kit.response({"orders": page, "tags": list({"a", "b", secrets.choice("ab")})}, headers={"Link": link})

    def put_orders(self, request, query, number):
        self.orders[int(number)]["qty"] = json.loads(request.body)["qty"]
        return kit.response(self.orders[int(number)])

    def get_revisions(self, request, query, prefix):
        return kit.response({"qty": next(o["qty"] for o in self.orders.values() if o["sha"].startswith(prefix))})

    def post_graphql(self, request, query):
        call = json.loads(request.body)
        if call["query"].startswith("mutation"):
            self.notes[number := next(self.note_ids)] = self.orders[call["variables"]["o"]]["qty"]
            return kit.response({"data": {"addNote": {"id": number}}})
        if "node" in call["query"]:
            number = base64.urlsafe_b64decode(call["variables"]["id"]).split(b":")[1]
            return kit.response({"data": {"node": {"qty": self.orders[int(number)]["qty"]}}})
        return kit.response({"data": {"note": {"qty": self.notes[int(re.search(r"\d+", call["query"])[0])]}}})

    def post_soap(self, request, query):
        ref = re.search(r"<Ref>(.*?)<", request.body.decode())[1]
        order, p = (
            next(order for order in self.orders.values() if order["ref"] == ref),
            self.value("prefix", "s", "env"),
        )
        body = f"""<?xml version="1.0" encoding="ISO-8859-1"?><{p}:Envelope xmlns:{p}="urn:soap"><{p}:Body>
        <Order xmlns="urn:depot" at="{order["made"]}"><Id>{order["id"]}</Id><Tea>{self.value("xml", "thé", "thè")}</Tea>
        <Mail>{order["email"]}</Mail></Order></{p}:Body></{p}:Envelope>"""
        return typed(body.encode("latin-1"), "text/xml", "br")

    def get_export(self, request, query):
        rows = [{key: order[key] for key in ("id", "ref", "qty", "made")} for order in self.orders.values()]
        rows[-1]["qty"] += self.regression == query["as"]
        if query["as"] == "csv":
            writer = csv.DictWriter(text := io.StringIO(), rows[0])
            writer.writeheader()
            writer.writerows(rows)
            return typed(text.getvalue(), "text/csv", "deflate")
        boundary = secrets.token_hex(8)
        return {
            "jsonl": typed("\n".join(map(json.dumps, rows)), "application/x-ndjson", "zstd"),
            "sse": typed("".join(f"id: {row['id']}\ndata: {json.dumps(row)}\n\n" for row in rows), "text/event-stream"),
            "msgpack": typed(msgpack.packb(rows), "application/msgpack"),
            "form": typed(urlencode(rows[-1]), FORM["Content-Type"]),
            "text": typed("\n".join("order {id} [{ref}] x{qty} at {made}".format(**row) for row in rows), "text/plain"),
            "binary": typed(bytes([0, 255, rows[-1]["qty"]]), "application/octet-stream"),
            "multipart": typed(
                f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{json.dumps(rows)}\r\n--{boundary}--\r\n",
                f"multipart/mixed; boundary={boundary}",
            ),
        }[query["as"]]


EXPORTS = ["csv", "jsonl", "sse", "msgpack", "form", "text", "binary", "multipart"]


def client(send):
    token = re.search(r'value="(.*?)"', send("GET /login").body.decode())[1]
    login = send("POST /login", urlencode({"authenticity": token, "password": PASSWORD}), FORM)
    jar = dict(value.partition(";")[0].split("=", 1) for name, value in login.headers if name == "Set-Cookie")

    def call(line, body=b"", headers=None):
        own = {"Cookie": "; ".join(map("=".join, jar.items())), "X-XSRF-TOKEN": unquote(jar["XSRF-TOKEN"])}
        answer = send(line, body, own | (headers or {}))
        assert answer.status < 400, line
        return answer

    orders = [json.loads(call("POST /orders", {"qty": qty, "email": EMAIL}).body) for qty in (5, 6, 7)]
    first, second, third = orders
    call(f"PUT /orders/{second['id']}", {"qty": second["id"]})
    tag = call(f"GET /orders/{first['id']}").header("etag")
    assert call(f"GET /orders/{first['id']}", headers={"If-None-Match": tag}).status == 304
    call("GET " + re.search(r"<http://[^/]*(.*)>", call("GET /orders?limit=2").header("link"))[1])
    call(f"GET /revisions/{third['sha'][:8]}")
    add = {"query": "mutation Add($o: Int!) { addNote(orderId: $o) { id } }", "variables": {"o": third["id"]}}
    note = json.loads(call("POST /graphql", add).body)["data"]["addNote"]["id"]
    call("POST /graphql", {"query": f"{{ note(id: {note}) {{ qty }} }}"})
    call("POST /graphql", {"query": "query($id: ID!) { node(id: $id) { qty } }", "variables": {"id": first["node"]}})
    soap = f"<Envelope><Body><GetOrder><Ref>{third['ref']}</Ref></GetOrder></Body></Envelope>"
    call("POST /soap", soap, {"Content-Type": "text/xml"})
    for name in EXPORTS:
        call(f"GET /export?as={name}")
