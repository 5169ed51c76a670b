"""A service that rents out bikes, as a WSGI app, and the two parties that it calls.

Run it with `python rentals.py PORT [TRAIT...]`. A trait changes what it sends out, and leaves its answers alone.
"""

import hashlib
import hmac
import json
import os
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

CLIENT_SECRET, SIGNING_KEY, RIDER = "CANARY-client-4471-fern", "CANARY-signing-9082-moss", "canary.rider@mail.test"
CLERK = {"email": "canary.clerk@mail.test", "avatar": hashlib.md5(b"canary.clerk@mail.test").hexdigest()}


class Rentals:
    def __init__(self, *traits):
        self.traits, self.rentals, self.keys, self.token = traits, {}, {}, ""

    def __call__(self, environ, start_response):
        body = json.loads(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)) or "{}")
        path, key = environ["PATH_INFO"].split("/")[1:], environ.get("HTTP_IDEMPOTENCY_KEY")
        status, answer = self.answer(environ["REQUEST_METHOD"], path, key, body)
        start_response(f"{status} Status", [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]

    def answer(self, method, path, key, body):
        match method, path:
            case "POST", ["rentals"]:
                self.keys[key] = self.keys.get(key) or self.rent(body)
                return self.keys[key]
            case "GET", ["rentals", name] if name in self.rentals:
                query = "expand=card&locale=en" if "more-query" in self.traits else "expand=card"
                hold = self.pay(f"/v1/holds/{self.rentals[name]['hold']}?{query}")[1]
                return 200, self.rentals[name] | {"is_ours": hold.get("reference") == name, "held_at": hold.get("at")}
        return 404, {"error": "not found"}

    def rent(self, order):
        rental, key = {"id": str(uuid.uuid4()), "hours": order["hours"]}, str(uuid.uuid4())
        cents = order["hours"] * 250 + ("one-cent-more" in self.traits)
        form = {"cents": cents, "reference": rental["id"], "email": order["email"]}
        for _ in range(1 if "no-retry" in self.traits else 3):
            key = str(uuid.uuid4()) if "new-key" in self.traits else key
            status, hold = self.pay("/v1/holds", form, {"Idempotency-Key": key})
            if status < 500:
                break
        else:
            return 503, {"error": "try later"}
        steps = [("/v1/receipts", {"hold": hold["id"]}), ("/v1/ledger", {"rental": rental["id"]})]
        steps += [("/v1/points", {"rental": rental["id"]})] * ("points" in self.traits)
        for path, sent in reversed(steps) if "ledger-first" in self.traits else steps:
            self.pay(path, sent)
        self.rentals[rental["id"]] = rental | {"hold": hold["id"]}
        if "no-webhook" not in self.traits:
            threading.Timer(0.05, self.announce, [os.environ.get("DEPENDENCY_HOOKS_URL"), rental]).start()
        return 201, self.rentals[rental["id"]]

    def announce(self, url, rental):
        data = json.dumps({"rental": rental["id"], "at": int(time.time()), "clerk": CLERK}).encode()
        key = "another key" if "wrong-key" in self.traits else SIGNING_KEY
        if url:
            _send(url, data, {"X-Signature": hmac.new(key.encode(), data, hashlib.sha256).hexdigest()})

    def pay(self, path, form=None, headers=None):
        url = os.environ.get("FIXED_PAY_URL") or os.environ["DEPENDENCY_PAY_URL"]
        if not self.token:
            login = json.dumps({"client_secret": os.environ.get("PAY_SECRET", CLIENT_SECRET)}).encode()
            self.token = _send(f"{url}/oauth/token", login, {})[1].get("access_token", "")
        headers = {"Authorization": f"Bearer {None if 'unset-token' in self.traits else self.token}", **(headers or {})}
        return _send(url + path, form and json.dumps(form).encode(), headers)


def _opener(url):
    """It reads the environment anew. Loading the trusted CAs is slow, so that is left out for a plain URL."""
    tls = None if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls))


def _send(url, data, headers):
    request = urllib.request.Request(url, data, headers | {"Content-Type": "application/json"})
    try:
        with _opener(url).open(request, timeout=float(os.environ.get("PATIENCE", 10))) as answer:
            return answer.status, json.load(answer)
    except urllib.error.HTTPError as error:
        error.close()
        return error.status, {}
    except OSError:
        return 504, {}


class Parties:
    """The payment provider and the receiver of webhooks, as a handler for `kit.serve`."""

    def __init__(self):
        self.holds = {}

    def __call__(self, request):
        match request.method, request.target.partition("?")[0].split("/")[1:]:
            case "POST", ["oauth", "token"]:
                return {"access_token": "at_" + os.urandom(16).hex()}
            case "POST", ["v1", "holds"]:
                hold = {"id": "hold_" + os.urandom(7).hex(), "at": int(time.time()), **json.loads(request.body)}
                return self.holds.setdefault(hold["id"], hold)
            case "GET", ["v1", "holds", name]:
                return self.holds[name]
        return {"received": True}


def drive(url, durations):
    for hours in durations:
        body = json.dumps({"hours": hours, "email": RIDER}).encode()
        rental = _send(f"{url}/rentals", body, {"Idempotency-Key": str(uuid.uuid4())})[1]
        _send(f"{url}/rentals/{rental['id']}", None, {})


class _Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 32


if __name__ == "__main__":
    WSGIRequestHandler.log_message = lambda *_: None
    make_server("127.0.0.1", int(sys.argv[1]), Rentals(*sys.argv[2:]), _Server).serve_forever()
