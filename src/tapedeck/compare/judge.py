"""The judge of one run. It takes the cases in order, since ids and times are judged against what came before."""

from msgspec.structs import replace

from tapedeck.compare.clock import Clock
from tapedeck.compare.findings import make_printable
from tapedeck.compare.header_selection import is_digest, select_headers
from tapedeck.compare.scalar_diff import ScalarComparer
from tapedeck.compare.tree_diff import ASSUMED_NOISE_KINDS, TreeDiff
from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.formats.sse import event_ends
from tapedeck.content.service_origins import Origins
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.model.verdict import Difference, Result, Tally, Verdict


class Judge:
    def __init__(self, suite: Suite, rules: CompareRules, *, keyed: bool, target: str = "") -> None:
        """`keyed` says that live surrogates were drawn with the key of the golden ones."""
        self._rules = rules
        origins = Origins([*suite.origins, *filter(None, [target])])
        self._scalars = ScalarComparer(
            origins, Clock(suite.utc_offset, suite.service_offset, rules.time_tolerance), keyed=keyed
        )
        self._derived: set[str] = set()
        self.rule_matcher = CompareRuleMatcher(rules)
        self.tally = Tally()
        self.identities = self._scalars.identities
        self.last_diff: TreeDiff | None = None

    def judge(self, case: Case, live: Sanitized, *, counted: bool = True) -> Result:
        self._scalars.begin(case, live)
        golden, actual = (
            select_headers(r, case.request.method, self._rules.headers) for r in (case.response, live.response)
        )
        golden, actual = _comparable(golden, actual)
        tree = View(golden).tree
        self.last_diff = walk = self.walk(case, tree, tree if actual == golden else View(actual).tree)
        differences = [*self._without_derived(walk, golden, actual), *_other_flaw(golden, actual)]
        if not differences and golden.body != actual.body and self.rule_matcher.is_exact(case.route):
            differences.append(_first_other_byte(golden.body, actual.body))
        if counted:
            self.tally.add(walk.tally)
        verdict: Verdict = "fail" if differences else "pass"
        notices = (*map(make_printable, walk.notices), *_unseen(golden))
        return Result(case, verdict, tuple(map(make_printable, differences)), notices, live=live)

    def walk(self, case: Case, golden: dict[str, Value], live: dict[str, Value]) -> TreeDiff:
        """Compare two trees of the case that the judge has come to."""
        placed = self.rule_matcher.place(case.route, golden, live)
        walk = TreeDiff(self._scalars, self.rule_matcher, placed, self._noise(case), assumed=not case.calibrated)
        walk.message(golden, live)
        return walk

    def _noise(self, case: Case) -> dict[ValuePath, tuple[Noise, ...]]:
        noise = case.noise
        if self._rules.strict:
            noise = {at: tuple(n for n in each if not _is_assumed(n, case)) for at, each in noise.items()}
        return {parse_address(address): each for address, each in noise.items() if each}

    def _without_derived(self, walk: TreeDiff, golden: Response, live: Response) -> list[Difference]:
        """A digest of the body follows the body, which is judged in its own right. So does its echo in a 304."""
        kept = []
        for difference in walk.differences:
            if _is_other_digest(difference):
                if golden.body != live.body:
                    self._derived.add(difference.expected)
                if difference.expected in self._derived:
                    walk.tally.noise += 1
                    continue
            kept.append(difference)
        return kept


def _is_assumed(noise: Noise, case: Case) -> bool:
    return noise.assumed or (noise.kind in ASSUMED_NOISE_KINDS and not case.calibrated)


def _is_other_digest(difference: Difference) -> bool:
    """A weak validator must stay weak, and a quoted one quoted."""
    if not (difference.path.startswith("header.") and difference.kind == "value" and is_digest(difference.path)):
        return False
    return len({(text.startswith("W/"), text.endswith('"')) for text in (difference.expected, difference.actual)}) == 1


def _comparable(golden: Response, live: Response) -> tuple[Response, Response]:
    """The two responses with as much of their bodies as both have."""
    if golden.flaw == "incomplete":
        ours, theirs = event_ends(golden.body), event_ends(live.body)
        if not ours:
            return golden, replace(live, body=live.body[: len(golden.body)])
        end = theirs[: len(ours)][-1] if theirs else 0
        return replace(golden, body=golden.body[: ours[-1]]), replace(live, body=live.body[:end])
    if golden.flaw or live.flaw:
        return replace(golden, body=b""), replace(live, body=b"")
    return golden, live


def _other_flaw(golden: Response, live: Response) -> list[Difference]:
    """A body that was too large or damaged must still be, and a whole one must still be whole."""
    unseen = golden.flaw in ("unknown", "withheld", "incomplete") and live.flaw in (None, "incomplete")
    if golden.flaw == live.flaw or unseen:
        return []
    return [Difference("body", "format", golden.flaw or "whole", live.flaw or "whole")]


def _unseen(golden: Response) -> list[Difference]:
    """A notice of what could not be compared."""
    if golden.flaw == "incomplete":
        return [Difference("body", "value", note="the recorded stream was still open, so only its start is compared")]
    return [Difference("body", "value", note=f"the golden body is {golden.flaw}, so it is not compared")] * bool(
        golden.flaw
    )


def _first_other_byte(golden: bytes, live: bytes) -> Difference:
    at = next((n for n, (a, b) in enumerate(zip(golden, live, strict=False)) if a != b), min(len(golden), len(live)))
    ours, theirs = (body[max(at - 20, 0) : at + 40].decode(errors="backslashreplace") for body in (golden, live))
    return Difference("body", "format", ours, theirs, f"it must be exact, and differs from byte {at + 1}")
