"""A service that makes the calls that its client describes, with a real HTTP library. Run: `python relay.py PORT`.

A request has a JSON body. Its `to` names the variable or the dependency with the URL, and its `send` is what to post.
"""

import json
import os
import sys
import urllib.error
import urllib.request
from wsgiref.simple_server import WSGIRequestHandler, make_server


def app(environ, start_response):
    order = json.loads(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)))
    url = os.environ.get(order["to"]) or os.environ[f"DEPENDENCY_{order['to']}_URL"]
    request = urllib.request.Request(url, json.dumps(order["send"]).encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener().open(request, timeout=10) as answer:
            status, body = "201 Created", answer.read()
    except urllib.error.URLError:
        status, body = "502 Bad Gateway", b"{}"
    start_response(status, [("Content-Type", "application/json")])
    return [body]


if __name__ == "__main__":
    WSGIRequestHandler.log_message = lambda *_: None
    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
