"""The features that the tape showed and the baseline's answers do not: a list that is now empty, say."""

from collections import defaultdict
from collections.abc import Sequence

from tapedeck.content.address import generalize_address
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case
from tapedeck.reduce.features import FeatureIndex, iter_bits
from tapedeck.reduce.resource_creators import case_to_step


def lost_features(taped: Sequence[Case], calibrated: Sequence[Case], headers: HeaderChoice) -> dict[str, list[str]]:
    """By route, the outermost first. Other data has other values, so a value counts only if a case was kept for it."""
    catalogue = FeatureIndex(headers)
    for case in (*calibrated, *taped):
        catalogue.add(case_to_step(case))
    names, protected = catalogue.names(extremes=False), {(c.route, name) for c in taped for name in c.protects}
    had, has = defaultdict[str, int](int), defaultdict[str, int](int)
    for number, (route, mask) in enumerate(zip(catalogue.routes, catalogue.masks, strict=True)):
        (has if number < len(calibrated) else had)[route] |= mask
    noisy = {(case.route, generalize_address(address)) for case in calibrated for address in case.noise}
    lost: defaultdict[str, list[str]] = defaultdict(list)
    for route, mask in had.items():
        for name in filter(None, map(names[route].get, iter_bits(mask & ~has[route]))):
            is_value = name.endswith('"') or name.rpartition(" is ")[2].lstrip("-").isdigit()
            chosen = (route, name) in protected and "/" not in name.partition(' is "')[2]  # a URL is no choice
            if (chosen or not (is_value or name.startswith("sends"))) and (route, _address(name)) not in noisy:
                lost[route].append(name)
    return {route: sorted(each, key=lambda name: (name.count("."), name)) for route, each in lost.items()}


def _address(feature: str) -> str:
    """`$.id` in `201 $.id is a number`."""
    return feature.partition(" ")[2].partition(" is ")[0]
