"""Put values back in the place of surrogates, as in a request that is about to be sent."""

from collections import defaultdict
from collections.abc import Mapping

from tapedeck.content.tree import retyped, substitute
from tapedeck.content.view import View
from tapedeck.model.exchange import Message
from tapedeck.redact.sheet import Sheet
from tapedeck.redact.spellings import Respeller


class Revealer:
    def __init__(self, values: Mapping[str, str]) -> None:
        """`values` goes from each surrogate to what replaces it."""
        self._respeller: Respeller[None] = Respeller()
        for surrogate, value in values.items():
            self._respeller.add(surrogate, value, None, as_word=len(surrogate) < 8)

    def reveal[M: Message](self, message: M) -> M:
        view = View(message)
        sheet = Sheet(view)
        changes: defaultdict[int, list[tuple[int, int, str]]] = defaultdict(list)
        for hit in self._respeller.hits(sheet.text):
            if place := sheet.locate(hit.start, hit.end):
                changes[place[0]].append((place[1], place[2], hit.new))
        innermost = (number for number in changes if not any(inner in changes for inner in sheet.below(number)))
        leaves = ((sheet.leaves[n], substitute(sheet.texts[n], changes[n])) for n in innermost)
        return view.splice({leaf.path: retyped(text, leaf.value) for leaf, text in leaves})
