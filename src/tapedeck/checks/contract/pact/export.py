"""Export a contract as a version 3 pact, with one interaction for each response of each route.

Pact cannot say that a field is sometimes absent, or name a key that holds an apostrophe, so such fields are left out.
Nor can it say that an object may be null, or that a value has one of several types, so those need only be present.

Also left out are the keys of a map that has named fields too, a body that is not JSON, and an answer with no example
request. A pact does not check the letter case of enum values, JSON within a string, or rarer formats such as `jwt`.
"""

import re
from base64 import b64encode
from typing import Any
from urllib.parse import parse_qs

import msgspec

from tapedeck.checks.contract.model import (
    LIST_ITEMS,
    MAP_VALUES,
    Contract,
    ExampleRequest,
    FieldCounts,
    Profile,
    step_name,
)
from tapedeck.checks.contract.routes import media_type_of, path_parameter_names, status_of
from tapedeck.checks.contract.used_fields import consumer_reads
from tapedeck.checks.contract.value_formats import EMPTY, PATTERNS, new_formats

type Json = dict[str, Any]

_SAMPLES = {
    "uuid": "00000000-0000-4000-8000-000000000000", "date": "2000-01-01", "date-time": "2000-01-01T00:00:00Z",
    "local date-time": "2000-01-01T00:00:00", "HTTP date": "Sat, 01 Jan 2000 00:00:00 GMT", "digits": "1",
    "decimal": "1.5", "hex": "0123456789abcdef", "email": "user@example.com", "url": "http://example.com/",
}  # fmt: skip
_SCALARS = {"integer": (1, "integer"), "number": (1.5, "number"), "boolean": (True, "type")}
_ANY_VALUE = [{"match": "regex", "regex": r"[\s\S]*"}, {"match": "null"}]
_JSON_MEDIA_TYPE = re.compile(r"application/(?:[^;]*\+)?json\s*(?:;|$)", re.IGNORECASE)
"""The media types that Pact reads as JSON."""
_TEXT_MEDIA_TYPE = re.compile(r"^$|^text/|[/+]xml|urlencoded", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")


def build_pact(contract: Contract, provider: str) -> tuple[Json, list[str]]:
    """Return the pact, and the parts of the contract that it does not check."""
    interactions, left_out = [], []
    secrets: dict[str, str] = {}
    for route, route_profile in contract.routes.items():
        for key, profile in route_profile.responses.items():
            if not profile.example or not _can_send(profile.example):
                left_out.append(f"{route} {key}")
                continue
            builder = _ResponseBuilder(contract, route)
            interactions.append(_interaction(route, key, profile.example, builder.build(key, profile.fields)))
            left_out += builder.left_out
            secrets |= profile.example.named_secrets
    metadata = {"pactSpecification": {"version": "3.0.0"}, "tapedeck": {"secrets": secrets}}
    parties = {"consumer": {"name": contract.consumer}, "provider": {"name": provider}}
    return parties | {"interactions": interactions, "metadata": metadata}, list(dict.fromkeys(left_out))


def _interaction(route: str, key: str, example: ExampleRequest, response: Json) -> Json:
    request, parameters = _request(route, example)
    state = {"name": f"{route} answers {status_of(key)}", "params": parameters}
    return {"description": f"{route} gets {key}", "providerStates": [state], "request": request, "response": response}


def _request(route: str, example: ExampleRequest) -> tuple[Json, Json]:
    """Build the request, and the values that a provider state may replace in it: path ids and credentials."""
    method, template = route.split(" ")[:2]
    path, _, query = example.target.partition("?")
    expression, parameters = _path_expression(template, path)
    generators: Json = {"path": _state_generator(expression)} if parameters else {}
    for name in sorted(example.headers.keys() & example.credential_headers):
        parameters[name] = example.headers[name]
        generators.setdefault("header", {})[name] = _state_generator(f"${{{name}}}")
    parts = {
        "query": parse_qs(query, keep_blank_values=True),
        "headers": example.headers,
        "generators": generators,
    }
    non_empty = {name: part for name, part in parts.items() if part}
    if example.body:
        non_empty["body"] = _body(example)
    return {"method": method, "path": path} | non_empty, parameters


def _path_expression(template: str, path: str) -> tuple[str, Json]:
    segments, parameters = path.split("/"), {}
    for number, (pattern, name) in enumerate(zip(template.split("/"), path_parameter_names(template), strict=True)):
        if name and number < len(segments):
            suffix = pattern.rpartition("}")[2]
            parameters[name] = segments[number].removesuffix(suffix)
            segments[number] = f"${{{name}}}{suffix}"
    return "/".join(segments), parameters


def _state_generator(expression: str) -> Json:
    return {"type": "ProviderState", "expression": expression, "dataType": "STRING"}


def _body(example: ExampleRequest) -> Any:
    """The body as a pact holds it. Raises ValueError for invalid JSON, which a verifier would put in quotes."""
    media_type = example.headers.get("content-type", "")
    if _JSON_MEDIA_TYPE.match(media_type):
        value = msgspec.json.decode(example.body)
        return example.body if isinstance(value, str) else value
    if _BASE64.fullmatch(example.body) and not _TEXT_MEDIA_TYPE.search(media_type):
        return b64encode(example.body.encode()).decode()  # a verifier decodes such a body if it can
    return example.body


def _can_send(example: ExampleRequest) -> bool:
    try:
        if example.body:
            _body(example)
    except ValueError:
        return False
    return True


class _ResponseBuilder:
    """Builds a sample response, and matching rules that accept any response of the same shape."""

    def __init__(self, contract: Contract, route: str) -> None:
        self._contract, self._route = contract, route
        self._rules: Json = {}
        self.left_out: list[str] = []

    def build(self, key: str, fields: Profile) -> Json:
        headers = self._expressible_children(fields.get("header", FieldCounts()), "header")
        samples = {step_name(step): _string_sample(field)[0] for step, field in headers.items()}
        rules = {name: _rule([{"match": "regex", "regex": ".*"}]) for name in samples}
        if media_type := media_type_of(key):
            samples["content-type"] = media_type
            rules["content-type"] = _rule([{"match": "regex", "regex": rf"(?i){_escape_regex(media_type)}\s*(;.*)?"}])
        response = {"status": status_of(key), "headers": samples, "matchingRules": {"header": rules}}
        body, is_json = fields.get("$"), _JSON_MEDIA_TYPE.match(media_type)
        if body and is_json and self._is_expressible(body, "", "$") and _has_one_type(body):
            response |= {"body": self._sample(body, "$", "$"), "matchingRules": {"header": rules, "body": self._rules}}
        elif not is_json and set(fields) - {"header"}:
            self.left_out.append(f"bodies in {media_type}")
        return response

    def _expressible_children(self, parent: FieldCounts, address: str) -> dict[str, FieldCounts]:
        return {step: field for step, field in parent.children.items() if self._is_expressible(field, address, step)}

    def _is_expressible(self, field: FieldCounts, parent: str, step: str) -> bool:
        """Whether the field goes into the pact. A used field that Pact cannot fully express is added to `left_out`."""
        if not consumer_reads(self._contract, self._route, parent + step):
            return False
        expressible = not field.absent and bool(_pact_step(step))
        if not expressible or (field.types and not _has_one_type(field)):
            self.left_out.append(parent + step)
        return expressible

    def _sample(self, field: FieldCounts, address: str, path: str) -> Any:
        """Build a sample value and add its rule. `address` is the field in the contract's syntax, `path` in Pact's."""
        if not _has_one_type(field):
            self._rules[path] = _rule(_ANY_VALUE, "OR")
            return None
        matchers: list[Json] = [{"match": "type"}]
        sample: Any = None
        if "object" in field.types:
            children = self._expressible_children(field, address)
            if MAP_VALUES in children and len(field.children) > 1:  # Pact cannot match a map that has named keys too
                del children[MAP_VALUES]
                self.left_out.append(address + MAP_VALUES)
            sample = {}
            for step, child in children.items():
                sample[step_name(step) or "key"] = self._sample(child, address + step, path + _pact_step(step))
            if MAP_VALUES in children:
                matchers = [{"match": "values"}]
        elif "array" in field.types:
            items = self._expressible_children(field, address).values()
            sample = [self._sample(item, address + LIST_ITEMS, path + LIST_ITEMS) for item in items]
        elif "string" in field.types:
            sample, matchers = _string_sample(field)
        else:
            sample, match = _SCALARS["number" if "number" in field.types else next(iter(field.types))]
            matchers = [{"match": match}]
        # A rule cannot mix AND with OR, so a nullable field keeps only its narrowest matcher.
        self._rules[path] = _rule([matchers[-1], {"match": "null"}], "OR") if field.null else _rule(matchers)
        return sample


def _has_one_type(field: FieldCounts) -> bool:
    """Whether one rule covers its values. A field that was always null has no type yet."""
    types = {"number" if name == "integer" else name for name in field.types}
    return len(types) == 1 and not (field.null and types & {"object", "array"})


def _string_sample(field: FieldCounts) -> tuple[str, list[Json]]:
    """A sample string and its matchers. These include `type`, since a regex alone would also accept a number."""
    formats = [name for name in field.formats if name != EMPTY]
    if not formats or not set(formats) <= PATTERNS.keys():
        return next(iter(field.values), "text"), [{"match": "type"}]
    accepted = "|".join(pattern for name, pattern in PATTERNS.items() if not new_formats(formats, [name]))
    regex = f"^(?:{accepted})?$" if EMPTY in field.formats else f"^(?:{accepted})$"
    return _SAMPLES[formats[0]], [{"match": "type"}, {"match": "regex", "regex": regex}]


def _pact_step(step: str) -> str:
    """A step in Pact's path syntax. That has no escapes, so for a key that it cannot hold this is the empty string."""
    if step in ("$", LIST_ITEMS, MAP_VALUES) or re.fullmatch(r"\.\w+", step):
        return step
    name = step_name(step)
    return f"['{name}']" if name and name.isprintable() and "'" not in name else ""


def _escape_regex(text: str) -> str:
    return re.sub(r"[.+*?^$|\\()\[\]{}]", lambda special: "\\" + special[0], text)


def _rule(matchers: list[Json], combine: str = "AND") -> Json:
    return {"combine": combine, "matchers": matchers}
