"""The demo's shop service and three refactors of it. Run one with `python -m tapedeck.demo.shop VARIANT PORT`."""

import argparse
import json
import os
import secrets
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

type Order = dict[str, Any]
USER = "demo"
PASSWORD_VARIABLE = "TAPEDECK_SECRET_SHOP_PASSWORD"
_PRODUCTS: dict[str, dict[str, Any]] = {
    "tea": {"sku": "tea", "name": "Green tea", "price": 4.35, "launched": "2024-05-01", "tags": ["drink"]},
    "mug": {"sku": "mug", "name": "Stoneware mug", "price": 9.99, "launched": "2023-11-15", "tags": []},
    "pot": {"sku": "pot", "name": "Iron teapot", "price": 32.5, "launched": None, "tags": ["gift", "heavy"]},
}
_DISCOUNTS = {None: 0.0, "WELCOME": 0.15}
_PAGE_SIZE = 2


@dataclass
class ShopRequest:
    method: str
    path: list[str]
    query: dict[str, str]
    token: str
    body: Any


@dataclass
class ShopResponse:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


def error_response(status: int, reason: str) -> ShopResponse:
    return ShopResponse(status, {"error": reason})


def serve_json(answer: Callable[[ShopRequest], ShopResponse], port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            try:
                reply = answer(_read(self))
            except (ValueError, LookupError, TypeError):
                reply = error_response(400, "the request is malformed")
            _write(self, reply)

        do_POST = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.serve_forever()


def _read(http: BaseHTTPRequestHandler) -> ShopRequest:
    url = urlsplit(http.path)
    body = json.loads(http.rfile.read(int(http.headers.get("Content-Length", 0))) or "{}")
    token = http.headers.get("Authorization", "").removeprefix("Bearer ")
    return ShopRequest(http.command, url.path.split("/")[1:], dict(parse_qsl(url.query)), token, body)


def _write(http: BaseHTTPRequestHandler, reply: ShopResponse) -> None:
    body = b"" if reply.body is None else json.dumps(reply.body).encode()
    framing = {"Content-Type": "application/json", "Content-Length": str(len(body))} if body else {}
    http.send_response(reply.status)
    for name, value in (framing | reply.headers).items():
        http.send_header(name, value)
    http.end_headers()
    http.wfile.write(body)


class Baseline:
    def __init__(self, password: str, database: str) -> None:
        self.password = password
        self.database = sqlite3.connect(database, autocommit=True, check_same_thread=False)
        self.database.executescript("DROP TABLE IF EXISTS baskets; CREATE TABLE baskets (order_id, basket)")
        self.tokens: set[str] = set()
        self.orders: dict[str, Order] = {}

    def answer(self, call: ShopRequest) -> ShopResponse:
        match call.method, *call.path:
            case "GET", "health":
                return ShopResponse(200, {"status": "ok"})
            case "GET", "products":
                return self.list_products()
            case "GET", "products", sku if sku in _PRODUCTS:
                return ShopResponse(200, _PRODUCTS[sku])
            case "POST", "login":
                return self.log_in(call.body)
            case _, "orders" | "logout", *_:
                return self.answer_customer(call) if call.token in self.tokens else error_response(401, "log in first")
        return error_response(404, "not found")

    def answer_customer(self, call: ShopRequest) -> ShopResponse:
        match call.method, *call.path:
            case "POST", "orders":
                return self.place(call.body)
            case "GET", "orders":
                return self.list_orders(call.query.get("after"))
            case "GET", "orders", order_id if order_id in self.orders:
                return ShopResponse(200, self.present(self.orders[order_id]))
            case "POST", "orders", order_id, "cancel" if order_id in self.orders:
                return self.cancel(self.orders[order_id])
            case "POST", "logout":
                self.tokens.remove(call.token)
                return ShopResponse(204)
        return error_response(404, "not found")

    def list_products(self) -> ShopResponse:
        return ShopResponse(200, {"products": list(_PRODUCTS.values())}, {"Cache-Control": "public, max-age=300"})

    def log_in(self, form: dict[str, str]) -> ShopResponse:
        if (form["user"], form["password"]) != (USER, self.password):
            return error_response(401, "wrong user or password")
        self.tokens.add(token := secrets.token_hex(20))
        return ShopResponse(200, {"token": token, "expires": _time(timedelta(hours=1))})

    def place(self, form: Order) -> ShopResponse:
        items, coupon = form["items"], form.get("coupon")
        if not items or any(item["sku"] not in _PRODUCTS or item["quantity"] < 1 for item in items):
            return error_response(422, "each item needs a known sku and a quantity of 1 or more")
        lines = [_PRODUCTS[item["sku"]]["price"] * item["quantity"] for item in items]
        order = {
            "id": f"o_{secrets.token_hex(8)}",
            "state": "open",
            "items": items,
            "coupon": coupon,
            "total": self.total(lines, _DISCOUNTS[coupon]),
            "created": _time(),
        }
        self.orders[order["id"]] = order
        self.archive(order["id"], form)
        return ShopResponse(201, self.present(order), {"Location": f"/orders/{order['id']}"})

    def archive(self, order_id: str, form: Order) -> None:
        """Keep the basket as the customer sent it, for disputes. No response shows it."""
        self.database.execute("INSERT INTO baskets VALUES (?, ?)", (order_id, json.dumps(form)))

    def list_orders(self, after: str | None) -> ShopResponse:
        ids = list(self.orders)
        rest = ids[ids.index(after) + 1 :] if after else ids
        page = [self.present(self.orders[order_id]) for order_id in rest[:_PAGE_SIZE]]
        more = f"/orders?after={page[-1]['id']}" if len(rest) > _PAGE_SIZE else None
        return ShopResponse(200, {"orders": page, "next": more})

    def cancel(self, order: Order) -> ShopResponse:
        if order["state"] == "cancelled":
            return error_response(409, "the order is already cancelled")
        order["state"] = "cancelled"
        return ShopResponse(200, self.present(order))

    def total(self, lines: list[float], discount: float) -> float:
        return round(sum(lines) * (1 - discount), 2)

    def present(self, order: Order) -> Order:
        return order


class Faithful(Baseline):
    """Changes that no client minds."""

    def total(self, lines: list[float], discount: float) -> float:
        """Works in whole cents for each line, so a total can move by one."""
        return sum(round(line * 100 * (1 - discount)) for line in lines) / 100

    def present(self, order: Order) -> Order:
        return dict(sorted(order.items()))


class Careless(Faithful):
    """Four slips, each of a kind that passes code review."""

    def total(self, lines: list[float], discount: float) -> float:
        """The coupon covers only the first line."""
        return round(super().total(lines[:1], discount) + sum(lines[1:]), 2)

    def present(self, order: Order) -> Order:
        """The new serializer leaves out nulls."""
        return {key: value for key, value in order.items() if value is not None}

    def cancel(self, order: Order) -> ShopResponse:
        """Every refusal is now a 400."""
        reply = super().cancel(order)
        return reply if reply.status == 200 else ShopResponse(400, reply.body)

    def list_products(self) -> ShopResponse:
        """`Cache-Control` is lost."""
        return ShopResponse(200, super().list_products().body)


class Normalizing(Baseline):
    """Every response is the same, and only a probe sees the slip."""

    def archive(self, order_id: str, form: Order) -> None:
        """The basket is tidied before it is stored, not after."""
        items = sorted(form["items"], key=lambda item: item["sku"])
        super().archive(order_id, {"items": items, "coupon": form.get("coupon")})


VARIANTS = {"baseline": Baseline, "faithful": Faithful, "careless": Careless, "normalizing": Normalizing}


def _time(ahead: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) + ahead).strftime("%Y-%m-%dT%H:%M:%SZ")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tapedeck.demo.shop")
    parser.add_argument("variant", choices=VARIANTS)
    parser.add_argument("port", type=int)
    parser.add_argument("--database", default=":memory:", help="an SQLite file for the baskets")
    arguments = parser.parse_args()
    if not (password := os.environ.get(PASSWORD_VARIABLE)):
        parser.error(f"set {PASSWORD_VARIABLE} to the password that the shop should accept")
    with suppress(KeyboardInterrupt):
        serve_json(VARIANTS[arguments.variant](password, arguments.database).answer, arguments.port)


if __name__ == "__main__":
    main()
