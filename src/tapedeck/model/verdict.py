"""What a replay found: differences, results and the run as a whole."""

import re
from collections import Counter
from collections.abc import Container
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tapedeck.errors import INTERRUPTED_EXIT_CODE
from tapedeck.model.channels import EFFECT_ADDRESS, ROWS
from tapedeck.model.exchange import LiveEffect, Sanitized
from tapedeck.model.golden import Golden
from tapedeck.model.rules import Band, Rule
from tapedeck.model.suite import Case, Effect

type Verdict = Literal["pass", "fail", "blocked", "error", "skipped"]
type DifferenceKind = Literal["value", "type", "added", "removed", "null", "order", "format", "band"]
type Impact = Literal["breaking", "changed", "additive"]

RACE = "race"
"""The path of the difference that is a race. Its sides give the amount of each effect in turn, and at once."""
_LIST_ELEMENT = re.compile(r"line \d+|.*\[\d+\]", re.DOTALL)


class PageChange(Struct, frozen=True, omit_defaults=True):
    """What a difference in an HTML page is, apart from its position."""

    element: str
    """A name for people, by id, name or text. It is no address."""
    edit: str
    """A digest that is the same wherever one edit shows."""
    impact: Impact
    is_local: bool = False
    """The digest says so little that it counts only within one resource."""


class Difference(Struct, frozen=True, omit_defaults=True):
    """One changed value in one case. The absent side is `UNSET`."""

    path: str
    kind: DifferenceKind
    expected: Any = UNSET
    actual: Any = UNSET
    note: str = ""
    words: str = ""
    """A description of a change of shape, which has no two values to show."""
    only_reads: bool = False
    """It is an added or missing effect that writes nothing."""
    accepted_because: str = ""
    """The reason for which the very same change was accepted in another case."""
    page: PageChange | None = None

    @property
    def is_in_effect(self) -> bool:
        return EFFECT_ADDRESS.match(self.path) is not None

    @property
    def is_in_rows(self) -> bool:
        return self.path.startswith(f"{ROWS}.")

    @property
    def is_whole_effect(self) -> bool:
        """Whether an effect is added, missing or out of order, and not changed inside."""
        return EFFECT_ADDRESS.fullmatch(self.path) is not None

    @property
    def changes_status_class(self) -> bool:
        return bool(self.path == "status" and self.expected // 100 != self.actual // 100)

    @property
    def impact(self) -> Impact:
        if self.is_whole_effect:
            return "changed" if self.only_reads else "breaking"
        if self.page:
            return self.page.impact
        if self.kind == "added":
            # One more in a list may be a row that was not deleted, and one more column may be the one that hides it.
            is_other_data = self.is_in_rows or _LIST_ELEMENT.fullmatch(self.path)
            return "changed" if is_other_data else "additive"
        newly_null = self.kind == "null" and self.actual is None
        breaks = self.path in ("status", RACE) or self.kind in ("removed", "type", "format") or newly_null
        return "breaking" if breaks else "changed"


class Tally(Struct):
    """How many values were checked in each way. `assumed` and `unkeyed` are parts of `noise`."""

    exact: int = 0
    noise: int = 0
    band: int = 0
    ignored: int = 0
    assumed: int = 0
    unkeyed: int = 0

    def add(self, other: "Tally") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class EffectPair(Struct, frozen=True):
    """A golden effect and the live one that stands for it. A missing or an added effect has only one of them."""

    address: str
    golden: Effect | None
    live: LiveEffect | None


class Result(Struct, frozen=True):
    """The verdict on a case with the effects that the service sent, or on one effect that was asked for after it."""

    case: Case
    verdict: Verdict
    differences: tuple[Difference, ...] = ()
    notices: tuple[Difference, ...] = ()
    """Differences that are reported but do not fail the case."""
    reason: str = ""
    """Why the case was blocked or skipped, or what the error was."""
    live: Sanitized | None = None
    flaky: bool = False
    """Whether its outcome varied over repeated runs."""
    effects: tuple[EffectPair, ...] = ()
    """What the service sent, beside what it should have."""
    asked: Effect | None = None
    """The effect that this result is about. Without it, the result is about the case."""
    blocked_by: str = ""
    """The id of the case that did not give a value that this one needs."""

    @property
    def golden(self) -> Golden:
        return Golden(self.case, self.asked)

    @property
    def source(self) -> Case | Effect:
        return self.asked or self.case

    @property
    def id(self) -> str:
        return self.golden.id

    @property
    def route(self) -> str:
        return self.source.route

    @property
    def request_line(self) -> str:
        return f"{self.source.request.method} {self.source.request.target}"

    @property
    def milliseconds(self) -> float:
        return round((self.live.ended - self.live.started) * 1000, 1) if self.live else 0.0


class Finding(Struct, frozen=True):
    """The same difference, over all the cases that show it."""

    id: str
    path: str
    """The address, with `*` for list positions."""
    occurrences: tuple[tuple[Result, Difference], ...]

    @property
    def example(self) -> Difference:
        return self.occurrences[0][1]

    @property
    def results(self) -> list[Result]:
        return list({result.id: result for result, _ in self.occurrences}.values())


class BandUse(Struct, frozen=True):
    band: Band
    values: int
    used: Decimal
    """The largest move that passed, as a share of what the band allows."""


class RouteLatency(Struct, frozen=True):
    route: str
    golden_p95_ms: float
    p95_ms: float
    bound_ms: float | None = None


class Shard(Struct, frozen=True):
    """One of the parts that a run was split into."""

    number: int
    """Counted from 1."""
    count: int
    digest: str
    """A hash of the cases of all the shards, so that shards of different runs are not merged."""


class HiddenValue(NamedTuple):
    """A surrogate in a golden."""

    result_id: str
    address: str
    text: str


class Run(Struct, frozen=True, kw_only=True):
    target: str
    results: tuple[Result, ...]
    findings: tuple[Finding, ...] = ()
    tally: Tally
    bands: tuple[BandUse, ...] = ()
    unused_rules: tuple[Rule, ...] = ()
    latency: tuple[RouteLatency, ...] = ()
    seconds: float = 0.0
    shifted_to: float = 0.0
    """The time to which `[[shift]]` rules moved the dates."""
    trouble: str = ""
    """Why the run ended early, with the end of the service's output."""
    shard: Shard | None = None
    interrupted: bool = False
    answers: dict[str, Sanitized] = {}
    """Every answer by the id of its case, judged or not. No report shows these."""
    keyed: bool = False
    unkeyed: dict[HiddenValue, str] = {}
    """Without the suite's key, the live surrogate in the place of each golden one."""
    closed: int = 0
    """How many cases of the holdout were not judged, because it was not opened."""
    notes: tuple[str, ...] = ()
    went_around: str = ""
    """Why the run stopped at a missing call. The service may be calling a real dependency, so no run may follow."""

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(result.verdict for result in self.results)

    @property
    def exit_code(self) -> int:
        return INTERRUPTED_EXIT_CODE if self.interrupted else exit_code_of(self.counts, self.trouble)

    def with_note(self, note: str) -> "Run":
        return replace(self, notes=(*self.notes, note))


def exit_code_of(verdicts: Container[Verdict], trouble: str) -> int:
    if trouble or "error" in verdicts:
        return 3
    if "fail" in verdicts or "blocked" in verdicts:
        return 1
    return 0 if "pass" in verdicts else 2
