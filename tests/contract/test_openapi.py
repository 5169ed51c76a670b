"""Exporting OpenAPI, and checking tapes against it."""

import json
import sys
from pathlib import Path

import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

import tapedeck
from tests.contract.tape_builders import EXAMPLE, call, report, tape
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
        ("description: gone", "text: gone", "at #/paths/~1orders~1{id}/delete/responses/204"),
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
def test_a_malformed_file_gets_an_error_with_its_place(cli, old, new, message):
    write_spec("3.1.0", old, new)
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
