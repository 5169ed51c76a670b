"""Made-up traffic that is hard on caches: its bodies seldom repeat, and every tenth exchange is a login."""

import json
import random
import uuid
from datetime import UTC, datetime
from itertools import islice

from tests.kit import NOW, exchange, request, response

_WORDS = ("green", "black", "white", "smoked", "jasmine", "mint", "spiced", "rolled", "aged", "wild", "royal", "iced")
_NAMES = ("Ada Okafor", "Zoë Müller", "Omar Silva", "Mei Tanaka", "Ines Novak")


def traffic(total):
    rng = random.Random(1)
    steps = (step for _ in range(total) for step in _visit(rng, rng.randrange(max(total // 20, 1))))
    for seq, (token, line, sent, status, answer) in enumerate(islice(steps, total)):
        asked = request(line, sent, {"Authorization": f"Bearer {token}"} if token else {})
        headers = {"Content-Type": "application/json", "X-Request-Id": _new_id(rng)}
        answered = response(json.dumps(answer, ensure_ascii=False).encode(), status, headers)
        yield exchange(asked, answered, started=NOW + seq * 0.05)


def _visit(rng, user):
    token, login = rng.randbytes(20).hex(), {"username": f"user{user}", "password": f"pw-{user}-Xy9!qq"}
    yield "", "POST /login", login, 200, {"access_token": token}
    for page in rng.sample(range(50), 2):
        yield token, f"GET /products?page={page}", b"", 200, {"items": [_product(rng) for _ in range(8)]}
    products = [_product(rng) for _ in range(5)]
    for product in products:
        yield token, f"GET /products/{product['sku']}", b"", 200, product
    customer = {"id": user, "email": f"user{user}@mail.org", "name": _NAMES[user % len(_NAMES)]}
    order = {"id": _new_id(rng), "items": products[: rng.randint(1, 5)], "customer": customer}
    yield token, "POST /orders", {"items": [{"sku": each["sku"]} for each in order["items"]]}, 201, order
    yield token, f"GET /orders/{order['id']}", b"", 200, order


def _product(rng):
    number = rng.randrange(5000)
    return {
        "id": _new_id(rng),
        "sku": f"SKU-{number:05}",
        "title": " ".join(rng.sample(_WORDS, 3)).title(),
        "description": f'A {rng.choice(_WORDS)} tea (the café\'s pick), 100% "{rng.choice(_WORDS)}".',
        "price": rng.randrange(100, 9000) / 100,
        "tags": rng.sample(_WORDS, 2),
        "url": f"https://shop.test/products/{number}?ref=list",
        "updated_at": datetime.fromtimestamp(NOW - rng.randrange(10**6), UTC).isoformat(),
    }


def _new_id(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))
