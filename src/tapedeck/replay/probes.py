"""Probes look at effects that no response shows.

Each becomes a case of its own, which follows the case that it probes and is bound to it by ordinary links. So it is
sanitized, calibrated, compared and reviewed as any other. A suite holds a probe's name and values, never its command.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.view import View
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import Probe
from tapedeck.model.suite import PROBE, Case, Link, Suite

_REQUEST = "request."
_NOT_REPEATED = ("content-", "if-", "range", "idempotency-key", "expect")
_ADDRESSES = "an address is like $.id or header.location, or like request.path[1] or request.$.sku"


class _Given(NamedTuple):
    text: str
    links: list[Link]
    """How the text is bound at replay, once their `at` is set."""


def with_probes(suite: Suite, probes: Sequence[Probe]) -> Suite:
    """The suite with a case, still unanswered, for each probe that it lacks."""
    cases = sorted((*suite.cases, *_missing(suite, probes)), key=lambda case: (case.seq, case.id))
    return suite if len(cases) == len(suite.cases) else replace(suite, cases=tuple(cases))


def demand_goldens(suite: Suite, probes: Sequence[Probe]) -> None:
    """A run that left out a probe would be green without having looked."""
    if missing := _missing(suite, probes):
        raise ConfigError(
            f'the probe "{missing[0].probe}" has no golden output yet', "run tapedeck calibrate on the old build"
        )


def check_commands(cases: Sequence[Case], probes: Sequence[Probe]) -> None:
    for case in cases:
        if case.request.method == PROBE and not case.skip and not case.retired:
            command_of(case, probes)


def command_of(case: Case, probes: Sequence[Probe]) -> Probe:
    names = View(case.request).tree.get("$")
    for probe in probes:
        if probe.name == case.probe and probe.run and isinstance(names, dict) and names.keys() == probe.values.keys():
            return probe
    raise ConfigError(
        f'{case.id} needs the [[probe]] "{case.probe}", with a command and the values that it was calibrated with',
        "put the rule back in tapedeck.toml, or retire the case",
    )


def _missing(suite: Suite, probes: Sequence[Probe]) -> list[Case]:
    if len({probe.name for probe in probes}) < len(probes):
        raise ConfigError("two [[probe]] rules have the same name", "give each its own")
    known = {case.id for case in suite.cases}
    return [case for probe in probes for case in _cases_of(probe, suite) if case.id not in known]


def _cases_of(probe: Probe, suite: Suite) -> list[Case]:
    probed = [
        c for c in suite.cases if probe.covers(c.route) and c.response.status and not (c.probe or c.skip or c.retired)
    ]
    given = ({name: _given(case, probe, address) for name, address in probe.values.items()} for case in probed)
    whole = ({name: each for name, each in values.items() if each} for values in given)
    cases = [_case(c, probe, v) for c, v in zip(probed, whole, strict=True) if len(v) == len(probe.values)]
    if probed and not cases:
        raise ConfigError(f"{probe}: no case of the route has {' and '.join(probe.values.values())}", _ADDRESSES)
    return cases


def _given(case: Case, probe: Probe, address: str) -> _Given | None:
    asked = address.startswith(_REQUEST)
    try:
        path = parse_address(address.removeprefix(_REQUEST))
    except ValueError:
        raise ConfigError(f'{probe}: "{address}" is not an address', _ADDRESSES) from None
    path = ("header", str(path[1]).lower(), *path[2:]) if path[0] == "header" and path[1:] else path
    value = View(case.request if asked else case.response).get(path)
    if value is UNSET or value is None or isinstance(value, dict | list):
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    own = [link for link in case.links if parse_address(link.at)[: len(path)] == path]
    return _Given(text, own if asked else [Link("", text, case.id, format_address(path))])


def _case(probed: Case, probe: Probe, values: dict[str, _Given]) -> Case:
    request, links = _follow_up(probed, probe, values) if probe.get else _command(probe, values)
    return Case(
        id=f"{probed.id}+{probe.name}",
        seq=probed.seq,
        route=f"{PROBE} /{probe.name}",
        probe=probe.name,
        request=request,
        response=Response(status=0),
        started=probed.started + probed.elapsed,
        split=probed.split,
        tags=probed.tags,
        secrets=probed.secrets,
        links=tuple(links),
    )


def _command(probe: Probe, values: dict[str, _Given]) -> tuple[Request, list[Link]]:
    body = msgspec.json.encode({name: given.text for name, given in values.items()})
    links = [link for name, given in values.items() for link in _links_at(("$", name), given)]
    return Request(method=PROBE, target=f"/{probe.name}", body=body), links


def _follow_up(probed: Case, probe: Probe, values: dict[str, _Given]) -> tuple[Request, list[Link]]:
    """It is asked as the same client would ask, with the credentials of the case before."""
    headers = tuple(pair for pair in probed.request.headers if not pair[0].lower().startswith(_NOT_REPEATED))
    view = View(Request(method="GET", target=probe.get, headers=headers))
    links = [
        link for link in probed.links if (at := parse_address(link.at))[0] == "header" and view.get(at) is not UNSET
    ]
    edits: dict[ValuePath, str] = {}
    for leaf in (leaf for leaf in view.leaves if leaf.path[0] != "header" and not leaf.holds_document):
        for name, given in values.items():
            if f"{{{name}}}" in leaf.value:
                edits[leaf.path] = edits.get(leaf.path, str(leaf.value)).replace(f"{{{name}}}", given.text)
                links += _links_at(leaf.path, given)
    return view.splice(edits), links


def _links_at(path: ValuePath, given: _Given) -> Iterator[Link]:
    return (replace(link, at=format_address(path)) for link in given.links)
