"""Build the cases for probes, which check effects that no response shows.

Each becomes a case of its own, which follows the case that it probes and is bound to it by ordinary links. So it is
sanitized, calibrated, compared and reviewed as any other. A suite holds a probe's name and values, never its command.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.headers import client_headers
from tapedeck.content.view import View
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import Probe
from tapedeck.model.suite import PROBE, Case, Link, Suite

_REQUEST_PREFIX = "request."
_ADDRESS_HINT = "an address is like $.id or header.location, or like request.path[1] or request.$.sku"


class _ProbeValue(NamedTuple):
    text: str
    links: list[Link]
    """The links that give the value at replay. Their `at` is set when the value is put into a request."""


def with_probes(suite: Suite, probes: Sequence[Probe]) -> Suite:
    """Add a case, with no golden response yet, for each probe that the suite lacks."""
    cases = sorted((*suite.cases, *_missing_cases(suite, probes)), key=lambda case: (case.seq, case.id))
    return suite if len(cases) == len(suite.cases) else replace(suite, cases=tuple(cases))


def require_probe_goldens(suite: Suite, probes: Sequence[Probe]) -> None:
    """Raise ConfigError if a probe has no case yet, because the run would pass without checking it."""
    if missing := _missing_cases(suite, probes):
        raise ConfigError(
            f'the probe "{missing[0].probe}" has no golden output yet', "run tapedeck calibrate on the old build"
        )


def check_probe_commands(cases: Sequence[Case], probes: Sequence[Probe]) -> None:
    """Raise ConfigError if a command probe that will be sent has no matching `[[probe]]` rule."""
    for case in cases:
        if case.kind == "command-probe" and not case.skip and not case.retired:
            find_command_rule(case, probes)


def find_command_rule(case: Case, probes: Sequence[Probe]) -> Probe:
    """The rule that holds a case's command. Raises ConfigError unless its name and variables match the case."""
    names = View(case.request).tree.get("$")
    for probe in probes:
        if probe.name == case.probe and probe.run and isinstance(names, dict) and names.keys() == probe.values.keys():
            return probe
    raise ConfigError(
        f'{case.id} needs the [[probe]] "{case.probe}", with a command and the values that it was calibrated with',
        "put the rule back in tapedeck.toml, or retire the case",
    )


def _missing_cases(suite: Suite, probes: Sequence[Probe]) -> list[Case]:
    if len({probe.name for probe in probes}) < len(probes):
        raise ConfigError("two [[probe]] rules have the same name", "give each its own")
    known = {case.id for case in suite.cases}
    return [case for probe in probes for case in _cases_of(probe, suite) if case.id not in known]


def _cases_of(probe: Probe, suite: Suite) -> list[Case]:
    probed = [
        c for c in suite.cases if probe.covers(c.route) and c.response.status and not (c.probe or c.skip or c.retired)
    ]
    cases = []
    for case in probed:
        values = {name: value for name, address in probe.values.items() if (value := _read_value(case, probe, address))}
        if len(values) == len(probe.values):
            cases.append(_build_case(case, probe, values))
    if probed and not cases:
        raise ConfigError(f"{probe}: no case of the route has {' and '.join(probe.values.values())}", _ADDRESS_HINT)
    return cases


def _read_value(case: Case, probe: Probe, address: str) -> _ProbeValue | None:
    in_request = address.startswith(_REQUEST_PREFIX)
    try:
        path = parse_address(address.removeprefix(_REQUEST_PREFIX))
    except ValueError:
        raise ConfigError(f'{probe}: "{address}" is not an address', _ADDRESS_HINT) from None
    if path[0] == "header" and len(path) > 1:
        path = ("header", str(path[1]).lower(), *path[2:])
    value = View(case.request if in_request else case.response).get(path)
    if value is UNSET or value is None or isinstance(value, dict | list):
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    own = [link for link in case.links if parse_address(link.at)[: len(path)] == path]
    return _ProbeValue(text, own if in_request else [Link("", text, case.id, format_address(path))])


def _build_case(probed: Case, probe: Probe, values: dict[str, _ProbeValue]) -> Case:
    request, links = _follow_up_request(probed, probe, values) if probe.get else _command_request(probe, values)
    return Case(
        id=f"{probed.id}+{probe.name}",
        seq=probed.seq,
        route=f"{PROBE} /{probe.name}",
        kind="request-probe" if probe.get else "command-probe",
        probe=probe.name,
        request=request,
        response=Response(status=0),
        started=probed.started + probed.elapsed,
        split=probed.split,
        tags=probed.tags,
        secrets=probed.secrets,
        links=tuple(links),
    )


def _command_request(probe: Probe, values: dict[str, _ProbeValue]) -> tuple[Request, list[Link]]:
    body = msgspec.json.encode({name: value.text for name, value in values.items()})
    links = [link for name, value in values.items() for link in _links_at(("$", name), value)]
    return Request(method="", target=f"/{probe.name}", body=body), links


def _follow_up_request(probed: Case, probe: Probe, values: dict[str, _ProbeValue]) -> tuple[Request, list[Link]]:
    """Build a GET with the headers of the probed case, so that it has the same client and credentials."""
    view = View(Request(method="GET", target=probe.get, headers=client_headers(probed.request)))
    links = [
        link for link in probed.links if (at := parse_address(link.at))[0] == "header" and view.get(at) is not UNSET
    ]
    edits: dict[ValuePath, str] = {}
    for leaf in (leaf for leaf in view.leaves if leaf.path[0] != "header" and not leaf.holds_document):
        for name, value in values.items():
            if f"{{{name}}}" in leaf.value:
                edits[leaf.path] = edits.get(leaf.path, str(leaf.value)).replace(f"{{{name}}}", value.text)
                links += _links_at(leaf.path, value)
    return view.splice(edits), links


def _links_at(path: ValuePath, value: _ProbeValue) -> Iterator[Link]:
    return (replace(link, at=format_address(path)) for link in value.links)
