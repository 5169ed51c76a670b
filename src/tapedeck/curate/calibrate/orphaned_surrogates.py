"""Keep a suite's surrogates known when calibration replaces the goldens that listed them.

A client may send a name that an earlier answer showed. The suite knows that name for a surrogate only by that answer's
noise, and a baseline with other data shows another name there.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.content.view import View
from tapedeck.model.golden import all_goldens
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.replace.replace_values import WHOLE_WORD_BELOW
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.spelling_search import SpellingMatcher
from tapedeck.replay.selection import generated_ids


def with_orphaned_surrogates(calibrated: Suite, taped_cases: Sequence[Case]) -> Suite:
    """List among the secrets each surrogate that a request still carries, and that no golden lists any more."""
    orphans = _listed_surrogates(taped_cases) - _listed_surrogates(calibrated.cases)
    orphans -= {secret.surrogate for secret in calibrated.secrets}
    if not orphans:
        return calibrated
    matcher: SpellingMatcher[str] = SpellingMatcher()
    for text in orphans:
        matcher.add(text, text, text, as_word=len(text) < WHOLE_WORD_BELOW)
    carried: set[str] = set()
    for case in calibrated.cases:
        sent = LeafIndex(View(case.request)).text
        carried.update(hit.tag for hit in matcher.hits(sent))
    added = [Secret(text, "personal") for text in sorted(carried)]
    return replace(calibrated, secrets=(*calibrated.secrets, *added))


def _listed_surrogates(cases: Sequence[Case]) -> set[str]:
    surrogates: set[str] = set()
    for case in cases:
        for golden in all_goldens(case):
            surrogates.update(text for noise, text in generated_ids(golden) if noise.kind == "hidden")
    return surrogates
