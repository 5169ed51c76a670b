"""Find the surrogates in a response that stand for values which the service knew and the client did not."""

from collections import defaultdict
from collections.abc import Container

from tapedeck.compare.holes import Hole, occurrences
from tapedeck.content.address import ValuePath, parse_address
from tapedeck.model.exchange import Sanitized, Surrogate
from tapedeck.model.suite import Noise


def find_hidden_surrogates(exchange: Sanitized, sent: Container[str] = ()) -> dict[ValuePath, list[Surrogate]]:
    """Group them by path. Named ones, and those that a client sent first, are the same under any key and left out."""
    found: defaultdict[ValuePath, list[Surrogate]] = defaultdict(list)
    for each in exchange.surrogates:
        if each.side == "response" and not each.name and each.text not in sent:
            found[parse_address(each.address) if each.address else ()].append(each)
    return found


def find_surrogate_holes(text: str, surrogate: Surrogate, noise: Noise) -> list[Hole]:
    return [Hole(start, start + len(surrogate.text), noise) for start in occurrences(text, surrogate.text)]
