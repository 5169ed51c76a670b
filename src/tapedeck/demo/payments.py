"""The payment provider that the demo's shop can call."""

import json
import secrets

from tapedeck.model.exchange import Request, Response


def answer(request: Request) -> Response:
    made = {"id": f"pay_{secrets.token_hex(8)}", **json.loads(request.body)}
    return Response(status=201, headers=(("Content-Type", "application/json"),), body=json.dumps(made).encode())
