"""From a check to its report: a case for each consumer and route, and a table of consumers against findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tapedeck.contract.check import ConsumerCheck, ContractCheckResult, change_key
from tapedeck.contract.drift import MIN_RELIABLE_SAMPLES, ShapeChange
from tapedeck.contract.report import finding_id, summary
from tapedeck.contract.used_fields import STATUS_ADDRESS, consumer_reads
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.verdict import Difference, Verdict
from tapedeck.report.wording import holdout_notes
from tapedeck.results.report import CaseReport, Effect, FindingReport, Report, Table, TableRow

_UNCHECKED = "unchecked: the traffic did not reach it"
_EFFECTS: tuple[Effect, ...] = ("breaks", "unused", "compatible")


class Drift(NamedTuple):
    """One change, as one consumer meets it on one route."""

    consumer: str
    route: str
    change: ShapeChange
    effect: Effect
    place: str

    @property
    def case_id(self) -> str:
        return f"{self.consumer}: {self.route}"


def report_of(checked: ContractCheckResult, title: str, target: str, seconds: float) -> Report:
    drifts = [drift for consumer in checked.consumers for drift in _drifts(consumer, checked.own_requests)]
    groups = _grouped(drifts)
    cases = _cases(checked, drifts)
    names = [consumer.contract.consumer for consumer in checked.consumers]
    findings = [_finding(group) for group in groups]
    rows = [_row(names, finding, group) for finding, group in zip(findings, groups, strict=True)]
    return Report(
        title=title,
        summary=summary(cases, target, seconds, checked.trouble),
        findings=findings,
        cases=cases,
        table=Table(names, [*rows, *_unchecked_rows(checked.consumers)]),
        notes=list(_notes(checked, drifts)),
    )


def _drifts(consumer: ConsumerCheck, own_requests: bool) -> Iterator[Drift]:
    contract, name, place = consumer.contract, consumer.contract.consumer, consumer.filed.place
    for route, judge in consumer.judges.items():
        for key, change in judge.got():
            if not change.breaks and change_key(route, change) in consumer.known_changes:
                continue
            effect: Effect = (
                "compatible"
                if not change.breaks
                else "breaks"
                if consumer_reads(contract, route, change.address)
                else "unused"
            )
            yield Drift(name, route, change, effect, place("routes", route, *[key, change.address] * bool(key)))
        for change in judge.sent() if own_requests else ():
            sent = change._replace(address=f"request {change.address}")
            yield Drift(name, route, sent, "compatible", place("routes", route))
    calls = sum(route.calls for route in contract.routes.values())
    total = sum(judge.seen.calls for judge in consumer.judges.values()) + consumer.new_routes.total()
    for route, count in consumer.new_routes.items():
        change = ShapeChange(route, "added", False, "not called", "called", "never called", calls, (count, total))
        yield Drift(name, route, change, "compatible", place("routes"))


def _grouped(drifts: Sequence[Drift]) -> list[list[Drift]]:
    """What breaks someone comes first, and then what the most consumers and routes meet."""
    groups: defaultdict[tuple[object, ...], list[Drift]] = defaultdict(list)
    for drift in sorted(drifts, key=lambda drift: _EFFECTS.index(drift.effect)):
        groups[_identity(drift.change)].append(drift)
    return sorted(groups.values(), key=lambda group: (_EFFECTS.index(group[0].effect), -len(group)))


def _identity(change: ShapeChange) -> tuple[object, ...]:
    return change.address, change.kind, change.breaks, change.before, change.after, change.claim


def _difference(drifts: Sequence[Drift]) -> Difference:
    change = drifts[0].change
    samples = sum(drift.change.samples for drift in drifts)
    count, total = map(sum, zip(*(drift.change.seen for drift in drifts), strict=True))
    thin = ", which is thin" * (samples < MIN_RELIABLE_SAMPLES)
    evidence = f"{change.claim} in {count_of(samples, 'sample')}{thin}; now in {count:,} of {total:,}"
    sides = {name: side for name, side in (("expected", change.before), ("actual", change.after)) if side != "absent"}
    return Difference(change.address, change.kind, note=evidence, words=f"{change.before} → {change.after}", **sides)


def _finding(group: Sequence[Drift]) -> FindingReport:
    first = group[0]
    consumers: dict[str, Effect] = {}
    for drift in group:
        consumers.setdefault(drift.consumer, drift.effect)
    return FindingReport(
        id=finding_id(_identity(first.change)),
        path=first.change.address,
        kind=first.change.kind,
        impact="breaking" if first.effect == "breaks" else "additive" if first.change.kind == "added" else "changed",
        cases=list(dict.fromkeys(drift.case_id for drift in group)),
        example=_difference(group),
        place=first.place,
        consumers=consumers,
    )


def _row(names: Sequence[str], finding: FindingReport, group: Sequence[Drift]) -> TableRow:
    subject = f"{finding.path}  {finding.example.words}"
    routes = list_some(drift.route for drift in group if drift.route != finding.path)
    return TableRow([(finding.consumers or {}).get(name, "") for name in names], subject, routes, finding.example.note)


def _unchecked_rows(consumers: Sequence[ConsumerCheck]) -> Iterator[TableRow]:
    missed: defaultdict[tuple[str, str], set[ConsumerCheck]] = defaultdict(set)
    for consumer in consumers:
        for route, judge in consumer.judges.items():
            parts = [
                f"status {key}" if address == STATUS_ADDRESS else address
                for key, address in judge.unchecked()
                if consumer_reads(consumer.contract, route, address)
            ]
            if parts or not judge.seen.calls:
                missed[(list_some(parts, 8), route) if judge.seen.calls else (route, "")].add(consumer)
    for (subject, route), those in missed.items():
        yield TableRow(["unchecked" if each in those else "" for each in consumers], subject, route)


def _cases(checked: ContractCheckResult, drifts: Sequence[Drift]) -> list[CaseReport]:
    by_case: defaultdict[str, list[Drift]] = defaultdict(list)
    for drift in drifts:
        by_case[drift.case_id].append(drift)
    cases: list[CaseReport] = []
    for consumer in checked.consumers:
        for route in [*consumer.judges, *consumer.new_routes]:
            name = f"{consumer.contract.consumer}: {route}"
            cases.append(_case(consumer, route, name, len(cases) + 1, by_case[name]))
    return cases + [
        CaseReport(id=case.id, seq=case.seq, route=case.route, verdict=why.verdict, differences=(), reason=why.reason)
        for case, why in checked.unanswered
    ]


def _case(consumer: ConsumerCheck, route: str, name: str, seq: int, drifts: Sequence[Drift]) -> CaseReport:
    breaking = [drift for drift in drifts if drift.effect == "breaks"]
    judge = consumer.judges.get(route)
    reason = "the contract does not have this route" if not judge else "" if judge.seen.calls else _UNCHECKED
    verdict: Verdict = "skipped" if reason else "fail" if breaking else "pass"
    return CaseReport(
        id=name,
        seq=seq,
        route=route,
        verdict=verdict,
        differences=tuple(_difference([drift]) for drift in breaking),
        reason=reason,
        place=breaking[0].place if breaking else "",
    )


def _notes(checked: ContractCheckResult, drifts: Sequence[Drift]) -> Iterator[str]:
    yield from holdout_notes(checked.closed, ())
    if checked.without_contract:
        who = list_some((name for name, _ in checked.without_contract.most_common()), 8)
        yield f"{count_of(checked.without_contract.total(), 'exchange')} came from consumers without a contract: {who}"
    broken = {drift.consumer for drift in drifts if drift.effect == "breaks" and drift.change.address != STATUS_ADDRESS}
    if wide := [
        each.contract.consumer
        for each in checked.consumers
        if not each.contract.uses and each.contract.consumer in broken
    ]:
        yield f'{list_some(wide)}: taken to read every field that it received; "uses" in the contract narrows that'
