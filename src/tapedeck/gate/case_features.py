"""The features and path templates that cases cover, counted as reduction counts them."""

from collections.abc import Sequence

from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case
from tapedeck.reduce.features import FeatureIndex, iter_bits
from tapedeck.reduce.golden_calls import call_features
from tapedeck.reduce.resource_creators import case_to_step

type Features = set[tuple[str, int]]


def features_of(cases: Sequence[Case], headers: HeaderChoice, *, extremes: bool = True) -> list[Features]:
    """The features of each case. Their numbers can be compared only with those from the same call."""
    index = FeatureIndex(headers)
    for case in cases:
        calls = call_features((call.dependency, call.route, call.response.status) for call in case.own_calls)
        index.add(case_to_step(case), calls=calls if case.own_calls else ())
    named = {route: sum(names) for route, names in index.names(extremes=extremes).items()}
    masks = zip(index.routes, index.masks, strict=True)
    return [{(route, bit) for bit in iter_bits(mask & named[route])} for route, mask in masks]


def path_templates_of(cases: Sequence[Case]) -> list[str]:
    """The path templates that the cases have, so that new ones get the same routes."""
    return list(dict.fromkeys(case.route.split(" ")[1] for case in cases))
