"""Exporting OpenAPI, and checking tapes against it."""

import json
import sys
from pathlib import Path

import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

import tapedeck
from tests.checks.contract.tape_builders import EXAMPLE, call, report, tape
from tests.kit import response, serve

CHECK = ("contract", "openapi", "api.yaml", "--tape", "t.tape", "--report-json", "r.json")
SPEC = """\
openapi: VERSION
info: {title: shop, version: "1"}
servers: [{url: /v1}]
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      responses:
        200:
          description: an order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
        5XX: {description: a fault}
    delete:
      responses: {204: {description: gone}}
components:
  schemas:
    Thing: {type: object, required: [id], properties: {id: {type: integer}}}
    Order:
      allOf:
        - $ref: "#/components/schemas/Thing"
        - properties:
            coupon: NULLABLE
            state: {type: string, enum: [open]}
            day: {type: string, format: date}
            extra: {type: object}
            parts: {type: array, items: {$ref: "#/components/schemas/Order"}}
"""
NULLABLE = {"3.0.3": "{type: string, nullable: true}", "3.1.0": "{type: [string, 'null']}"}


def write_spec(version="3.1.0", old="", new=""):
    Path("api.yaml").write_text(
        SPEC.replace("VERSION", version).replace("NULLABLE", NULLABLE[version]).replace(old, new)
    )


def test_required_and_nullable_are_right_over_all_consumers(cli):
    calls = [
        call("web", "GET /users/1/orders/2?page=1", {"always": 1, "maybe": 1, "nullable": None, "by_id": {"7": 1.5}}),
        call("app", "GET /users/3/orders/4", {"always": 2, "nullable": "2020-01-02", "by_id": {"8": 2}}),
        call("app", "PROPFIND /files", "x"),
        call("app", "GET /blank", response(headers={"X-Blank": ""})),
    ]
    cli("contract", "build", tape("t.tape", *calls), "-o", "c")
    assert "PROPFIND /files" in cli("contract", "export", "c", "--format", "openapi", "-o", "api.json").stdout
    document = json.loads(Path("api.json").read_bytes())
    OpenAPIV31SpecValidator(document).validate()
    cli("contract", "openapi", "api.json", "--tape", "t.tape", "--report-json", "r.json")
    assert [each["cases"] for each in report()["findings"]] == [["PROPFIND /files"]]
    operation = document["paths"]["/users/{user_id}/orders/{order_id}"]["get"]
    assert [(each["name"], each["required"]) for each in operation["parameters"]][1:] == [
        ("order_id", True),
        ("page", False),
    ]
    assert operation["responses"]["200"]["content"]["application/json"]["schema"] == {
        "type": "object",
        "required": ["always", "by_id", "nullable"],
        "properties": {
            "always": {"type": "integer"},
            "maybe": {"type": "integer"},
            "nullable": {"type": ["string", "null"], "format": "date"},
            "by_id": {"type": "object", "additionalProperties": {"type": "number"}},
        },
    }


def test_a_tape_conforms_to_the_file_that_was_exported_from_it(cli):
    cli("contract", "build", EXAMPLE / "shop.tape", "-o", "c")
    cli("contract", "export", "c", "--format", "openapi", "-o", "api.yaml")
    outcome = cli("contract", "openapi", "api.yaml", "--tape", EXAMPLE / "shop.tape")
    assert outcome.code == 0, outcome


@pytest.mark.parametrize("version", NULLABLE)
def test_a_tape_is_checked_against_either_version(cli, version):
    write_spec(version)
    fine = [
        call("web", "GET /v1/orders/a", {"id": 1, "coupon": None, "extra": {"any": 1}}),
        call("web", "GET /v1/orders/b", response(status=503)),
    ]
    tape("t.tape", *fine, call("web", "GET /favicon.ico", response(status=404)))
    outcome = cli(*CHECK)
    assert outcome.code == 0
    assert "no traffic   1 case · DELETE /orders/{id}" in outcome.stdout
    wrong = [
        {"id": "1", "state": "held", "day": "soon", "parts": [{"gift": True, "state": None}]},
        response({}, 410),
        "text",
    ]
    tape("t.tape", *(call("web", "GET /v1/orders/a", each) for each in wrong), call("web", "GET /v1/stock", {}))
    assert cli(*CHECK).code == 1
    assert {(each["path"], each["example"]["words"]) for each in report()["findings"]} == {
        ("$.id", "integer → string"),
        ("$.state", "breaks enum"),
        ("$.day", "breaks format date"),
        ("$.parts[*].id", "required, but absent"),
        ("$.parts[*].state", "null, but not nullable"),
        ("$.parts[*].gift", "undocumented field"),
        ("status", "undocumented status 410"),
        ("header.content-type", "undocumented body of no media type"),
        ("route", "undocumented operation"),
    }


@pytest.mark.parametrize(
    "schema",
    [
        '{$ref: "URL/a.json"}',
        '{$id: "URL/a.json", properties: {b: {$ref: "#/components/schemas/Thing"}}}',
        '{$dynamicRef: "URL/a.json"}',
        '{$schema: "URL/a.json"}',
        '{oneOf: [{type: object}], discriminator: {propertyName: b, mapping: {c: "URL/a.json"}}}',
        '{default: {$ref: "URL/a.json"}, $ref: "#/components/schemas/Order/allOf/1/properties/extra/default"}',
    ],
)
@pytest.mark.parametrize("version", NULLABLE)
def test_nothing_remote_is_fetched(cli, version, schema):
    tape("t.tape", call("web", "GET /v1/orders/a", {"id": 1, "extra": {"b": "c"}}))
    with serve(lambda _: {}) as server:
        write_spec(version, "extra: {type: object}", "extra: " + schema.replace("URL", server.url))
        outcome = cli(*CHECK)
    assert server.requests == []
    assert "$ref:" not in schema.partition("URL")[0] or "is not fetched at #/components/schemas/Order" in outcome.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("schemas/Thing", "schemas/Thin", "Thin is not in the file at #/components/schemas/Order/allOf/0"),
        ("{type: integer}", "{multipleOf: {a: 1}}", "at #/components/schemas/Thing/properties/id/multipleOf"),
        ("required: [id]", "required: id", "at #/components/schemas/Thing/required"),
        ("{type: integer}", "{type: whole}", "at #/components/schemas/Thing/properties/id/type"),
        (
            "{type: object}",
            "{type: string, pattern: '('}",
            "at #/components/schemas/Order/allOf/1/properties/extra/pattern",
        ),
        ("    get:", "   get:", "api.yaml:7"),
        ("openapi: 3.1.0", "swagger: '2.0'", "only OpenAPI 3.0 and 3.1"),
        ("extra: {type: object}", "extra: &loop {items: *loop}", "levels deep"),
        ("Thing: {", 'Thing: {$ref: "#/components/schemas/Thing", ', "in a circle"),
    ],
)
def test_a_flaw_in_a_used_part_is_an_error_with_its_place(cli, old, new, message):
    write_spec("3.1.0", old, new)
    tape("t.tape", call("web", "GET /v1/orders/a", {"id": 1, "extra": "x"}))
    outcome = cli(*CHECK)
    assert outcome.code == 2
    assert message in outcome.stderr


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "openapi_spec_validator", None)
    assert "tapedeck-http[openapi]" in cli(*CHECK).stderr


def test_a_file_is_exported_and_checked_from_python():
    tapedeck.build_contracts(tape("t.tape", call("web", "GET /a", {"n": 1}), call("web", "PROPFIND /b", "x")), "c")
    assert tapedeck.export_contracts("c", "api.json", format="openapi") == ([Path("api.json")], ["PROPFIND /b"])
    checked = tapedeck.check_openapi("api.json", tape("new.tape", call("web", "GET /a", {"n": "1"})))
    assert [(each.path, each.example.words) for each in checked.findings] == [("$.n", "integer → string")]
    with pytest.raises(tapedeck.TapedeckError, match='exported as "swagger"'):
        tapedeck.export_contracts("c", "api.yaml", format="swagger")


@pytest.mark.parametrize("version", NULLABLE)
@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("description: gone", "text: gone", "delete/responses/204"),
        ("required: [id]", "required: [id, id]", "Thing/required"),
        ("{type: object}", "{type: whole}", "extra/type"),
        ("{type: object}", "{$ref: other.yaml}", "properties/extra"),
        ("{type: object}", "{$ref: '#/nowhere'}", "properties/extra"),
        ("paths:", "paths:\n  /old: {$ref: old.yaml}", "paths/~1old"),
        ('version: "1"', "version: 1.0", "info/version"),
    ],
)
def test_a_flaw_that_no_response_depends_on_is_a_warning(cli, version, old, new, place):
    write_spec(version, old, new)
    tape("t.tape", call("web", "GET /v1/orders/a", {"id": 1}))
    assert cli(*CHECK).code == 0
    note = report()["notes"][0]
    assert note.startswith("warning: api.yaml") and place in note


def failing_answers(schema, answers, version="3.1.0", components="{}"):
    """Check each answer against a schema in YAML. Return the places that fail, and the notes."""
    operation = (
        f"{{get: {{responses: {{200: {{description: ok, content: {{application/json: {{schema: {schema}}}}}}}}}}}}}"
    )
    head = f"openapi: {version}\ninfo: {{title: t, version: '1'}}\ncomponents: {{schemas: {components}}}\n"
    Path("api.yaml").write_text(head + f"paths: {{/a: &a {operation}, /b: *a}}", encoding="utf-8")
    calls = (call("web", f"GET {path}", {"v": each}) for path, each in zip(("/a", "/b"), answers, strict=False))
    checked = tapedeck.check_openapi("api.yaml", tape("t.tape", *calls))
    return [case.route for case in checked.cases if case.verdict == "fail"], checked.notes


COMPONENTS = """{
  Shape: {type: object, properties: {kind: {type: string}}, discriminator: {propertyName: kind, mapping: {o: Disc}}},
  Disc: {allOf: [{$ref: '#/components/schemas/Shape'}, {properties: {radius: {type: number}}}]},
  Box: {allOf: [{$ref: '#/components/schemas/Shape'}, {properties: {side: {type: number}}}]},
  Hidden: {type: string, writeOnly: true}}"""
SHAPE, DISC, BOX, HIDDEN = (f"{{$ref: '#/components/schemas/{name}'}}" for name in ("Shape", "Disc", "Box", "Hidden"))
EITHER = f"{{oneOf: [{DISC}, {BOX}], discriminator: {{propertyName: kind, mapping: {{o: Disc}}}}}}"
IN_BOTH = [
    ("{multipleOf: 0.05}", 4.35, 4.36),
    ("{maximum: 1e3}", 1000, 1001),
    ("{enum: [09:15, 1_000, no, 010]}", "09:15", 555),
    ("{enum: [010, 0x10]}", 10, 8),
    ("{properties: {true: {}, 1.10: {}, null: {}}}", {"true": 1, "1.10": 1, "null": 1}, {"True": 1}),
    (r"{pattern: '^\p{Lu}(?<d>\d)\k<d>[^]\u{41}$'}", "É11\nA", "É12\nA"),
    ("{type: string, x-doc: {$ref: a.md}, example: {$ref: b.md}}", "a", 1),
    ("{type: string, format: byte, maxLength: 4}", "YQ==", "ééééé"),
    (SHAPE, {"kind": "Box", "side": 1}, {"kind": "Box", "side": "1"}),
    (SHAPE, {"kind": "o", "radius": 1}, {"kind": "o", "side": 1}),
    (EITHER, {"kind": "o", "radius": 1}, {"kind": "Box", "side": "1"}),
    (EITHER, {"kind": "Box"}, {"kind": "Star", "side": 1}),
    (f"{{required: [a, b], properties: {{a: {HIDDEN}}}}}", {"b": 1}, {}),
]
IN_30 = [
    (f"{{nullable: true, allOf: [{BOX}]}}", None, 1),
    ("{$ref: '#/components/schemas/Box', type: string}", {}, "a"),
]
IN_31 = [
    ("{$ref: '#n', $defs: {n: {$anchor: n, type: integer}}}", 1, "1"),
    ("{$ref: 'urn:n', $defs: {n: {$id: 'urn:n', $ref: '#/$defs/m', $defs: {m: {type: integer}}}}}", 1, "1"),
    ("{$schema: 'https://json-schema.org/draft/2020-12/schema', multipleOf: 0.1}", 0.3, 0.35),
    (f"{{allOf: [{BOX}], unevaluatedProperties: {{type: integer}}}}", {"side": 1.5, "x": 1}, {"x": "1"}),
    (f"{{allOf: [{BOX}], unevaluatedProperties: false}}", {"side": 1}, {"x": 1}),
    (r"{patternProperties: {'^\p{Ll}+$': {type: integer}}, additionalProperties: false}", {"é": 1}, {"É": 1}),
    ("{prefixItems: [{properties: {a: {}}}], items: {properties: {b: {}}}}", [{"a": 1}, {"b": 1}], [{"b": 1}]),
    ("{anyOf: [false, {type: string}]}", "a", 1),
    ("{prefixItems: [{}], unevaluatedItems: false}", [1], [1, 2]),
    ("{properties: {a: {}}, dependentSchemas: {a: {properties: {b: {}}}}}", {"a": 1, "b": 1}, {"c": 1}),
]


@pytest.mark.parametrize(
    ("version", "schema", "good", "bad"),
    [("3.0.3", *each) for each in IN_BOTH + IN_30] + [("3.1.0", *each) for each in IN_BOTH + IN_31],
)
def test_a_valid_schema_passes_a_good_value_and_fails_a_bad_one(version, schema, good, bad):
    assert failing_answers(f"{{properties: {{v: {schema}}}}}", [good, bad], version, COMPONENTS) == (["GET /b"], [])


@pytest.mark.parametrize(
    "rule",
    [
        "{enum: [Marta]}",
        "{const: Marta}",
        "{pattern: ^Mar}",
        "{oneOf: [{const: Marta}, {const: Olga}]}",
        "{not: {const: Olga}}",
        "{if: {const: Olga}, then: {maxLength: 4}}",
    ],
)
def test_the_content_of_a_surrogate_is_not_judged(rule):
    schema = f"{{properties: {{v: {{properties: {{last_name: {rule}, shade: {{enum: [red]}}}}}}}}}}"
    answers = [{"last_name": "Marta", "shade": "red"}, {"last_name": "Marta", "shade": "blue"}]
    assert failing_answers(schema, answers) == (["GET /b"], [])


@pytest.mark.parametrize("rule", ["{type: integer}", "{maxLength: 4}"])
def test_the_type_and_length_of_a_surrogate_are_judged(rule):
    schema = f"{{properties: {{v: {{additionalProperties: {rule}}}}}}}"
    assert failing_answers(schema, [{"last_name": "Marta"}])[0] == ["GET /a"]


def test_an_operation_is_found_under_its_own_servers():
    get = {"responses": {"200": {"description": "ok", "content": {"application/*+json": {}}}}}
    variables = {"stage": {"default": "a", "enum": ["a", "b"]}, "shop": {"default": "main"}}
    paths = {
        "/root": {"get": get},
        "/item": {"get": get, "servers": [{"url": "./ops/"}], "post": get | {"servers": [{"url": "/up"}]}},
    }
    servers = [{"url": "https://example.com/{stage}/{shop}", "variables": variables}]
    Path("api.json").write_text(json.dumps({"openapi": "3.1.0", "servers": servers, "paths": paths}))
    lines = ["GET /b/north/root", "GET /ops/item", "POST /up/item", "GET /c/main/root", "POST /ops/item"]
    answer = response(b"{}", headers={"Content-Type": "application/hal+json"})
    checked = tapedeck.check_openapi("api.json", tape("t.tape", *(call("web", line, answer) for line in lines)))
    assert [(case.route, case.verdict) for case in checked.cases] == [
        *((route, "pass") for route in ("GET /root", "GET /item", "POST /item")),
        *((route, "fail") for route in lines[3:]),
    ]
