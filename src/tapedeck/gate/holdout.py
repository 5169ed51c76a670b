"""The third of the cases that nobody looks at until the change is done."""

from collections.abc import Container

from msgspec.structs import replace

from tapedeck.errors import UsageError
from tapedeck.model.suite import Suite

FEWEST_CASES = 12
_EVERY = 3


def with_holdout(suite: Suite, seen: Container[str] = ()) -> Suite:
    """Hold out every third case, in the order of sending. The cases that are `seen` keep their split."""
    judged = [case.id for case in suite.cases if not (case.skip or case.retired or case.probe)]
    if len(judged) < FEWEST_CASES:
        raise UsageError(
            f"a holdout needs at least {FEWEST_CASES} cases, and there are {len(judged)}",
            "collect more traffic, or pass --keep-all",
        )
    unseen = [case for case in judged if case not in seen]
    held = set(unseen[(_EVERY - 1 - (len(judged) - len(unseen))) % _EVERY :: _EVERY])
    return replace(suite, cases=tuple(replace(c, split="holdout") if c.id in held else c for c in suite.cases))


def has_holdout(suite: Suite) -> bool:
    return any(case.split == "holdout" for case in suite.cases)
