"""Export a contract as a version 3 pact, with one interaction for each response of each route.

Pact cannot say that a field is sometimes absent, or name a key that holds an apostrophe, so such fields are left out.
Nor can it say that an object may be null, or that a value has one of several types, so those need only be present.

Also left out are the keys of a map that has named fields too, a body that is not JSON, and an answer with no example
request. A pact does not check the letter case of enum values, JSON within a string, or rarer formats such as `jwt`.
"""

import re
from base64 import b64encode
from typing import Any, NamedTuple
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
_ANY_VALUE = [{"match": "regex", "regex": r"[\s\S]*"}, {"match": "null"}]
_JSON_MEDIA_TYPE = re.compile(r"application/(?:[^;]*\+)?json\s*(?:;|$)", re.IGNORECASE)
"""The media types that Pact reads as JSON."""
_TEXT_MEDIA_TYPE = re.compile(r"^$|^text/|[/+]xml|urlencoded", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")


class _Sample(NamedTuple):
    """A value for the pact's response, and the matchers that accept any value like it, the narrowest last."""

    value: Any
    matchers: list[Json]


_SCALARS = {
    "integer": _Sample(1, [{"match": "integer"}]),
    "number": _Sample(1.5, [{"match": "number"}]),
    "boolean": _Sample(True, [{"match": "type"}]),
}


def build_pact(contract: Contract, provider: str) -> tuple[Json, list[str]]:
    """Return the pact, and the parts of the contract that it does not check."""
    interactions = []
    left_out = []
    secrets: dict[str, str] = {}
    for route, route_profile in contract.routes.items():
        for key, profile in route_profile.responses.items():
            if not profile.example or not _can_send(profile.example):
                left_out.append(f"{route} {key}")
                continue
            builder = _ResponseBuilder(contract, route)
            response = builder.build(key, profile.fields)
            interactions.append(_interaction(route, key, profile.example, response))
            left_out += builder.left_out
            secrets |= profile.example.named_secrets
    pact = {
        "consumer": {"name": contract.consumer},
        "provider": {"name": provider},
        "interactions": interactions,
        "metadata": {"pactSpecification": {"version": "3.0.0"}, "tapedeck": {"secrets": secrets}},
    }
    return pact, list(dict.fromkeys(left_out))


def _interaction(route: str, key: str, example: ExampleRequest, response: Json) -> Json:
    request, parameters = _request(route, example)
    state = {"name": f"{route} answers {status_of(key)}", "params": parameters}
    return {"description": f"{route} gets {key}", "providerStates": [state], "request": request, "response": response}


def _request(route: str, example: ExampleRequest) -> tuple[Json, Json]:
    """Build the request, and the values that a provider state may replace in it: path ids and credentials."""
    method, template, *_ = route.split(" ")
    path, _, query = example.target.partition("?")
    expression, parameters = _path_expression(template, path)
    generators: Json = {}
    if parameters:
        generators["path"] = _state_generator(expression)
    for name in sorted(example.headers.keys() & example.credential_headers):
        parameters[name] = example.headers[name]
        header_generators = generators.setdefault("header", {})
        header_generators[name] = _state_generator(f"${{{name}}}")
    request: Json = {"method": method, "path": path}
    if query_values := parse_qs(query, keep_blank_values=True):
        request["query"] = query_values
    if example.headers:
        request["headers"] = example.headers
    if generators:
        request["generators"] = generators
    if example.body:
        request["body"] = _body(example)
    return request, parameters


def _path_expression(template: str, path: str) -> tuple[str, Json]:
    """The path with `${name}` in place of each id, and the recorded ids by their names."""
    segments = path.split("/")
    patterns = template.split("/")
    parameters = {}
    for position, name in enumerate(path_parameter_names(template)):
        if name and position < len(segments):
            _, _, suffix = patterns[position].rpartition("}")
            parameters[name] = segments[position].removesuffix(suffix)
            segments[position] = f"${{{name}}}{suffix}"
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
        self._contract = contract
        self._route = route
        self._rules: Json = {}
        self.left_out: list[str] = []

    def build(self, key: str, fields: Profile) -> Json:
        media_type = media_type_of(key)
        headers, header_rules = self._headers(fields, media_type)
        rules = {"header": header_rules}
        response = {"status": status_of(key), "headers": headers, "matchingRules": rules}
        if not _JSON_MEDIA_TYPE.match(media_type):
            has_body = any(root != "header" for root in fields)
            if has_body:
                self.left_out.append(f"bodies in {media_type}")
            return response
        body = fields.get("$")
        if body and self._is_expressible(body, "", "$") and _has_one_type(body):
            response["body"] = self._add_field(body, "$", "$")
            rules["body"] = self._rules
        return response

    def _headers(self, fields: Profile, media_type: str) -> tuple[Json, Json]:
        """The sample and the rule of each header. Apart from the content type, a header need only be present."""
        samples = {}
        rules = {}
        for step, field in self._expressible_children(fields.get("header", FieldCounts()), "header").items():
            name = step_name(step)
            samples[name] = _string_sample(field).value
            rules[name] = _rule([{"match": "regex", "regex": ".*"}])
        if media_type:
            samples["content-type"] = media_type
            with_any_parameters = rf"(?i){_escape_regex(media_type)}\s*(;.*)?"
            rules["content-type"] = _rule([{"match": "regex", "regex": with_any_parameters}])
        return samples, rules

    def _expressible_children(self, parent: FieldCounts, address: str) -> dict[str, FieldCounts]:
        children = {}
        for step, field in parent.children.items():
            if self._is_expressible(field, address, step):
                children[step] = field
        return children

    def _is_expressible(self, field: FieldCounts, parent: str, step: str) -> bool:
        """Whether the field goes into the pact. A used field that Pact cannot fully express is added to `left_out`."""
        if not consumer_reads(self._contract, self._route, parent + step):
            return False
        if field.absent or not _pact_step(step):
            self.left_out.append(parent + step)
            return False
        if field.types and not _has_one_type(field):
            self.left_out.append(parent + step)  # only its presence is checked
        return True

    def _add_field(self, field: FieldCounts, address: str, path: str) -> Any:
        """Add a field's rule and return a sample value. `address` is in the contract's syntax, `path` in Pact's."""
        if not _has_one_type(field):
            self._rules[path] = _rule(_ANY_VALUE, "OR")
            return None
        if "object" in field.types:
            sample = self._object_sample(field, address, path)
        elif "array" in field.types:
            sample = self._array_sample(field, address, path)
        else:
            sample = _scalar_sample(field)
        if field.null:
            # A rule cannot mix AND with OR, so a nullable field keeps only its narrowest matcher.
            self._rules[path] = _rule([sample.matchers[-1], {"match": "null"}], "OR")
        else:
            self._rules[path] = _rule(sample.matchers)
        return sample.value

    def _object_sample(self, field: FieldCounts, address: str, path: str) -> _Sample:
        children = self._expressible_children(field, address)
        if MAP_VALUES in children and len(field.children) > 1:  # Pact cannot match a map that has named keys too
            del children[MAP_VALUES]
            self.left_out.append(address + MAP_VALUES)
        members = {}
        for step, child in children.items():
            name = step_name(step) or "key"
            members[name] = self._add_field(child, address + step, path + _pact_step(step))
        match = "values" if MAP_VALUES in children else "type"
        return _Sample(members, [{"match": match}])

    def _array_sample(self, field: FieldCounts, address: str, path: str) -> _Sample:
        items = []
        for item in self._expressible_children(field, address).values():
            items.append(self._add_field(item, address + LIST_ITEMS, path + LIST_ITEMS))
        return _Sample(items, [{"match": "type"}])


def _has_one_type(field: FieldCounts) -> bool:
    """Whether one rule covers its values. A field that was always null has no type yet."""
    types = {"number" if name == "integer" else name for name in field.types}
    is_container = "object" in types or "array" in types
    if field.null and is_container:
        return False
    return len(types) == 1


def _scalar_sample(field: FieldCounts) -> _Sample:
    if "string" in field.types:
        return _string_sample(field)
    if "number" in field.types:
        return _SCALARS["number"]
    (only_type,) = field.types
    return _SCALARS[only_type]


def _string_sample(field: FieldCounts) -> _Sample:
    """A sample string and its matchers. These include `type`, since a regex alone would also accept a number."""
    formats = [name for name in field.formats if name != EMPTY]
    if not formats or any(name not in PATTERNS for name in formats):
        return _Sample(next(iter(field.values), "text"), [{"match": "type"}])
    patterns = []
    for name, pattern in PATTERNS.items():
        if not new_formats(formats, [name]):
            patterns.append(pattern)
    accepted = f"(?:{'|'.join(patterns)})"
    if EMPTY in field.formats:
        accepted += "?"
    return _Sample(_SAMPLES[formats[0]], [{"match": "type"}, {"match": "regex", "regex": f"^{accepted}$"}])


def _pact_step(step: str) -> str:
    """A step in Pact's path syntax. That has no escapes, so for a key that it cannot hold this is the empty string."""
    if step in ("$", LIST_ITEMS, MAP_VALUES) or re.fullmatch(r"\.\w+", step):
        return step
    name = step_name(step)
    if not name or not name.isprintable() or "'" in name:
        return ""
    return f"['{name}']"


def _escape_regex(text: str) -> str:
    return re.sub(r"[.+*?^$|\\()\[\]{}]", lambda special: "\\" + special[0], text)


def _rule(matchers: list[Json], combine: str = "AND") -> Json:
    return {"combine": combine, "matchers": matchers}
