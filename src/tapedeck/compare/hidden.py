"""Where a response holds the surrogates of values that the service knew and the client did not."""

from collections import defaultdict
from collections.abc import Container

from tapedeck.compare.holes import Hole, occurrences
from tapedeck.content.address import Path, parse
from tapedeck.model.exchange import Sanitized, Surrogate
from tapedeck.model.suite import Noise


def hidden_values(exchange: Sanitized, sent: Container[str] = ()) -> dict[Path, list[Surrogate]]:
    """Named surrogates, and those that a client sent first, are the same under any key, so they are left out."""
    found: defaultdict[Path, list[Surrogate]] = defaultdict(list)
    for each in exchange.surrogates:
        if each.side == "response" and not each.name and each.text not in sent:
            found[parse(each.address) if each.address else ()].append(each)
    return found


def holes_of(text: str, surrogate: Surrogate, noise: Noise) -> list[Hole]:
    return [Hole(start, start + len(surrogate.text), noise) for start in occurrences(text, surrogate.text)]
