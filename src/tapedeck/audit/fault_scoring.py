"""Audit a suite or its tapes: seed each fault in each field of a route, and count those that some case catches.

A fault stands for one bug in a service's code: one kind of change to one field of one route. Every case of that route
would show it, so it is caught if any one of them fails. The requests of calls are audited like responses.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tapedeck.audit.coverage_gaps import CoverageGapFinder
from tapedeck.audit.fault_injection import FaultChecker, fault_kinds_at
from tapedeck.audit.fault_sites import AuditedResponse, FaultSite
from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.config.keys import find_key
from tapedeck.content.address import outermost_path
from tapedeck.errors import UsageError
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import Ignore, route_matches
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import CallStep, Case, Suite
from tapedeck.redact.surrogates import fingerprint_key
from tapedeck.results.audit import AuditScore, Fault, FaultKind
from tapedeck.values.call_steps import call_steps_of

_MAX_TRIES = 4  # for a fault that the same rule or noise lets through each time


def run_audit(
    suite: Suite, rules: CompareRules, routes: Sequence[str] = (), paths: Sequence[str] = (), target: str = ""
) -> Work[AuditScore]:
    judged = [case for case in suite.cases if not case.skip and not case.retired]
    chosen = {case.id for case in judged if not routes or any(route_matches(glob, case.route) for glob in routes)}
    steps = [(case, step) for case in judged for step in (replace(case, calls=()), *call_steps_of(case, rules.headers))]
    auditor = _Auditor(suite, [step for _, step in steps], rules, paths, target)
    for number, (case, step) in enumerate(steps):
        auditor.checker.begin(step)
        if case.id in chosen:
            auditor.add(step)
            yield Progress("seeding faults", number, len(steps))
    if not auditor.caught and not auditor.survivors:
        counts = f"{len(suite.cases)} cases in the suite, {len(chosen)} selected"
        message = f"no golden answer has a value at {', '.join(paths)}" if chosen else "there is no case to audit"
        raise UsageError(f"{message}: {counts}", "check the filters, or record traffic that shows this behaviour")
    gaps = [gap for finder in auditor.gap_finders.values() for gap in finder.gaps()]
    return AuditScore(len(chosen), auditor.caught, auditor.survivors, dict(auditor.catching_cases), gaps)


class _Auditor:
    def __init__(
        self, suite: Suite, cases: Sequence[Case], rules: CompareRules, paths: Sequence[str], target: str
    ) -> None:
        key = find_key()
        keyed = bool(key and fingerprint_key(key) == suite.key_fingerprint)
        self.checker = FaultChecker(suite, cases, rules, keyed=keyed, target=target)
        self._headers = rules.headers
        filters = tuple(_PathFilter(path=path, reason="") for path in paths)
        self._scope = CompareRuleMatcher(CompareRules(ignore=filters)) if filters else None
        self._tries: Counter[tuple[Fault, str]] = Counter()
        self.caught: set[Fault] = set()
        self.survivors: dict[Fault, str] = {}
        self.catching_cases: defaultdict[str, list[str]] = defaultdict(list)
        self.gap_finders: dict[str, CoverageGapFinder] = {}

    def add(self, case: Case) -> None:
        golden = AuditedResponse(case, self._headers, self.checker.rule_matcher, self._scope)
        injections = list(_possible_injections(golden))
        for site, kind in injections:
            if (case.route, site.field, kind) not in self.caught:
                self._try_fault(golden, site, Fault(case.route, site.field, kind))
        if case.response.flaw not in (None, "incomplete") and not self._scope:
            self.survivors[Fault(case.route, ("body",), "nudged")] = f"the golden body is {case.response.flaw}"
        changes = ((site, kind) for site, kind in injections if kind == "nudged" or site.value is None)
        if any(self.checker.is_caught(golden, site, kind) for site, kind in changes):
            self.catching_cases[case.route].append(f"{case.id} (holdout)" if case.split == "holdout" else case.id)
        is_shown = case.split == "canary"  # gaps would reveal a holdout's values
        if injections and is_shown and case.response.status < 300 and not isinstance(case, CallStep):
            self.gap_finders.setdefault(case.route, CoverageGapFinder(case.route)).add(golden)

    def _try_fault(self, golden: AuditedResponse, site: FaultSite, fault: Fault) -> None:
        cause = self.checker.cause(golden, site, fault.kind)
        self._tries[fault, cause] += 1
        if self._tries[fault, cause] > _MAX_TRIES:
            return
        if self.checker.is_caught(golden, site, fault.kind):
            self.caught.add(fault)
            self.survivors.pop(fault, None)
        else:
            self.survivors.setdefault(fault, cause)


class _PathFilter(Ignore, frozen=True, kw_only=True):
    """A `--path` argument as a rule, so that it is parsed and matched like any rule's path."""

    def __str__(self) -> str:
        return f"--path {self.path}"


def _possible_injections(golden: AuditedResponse) -> Iterator[tuple[FaultSite, FaultKind]]:
    for site in golden.sites:
        if golden.in_scope(site.path):
            if outermost_path(site.path) == site.path:
                typed = golden.typed and site.path[0] == "$"
                yield from ((site, kind) for kind in fault_kinds_at(site.path, site.value, typed))
            elif site.value is not None:
                yield site, "nudged"
