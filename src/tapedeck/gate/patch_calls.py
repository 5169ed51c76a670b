"""Accept differences in calls: patch the requests that changed, drop the calls that are gone, and add the new ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.content.address import split_call_address
from tapedeck.gate.patch_golden import GoldenPatch
from tapedeck.gate.rejudge import Rejudged
from tapedeck.gate.translate_values import Translation
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call, Case, Suite
from tapedeck.model.verdict import CallPair, Difference
from tapedeck.reduce.golden_calls import CallMaker
from tapedeck.values.call_matching import LiveCall
from tapedeck.values.call_steps import call_from_step, call_to_answer, call_to_step

type PatchStep = Callable[[Case, Sequence[Difference]], GoldenPatch]


def with_call_steps(suite: Suite, rejudged: Rejudged, headers: HeaderChoice) -> tuple[Suite, Rejudged]:
    """The suite and the run, with each call that came added after its case as a case of its own, with its answer."""
    steps, answers = [], dict(rejudged.answers.by_case)
    for case in suite.cases:
        steps.append(case)
        for pair in rejudged.results[case.id].calls if case.id in rejudged.results else ():
            if pair.golden and pair.live:
                steps.append(call_to_step(case, pair.golden, pair.address, headers))
                answers[steps[-1].id] = call_to_answer(pair.live, headers)
    return replace(suite, cases=tuple(steps)), rejudged._replace(answers=replace(rejudged.answers, by_case=answers))


class CallPatcher:
    def __init__(self, suite: Suite, translation: Translation, headers: HeaderChoice, patch_step: PatchStep) -> None:
        self._suite, self._translation, self._headers, self._patch_step = suite, translation, headers, patch_step
        self._maker = CallMaker(suite, headers)
        self._changed: dict[int, Call | None] = {}
        """The new call, or None if removed, by `id()` of the golden: a shared call may be held by another case."""

    def patch(self, cases: Sequence[Case], chosen: Mapping[str, Sequence[Difference]]) -> list[Case]:
        """The cases with the chosen differences in their calls accepted."""
        added = {case.id: list(self._accept(case, chosen[case.id])) for case in cases if case.id in chosen}
        return [self._rebuilt(case, added.get(case.id, ())) for case in cases]

    def _accept(self, case: Case, accepted: Sequence[Difference]) -> Iterator[Call]:
        """Note the calls that change, and yield those that are added."""
        for pair in self._translation.rejudged.results[case.id].calls:
            whole = {each.kind for each in accepted if each.path == pair.address}
            split = ((split_call_address(each.path), each) for each in accepted)
            inner = [replace(each, path=address) for (call, address), each in split if call == pair.address]
            if "added" in whole:
                yield self._new_call(case, pair)
            elif "removed" in whole:
                self._changed[id(pair.golden)] = None
            elif whole or inner:
                call = self._patched(case, pair, inner)
                self._changed[id(pair.golden)] = replace(call, after=None) if "order" in whole else call

    def _patched(self, case: Case, pair: CallPair, accepted: Sequence[Difference]) -> Call:
        assert pair.golden
        assert pair.live
        step = call_to_step(case, pair.golden, pair.address, self._headers)
        patch = self._patch_step(step, accepted)
        call = call_from_step(replace(step, response=patch.response, noise=patch.noise(step.noise)), pair.golden)
        is_signed_anew = {each.field.partition("#")[0] for each in call.signatures} & {each.path for each in accepted}
        return replace(call, signatures=pair.live.signatures) if is_signed_anew else call

    def _new_call(self, case: Case, pair: CallPair) -> Call:
        """Make a golden of an added call. It keeps the 502 that replay gave it, as the goldens show that outcome."""
        assert pair.live
        answer = self._translation.rejudged.answers.by_case[case.id]
        route = LiveCall(pair.live.dependency, pair.live.request).route(c for k in self._suite.cases for c in k.calls)
        call = self._maker.make(pair.live, route, answer.ended)
        assumed = {at: tuple(replace(each, assumed=True) for each in noise) for at, noise in call.noise.items()}
        return self._translation.call(case, replace(call, noise=assumed), case.started - answer.started)

    def _rebuilt(self, case: Case, added: Sequence[Call]) -> Case:
        if not case.calls and not added:
            return case
        kept = {n: new for n, call in enumerate(case.calls) if (new := self._changed.get(id(call), call))}
        positions = {old: new for new, old in enumerate(kept)}
        calls = [
            replace(call, after=None if call.after is None else positions.get(call.after)) for call in kept.values()
        ]
        return replace(case, calls=tuple(sorted([*calls, *added], key=lambda call: call.shared)))
