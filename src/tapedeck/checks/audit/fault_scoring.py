"""Audit a suite or its tapes: seed each fault in each field of a route, and count those that some case catches.

A fault stands for one bug in a service's code: one kind of change to one field of one route. Every case of that route
would show it, so it is caught if any one of them fails. The requests of calls are audited like responses.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tapedeck.checks.audit.coverage_gaps import CoverageGapFinder
from tapedeck.checks.audit.fault_injection import FaultChecker, fault_kinds_at
from tapedeck.checks.audit.fault_sites import AuditedResponse, FaultSite
from tapedeck.content.address import outermost_path
from tapedeck.errors import UsageError
from tapedeck.model.golden import Golden, all_goldens
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import Ignore, route_matches
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Suite
from tapedeck.redact.known.surrogates import fingerprint_key
from tapedeck.results.audit import AuditScore, Cause, CoverageGap, Fault, FaultKind
from tapedeck.storage.config.keys import find_key
from tapedeck.verdict.compare.user_rules import CompareRuleMatcher

_MAX_TRIES = 4
"""A fault is tried only this often under the same rule or noise, which is likely to let it through each time."""

type _Injection = tuple[FaultSite, FaultKind]


def audited_goldens(suite: Suite) -> list[Golden]:
    goldens = []
    for case in suite.cases:
        if case.skip:
            continue
        for golden in all_goldens(case):
            if not golden.retired:
                goldens.append(golden)
    return goldens


def run_audit(
    suite: Suite, rules: CompareRules, routes: Sequence[str] = (), paths: Sequence[str] = (), target: str = ""
) -> Work[AuditScore]:
    goldens = audited_goldens(suite)
    chosen = set()
    auditor = _Auditor(suite, goldens, rules, paths, target)
    for number, golden in enumerate(goldens):
        auditor.checker.begin(golden)
        if not routes or any(route_matches(glob, golden.owner.route) for glob in routes):
            chosen.add(golden.owner.id)
            auditor.add(golden)
            yield Progress("seeding faults", number, len(goldens))
    if not auditor.caught and not auditor.survivors:
        counts = f"{len(suite.cases)} cases in the suite, {len(chosen)} selected"
        if chosen:
            message = f"no golden answer has a value at {', '.join(paths)}"
        else:
            message = "there is no case to audit"
        raise UsageError(f"{message}: {counts}", "check the filters, or record traffic that shows this behaviour")
    gaps: list[CoverageGap] = []
    for finder in auditor.gap_finders.values():
        gaps.extend(finder.gaps())
    return AuditScore(len(chosen), auditor.caught, auditor.survivors, dict(auditor.catching_cases), gaps)


class _Auditor:
    def __init__(
        self, suite: Suite, goldens: Sequence[Golden], rules: CompareRules, paths: Sequence[str], target: str
    ) -> None:
        key = find_key()
        keyed = bool(key and fingerprint_key(key) == suite.key_fingerprint)
        self.checker = FaultChecker(suite, goldens, rules, keyed=keyed, target=target)
        self._headers = rules.headers
        self._scope = _path_scope(paths)
        self._tries: Counter[tuple[Fault, Cause]] = Counter()
        self.caught: set[Fault] = set()
        self.survivors: dict[Fault, Cause] = {}
        self.catching_cases: defaultdict[str, list[str]] = defaultdict(list)
        self.gap_finders: dict[str, CoverageGapFinder] = {}

    def add(self, golden: Golden) -> None:
        audited = AuditedResponse(golden, self._headers, self.checker.rule_matcher, self._scope)
        injections = list(_possible_injections(audited))
        for site, kind in injections:
            fault = Fault(golden.route, site.field, kind)
            if fault not in self.caught:
                self._try_fault(audited, site, fault)
        flaw = golden.message.flaw
        if flaw not in (None, "incomplete") and not self._scope:
            self.survivors[Fault(golden.route, ("body",), "nudged")] = Cause(f"the golden body is {flaw}")
        is_holdout = golden.case.split == "holdout"
        if self._catches_a_changed_value(audited, injections):
            label = f"{golden.id} (holdout)" if is_holdout else golden.id
            self.catching_cases[golden.route].append(label)
        is_success = not golden.is_sent and golden.source.response.status < 300
        if injections and is_success and not is_holdout:  # gaps would reveal a holdout's values
            finder = self.gap_finders.setdefault(golden.route, CoverageGapFinder(golden.route))
            finder.add(audited)

    def _try_fault(self, audited: AuditedResponse, site: FaultSite, fault: Fault) -> None:
        cause = self.checker.cause(audited, site, fault.kind)
        self._tries[fault, cause] += 1
        if self._tries[fault, cause] > _MAX_TRIES:
            return
        if self.checker.is_caught(audited, site, fault.kind):
            self.caught.add(fault)
            self.survivors.pop(fault, None)
        else:
            self.survivors.setdefault(fault, cause)

    def _catches_a_changed_value(self, audited: AuditedResponse, injections: Sequence[_Injection]) -> bool:
        for site, kind in injections:
            changes_value = kind == "nudged" or site.value is None
            if changes_value and self.checker.is_caught(audited, site, kind):
                return True
        return False


class _PathFilter(Ignore, frozen=True, kw_only=True):
    """A `--path` argument as a rule, so that it is parsed and matched like any rule's path."""

    def __str__(self) -> str:
        return f"--path {self.path}"


def _path_scope(paths: Sequence[str]) -> CompareRuleMatcher | None:
    """A matcher of the values that `--path` selects, or None if all are audited."""
    if not paths:
        return None
    filters = tuple(_PathFilter(path=path, reason="") for path in paths)
    return CompareRuleMatcher(CompareRules(ignore=filters))


def _possible_injections(audited: AuditedResponse) -> Iterator[_Injection]:
    for site in audited.sites:
        if not audited.in_scope(site.path):
            continue
        is_inside_string = outermost_path(site.path) != site.path
        if not is_inside_string:
            typed = audited.typed and site.path[0] == "$"
            for kind in fault_kinds_at(site.path, site.value, typed):
                yield site, kind
        elif site.value is not None:
            yield site, "nudged"
