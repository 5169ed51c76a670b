"""Made-up traffic of a busy shop: interleaved customers, slugs, an id-keyed map, and five one-off answers."""

import base64
import hashlib
import json
import random
import uuid
from datetime import UTC, datetime
from itertools import count, islice

from tests.kit import NOW, exchange, request, response

ONE_OFFS = {
    "a null": lambda order: order | {"total": None},
    "an absent field": lambda order: {key: value for key, value in order.items() if key != "currency"},
    "a rare enum value": lambda order: order | {"status": "disputed"},
    "a negative number": lambda order: order | {"total": -3.5},
    "an empty list": lambda order: order | {"lines": []},
}

_WORDS = ("green", "black", "white", "smoked", "jasmine", "mint", "spiced", "rolled", "aged", "wild", "royal", "iced")
_SLUGS = [f"{first}-{second}-tea" for first in _WORDS for second in _WORDS]
_CONCURRENT_VISITS = 16


def jwt(**claims):
    parts = ({"alg": "HS256", "typ": "JWT"}, claims)
    signed = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
    signed.append(base64.urlsafe_b64encode(hashlib.sha256(b"".join(signed)).digest()))
    return b".".join(part.rstrip(b"=") for part in signed).decode()


def _one_off_schedule(total):
    """Map a seq to the one-off that is planted in the next response to `GET /orders/{id}` from that seq on."""
    return {total * (n + 1) // (len(ONE_OFFS) + 1): name for n, name in enumerate(ONE_OFFS)}


def traffic(total, *, new_tokens=False, seen=None):
    """Yields raw exchanges, and notes the seq of each one-off in `seen`."""
    rng, ids, due = random.Random(1), count(1), _one_off_schedule(total)
    visits = [iter(()) for _ in range(_CONCURRENT_VISITS)]
    waiting = []
    for seq in range(1, total + 1):
        slot = rng.randrange(_CONCURRENT_VISITS)
        while not (step := next(visits[slot], None)):
            visits[slot] = _visit(rng, ids, rng.randrange(max(total // 50, 20)), seq)
        (user, began), line, sent, status, answer = step
        waiting += [due[seq]] if seq in due else []
        if waiting and line.startswith("GET /orders/") and status == 200:
            name = waiting.pop()
            answer = ONE_OFFS[name](answer)
            if seen is not None:
                seen[name] = seq
        role = "customer" if user % 20 else "staff"
        token = jwt(
            iss="https://id.test", sub=str(user), role=role, exp=int(NOW) + (seq if new_tokens else began) + 900
        )
        sent_request = request(line, sent, {"Authorization": f"Bearer {token}", "Accept": "application/json"})
        yield exchange(sent_request, response(answer, status), started=NOW + seq * 0.4, client=f"app-{slot % 3}")


def _visit(rng, ids, user, seq):
    steps = _browse(rng)
    if rng.random() < 0.6:
        steps += _order(rng, next(ids), datetime.fromtimestamp(NOW + int(seq * 0.4), UTC).isoformat())
    return (((user, seq), *step) for step in steps)


def _product(slug):
    rng = random.Random(slug)
    stock = {rng.choice(_WORDS) + "-" + rng.choice(_WORDS): rng.randrange(50) for _ in range(3)}
    return {"slug": slug, "price": rng.randrange(100, 9000) / 100, "organic": rng.random() < 0.5, "stock": stock}


def _browse(rng):
    page = rng.randrange(len(_SLUGS) // 4)
    listed = {"items": [_product(slug) for slug in _SLUGS[page * 4 : page * 4 + 4]], "page": page}
    shown = [(f"GET /products/{slug}", b"", 200, _product(slug)) for slug in islice(_SLUGS, page * 4, page * 4 + 2)]
    missing = [(f"GET /products/{rng.choice(_WORDS)}", b"", 404, {"error": "no such product"})]
    return [(f"GET /products?page={page}", b"", 200, listed), *shown, *(missing if rng.random() < 0.05 else [])]


def _order(rng, number, created):
    lines = [{"product": rng.choice(_SLUGS), "quantity": rng.randint(1, 9)} for _ in range(rng.randint(1, 3))]
    parcels = {str(uuid.UUID(int=rng.getrandbits(128))): {"grams": rng.randrange(50, 5000)} for _ in lines}
    order = {"id": number, "status": "open", "lines": lines, "currency": rng.choice(["EUR", "USD"])}
    order |= {"total": rng.randrange(100, 90000) / 100, "parcels": parcels, "created": created}
    action, status = rng.choice([("pay", "paid"), ("cancel", "cancelled")])
    return [
        ("POST /orders", {"lines": lines}, 201, order),
        (f"GET /orders/{number}", b"", 200, order),
        (f"POST /orders/{number}/{action}", b"", 200, order | {"status": status}),
        (f"GET /orders/{number}", b"", 200, order | {"status": status}),
        *([(f"POST /orders/{number}/pay", b"", 409, {"error": "not open"})] if rng.random() < 0.1 else []),
    ]
