"""What a build of contracts says of them."""

from collections.abc import Iterator, Sequence

from tapedeck.contract.drift import THIN
from tapedeck.contract.folder import CAVEAT, Filed
from tapedeck.contract.model import walk
from tapedeck.contract.uses import faults
from tapedeck.report.plain import one_line
from tapedeck.report.wording import counted, some


def build_lines(written: Sequence[Filed], before: Sequence[Filed], withheld: int) -> Iterator[str]:
    yield from map(_line, written)
    if withheld:
        yield f"note  not counted: {counted(withheld, 'exchange')} that the sanitizer withheld"
    rebuilt = {each.contract.consumer for each in written}
    if absent := [each.contract.consumer for each in before if each.contract.consumer not in rebuilt]:
        yield one_line(f"note  left as they were, since they sent nothing: {some(absent)}")
    yield from (one_line(f"note  {fault.message}") for each in written for fault in faults(each))
    yield f"note  {CAVEAT}"


def _line(filed: Filed) -> str:
    routes = filed.contract.routes.values()
    fields = sum(1 for route in routes for answer in route.gets.values() for _ in walk(answer.fields))
    thin = sum(route.calls < THIN for route in routes)
    parts = [
        counted(len(routes), "route") + f" ({thin:,} with under {THIN} calls)" * bool(thin),
        counted(fields, "field"),
        counted(sum(route.calls for route in routes), "exchange"),
        *["narrowed"] * bool(filed.contract.uses),
    ]
    return one_line(f"{filed.file}   {filed.contract.consumer}: {', '.join(parts)}")
