"""Find the features of the tape that the baseline's data does not show."""

from collections import defaultdict
from collections.abc import Sequence

from tapedeck.content.address import generalize_address
from tapedeck.curate.reduce.features import FeatureIndex, iter_bits
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case
from tapedeck.verdict.values.requests.tape_step import case_to_step


def lost_features(taped: Sequence[Case], calibrated: Sequence[Case], headers: HeaderChoice) -> dict[str, list[str]]:
    """The features that the tape showed and the baseline does not, by route and outermost first.

    Other data has other values, so a particular value counts only if a case was kept for it.
    """
    index = FeatureIndex(headers)
    for case in (*calibrated, *taped):
        index.add(case_to_step(case))
    names, protected = index.names(extremes=False), {(c.route, name) for c in taped for name in c.protects}
    on_tape, on_baseline = defaultdict[str, int](int), defaultdict[str, int](int)
    for number, (route, mask) in enumerate(zip(index.routes, index.masks, strict=True)):
        (on_baseline if number < len(calibrated) else on_tape)[route] |= mask
    noisy = {(case.route, generalize_address(address)) for case in calibrated for address in case.noise}
    unpinned: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for case in calibrated:  # below an object whose keys are ids, each run gives a feature another name
        keyed = (at for at, noise in case.noise.items() if any(each.kind == "keys" for each in noise))
        unpinned[case.route] += tuple(generalize_address(at) + step for at in keyed for step in ".[")
    lost: defaultdict[str, list[str]] = defaultdict(list)
    for route, mask in on_tape.items():
        for name in filter(None, map(names[route].get, iter_bits(mask & ~on_baseline[route]))):
            address = name.partition(" ")[2].partition(" is ")[0]  # `$.id` in `201 $.id is a number`
            is_value = name.endswith('"') or name.rpartition(" is ")[2].lstrip("-").isdigit()
            is_url = "/" in name.partition(' is "')[2]
            counts = ((route, name) in protected and not is_url) or not (is_value or name.startswith("sends"))
            if counts and (route, address) not in noisy and not address.startswith(unpinned.get(route, ())):
                lost[route].append(name)
    return {route: sorted(each, key=lambda name: (name.count("."), name)) for route, each in lost.items()}
