"""Tell whether the changes that a case's goldens hold have all been made, so that the wait for them can end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tapedeck.content.address import format_address
from tapedeck.content.row_changes import RowChange
from tapedeck.content.value_tree import Value
from tapedeck.effects.rows.judged_changes import JudgedChanges
from tapedeck.model.suite import Effect
from tapedeck.verdict.values.parts.candidates import may_be_word

type _Kind = tuple[str, str]
"""A table and a verb."""
type _Columns = tuple[tuple[str, bool], ...]
"""Each column with whether its very value is awaited. Otherwise it must only be null where the golden is."""


class ExpectedRows:
    """A row may be written twice, as when a job marks it as done. So the values that tell a state are awaited too."""

    def __init__(self, goldens: Iterable[Effect], changes: JudgedChanges, *, knows_noise: bool) -> None:
        self._awaited: defaultdict[tuple[_Kind, _Columns], Counter[tuple[Value, ...]]] = defaultdict(Counter)
        for golden in goldens:
            if change := changes.possible_part(RowChange.of(golden.name, golden.request)):
                columns: _Columns = ()
                if knows_noise or golden.delay:
                    columns = _awaited_columns(change, golden, with_numbers=knows_noise)
                self._awaited[(change.table, change.verb), columns][_state_of(change, columns)] += 1

    def missing(self, changes: Sequence[RowChange]) -> set[_Kind]:
        missing = set()
        for (kind, columns), states in self._awaited.items():
            seen = Counter(_state_of(change, columns) for change in changes if (change.table, change.verb) == kind)
            if not states <= seen:
                missing.add(kind)
        return missing


def _awaited_columns(change: RowChange, golden: Effect, *, with_numbers: bool) -> _Columns:
    """A flag or a word is as in the golden, and so is a number once its noise is known.

    Other text may hold a surrogate, an origin or a date.
    """
    columns = []
    for column, value in change.values.items():
        noise = golden.noise.get(format_address(("$", column)), ())
        if not any(each.kind in ("varies", "optional") for each in noise):
            is_state = value in (0, 1) or (isinstance(value, str) and may_be_word(value))
            is_plain = is_state or (with_numbers and isinstance(value, int))
            columns.append((column, is_plain and not noise))
    return tuple(columns)


def _state_of(change: RowChange, columns: _Columns) -> tuple[Value, ...]:
    state = []
    for column, is_exact in columns:
        value = change.values.get(column)
        state.append(str(value) if is_exact else value is None)
    return tuple(state)
