"""Render the stub's output: each request that matches no case, and the final summary."""

from collections.abc import Iterator

from rich.text import Text

from tapedeck.model.phrases import count_of
from tapedeck.report.text.escaping import one_line
from tapedeck.report.text.wording import describe_difference
from tapedeck.results.stub import StubLog, UnmatchedRequest

_MOST_DIFFERENCES = 10  # keeps the lines on one request from growing with its body


def miss_lines(miss: UnmatchedRequest) -> Iterator[Text]:
    yield Text.assemble(("✗ ", "bold red"), one_line(miss.message))
    yield Text.assemble(("    nearest  ", "dim"), one_line(f"{miss.nearest.id}   {miss.nearest.request_line}"))
    for difference in miss.differences[:_MOST_DIFFERENCES]:
        yield Text("    " + one_line(describe_difference(difference)))
    more = len(miss.differences) - _MOST_DIFFERENCES
    if more > 0:
        yield Text(f"    … and {count_of(more, 'more difference')}")


def stub_summary(stub: StubLog) -> Text:
    verdict = f"{count_of(stub.answered, 'request')} answered, {len(stub.misses):,} matched nothing"
    used = f" · {len(stub.used):,} of {count_of(stub.cases, 'case')} used"
    return Text.assemble((verdict, "bold red" if stub.misses else "bold green"), used)
