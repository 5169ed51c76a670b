"""A customer who browses, logs in, orders and pages. Run it with `python -m tapedeck.demo.client PORT`."""

import json
import os
import sys
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

from tapedeck.demo.shop import PASSWORD_VARIABLE, USER


class Customer:
    def __init__(self, connection: HTTPConnection) -> None:
        self._connection = connection
        self._headers = {"Accept": "application/json"}

    def send(self, method: str, target: str, body: Any = None) -> Any:
        headers = dict(self._headers)
        content = None
        if body:
            headers["Content-Type"] = "application/json"
            content = json.dumps(body)
        self._connection.request(method, target, content, headers)
        answer = self._connection.getresponse().read()
        return json.loads(answer) if answer else None

    def browse(self) -> None:
        for target in ("/products", "/products/tea", "/products/pot", "/products/tea", "/products/cup", "/products"):
            self.send("GET", target)

    def log_in(self, password: str) -> None:
        self.send("GET", "/orders")
        self.send("POST", "/login", {"user": USER, "password": "a-wrong-guess-17"})
        token = self.send("POST", "/login", {"user": USER, "password": password})["token"]
        self._headers["Authorization"] = f"Bearer {token}"

    def place_orders(self) -> None:
        self.send("GET", "/orders")
        first = self.send("POST", "/orders", _basket(tea=2))["id"]
        second = self.send("POST", "/orders", _basket(tea=2, pot=1) | {"coupon": "WELCOME"})["id"]
        self.send("POST", "/orders", _basket(mug=3))
        self.send("POST", "/orders", _basket(mug=0))
        for order_id in (first, second, first):
            self.send("GET", f"/orders/{order_id}")
        for _ in range(2):
            self.send("POST", f"/orders/{first}/cancel")

    def page_through_orders(self) -> None:
        target = "/orders"
        while target:
            target = self.send("GET", target)["next"]

    def log_out(self) -> None:
        self.send("POST", "/logout")
        self.send("GET", "/orders")


def _basket(**quantities: int) -> dict[str, Any]:
    return {"items": [{"sku": sku, "quantity": quantity} for sku, quantity in quantities.items()]}


def main() -> None:
    with closing(HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=10)) as connection:
        customer = Customer(connection)
        customer.browse()
        customer.log_in(os.environ[PASSWORD_VARIABLE])
        customer.place_orders()
        customer.page_through_orders()
        customer.log_out()


if __name__ == "__main__":
    main()
