"""What several runs of a suite show: its time, and the cases that are not steady."""

from collections.abc import Iterator

from msgspec.structs import replace
from rich.text import Text

from tapedeck.gate.budget import Core, Timing
from tapedeck.gate.repeat import Repeated, Unsteady
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Run
from tapedeck.report.plain import one_line
from tapedeck.report.wording import counted, sides, some

_SLOWEST = 10


def timing_lines(timing: Timing, suite: Suite, budget: float) -> Iterator[Text]:
    routes = {case.id: case.route for case in suite.cases}
    yield Text("the slowest cases:")
    for case in sorted(timing.costs, key=timing.costs.__getitem__, reverse=True)[:_SLOWEST]:
        yield Text(one_line(f"  {timing.costs[case] * 1000:9,.1f} ms  {case}   {routes[case]}"))
    yield Text(f"  {timing.overhead * 1000:9,.1f} ms  outside the cases: starting, stopping and comparing", "dim")
    over, each = timing.median > budget, ", ".join(f"{run.seconds:.2f}" for run in timing.runs)
    verdict = f"median {timing.median:.2f} s of {each}: {'over' if over else 'within'} the budget of {budget:g} s"
    yield Text(verdict, "bold red" if over else "bold green")


def core_line(core: Core, tag: str) -> Text:
    covering = f"{core.covered:,} of {counted(core.features, 'feature')}"
    return Text(f"tagged {counted(len(core.cases), 'case')} as {tag}: {covering}, in about {core.seconds:.2f} s")


def with_repeat_notes(repeated: Repeated) -> Run:
    run, unsteady, times = repeated
    if times == 1:
        return run
    flaky = [case for case in unsteady if case.flaky]
    total = f"in {times} runs, {counted(len(unsteady) - len(flaky), 'case')} changed and {len(flaky):,} flaky"
    return replace(run, notes=(*(note for case in unsteady for note in _variations(case, times)), total))


def _variations(case: Unsteady, times: int) -> Iterator[str]:
    name = f"{'flaky' if case.flaky else 'changed'} {case.results[0].case.id}"
    for path, differences in case.by_place().items():
        values = [sides(each)[1] for each in differences]
        if len(differences) < times or len(set(values)) > 1:
            change = f"{sides(differences[0])[0]} → {some(values)}"
            yield f"{name}: {path} differed in {len(differences)} of {times} runs: {change}"
    for verdict in ("blocked", "error"):
        if case.flaky and (results := [result for result in case.results if result.verdict == verdict]):
            yield f"{name}: {verdict} in {len(results)} of {times} runs: {results[0].reason}"
