"""One message in each format, with some of its values by address. Each holds the text `tea` somewhere."""

import base64
import zipfile
from decimal import Decimal
from io import BytesIO

import msgpack

from tests.kit import request, response


def body(content, media_type):
    return response(content, headers={"Content-Type": media_type})


def multipart(boundary):
    parts = [
        b'Content-Disposition: form-data; name="sku"\r\n\r\ntea',
        b'Content-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n\xff=&\x00',
    ]
    content = b"".join(b"--%s\r\n%s\r\n" % (boundary, part) for part in parts) + b"--%s--\r\n" % boundary
    return body(content, f"multipart/form-data; boundary={boundary.decode()}")


def zip_of(members, compression=zipfile.ZIP_DEFLATED, year=2026):
    out = BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, content in members.items():
            file.writestr(zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0)), content, compression)
    return out.getvalue()


SAMPLES = {
    "json": (
        body('{ "a" : [10.50, 9007199254740993, true, null], "b c":{"sku":"t\\u0065a"} }\n', "application/json"),
        {"$.a[0]": Decimal("10.50"), "$.a[1]": 9007199254740993, "$.a[2]": True, "$.a[3]": None, '$["b c"].sku': "tea"},
    ),
    "json-mislabelled": (body('\ufeff{"sku": "tea"}', "text/plain"), {"$.sku": "tea"}),
    "json-in-json": (
        body(r'{"event":"{\"sku\":\"tea\",\"n\":2}"}', "application/json"),
        {"$.event(json).sku": "tea", "$.event(json).n": 2},
    ),
    "json-lines": (body('{"n":1}\r\n\r\n{"sku":"tea"}\r\n', "application/x-ndjson"), {"$[0].n": 1, "$[1].sku": "tea"}),
    "xml": (
        body(
            "<?xml version='1.0'?>\n<o:order xmlns:o='urn:shop'>\n  <o:item sku='a&amp;b'/>\n"
            '  <o:item sku="tea">1 &lt; 2</o:item><o:note><![CDATA[<b]]></o:note>\n</o:order>',
            "application/xml",
        ),
        {
            "/order/namespace-uri()": "urn:shop",
            "/order/item/@sku": "a&b",
            "/order/item[2]/@sku": "tea",
            "/order/item[2]/text()": "1 < 2",
            "/order/note/text()": "<b",
        },
    ),
    "html": (
        body(
            "<!DOCTYPE html><HTML><ul><li>one<li>two\n  words</ul><input name=csrf VALUE=tea required>"
            "<a href='/a?b=1&copy=2'>&copy;</a><script>if (a<b) go()</script></html>",
            "text/html",
        ),
        {
            "/html/ul/li[2]/text()": "two words",
            "/html/input/@value": "tea",
            "/html/a/@href(url).query.copy": "2",
            "/html/a/text()": "©",
            "/html/script/text()": "if (a<b) go()",
        },
    ),
    "form": (
        body("a=1+2&t=x&t=tea&flag&e=", "application/x-www-form-urlencoded"),
        {"$.a": "1 2", "$.t[1]": "tea", "$.flag": None, "$.e": ""},
    ),
    "multipart": (multipart(b"one"), {"$.sku": "tea", "$.file.content": "\xff=&\x00"}),
    "csv": (
        body('\ufeffsku;note\r\ntea;"a;""b"""\r\n\r\nmug;\r\n', "text/csv"),
        {"$.columns[0]": "sku", "$.rows[0].sku": "tea", "$.rows[0].note": 'a;"b"', "$.rows[1].note": ""},
    ),
    "events": (
        body(': hello\n\nid: 1\ndata: {"sku":\ndata: "tea"}\n\nevent: end\r\ndata:x\r\n\r\n', "text/event-stream"),
        {"$[0].id": "1", "$[0].data(json).sku": "tea", "$[1].event": "end", "$[1].data": "x"},
    ),
    "msgpack": (
        body(msgpack.packb({"sku": "tea", 7: [0.1, b"\xff", None]}), "application/msgpack"),
        {"$.sku": "tea", '$["7"][0]': Decimal("0.1"), '$["7"][1]': "\xff", '$["7"][2]': None},
    ),
    "text": (body("one\r\ntea\n", "text/plain"), {"line 1": "one\r", "line 2": "tea"}),
    "latin-1": (body(b"caf\xe9\ntea", "text/plain; charset=ISO-8859-1"), {"line 1": "café", "line 2": "tea"}),
    "graphql": (
        request("POST /graphql", {"query": 'query Find { product(sku: "tea", first: 2) { name } } '}),
        {"$.query(graphql).product[0].sku": "tea", "$.query(graphql).product[1].first": 2},
    ),
    "target": (
        request("GET /f/a%2Fb/../tea?t=b&t=a&flag&next=%2Fa%3Fb%3D1"),
        {"path[1]": "a/b", "path[3]": "tea", "query.t[1]": "a", "query.flag": None, "query.next(url).query.b": "1"},
    ),
    "request-headers": (
        request(
            headers={"COOKIE": 'a=1; sid="tea"', "Authorization": "Basic " + base64.b64encode(b"kim:green").decode()}
        ),
        {
            "header.cookie(cookies)[1].value": "tea",
            "header.authorization(auth).basic(base64)(login).user": "kim",
            "header.authorization(auth).basic(base64)(login).password": "green",
        },
    ),
    "response-headers": (
        response(
            headers=[
                ("Set-Cookie", "a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT"),
                ("set-cookie", "sid=tea; Path=/; HttpOnly"),
                ("Link", '<http://shop.test/a?page=2>; rel="next", </a>; rel=first'),
            ]
        ),
        {
            "header.set-cookie[0](cookie).expires": "Wed, 21 Oct 2026 07:28:00 GMT",
            "header.set-cookie[1](cookie).value": "tea",
            "header.link(links)[0].url(url).query.page": "2",
            "header.link(links)[1].rel": "first",
        },
    ),
}
