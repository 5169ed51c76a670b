"""Export a contract as a version 3 pact, with one interaction for each response of each route.

Pact cannot say that a field is sometimes absent, that an object may be null, or that a value has one of several types.
Such fields are left out of the pact, and listed.
"""

import json
import re
from typing import Any
from urllib.parse import parse_qs

from tapedeck.contract.formats import PATTERNS
from tapedeck.contract.model import LIST_ITEMS, MAP_VALUES, Contract, ExampleRequest, FieldCounts, Profile, step_name
from tapedeck.contract.routes import media_type_of, path_parameter_names, status_of
from tapedeck.contract.used_fields import consumer_reads

type Json = dict[str, Any]

_SAMPLES = {
    "uuid": "00000000-0000-4000-8000-000000000000", "date": "2000-01-01", "date-time": "2000-01-01T00:00:00Z",
    "local date-time": "2000-01-01T00:00:00", "HTTP date": "Sat, 01 Jan 2000 00:00:00 GMT", "digits": "1",
    "decimal": "1.5", "hex": "0123456789abcdef", "email": "user@example.com", "url": "http://example.com/",
}  # fmt: skip
_SCALARS = {"integer": (1, "integer"), "number": (1.5, "number"), "boolean": (True, "type")}


def build_pact(contract: Contract, provider: str) -> tuple[Json, list[str]]:
    """Return the pact, and the parts of the contract that it does not check."""
    interactions, left_out = [], []
    secrets: dict[str, str] = {}
    for route, route_profile in contract.routes.items():
        for key, profile in route_profile.responses.items():
            if not profile.example:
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
        "body": _body(example),
        "generators": generators,
    }
    non_empty = {name: part for name, part in parts.items() if part not in ({}, "")}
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
    """A pact holds JSON as itself, and any other body as text."""
    try:
        return json.loads(example.body) if "json" in example.headers.get("content-type", "") else example.body
    except ValueError:
        return example.body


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
        body = fields.get("$")
        if body and media_type.endswith("json") and self._is_expressible(body, "$"):
            response |= {"body": self._sample(body, "$", "$"), "matchingRules": {"header": rules, "body": self._rules}}
        elif not media_type.endswith("json") and set(fields) - {"header"}:
            self.left_out.append(f"bodies in {media_type}")
        return response

    def _expressible_children(self, parent: FieldCounts, address: str) -> dict[str, FieldCounts]:
        return {step: field for step, field in parent.children.items() if self._is_expressible(field, address + step)}

    def _is_expressible(self, field: FieldCounts, address: str) -> bool:
        """Whether the field goes into the pact. A used field that Pact cannot express is added to `left_out`."""
        if not consumer_reads(self._contract, self._route, address):
            return False
        types = set(field.types)
        mixed = len(types) > 1 and types != {"integer", "number"}
        if field.absent or mixed or (field.null and types & {"object", "array"}):
            self.left_out.append(address)
            return False
        return bool(types) or address != "$"

    def _sample(self, field: FieldCounts, address: str, path: str) -> Any:
        """Build a sample value and add its rule. `address` is the field in the contract's syntax, `path` in Pact's."""
        matchers: list[Json] = [{"match": "type"}]
        sample: Any = None
        if "object" in field.types:
            children = self._expressible_children(field, address)
            if set(field.children) != {MAP_VALUES}:  # Pact cannot match a map that has named keys too
                children.pop(MAP_VALUES, None)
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
        elif field.types:
            sample, match = _SCALARS["number" if "number" in field.types else next(iter(field.types))]
            matchers = [{"match": match}]
        self._rules[path] = _rule([*matchers, {"match": "null"}] if field.null else matchers)
        return sample


def _string_sample(field: FieldCounts) -> tuple[str, list[Json]]:
    if field.formats and set(field.formats) <= PATTERNS.keys():
        alternatives = "|".join(PATTERNS[name] for name in field.formats)
        return _SAMPLES[next(iter(field.formats))], [{"match": "regex", "regex": f"^(?:{alternatives})$"}]
    return next(iter(field.values), "text"), [{"match": "type"}]


def _pact_step(step: str) -> str:
    name = step_name(step)
    return step if not name or re.fullmatch(r"\w+", name) else f"['{name}']"


def _escape_regex(text: str) -> str:
    return re.sub(r"[.+*?^$|\\()\[\]{}]", lambda special: "\\" + special[0], text)


def _rule(matchers: list[Json]) -> Json:
    return {"combine": "OR" if len(matchers) > 1 else "AND", "matchers": matchers}
