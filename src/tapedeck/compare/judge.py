"""Judge the cases of one run. They must come in order, since ids and times are checked against earlier cases."""

from collections.abc import Iterable

from msgspec.structs import replace

from tapedeck.compare.accepted_changes import AcceptedChanges
from tapedeck.compare.body_syntax import syntax_differences
from tapedeck.compare.calls import line_up_calls, signature_differences, whole_call_differences
from tapedeck.compare.group_findings import make_printable
from tapedeck.compare.tree_diff import ASSUMED_NOISE_KINDS, Alignment, TreeDiff
from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.compression import digest_if_unreadable, has_unknown_coding
from tapedeck.content.headers import is_digest, select_headers
from tapedeck.content.service_origins import Origins
from tapedeck.content.stream_records import first_records, record_ends
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import NOT_CAPTURED, Response, Sanitized
from tapedeck.model.rules import Ignore
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise, Suite
from tapedeck.model.verdict import CallPair, Difference, Result, Tally, Verdict
from tapedeck.values.call_steps import call_to_answer, call_to_step
from tapedeck.values.checker import ValueChecker
from tapedeck.values.explanations.evidence import HideClaim
from tapedeck.values.timeline import Timeline


class Judge:
    """Compares each live answer and its calls with the case's golden, and gives the verdict."""

    def __init__(
        self, suite: Suite, rules: CompareRules, *, keyed: bool, target: str = "", hide: HideClaim | None = None
    ) -> None:
        """`keyed` says that the live and the golden surrogates were made with the same key."""
        self._rules = rules
        origins = Origins([*suite.origins, *filter(None, [target])])

        def new_checker() -> ValueChecker:
            timeline = Timeline(suite.utc_offset, suite.service_offset, rules.time_tolerance)
            return ValueChecker(origins, timeline, hide, keyed=keyed)

        self._new_checker, self._values = new_checker, new_checker()
        self._shared_calls, self._accepted = suite.shared_calls, AcceptedChanges(suite.accepted)
        self._has_noticed_renumbering = False
        self._changed_digests: set[str] = set()
        self.rule_matcher = CompareRuleMatcher(rules)
        self.tally = Tally()
        self.classes = self._values.classes
        self.alignments: dict[str, Alignment] = {}
        """Of the case that was judged last, by its id and by those of its calls' steps."""

    def judge(self, case: Case, live: Sanitized, *, counted: bool = True) -> Result:
        if case.response == NOT_CAPTURED:
            return Result(case, "blocked", reason="no answer was recorded; calibrate to take the baseline's", live=live)
        return self._accepted.apply(self._judge_with_calls(case, live, counted))

    def _judge_with_calls(self, case: Case, live: Sanitized, counted: bool) -> Result:
        self.alignments = {}
        result = self._judge_message(case, live, counted)
        if not case.calls and not live.calls:
            return result
        pairs = line_up_calls(case, live.calls, self._shared_calls, self.classes.live_form)
        differences, notices = list(result.differences), list(result.notices)
        for pair in (pair for pair in pairs if not self.rule_matcher.ignores_call(case, pair.address)):
            differences += whole_call_differences(pair, pairs)
            if pair.golden and pair.live:
                inner = self._judge_call(case, live, pair, counted)
                differences += _below(pair.address, inner.differences)
                notices += _below(pair.address, inner.notices)
                known = {each.path for each in differences}
                differences += (
                    d for d in signature_differences(pair.address, pair.golden, pair.live) if d.path not in known
                )
        verdict: Verdict = "fail" if differences else "pass"
        return Result(case, verdict, tuple(differences), tuple(notices), live=live, calls=tuple(pairs))

    def _judge_call(self, case: Case, live: Sanitized, pair: CallPair, counted: bool) -> Result:
        """Judge a call's request. A shared call may come often and at any time, so it is checked on its own."""
        assert pair.golden
        assert pair.live
        headers, values = self._rules.headers, self._values
        if pair.golden.shared:
            self._values = self._new_checker()
            self._values.begin(case, live)
        try:
            step = call_to_step(case, pair.golden, pair.address, headers)
            return self._judge_message(step, call_to_answer(pair.live, headers), counted)
        finally:
            self._values = values

    def _judge_message(self, case: Case, live: Sanitized, counted: bool) -> Result:
        self._values.begin(case, live)
        golden = select_headers(digest_if_unreadable(case.response), case.request.method, self._rules.headers)
        actual = select_headers(live.response, case.request.method, self._rules.headers)
        golden, actual = _comparable_parts(golden, actual)
        ours = View(golden)
        theirs = ours if actual == golden else View(actual)
        diff = self.compare_trees(case, ours.tree, theirs.tree)
        self.alignments[case.id] = diff.alignment
        self._note_steady_digests(golden, actual)
        differences = [*self._without_digests(diff, golden, actual), *_flaw_change(golden, actual)]
        if theirs is not ours:
            rules = self.rule_matcher.matches(case, ours.tree)
            ignored = {path for path, rule in rules if isinstance(rule, Ignore)}
            differences += syntax_differences(ours, theirs, differences, ignored)
        if not differences and golden.body != actual.body and self.rule_matcher.is_exact(case):
            differences.append(_byte_difference(golden.body, actual.body))
        if counted:
            self.tally.add(diff.tally)
        verdict: Verdict = "fail" if differences else "pass"
        notices = (*map(make_printable, diff.notices), *self._renumbering_notice(), *_flaw_notices(golden))
        return Result(case, verdict, tuple(map(make_printable, differences)), notices, live=live)

    def compare_trees(self, case: Case, golden: dict[str, Value], live: dict[str, Value]) -> TreeDiff:
        """Compare two trees of the case that was last passed to `judge`."""
        positions = self.rule_matcher.locate(case, golden, live)
        diff = TreeDiff(self._values, self.rule_matcher, positions, self._noise(case), assumed=not case.calibrated)
        diff.compare(golden, live)
        return diff

    def _noise(self, case: Case) -> dict[ValuePath, tuple[Noise, ...]]:
        noise = case.noise
        if self._rules.strict:
            noise = {at: tuple(n for n in each if not _is_assumed(n, case)) for at, each in noise.items()}
        return {parse_address(address): each for address, each in noise.items() if each}

    def _note_steady_digests(self, golden: Response, live: Response) -> None:
        """Remember the body of each digest that equals its golden, so that later answers are checked against it."""
        for name, value in live.headers:
            if is_digest(name.lower()) and golden.header(name.lower()) == value:
                self._values.digest_mismatch(("header", name.lower()), value, value)

    def _renumbering_notice(self) -> list[Difference]:
        """One notice in a run, at the first counted id that is not its golden one."""
        if self._has_noticed_renumbering or not self._values.minted.renumbered:
            return []
        self._has_noticed_renumbering, first = True, self._values.minted.renumbered[0]
        note = "ids are counted from elsewhere, or skip; they still map one to one"
        return [Difference(format_address(first.path), "value", first.golden, first.live, note)]

    def _without_digests(self, diff: TreeDiff, golden: Response, live: Response) -> list[Difference]:
        """Drop changed digests of a changed body, which is compared itself, and their repeats in a later 304."""
        kept = []
        for difference in diff.differences:
            if _is_digest_change(difference):
                if golden.body != live.body:
                    self._changed_digests.add(difference.expected)
                path = parse_address(difference.path)
                if mismatch := self._values.digest_mismatch(path, difference.expected, difference.actual):
                    difference = replace(difference, note=mismatch.note)
                elif difference.expected in self._changed_digests:
                    diff.tally.noise += 1
                    continue
            kept.append(difference)
        return kept


def _below(address: str, differences: Iterable[Difference]) -> list[Difference]:
    return [replace(each, path=f"{address}.{each.path}") for each in differences]


def _is_assumed(noise: Noise, case: Case) -> bool:
    return noise.assumed or (noise.kind in ASSUMED_NOISE_KINDS and not case.calibrated)


def _is_digest_change(difference: Difference) -> bool:
    """Whether a digest header changed only in value. A weak validator must stay weak, and a quoted one quoted."""
    if not (difference.path.startswith("header.") and difference.kind == "value" and is_digest(difference.path)):
        return False
    return len({(text.startswith("W/"), text.endswith('"')) for text in (difference.expected, difference.actual)}) == 1


def _comparable_parts(golden: Response, live: Response) -> tuple[Response, Response]:
    """Cut the two bodies to the part that can be compared."""
    if golden.flaw == "incomplete":
        if records := len(record_ends(golden)):
            return first_records(golden, records), first_records(live, records)
        return golden, replace(live, body=live.body[: len(golden.body)])
    has_digests = golden.flaw == live.flaw == "damaged" and golden.body and live.body
    if (golden.flaw or live.flaw) and not has_digests:
        return replace(golden, body=b""), replace(live, body=b"")
    return golden, live


def _flaw_change(golden: Response, live: Response) -> list[Difference]:
    """Report a body that gained or lost a flaw, such as being too large or damaged."""
    not_compared = golden.flaw in ("unknown", "withheld", "incomplete") and live.flaw in (None, "incomplete")
    was_dropped = golden.flaw == "damaged" and not golden.body and has_unknown_coding(golden)  # in format 1
    if golden.flaw == live.flaw or not_compared or was_dropped:
        return []
    return [Difference("body", "format", golden.flaw or "whole", live.flaw or "whole")]


def _flaw_notices(golden: Response) -> list[Difference]:
    """A notice if some of the golden body could not be compared."""
    if golden.flaw == "incomplete":
        return [Difference("body", "value", note="the recorded stream was still open, so only its start is compared")]
    if golden.flaw == "damaged" and golden.body:
        return [Difference("body", "value", note="the golden body cannot be read, so only its digest is compared")]
    if golden.flaw:
        return [Difference("body", "value", note=f"the golden body is {golden.flaw}, so it is not compared")]
    return []


def _byte_difference(golden: bytes, live: bytes) -> Difference:
    at = next((n for n, (a, b) in enumerate(zip(golden, live, strict=False)) if a != b), min(len(golden), len(live)))
    ours, theirs = (body[max(at - 20, 0) : at + 40].decode(errors="backslashreplace") for body in (golden, live))
    return Difference("body", "format", ours, theirs, f"it must be exact, and differs from byte {at + 1}")
