import random

import pytest

from tapedeck.content.view import View
from tapedeck.verdict.values.parts.candidates import find_candidates
from tapedeck.verdict.values.requests.message_parts import split_message
from tests.kit import request, response

NAMES = ["id", "order_id", "data", "items", "etag", "location", "accept", "cookie", "x-user", "page"]
VALUES = ["41", "7,8", "/orders/41?page=2", "9f86d081884c7d65", "a=41; b=9f86d081884c", "Created order 41", "tea"]
ROUTES = ["GET /orders/{id}", "POST /statuses", "GET /taxes/{id}/lineItems", "POST /graphql createUser", "GET /"]


@pytest.mark.parametrize("seed", range(2))
def test_the_parts_have_the_candidates_of_the_whole_message(seed):
    rng, found = random.Random(seed), 0

    def fields():
        return {name: rng.choice(VALUES) for name in rng.sample(NAMES, rng.randrange(3))}

    for _ in range(400):
        body, route = rng.choice([b"", fields(), {"data": [fields()]}, b"41"]), rng.choice(ROUTES)
        line = f"POST /orders/{rng.choice(['41', 'new'])}?{rng.choice(NAMES)}=41"
        message = rng.choice([request(line, body, fields()), response(body, 200, fields())])
        whole = list(find_candidates(View(message), route))
        assert [each for part in split_message(message, route, ()) for each in part.candidates] == whole, message
        found += len(whole)
    assert found > 1000
