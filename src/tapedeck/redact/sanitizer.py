"""The sanitizer: the only maker of `Sanitized` exchanges from raw ones.

It first learns what an exchange shows to be secret, then replaces all that it knows. Replacing works on leaves, so that
every layer is written back in its own encoding. A last sweep over the bytes catches what stands in no leaf.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Literal

from msgspec.structs import replace

from tapedeck.content.address import Path, spell
from tapedeck.content.tree import Value, retyped, substitute
from tapedeck.content.view import View, with_body
from tapedeck.content.words import resource_of
from tapedeck.model.exchange import Exchange, Message, Place, Request, Response, Sanitized, SecretKind, Surrogate
from tapedeck.model.limits import LAYERS
from tapedeck.redact.find import Found, Sheet, find, find_at, find_in_keys, generated_values
from tapedeck.redact.recover import Tracer
from tapedeck.redact.shapes import by_shape, by_wording
from tapedeck.redact.spellings import Hit
from tapedeck.redact.vault import Entry, Vault

type _Side = Literal["request", "response"]
type _Changes = defaultdict[int, list[Hit[Entry]]]


class Sanitizer:
    def __init__(self, key: bytes, named: Mapping[str, str] | None = None, places: Iterable[Place] = ()) -> None:
        self.vault = Vault(key)
        self.tracer = Tracer(key)
        self.places = set(places)
        self.failures = 0
        for name, value in sorted((named or {}).items()):
            self.vault.learn(value, "credential", name=name)

    def sanitize(self, exchange: Exchange) -> Sanitized:
        """The exchange without its secrets, or a marker if that fails. A sanitized one gets what was learned since."""
        try:
            return self._sanitize(exchange)
        except Exception:  # whatever went wrong, the exchange must not get through as it is
            self.failures += 1
            return _marker(exchange)

    def learn(self, exchange: Exchange, *, distrust: bool = False) -> None:
        """Only learn. With `distrust`, take every value in the response that could be a token for one."""
        request, response = Sheet(View(exchange.request)), Sheet(View(exchange.response))
        self._learn(request, exchange)
        self._learn(response, exchange)
        if distrust:
            self._teach(response, generated_values(response))

    def note_places(self, exchange: Sanitized) -> None:
        """Note where this response holds a credential that only showed to be one later."""
        response = exchange.response
        raw = response.body.decode("latin-1") + "\n".join(value for _, value in response.headers)
        traced = {value for value, kind, _, _ in self.tracer.find(raw) if kind == "credential"}
        if not traced and not any(hit.tag.kind == "credential" for hit in self.vault.hits(raw)):
            return
        sheet = Sheet(View(response))
        for leaf, text in zip(sheet.leaves, sheet.texts, strict=True):
            whole = any(hit.end - hit.start == len(text) and hit.new == hit.tag.surrogate and hit.tag.kind == "credential"
                        for hit in self.vault.hits(text))  # fmt: skip
            if (
                (whole or text in traced)
                and text not in exchange.request.target
                and text.encode(errors="replace") not in exchange.request.body
            ):
                self.places.add(Place(resource_of(exchange.request.target), spell(leaf.path, general=True)))

    def scrub_text(self, text: str) -> str:
        """Free text without its secrets: a log, an error message, a label."""
        own = [
            hit
            for start, end, kind in chain(by_shape(text), by_wording(text))
            if (hit := self._hit(text, start, end, kind, sure=False))
        ]
        return _apply(text, own + self.vault.hits(text))

    def _sanitize(self, exchange: Exchange) -> Sanitized:
        marks = list(exchange.surrogates) if isinstance(exchange, Sanitized) else []
        for mark in marks:
            self.vault.admit(mark.text, mark.kind)
        request, response = Sheet(View(exchange.request)), Sheet(View(exchange.response))
        in_request, in_response = self._learn(request, exchange), self._learn(response, exchange)
        return Sanitized(
            origin=exchange.origin,
            via=exchange.via,
            started=exchange.started,
            ended=exchange.ended,
            client=exchange.client if isinstance(exchange, Sanitized) else self.scrub_text(exchange.client),
            request=self._scrub(request, in_request, exchange, marks),
            response=self._scrub(response, in_response, exchange, marks),
            surrogates=tuple(dict.fromkeys(marks)),
        )

    def _learn(self, sheet: Sheet, exchange: Exchange) -> _Changes:
        found: Iterable[Found] = ()
        if self.places and isinstance(sheet.view.message, Response):
            resource = resource_of(exchange.request.target)
            found = find_at(sheet, {place.address for place in self.places if place.resource == resource})
        if not isinstance(exchange, Sanitized):
            found = chain(found, find(sheet, exchange.request))
            for value, kind in find_in_keys(sheet.view.tree):
                self._hit(value, 0, len(value), kind, sure=True)
        else:
            self.tracer.recall(f"{sheet.text}\n{_as_sent(sheet.view.message)}", self.vault)
        return self._teach(sheet, found)

    def _teach(self, sheet: Sheet, found: Iterable[Found]) -> _Changes:
        changes: _Changes = defaultdict(list)
        covered: set[int] = set()
        for leaf, start, end, kind, sure in found:
            text = sheet.texts[leaf]
            if leaf in covered:
                continue
            if hit := self._hit(text, start, end, kind, sure):
                changes[leaf].append(hit)
            if end - start == len(text) and (hit or self.vault.is_surrogate(text, kind)):
                covered.update((leaf, *sheet.below(leaf)))
        return changes

    def _hit(self, text: str, start: int, end: int, kind: SecretKind, sure: bool) -> Hit[Entry] | None:
        """Learn a value, unless it is a surrogate, or is made of a secret that replay must be able to put back."""
        value = text[start:end]
        if self.vault.is_surrogate(value, kind) or self.vault.spells_a_secret(value):
            return None
        if any(
            hit.tag.name and not hit.tag.as_word and hit.end - hit.start < len(value) for hit in self.vault.hits(value)
        ):
            return None
        entry = self.vault.learn(value, kind, sure=sure)
        return Hit(start, end, entry.surrogate, entry)

    def _scrub(self, sheet: Sheet, changes: _Changes, exchange: Exchange, marks: list[Surrogate]) -> Any:
        side: _Side = "request" if isinstance(sheet.view.message, Request) else "response"
        for _ in range(LAYERS):
            edits, finished = self._edits(sheet, changes, side, marks)
            message = sheet.view.splice(edits) if edits else sheet.view.message
            if finished:
                return self._sweep(message, side, marks)
            sheet = Sheet(View(message))
            changes = self._learn(sheet, exchange)
        raise RuntimeError("replacing does not settle")

    def _edits(
        self, sheet: Sheet, changes: _Changes, side: _Side, marks: list[Surrogate]
    ) -> tuple[dict[Path, Value], bool]:
        """The new leaves, and whether they are all: an edit of a leaf hides the edits inside it until the next round."""
        for start, end, new, entry in self.vault.hits(sheet.text):
            if place := sheet.locate(start, end):
                changes[place[0]].append(Hit(place[1], place[2], new, entry))
        edits, finished, hidden = {}, True, set[int]()
        for number in sorted(changes):
            leaf, text, hits = sheet.leaves[number], sheet.texts[number], changes[number]
            if leaf.opens and number not in hidden and not any(hit.end - hit.start == len(text) for hit in hits):
                inside = {hit.tag for inner in sheet.below(number) for hit in changes.get(inner, ())}
                hits = [hit for hit in hits if hit.tag not in inside]
                finished = finished and not (hits and inside)
            if hits and number not in hidden:
                edits[leaf.path] = retyped(_apply(text, hits), leaf.value)
                marks += (_mark(hit, side, spell(leaf.path)) for hit in hits if hit.new in str(edits[leaf.path]))
                hidden.update(sheet.below(number) if leaf.opens else ())
        return edits, finished

    def _sweep[M: Message](self, message: M, side: _Side, marks: list[Surrogate]) -> M:
        def swept(text: str) -> str:
            hits = [hit for hit in self.vault.hits(text) if not hit.tag.as_word]
            marks.extend(_mark(hit, side, "") for hit in hits)
            return _apply(text, hits) if hits else text

        body = swept(message.body.decode("latin-1")).encode("latin-1", "replace")
        if self.vault.hits("\n".join(chain.from_iterable(message.headers))):
            message = replace(message, headers=tuple((swept(name), swept(value)) for name, value in message.headers))
        if isinstance(message, Request):
            message = replace(message, target=swept(message.target))
        return message if body == message.body else with_body(message, body)


def _as_sent(message: Message) -> str:
    target = message.target if isinstance(message, Request) else ""
    return "\n".join((target, *chain.from_iterable(message.headers), message.body.decode(errors="replace")))


def _apply(text: str, hits: list[Hit[Entry]]) -> str:
    return substitute(text, (hit[:3] for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end))))


def _mark(hit: Hit[Entry], side: _Side, address: str) -> Surrogate:
    """A request's mark gives the plain surrogate, which replay respells. A response's gives what stands there."""
    return Surrogate(hit.tag.surrogate if side == "request" else hit.new, hit.tag.kind, side, address, hit.tag.name)


def _marker(exchange: Exchange) -> Sanitized:
    return Sanitized(
        origin=exchange.origin,
        request=Request(method=exchange.request.method, target="/", flaw="withheld"),
        response=Response(status=0, flaw="withheld"),
        started=exchange.started,
        ended=exchange.ended,
    )
