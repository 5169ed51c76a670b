"""The output of `budget`: the slowest cases, the median time, and the subset that was tagged."""

from collections.abc import Iterator

from rich.text import Text

from tapedeck.model.phrases import count_of
from tapedeck.report.text.escaping import one_line
from tapedeck.results.gate import FastSubset, Timing

_SLOWEST = 10  # the list shows where the time goes, and is not to grow with the suite


def timing_lines(timing: Timing, budget: float) -> Iterator[Text]:
    yield Text("the slowest cases:")
    slowest_first = sorted(timing.costs, key=lambda case: timing.costs[case], reverse=True)
    for case in slowest_first[:_SLOWEST]:
        yield Text(one_line(f"  {timing.costs[case] * 1000:9,.1f} ms  {case}   {timing.routes[case]}"))
    yield Text(f"  {timing.overhead * 1000:9,.1f} ms  outside the cases: starting, stopping and comparing", "dim")
    times = ", ".join(f"{run.seconds:.2f}" for run in timing.runs)
    median = f"median {timing.median:.2f} s of {times}"
    if timing.median > budget:
        yield Text(f"{median}: over the budget of {budget:g} s", "bold red")
    else:
        yield Text(f"{median}: within the budget of {budget:g} s", "bold green")


def fast_subset_line(core: FastSubset, tag: str) -> Text:
    """The line that says how many cases were tagged as the fast subset, and what they cover."""
    covering = f"{core.covered:,} of {count_of(core.features, 'feature')}"
    return Text(f"tagged {count_of(len(core.cases), 'case')} as {tag}: {covering}, in about {core.seconds:.2f} s")
