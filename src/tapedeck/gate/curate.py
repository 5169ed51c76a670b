"""What people say of cases: names, notes, tags, pins and retirements."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tapedeck.errors import UsageError
from tapedeck.model.suite import Case, Suite
from tapedeck.replay.selection import find_case


def changed(suite: Suite, names: Sequence[str], change: Callable[[Case], Case]) -> Suite:
    """The probes of a case change with it."""
    ids = {find_case(suite, name).id for name in names}
    cases = (change(case) if {case.id, case.probed} & ids else case for case in suite.cases)
    return replace(suite, cases=tuple(cases))


def described(case: Case, tags: Sequence[str] = (), untags: Sequence[str] = (), **fields: object) -> Case:
    """A field that is None stays as it is."""
    kept = tuple(tag for tag in dict.fromkeys((*case.tags, *map(checked_tag, tags))) if tag not in untags)
    return replace(case, tags=kept, **{name: value for name, value in fields.items() if value is not None})


def checked_tag(tag: str) -> str:
    if not re.fullmatch(r"[\w.:/-]+", tag):
        raise UsageError(f'"{tag}" will not do as a tag', "use letters, digits and any of . : / _ -")
    return tag
