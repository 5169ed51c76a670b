"""Small ids that a service counts up, on a build whose counter skips."""

import json
from itertools import count

import pytest

from tests.curate.calibrate.kit import FRESH, Resettable, record, replayed
from tests.kit import response, serve

pytestmark = pytest.mark.usefixtures("skip_time")


def shop(step=1, wrong=""):
    numbers, made = count(step, step), []

    def answer(asked):
        if asked.target == "/orders":
            made.append(next(numbers))
            return response({"id": made[-1]}, 201)
        last = made[-1]
        body = {"id": last, "order": last, "next": f"/orders?before={last}", "qty": 2, "items": [{"product_id": 2}]}
        return body | {"qty": {"qty": last}, "product": {"items": [{"product_id": 9}]}}.get(wrong, {})

    return answer


@pytest.mark.parametrize(("wrong", "paths"), [("", []), ("qty", ["$.qty"]), ("product", ["$.items[0].product_id"])])
def test_an_id_may_move_wherever_it_shows_and_an_equal_number_may_not(cli, wrong, paths):
    def client(call):
        made = [json.loads(call("POST /orders").body)["id"] for _ in range(2)]
        call(f"POST /orders/{made[-1]}/cancel")

    with serve(Resettable(shop)) as server:
        record(server.url, client)
        assert cli("reduce", "traffic.tape", "-o", "suite", "--keep-all").code == 0
        assert cli("calibrate", "suite", "--target", server.url, *FRESH).code == 0
    with serve(Resettable(lambda: shop(3, wrong))) as server:
        assert [path for _, _, found in replayed(cli, server.url)[1] for path in found] == paths
