"""What a report says of the holdout."""

from collections.abc import Iterable

from tapedeck.model.verdict import Verdict
from tapedeck.report.wording import counted

FITTED = (
    "the canary is green and the holdout is red: the change is fitted to the visible cases. "
    "Revert it and find the rule that it missed; do not patch it case by case"
)


def holdout_notes(closed: int, verdicts: Iterable[tuple[str, Verdict]]) -> list[str]:
    """`verdicts` has the split and the verdict of each case."""
    if closed:
        return [f"the holdout is closed: {counted(closed, 'case')} not judged; --split all opens it"]
    seen = set(verdicts)
    green = {verdict for split, verdict in seen if split == "canary"} - {"skipped"} == {"pass"}
    return [FITTED] * (green and bool(seen & {("holdout", "fail"), ("holdout", "blocked")}))
