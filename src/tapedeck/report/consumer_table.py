"""A table of consumers against findings, for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from tapedeck.report.plain import one_line
from tapedeck.report.value import Table

_MOST_OF_A_KIND = 40
_STYLES = {"breaks": "bold red", "compatible": "green", "unused": "yellow"}


def table_lines(table: Table) -> Iterator[Text]:
    """All that breaks a consumer is shown, and as much of the rest as can be read."""
    if not table.rows:
        return
    names = [one_line(name) for name in table.consumers]
    widths = [max(cell_len(name), len("compatible")) + 2 for name in names]
    yield Text("".join(map(set_cell_size, names, widths)) + "finding", "bold")
    shown = Counter[str]()
    for row in table.rows:
        kind = "breaks" if "breaks" in row.effects else "unchecked" if "unchecked" in row.effects else "other"
        shown[kind] += 1
        if kind == "breaks" or shown[kind] <= _MOST_OF_A_KIND:
            yield Text.assemble(
                *_cells(row.effects, widths), one_line(row.subject), (one_line(f"   {row.routes}".rstrip()), "dim")
            )
            if row.evidence:
                yield Text(" " * (sum(widths) + 2) + one_line(row.evidence), "dim")
    if hidden := sum(max(shown[kind] - _MOST_OF_A_KIND, 0) for kind in ("unchecked", "other")):
        yield Text(f"… and {hidden:,} more that break nobody; --report-html has them all")


def _cells(effects: Sequence[str], widths: Sequence[int]) -> Iterator[tuple[str, str]]:
    return (
        ((effect or "·").ljust(width), _STYLES.get(effect, "dim"))
        for effect, width in zip(effects, widths, strict=True)
    )
