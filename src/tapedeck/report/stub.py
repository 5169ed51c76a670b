"""What the stub says of a request that matches nothing, and at its end."""

from collections.abc import Iterator

from rich.text import Text

from tapedeck.content.service_origins import ORIGIN_PLACEHOLDER
from tapedeck.report.plain import one_line
from tapedeck.report.wording import counted, described
from tapedeck.stub.responder import Stub, UnmatchedRequest

_MOST_DIFFERENCES = 10


def miss_lines(miss: UnmatchedRequest) -> Iterator[Text]:
    request = miss.nearest.request
    yield Text.assemble(("✗ no case matches ", "bold red"), one_line(miss.request))
    yield Text.assemble(("    nearest  ", "dim"), one_line(f"{miss.nearest.id}   {request.method} {request.target}"))
    for difference in miss.differences[:_MOST_DIFFERENCES]:
        yield Text("    " + one_line(described(difference)).replace(ORIGIN_PLACEHOLDER, "ORIGIN"))
    if (more := len(miss.differences) - _MOST_DIFFERENCES) > 0:
        yield Text(f"    … and {counted(more, 'more difference')}")


def summary(stub: Stub) -> Text:
    verdict = f"{counted(stub.answered, 'request')} answered, {len(stub.misses):,} matched nothing"
    used = f" · {len(stub.order.served):,} of {counted(len(stub.cases), 'case')} used"
    return Text.assemble((verdict, "bold red" if stub.misses else "bold green"), used)
