"""Measure how far a request is from a case's, with the comparison that replay uses.

The method, path, query and body must be the same in meaning, and so must the credentials. Other headers only choose
among the cases that match. Before the comparison, each value that may differ is put back to its recorded form.

A secret matches if it is the golden surrogate, the value of its `TAPEDECK_SECRET_<NAME>`, or the recorded value under
the recording's key. Where the stub has no way to know, any value matches. `[[ignore]]` rules apply to requests.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.checks.stub.client_generated_values import FreshValueFinder, MayReplace, looks_client_generated
from tapedeck.content.address import ValuePath, format_address, lies_within, parse_address
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.rules import Ignore
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Difference
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.verdict.compare.group_findings import make_printable
from tapedeck.verdict.compare.judge import Judge
from tapedeck.verdict.compare.user_rules import CompareRuleMatcher

_IGNORED_HEADERS = ("host", "content-length", "connection", "accept-encoding", "content-encoding", "user-agent")


class RequestDistance(NamedTuple):
    """How a live request differs from the request of one case."""

    differences: list[Difference]
    """The differences that rule the case out. Each holds the sanitized value."""
    overlooked: dict[ValuePath, tuple[str, str]]
    """The recorded and the live form of each value that differs and is allowed to."""
    rank: tuple[int, ...]
    """A sort key, which is lowest for the closest case."""


class _GoldenRequest(NamedTuple):
    view: View[Request]
    values: dict[ValuePath, Value]
    supplied: dict[ValuePath, Value]
    """The same values with the user's secrets in place of their surrogates."""
    free: dict[ValuePath, MayReplace]
    """The places that may hold another value, each with the check that this value must pass."""


class RequestMatcher:
    def __init__(self, suite: Suite, secrets: RunSecrets, ignore: tuple[Ignore, ...]) -> None:
        self._origins, self._secrets = suite.origins, secrets
        self._recognizable = {
            secret.surrogate: secret.name in secrets.supplied or (secrets.keyed and not secret.required)
            for secret in suite.secrets
        }
        self._fresh = FreshValueFinder(suite.cases, list(self._recognizable))
        self._ignore = CompareRuleMatcher(CompareRules(ignore=ignore))
        self._goldens: dict[str, _GoldenRequest] = {}
        self.renewed: dict[str, str] = {}
        """Maps each random value of the recorded client to the one that this client last sent in its place."""

    def measure(self, cases: list[Case], raw: Request, live: Sanitized) -> list[tuple[Case, RequestDistance]]:
        """Compare a request, as it arrived and as sanitized, with that of each case."""
        judge = Judge(Suite(cases=(), origins=self._origins), CompareRules(), keyed=True, target=live.origin)
        plain = Golden(replace(cases[0], response=live.response, started=live.started, skew=0.0, noise={}))
        judge.messages.compare(plain, Shown(live))  # this sets the clock, so that no date seems to have moved with it
        view, sent = View(live.request), _values(View(raw))
        distances = []
        for case in cases:
            golden = self._golden(case)
            restored, overlooked = self._restore(golden, view, sent)
            diff = judge.messages.compare_trees(plain, _as_body(golden.view), _as_body(restored))
            ignored = self._ignored_paths(case, golden.view) + self._ignored_paths(case, restored)
            found = {parse_address(each.path)[1:]: each for each in (*diff.differences, *diff.notices)}
            kept = {path: each for path, each in found.items() if not lies_within(path, ignored)}
            distances.append((case, self._distance(golden, kept, overlooked)))
        return distances

    def remember(self, served: RequestDistance) -> None:
        """Note the random values of a request that was served, since answers and later requests may repeat them."""
        pairs = (pair for pair in served.overlooked.values() if pair[0] not in self._recognizable)
        self.renewed.update(pair for pair in pairs if all(map(looks_client_generated, pair)))

    def _golden(self, case: Case) -> _GoldenRequest:
        if case.id not in self._goldens:
            view, free = View(case.request), self._fresh.find(case)
            values = _values(view)
            # A secret that the stub was not given cannot be told from a wrong one.
            free |= {path: bool for path, value in values.items() if self._recognizable.get(value) is False}
            supplied = _values(View(self._secrets.insert_secrets(case, case.request)))
            self._goldens[case.id] = _GoldenRequest(view, values, supplied, free)
        return self._goldens[case.id]

    def _ignored_paths(self, case: Case, view: View[Request]) -> list[ValuePath]:
        return [path for path, _ in self._ignore.matches(Golden(case), view.tree)]

    def _restore(
        self, golden: _GoldenRequest, live: View[Request], sent: Mapping[ValuePath, Value]
    ) -> tuple[View[Request], dict[ValuePath, tuple[str, str]]]:
        """Put the recorded value wherever the one that was sent may stand for it. Also list the new values."""
        edits, overlooked = {}, {}
        for leaf in live.leaves:
            path = leaf.path
            if path not in golden.values or path not in sent or leaf.value == (recorded := golden.values[path]):
                continue
            if sent[path] in (recorded, golden.supplied.get(path, recorded), self.renewed.get(recorded, recorded)):
                edits[path] = recorded
            elif path in golden.free and golden.free[path](str(sent[path])):
                edits[path], overlooked[path] = recorded, (str(recorded), str(sent[path]))
        return View(live.splice(edits)) if edits else live, overlooked

    def _distance(
        self, golden: _GoldenRequest, found: dict[ValuePath, Difference], overlooked: dict[ValuePath, tuple[str, str]]
    ) -> RequestDistance:
        def must_match(path: ValuePath) -> bool:
            return path[0] != "header" or path[1] == "authorization" or golden.values.get(path) in self._recognizable

        differing = list(filter(must_match, found))
        elsewhere = sum(path[0] in ("method", "path") for path in differing)
        headers = sum(path[1] not in _IGNORED_HEADERS for path in found if not must_match(path))
        return RequestDistance(
            [make_printable(replace(found[path], path=format_address(path))) for path in differing],
            overlooked,
            (elsewhere, len(differing), sum(map(must_match, overlooked)), headers),
        )


def _as_body(view: View[Request]) -> dict[str, Value]:
    """Wrap a whole request as the body of a response, which is what the judge compares."""
    return {"status": 200, "header": {}, "$": {"method": view.message.method, "query": {}} | view.tree}


def _values(view: View[Request]) -> dict[ValuePath, Value]:
    return {leaf.path: leaf.value for leaf in view.leaves}
