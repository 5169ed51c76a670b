"""One case for a person: what it protects, what it needs, and why each value is not compared exactly."""

from collections.abc import Iterator

from rich.text import Text

from tapedeck.compare.header_selection import UNCOMPARED_HEADERS
from tapedeck.compare.tree_diff import ASSUMED_NOISE_KINDS
from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.content.address import format_address
from tapedeck.content.value_tree import count_leaves
from tapedeck.content.view import View
from tapedeck.model.rules import Allow, Band, Ignore, PathRule, Settings
from tapedeck.model.suite import Case, Noise, NoiseKind, Suite
from tapedeck.report.wording import counted, some

CONSTRAINTS: dict[NoiseKind, str] = {
    "id": "an id: it keeps its format, and maps one to one across the run",
    "token": "a made-up value: it keeps its format",
    "number": "a measure: it stays a number",
    "text": "made-up text: it stays present",
    "time": "follows the clock: it keeps its format, and its offset from the exchange that produced it",
    "any-time": "a time that follows no clock: it keeps its format",
    "secret": "a credential that the service makes: it stays present, and a JWT keeps its claims and lifetime",
    "hidden": "a surrogate: exact with the suite's key, and otherwise of the same kind and consistent",
    "unordered": "has the same elements, in any order",
    "keys": "its keys are made up: their number and their values are compared",
    "optional": "the baseline sometimes leaves it out",
    "varies": "the baseline gives it no one structure: it keeps its type",
}


def explain(suite: Suite, case: Case, settings: Settings) -> Iterator[Text]:
    tree = View(case.response).tree
    state = f"skipped: {case.skip}" if case.skip else "calibrated" if case.calibrated else "not calibrated"
    yield Text.assemble((case.id, "bold"), f"  {case.request.method} {case.request.target} → {case.response.status}")
    yield Text(
        f"seq {case.seq} · {case.route} · {'writes' if case.writes else 'reads'} · {case.provenance} · {state}", "dim"
    )
    yield from map(Text, _words(case))
    users = [other.id for other in suite.cases if any(link.producer == case.id for link in other.links)]
    protects = [*case.protects, *([f"gives values to {some(users)}"] if users else [])]
    yield from _section("Protects", [f"{counted(count_leaves(tree), 'value')} in its answer", *protects])
    yield from _section("Needs", list(_needs(suite, case, settings)) or ["nothing"])
    loose = [_noise(address, each, case) for address, noise in case.noise.items() for each in noise]
    loose += [
        f"{format_address(path)}  {_rule(rule)}"
        for path, rule in CompareRuleMatcher(settings).matches(case.route, tree)
    ]
    loose += ["everywhere: the service's own origin, dates as the calendar turns, and stopwatch readings"]
    loose += [f"not compared: {', '.join(UNCOMPARED_HEADERS)} headers"]
    yield from _section("Not compared exactly", loose)


def _words(case: Case) -> Iterator[str]:
    """What people have said of the case."""
    said = {"name": case.name, "note": case.note, "tags": ", ".join(case.tags), "retired": case.retired}
    yield from (f"{label}: {text}" for label, text in said.items() if text)
    yield from ["pinned"] * case.pinned + ["in the holdout"] * (case.split == "holdout")


def _section(title: str, rows: list[str]) -> Iterator[Text]:
    yield Text(f"\n{title}", "bold")
    yield from (Text(f"  {row}") for row in rows)


def _needs(suite: Suite, case: Case, settings: Settings) -> Iterator[str]:
    yield from (f"{link.at}  from {link.address} of {link.producer}" for link in case.links)
    for secret in suite.secrets:
        if secret.name in case.secrets:
            yield secret.variable + ("" if secret.required else "  (optional: without it, the surrogate is sent)")
    if earlier := sum(other.writes and other.seq < case.seq for other in suite.cases):
        yield f"the state left by {counted(earlier, 'earlier write')}"
    if case.pause and case.calibrated:
        yield f"a pause of {case.pause:g} s, without which the baseline answered differently"
    yield from (f"a pause of {rule.seconds:g} s, by {rule}" for rule in settings.pause if rule.covers(case.route))


def _noise(address: str, noise: Noise, case: Case) -> str:
    part = f' the part "{noise.text}"' if noise.text else ""
    shape = f" ({noise.shape})" if noise.shape and noise.kind in ("id", "token") else ""
    assumed = " · assumed from the tape" if not case.calibrated and noise.kind in ASSUMED_NOISE_KINDS else ""
    return f"{address}{part}  {CONSTRAINTS[noise.kind]}{shape}{assumed}"


def _rule(rule: PathRule) -> str:
    match rule:
        case Band():
            return f"may move by {rule.bounds}, by {rule}"
        case Ignore():
            return f"ignored by {rule}: {rule.reason}"
        case Allow():
            return f"{some(['may gain fields'] * rule.added + ['null equals absent'] * rule.null_as_absent)}, by {rule}"
    return f"in any order, by {rule}"
