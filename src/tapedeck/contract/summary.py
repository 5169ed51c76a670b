"""What a build of contracts says of them."""

from collections.abc import Iterator, Sequence

from tapedeck.contract.drift import MIN_RELIABLE_SAMPLES
from tapedeck.contract.model import walk_fields
from tapedeck.contract.storage import USES_NOTE, ContractFile
from tapedeck.contract.used_fields import find_uses_errors
from tapedeck.model.phrases import count_of, list_some
from tapedeck.report.escaping import one_line


def build_lines(written: Sequence[ContractFile], before: Sequence[ContractFile], withheld: int) -> Iterator[str]:
    yield from map(_line, written)
    if withheld:
        yield f"note  not counted: {count_of(withheld, 'exchange')} that the sanitizer withheld"
    rebuilt = {each.contract.consumer for each in written}
    if absent := [each.contract.consumer for each in before if each.contract.consumer not in rebuilt]:
        yield one_line(f"note  left as they were, since they sent nothing: {list_some(absent)}")
    yield from (one_line(f"note  {fault.message}") for each in written for fault in find_uses_errors(each))
    yield f"note  {USES_NOTE}"


def _line(filed: ContractFile) -> str:
    routes = filed.contract.routes.values()
    fields = sum(1 for route in routes for answer in route.gets.values() for _ in walk_fields(answer.fields))
    thin = sum(route.calls < MIN_RELIABLE_SAMPLES for route in routes)
    parts = [
        count_of(len(routes), "route") + f" ({thin:,} with under {MIN_RELIABLE_SAMPLES} calls)" * bool(thin),
        count_of(fields, "field"),
        count_of(sum(route.calls for route in routes), "exchange"),
        *["narrowed"] * bool(filed.contract.uses),
    ]
    return one_line(f"{filed.file}   {filed.contract.consumer}: {', '.join(parts)}")
