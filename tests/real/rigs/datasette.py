"""Datasette rig: HTML + JSON + CSV, a CSRF form login, signed cookies, cursors, query durations.

Needs uv.

True differences, old -> new (the live script makes two more requests on the new version, to follow #15 and #16):
  #15, 16              /shop.json?sql=: 200 and 400 become 302
  #7-10, 12, 36-38     table JSON: rows[] become objects; ok added; columns, query_ms, next_url and others removed
  #11, 39              row JSON: rows[] become objects; columns, units removed; ok, truncated added
  #5                   /shop.json: table_columns, metadata added; query_ms removed
  #2, 3                /-/versions.json: version, sqlite.extensions.json1; /-/settings.json: three settings added
  #17, 43              404 text "Record not found" -> "Row not found"
  #14, 27, 29-33, 41, 42            headers only: Referrer-Policy and Cache-Control (#27: Link) removed
  #1, 6, 20-22, 26, 28, 34, 45, 47  HTML templates
"""

import base64
import hashlib
import json
import re
import sqlite3
from urllib.parse import urlencode

from tests.real import rig

NAME = "datasette"
VERSIONS = {"old": "0.65.2", "new": "1.0a19"}
READY_PATH = "/-/versions.json"
PASSWORD, WRONG, EMAIL = "Ds2-alice-mint-7714", "Ds2-wrong-0000", "carol.planted@example.com"
SECRETS = [PASSWORD, WRONG, EMAIL]
PREEXISTING = {"PASSWORD": PASSWORD}
CHANGED = {1, 2, 3, *range(5, 13), *range(14, 18), 20, 21, 22, *range(26, 35), 36, 37, 38, 39, 41, 42, 43, 45, 47}

SCHEMA = """
create table products (id integer primary key, name text, kind text, price real, added text, sku text);
create table orders (id integer primary key, ref text default (lower(hex(randomblob(8)))),
  product integer references products(id), quantity integer check (quantity > 0), email text,
  created text default (strftime('%Y-%m-%dT%H:%M:%fZ')));
"""


def install(which):
    return rig.uv_install(NAME, VERSIONS[which], "datasette-auth-passwords==1.1.1")


def serve(env, port, tmp):
    db = sqlite3.connect(tmp / "shop.db")
    db.executescript(SCHEMA)
    for n in range(1, 26):  # fixed data that merely looks volatile: dates and hex ids
        sku = hashlib.sha256(bytes([n])).hexdigest()[:32]
        row = n, f"Tea {n}", ("green", "black", "white")[n % 3], n * 1.1, f"2020-01-{n:02}T12:00:00Z", sku
        db.execute("insert into products values (?, ?, ?, ?, ?, ?)", row)
    db.commit()
    db.close()
    digest = base64.b64encode(hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), b"salt", 1000)).decode()
    insert = "insert into orders (product, quantity, email) values (:product, :quantity, :email)"
    staff = {"id": "alice"}
    queries = {
        "order": {"sql": insert, "write": True, "allow": staff},
        "cancel": {"sql": "delete from orders where ref = :ref", "write": True, "allow": staff},
    }
    metadata = {
        "plugins": {"datasette-auth-passwords": {"alice_password_hash": f"pbkdf2_sha256$1000$salt${digest}"}},
        "databases": {"shop": {"queries": queries, "tables": {"orders": {"allow": staff}}}},
    }
    (tmp / "metadata.json").write_text(json.dumps(metadata))
    flag = "-m" if env.name.startswith("datasette-0") else "-c"  # 1.0 split config from metadata
    rig.run([env / "bin/datasette", "shop.db", flag, "metadata.json", "-h", "127.0.0.1", "-p", str(port)], cwd=tmp)


def drive(call):
    def csrf(path):
        return re.search(r'name="csrftoken" value="([^"]*)"', call("GET", path).text)[1]

    def sql(query, expect):  # 1.0 moved this endpoint and redirects to it
        r = call("GET", "/shop.json?" + urlencode({"sql": query}), (expect, 302))
        return call("GET", r.headers["Location"], expect) if r.status == 302 else r

    for path in ("/", "/-/versions.json", "/-/settings.json", "/-/actor.json", "/shop.json", "/shop/products"):
        call("GET", path)
    query = {"_size": 7, "_sort": "name"}
    while cursor := call("GET", "/shop/products.json?" + urlencode(query)).json["next"]:
        query["_next"] = cursor
    call("GET", "/shop/products/3.json")
    call("GET", "/shop/products.json?_facet=kind&_size=2")
    call("GET", "/shop/products.json?kind=green&price__gt=10&_shape=array")
    call("GET", "/shop/products.csv?_size=5")
    sql("select kind, avg(price), count(*) from products group by kind", 200)
    sql("select nope from products", 400)
    call("GET", "/shop/products/999.json", 404)
    call("GET", "/shop/missing.json", 404)
    call("GET", "/shop/products.json?_size=-1", 400)
    call("GET", "/shop/orders.json", 403)
    login = {"csrftoken": csrf("/-/login"), "username": "alice"}
    call("POST", "/-/login", 200, form=login | {"password": WRONG})
    call("POST", "/-/login", 302, form=login | {"password": PASSWORD})
    assert call("GET", "/-/actor.json").json["actor"]["id"] == "alice"
    call("GET", "/shop/orders.json?_shape=array")
    order = {"csrftoken": csrf("/shop/order"), "product": 1, "quantity": 2, "email": EMAIL}
    call("POST", "/shop/order", 302, form=order)
    call("GET", "/shop/order")  # shows and clears the flash message cookie
    for product in (2, 2, 3, 4):  # the same bytes twice make two orders
        call("POST", "/shop/order?_json=1", form=order | {"product": product})
    assert not call("POST", "/shop/order?_json=1", form=order | {"quantity": 0}).json["ok"]
    call("POST", "/shop/order", 403, form=order | {"csrftoken": "stale"})
    orders = call("GET", "/shop/orders.json?_shape=array").json
    assert len(orders) == 5
    query = {"_size": 2, "_sort_desc": "created"}  # this cursor embeds a server-made timestamp
    while cursor := call("GET", "/shop/orders.json?" + urlencode(query)).json["next"]:
        query["_next"] = cursor
    call("GET", f"/shop/orders/{orders[1]['id']}.json")
    assert len(call("GET", f"/shop/orders.json?_shape=array&ref={orders[1]['ref']}").json) == 1
    call("GET", "/shop/orders.csv")
    call("POST", "/shop/cancel?_json=1", form={"csrftoken": order["csrftoken"], "ref": orders[1]["ref"]})
    call("GET", f"/shop/orders/{orders[1]['id']}.json", 404)
    assert len(call("GET", "/shop/orders.json?_shape=array").json) == 4
    call("POST", "/-/logout", 302, form={"csrftoken": csrf("/-/logout")})
    call("GET", "/shop/orders.json", 403)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
